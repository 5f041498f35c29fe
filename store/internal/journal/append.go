package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"io"

	etcd "go.etcd.io/etcd/client/v3"
)

// leastWeight makes many small entries count as a few large ones do.
const leastWeight = 2 << 10

// ErrConflict means that another writer came first. Nothing was appended, and this writer has
// joined the queue: it must call AwaitTurn, and then Append or LeaveQueue.
var ErrConflict = errors.New("another replica wrote first")

// Append adds an entry after At. The caller must move At once it has stored the entry itself, and call
// Checkpoint if that is due. After any error but ErrConflict the entry may exist, and Read will return it.
func (j *Journal) Append(ctx context.Context, body []byte) (at Position, checkpointDue bool, _ error) {
	at = Position{j.At.Journal, j.At.Index + 1, rand.Text(), j.At.Total + uint64(max(len(body), leastWeight))}
	own, entry, head, notice := j.key(queueKey+j.writer), j.indexed(logKey, at.Index), j.key(headKey), j.key(noticeKey)
	enqueue := ops{etcd.OpPut(own, ""), etcd.OpGet(own)} // a writer that is in the queue keeps its place
	if j.ticket == 0 && len(body) > partBytes {          // on a conflict, its parts would be stored in vain
		got, err := j.members.do(ctx, enqueue...)
		if err != nil {
			return at, false, err
		}
		j.keepPlace(ctx, got.first(1).CreateRevision)
		return at, false, ErrConflict
	}
	h := header{Position: at, Previous: j.At.ID, Zipped: len(body) >= zipFrom}
	if h.Zipped {
		body, _ = zip(func(w io.Writer) error { // into memory, which cannot fail
			_, err := w.Write(body)
			return err
		})
	}
	queue := etcd.CreateRevision(j.key(queueKey)).WithPrefix()
	nobodyBefore := etcd.Compare(queue, "=", 0)
	if j.ticket != 0 {
		nobodyBefore = etcd.Compare(queue, ">", j.ticket-1)
	}
	var got reply
	value, err := j.pack(ctx, h, body)
	if err == nil {
		atHead := etcd.Compare(etcd.Value(head), "=", j.At.String())
		noticeRead := etcd.Compare(etcd.ModRevision(notice), "=", j.notice.ModRevision)
		got, err = j.members.largeTxn(ctx, uint64(len(value)), conditions{atHead, nobodyBefore, noticeRead},
			ops{etcd.OpPut(entry, value), etcd.OpPut(head, at.String()), etcd.OpDelete(own), etcd.OpDelete(notice)},
			append(enqueue, etcd.OpGet(entry), etcd.OpGet(j.key(checkpointKey))))
	}
	j.dropPlace()
	if err != nil {
		return at, false, err
	}
	if !got.Succeeded {
		j.keepPlace(ctx, got.first(1).CreateRevision)
		switch there := got.first(2).Value; {
		case string(there) == value: // an earlier try was applied, and its answer lost
			j.LeaveQueue(ctx)
		case there == nil && got.retried && trimmedPast(got.first(3).Value, at.Index):
			j.LeaveQueue(ctx) // an earlier try may have been applied, and trimmed since
			return at, false, errTrimmed
		default:
			return at, false, ErrConflict
		}
	}
	j.notice = &keyValue{}
	// A large state is not stored again before entries of about its weight have come.
	every, since := max(j.CheckpointEvery, 8*partBytes*uint64(j.checkpoint.Parts-1)), j.checkpoint.Total
	return at, (at.Total-since)/every > (j.At.Total-since)/every, nil
}

func trimmedPast(checkpoint []byte, index uint64) bool {
	h, _, err := readHeader(checkpoint)
	return err != nil || h.Index >= index
}
