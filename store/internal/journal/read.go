package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	etcd "go.etcd.io/etcd/client/v3"
)

const (
	mostEntries = 64
	// usualEntries are asked for with the head, before their size is known.
	usualEntries = 4
	// batchBytes is about how much a replica that is far behind asks for at once.
	batchBytes = 2 << 20
)

// nextRead returns how many entries to ask for, and the most bytes that they can have. Until the head is known,
// it allows no time for them, so that a member which is down is soon left. After a failure, it asks for only one.
func nextRead(at, head Position, failed bool) (entries, size uint64) {
	switch {
	case head.Index > at.Index:
		backlog := max(head.Total-at.Total, 1)
		entries = min(max(batchBytes*(head.Index-at.Index)/backlog, 1), mostEntries)
		return entries, min(backlog, entries*partBytes)
	case failed || at.Index == 0:
		return 1, 0
	}
	return usualEntries, 0
}

// Batch is a checkpoint, or the bodies of consecutive entries. Position is where it ends.
type Batch struct {
	Position
	Body         io.Reader
	IsCheckpoint bool
}

// Read gives apply all that was appended before the call. At moves only past what apply accepts.
func (j *Journal) Read(ctx context.Context, apply func(Batch) error) error {
	_, err := j.read(ctx, apply)
	return err
}

// read also returns the first writer in the queue, which has no Key if the queue is empty.
func (j *Journal) read(ctx context.Context, apply func(Batch) error) (first *keyValue, _ error) {
	var head Position
	for trimmed := false; ; {
		next := j.At.Index + 1
		entries, size := nextRead(j.At, head, j.readFailed)
		got, err := j.members.largeTxn(ctx, size, nil, ops{
			etcd.OpGet(j.key(identityKey)), etcd.OpGet(j.key(headKey)), etcd.OpGet(j.key(checkpointKey)),
			etcd.OpGet(j.indexed(logKey, next), etcd.WithRange(j.indexed(logKey, next+entries))),
			etcd.OpGet(j.key(queueKey), etcd.WithFirstCreate()...), etcd.OpGet(j.key(noticeKey)),
		}, nil)
		j.readFailed = err != nil
		if err != nil {
			return nil, err
		}
		head = Position{}
		_ = json.Unmarshal(got.first(1).Value, &head) // a missing head counts as a fork
		if err := j.checkIdentity(got.first(0).Value, head); err != nil {
			return nil, err
		}
		j.checkpoint, _, err = readHeader(got.first(2).Value)
		if err != nil {
			return nil, err
		}
		j.notice = got.first(5)
		if j.At != head {
			err = j.advance(ctx, got.first(2), got.all(3), apply)
		}
		if errors.Is(err, errTrimmed) && !trimmed {
			trimmed = true // so there is a newer checkpoint to read
		} else if err != nil || j.At == head {
			return got.first(4), err
		}
	}
}

func (j *Journal) advance(ctx context.Context, whole *keyValue, entries []*keyValue, apply func(Batch) error) error {
	next := Batch{Position: j.At}
	if len(entries) == 0 || string(entries[0].Key) != j.indexed(logKey, j.At.Index+1) {
		next.IsCheckpoint, entries = true, []*keyValue{whole}
	}
	var bodies []io.Reader
	for _, entry := range entries {
		h, body, err := j.unpack(ctx, entry.Value)
		switch {
		case err != nil:
			return err
		case next.IsCheckpoint && h.Index <= j.At.Index:
			return errDamaged
		case !next.IsCheckpoint && h.Previous != next.ID:
			return ErrForked
		}
		next.Position, bodies = h.Position, append(bodies, body)
	}
	next.Body = io.MultiReader(bodies...)
	if err := apply(next); err != nil {
		return err
	}
	j.At = next.Position
	return nil
}
