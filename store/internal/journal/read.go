package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const entriesAtOnce = 64

// Batch is some entries, one after another, or with IsCheckpoint a checkpoint.
type Batch struct {
	Position
	Body         io.Reader
	IsCheckpoint bool
}

// Read hands over all that was appended before the call. It moves on only past what take accepts.
func (j *Journal) Read(ctx context.Context, take func(Batch) error) error {
	_, err := j.read(ctx, take)
	return err
}

// read also returns the writer that is first in the queue, if any.
func (j *Journal) read(ctx context.Context, take func(Batch) error) (first *mvccpb.KeyValue, _ error) {
	for trimmed := false; ; {
		got, err := j.etcd.txn(ctx, nil, []clientv3.Op{
			clientv3.OpGet(j.key(identityKey)), clientv3.OpGet(j.key(headKey)), clientv3.OpGet(j.key(checkpointKey)),
			clientv3.OpGet(j.indexed(logKey, j.At.Index+1), clientv3.WithRange(j.indexed(logKey, j.At.Index+1+entriesAtOnce))),
			clientv3.OpGet(j.key(queueKey), clientv3.WithFirstCreate()...), clientv3.OpGet(j.key(noticeKey)),
		}, nil)
		if err != nil {
			return nil, err
		}
		var head Position
		_ = json.Unmarshal(got.value(1), &head) // with none, etcd has gone back
		if err := j.recognise(got.value(0), head); err != nil {
			return nil, err
		}
		if j.checkpoint, _, err = readHeader(got.value(2)); err != nil {
			return nil, err
		}
		j.notice = noticeIn(got.found(5))
		err = j.advance(ctx, head, got.value(2), got.found(3), take)
		switch queue := got.found(4); {
		case errors.Is(err, errTrimmed) && !trimmed:
			trimmed = true // so a newer checkpoint stands for it
		case err != nil:
			return nil, err
		case j.At == head && len(queue) > 0:
			return queue[0], nil
		case j.At == head:
			return nil, nil
		}
	}
}

func (j *Journal) advance(ctx context.Context, head Position, checkpoint []byte, entries []*mvccpb.KeyValue, take func(Batch) error) error {
	if j.At == head {
		return nil
	}
	next := Batch{Position: j.At, IsCheckpoint: len(entries) == 0 || string(entries[0].Key) != j.indexed(logKey, j.At.Index+1)}
	if next.IsCheckpoint {
		entries = []*mvccpb.KeyValue{{Value: checkpoint}}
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
	if err := take(next); err != nil {
		return err
	}
	j.At = next.Position
	return nil
}
