package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// turnLasts is how long the first in the queue may do nothing before it is passed over.
	// Safety does not rest on it: the queue only keeps a busy writer from starving the rest.
	turnLasts = time.Second
	// leastWeight makes many small entries count as a few large ones do.
	leastWeight = 2 << 10
)

// ErrLost means that another writer came first. Nothing was appended, and this one has
// joined the queue: it must call AwaitTurn, and then Append or Pass.
var ErrLost = errors.New("another replica wrote first")

// Appended is an entry that is in the journal.
type Appended struct {
	Position
	// CheckpointDue asks this writer, and no other, to take one.
	CheckpointDue bool
}

// Append adds an entry after At. The caller moves At once it has kept the entry itself.
// After any error but ErrLost the entry may have been added, and Read will then bring it.
func (j *Journal) Append(ctx context.Context, body []byte) (Appended, error) {
	h := header{Position: Position{j.At.Journal, j.At.Index + 1, rand.Text(), j.At.Total + uint64(max(len(body), leastWeight))}, Previous: j.At.ID}
	if h.Zipped = len(body) >= zipFrom; h.Zipped {
		plain := body
		body, _ = zip(func(w io.Writer) error { _, err := w.Write(plain); return err }) // into memory
	}
	// Putting its key again keeps the place in the queue, and shows that this writer is at work.
	own, entryKey := j.key(queueKey+j.writer), j.indexed(logKey, h.Index)
	enqueue := clientv3.OpPut(own, "")
	value, err := j.pack(ctx, h, body, enqueue)
	if err != nil {
		return Appended{}, err
	}
	nobodyBefore := clientv3.Compare(clientv3.CreateRevision(j.key(queueKey)), "=", 0).WithPrefix()
	if j.ticket != 0 {
		nobodyBefore = clientv3.Compare(clientv3.CreateRevision(j.key(queueKey)), ">", j.ticket-1).WithPrefix()
	}
	got, err := j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.Value(j.key(headKey)), "=", j.At.String()), nobodyBefore},
		[]clientv3.Op{clientv3.OpPut(entryKey, value), clientv3.OpPut(j.key(headKey), h.Position.String()), clientv3.OpDelete(own)},
		[]clientv3.Op{enqueue, clientv3.OpGet(own), clientv3.OpGet(entryKey), clientv3.OpGet(j.key(checkpointKey))})
	if j.ticket = 0; err != nil {
		return Appended{}, err
	}
	if !got.Succeeded {
		j.ticket = got.found(1)[0].CreateRevision
		switch there := got.value(2); {
		case string(there) == value: // an earlier try was applied, and its answer lost
			j.Pass(ctx)
		case there == nil && got.repeated && trimmedPast(got.value(3), h.Index):
			return Appended{}, errTrimmed
		default:
			return Appended{}, ErrLost
		}
	}
	// A large state is not stored again before entries of about its weight have come.
	every, since := max(j.CheckpointEvery, 8*partBytes*uint64(j.checkpoint.Parts-1)), j.checkpoint.Total
	return Appended{h.Position, (h.Total-since)/every > (j.At.Total-since)/every}, nil
}

func trimmedPast(checkpoint []byte, index uint64) bool {
	h, _, err := readHeader(checkpoint)
	return err != nil || h.Index >= index
}

// AwaitTurn reads until no writer is before this one.
func (j *Journal) AwaitTurn(ctx context.Context, take func(Arrival) error) error {
	var waitedFor *mvccpb.KeyValue
	for deadline := time.Now(); ; {
		first, err := j.read(ctx, take)
		if err != nil || first == nil || first.CreateRevision >= j.ticket {
			return err
		}
		if waitedFor == nil || first.ModRevision != waitedFor.ModRevision {
			waitedFor, deadline = first, time.Now().Add(turnLasts)
		} else if !time.Now().Before(deadline) {
			if _, err := j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(string(first.Key)), j.touch()}, nil); err != nil {
				return err
			}
			continue
		}
		select {
		case <-j.Changed:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Pass leaves the queue, if this writer is in it.
func (j *Journal) Pass(ctx context.Context) {
	if j.ticket != 0 {
		j.ticket = 0
		_, _ = j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(j.key(queueKey + j.writer)), j.touch()}, nil) // or else it is passed over
	}
}

// touch wakes the writers that wait, and leaves the head as it is.
func (j *Journal) touch() clientv3.Op {
	return clientv3.OpPut(j.key(headKey), "", clientv3.WithIgnoreValue())
}
