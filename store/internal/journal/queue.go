package journal

import (
	"context"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
)

// turnLasts is how long the first writer in the queue may be silent before it is removed.
// Safety does not depend on it: the queue only keeps a busy writer from starving the rest.
const turnLasts = time.Second

// AwaitTurn reads the journal until no writer is ahead of this one in the queue.
func (j *Journal) AwaitTurn(ctx context.Context, apply func(Batch) error) error {
	var lastHeartbeat int64
	var deadline time.Time
	for {
		first, err := j.read(ctx, apply)
		if err == nil && (first.Key == nil || first.CreateRevision >= j.ticket) {
			return nil
		} else if err == nil && first.ModRevision != lastHeartbeat {
			lastHeartbeat, deadline = first.ModRevision, time.Now().Add(turnLasts)
		} else if err == nil && !time.Now().Before(deadline) {
			_, err = j.members.do(ctx, etcd.OpDelete(string(first.Key)), j.touch())
		}
		if err != nil {
			j.dropPlace()
			return err
		}
		select {
		case <-j.Changed:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// LeaveQueue gives up this writer's place, if it has one.
func (j *Journal) LeaveQueue(ctx context.Context) {
	if j.ticket != 0 {
		j.dropPlace()
		_, _ = j.members.do(ctx, etcd.OpDelete(j.key(queueKey+j.writer)), j.touch()) // or else the place times out
	}
}

// touch wakes the waiting writers, and leaves the head as it is.
func (j *Journal) touch() etcd.Op { return etcd.OpPut(j.key(headKey), "", etcd.WithIgnoreValue()) }

// keepPlace sends heartbeats until dropPlace, as a large entry may take longer than a turn lasts.
func (j *Journal) keepPlace(ctx context.Context, ticket int64) {
	j.dropPlace()
	ctx, j.stopHeartbeat = context.WithCancel(ctx)
	j.ticket = ticket
	own := j.key(queueKey + j.writer)
	queued := conditions{etcd.Compare(etcd.CreateRevision(own), "=", ticket)}
	j.background.Go(func() {
		for pause(ctx, turnLasts/3) {
			_, _ = j.members.txn(ctx, queued, ops{etcd.OpPut(own, "")}, nil) // or else the place times out
		}
	})
}

func (j *Journal) dropPlace() {
	if j.ticket != 0 {
		j.stopHeartbeat()
		j.ticket = 0
	}
}
