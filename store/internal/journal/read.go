package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	etcd "go.etcd.io/etcd/client/v3"
)

const entriesAtOnce = 64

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
	for trimmed := false; ; {
		next := j.At.Index + 1
		got, err := j.members.do(ctx,
			etcd.OpGet(j.key(identityKey)), etcd.OpGet(j.key(headKey)), etcd.OpGet(j.key(checkpointKey)),
			etcd.OpGet(j.indexed(logKey, next), etcd.WithRange(j.indexed(logKey, next+entriesAtOnce))),
			etcd.OpGet(j.key(queueKey), etcd.WithFirstCreate()...), etcd.OpGet(j.key(noticeKey)))
		if err != nil {
			return nil, err
		}
		var head Position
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
