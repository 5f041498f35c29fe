package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"io"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// leastWeight makes many small entries count as a few large ones do.
const leastWeight = 2 << 10

// ErrConflict means that another writer came first. Nothing was appended, and this one has
// joined the queue: it must call AwaitTurn, and then Append or LeaveQueue.
var ErrConflict = errors.New("another replica wrote first")

// Append adds an entry after At. The caller moves At once it has kept the entry itself.
// After any error but ErrConflict the entry may have been added, and Read will then bring it.
func (j *Journal) Append(ctx context.Context, body []byte) (_ Position, checkpointDue bool, _ error) {
	h := header{Position: Position{j.At.Journal, j.At.Index + 1, rand.Text(), j.At.Total + uint64(max(len(body), leastWeight))}, Previous: j.At.ID}
	own, entryKey := j.key(queueKey+j.writer), j.indexed(logKey, h.Index)
	enqueue := []clientv3.Op{clientv3.OpPut(own, ""), clientv3.OpGet(own)} // which keeps a place that it has
	ticket := j.place.ticket
	if ticket == 0 && len(body) > partBytes { // its parts would be stored in vain
		got, err := j.etcd.txn(ctx, nil, enqueue, nil)
		if err != nil {
			return Position{}, false, err
		}
		j.takePlace(ctx, got.found(1)[0].CreateRevision)
		return Position{}, false, ErrConflict
	}
	if h.Zipped = len(body) >= zipFrom; h.Zipped {
		plain := body
		body, _ = zip(func(w io.Writer) error { _, err := w.Write(plain); return err }) // into memory
	}
	value, err := j.pack(ctx, h, body)
	if err != nil {
		j.leavePlace()
		return Position{}, false, err
	}
	nobodyBefore := clientv3.Compare(clientv3.CreateRevision(j.key(queueKey)), "=", 0).WithPrefix()
	if ticket != 0 {
		nobodyBefore = clientv3.Compare(clientv3.CreateRevision(j.key(queueKey)), ">", ticket-1).WithPrefix()
	}
	noticeRead := clientv3.Compare(clientv3.ModRevision(j.key(noticeKey)), "=", j.notice.revision)
	got, err := j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.Value(j.key(headKey)), "=", j.At.String()), nobodyBefore, noticeRead},
		[]clientv3.Op{clientv3.OpPut(entryKey, value), clientv3.OpPut(j.key(headKey), h.Position.String()), clientv3.OpDelete(own), clientv3.OpDelete(j.key(noticeKey))},
		append(enqueue, clientv3.OpGet(entryKey), clientv3.OpGet(j.key(checkpointKey))))
	if j.leavePlace(); err != nil {
		return Position{}, false, err
	}
	if !got.Succeeded {
		j.takePlace(ctx, got.found(1)[0].CreateRevision)
		switch there := got.value(2); {
		case string(there) == value: // an earlier try was applied, and its answer lost
			j.LeaveQueue(ctx)
		case there == nil && got.repeated && trimmedPast(got.value(3), h.Index):
			j.LeaveQueue(ctx) // an earlier try may have been applied, and trimmed since
			return Position{}, false, errTrimmed
		default:
			return Position{}, false, ErrConflict
		}
	}
	j.notice = notice{}
	// A large state is not stored again before entries of about its weight have come.
	every, since := max(j.CheckpointEvery, 8*partBytes*uint64(j.checkpoint.Parts-1)), j.checkpoint.Total
	return h.Position, (h.Total-since)/every > (j.At.Total-since)/every, nil
}

func trimmedPast(checkpoint []byte, index uint64) bool {
	h, _, err := readHeader(checkpoint)
	return err != nil || h.Index >= index
}
