package journal

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// turnLasts is how long the first in the queue may do nothing before it is passed over.
// Safety does not rest on it: the queue only keeps a busy writer from starving the rest.
const turnLasts = time.Second

// AwaitTurn reads until no writer is before this one.
func (j *Journal) AwaitTurn(ctx context.Context, take func(Batch) error) error {
	var waitedFor *mvccpb.KeyValue
	for deadline := time.Now(); ; {
		first, err := j.read(ctx, take)
		if err != nil {
			j.leavePlace()
			return err
		} else if first == nil || first.CreateRevision >= j.place.ticket {
			return nil
		}
		if waitedFor == nil || first.ModRevision != waitedFor.ModRevision {
			waitedFor, deadline = first, time.Now().Add(turnLasts)
		} else if !time.Now().Before(deadline) {
			if _, err := j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(string(first.Key)), j.touch()}, nil); err != nil {
				j.leavePlace()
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

// LeaveQueue leaves the queue, if this writer is in it.
func (j *Journal) LeaveQueue(ctx context.Context) {
	if j.place.ticket != 0 {
		j.leavePlace()
		_, _ = j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpDelete(j.key(queueKey + j.writer)), j.touch()}, nil) // or else it is passed over
	}
}

// touch wakes the writers that wait, and leaves the head as it is.
func (j *Journal) touch() clientv3.Op {
	return clientv3.OpPut(j.key(headKey), "", clientv3.WithIgnoreValue())
}

// place is a writer's in the queue. It shows signs of life for as long as it is held, as
// deciding and storing a large entry may take longer than a turn lasts.
type place struct {
	// ticket is the revision at which the writer joined, or 0 if it is not in the queue.
	ticket int64
	stop   func()
}

func (j *Journal) takePlace(ctx context.Context, ticket int64) {
	j.leavePlace()
	ctx, stop := context.WithCancel(ctx)
	j.place = place{ticket, stop}
	own := j.key(queueKey + j.writer)
	j.background.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(turnLasts / 3):
			}
			_, _ = j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(own), "=", ticket)}, []clientv3.Op{clientv3.OpPut(own, "")}, nil) // or else it is passed over
		}
	})
}

func (j *Journal) leavePlace() {
	if j.place.ticket != 0 {
		j.place.stop()
		j.place = place{}
	}
}
