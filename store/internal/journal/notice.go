package journal

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// notice is the word of a replica that the next entry must act on.
type notice struct {
	text string
	// revision is 0 if there is no notice.
	revision int64
}

func noticeIn(found []*mvccpb.KeyValue) notice {
	if len(found) == 0 {
		return notice{}
	}
	return notice{string(found[0].Value), found[0].ModRevision}
}

// Announce leaves a notice, which is not encrypted. It works for a replica that cannot append.
// No writer appends until it has read the notice.
func (j *Journal) Announce(ctx context.Context, text string) error {
	key := j.key(noticeKey)
	got, err := j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(j.key(headKey)), ">", 0)},
		[]clientv3.Op{clientv3.OpPut(key, text), clientv3.OpGet(key), j.touch()}, nil)
	if err == nil && got.Succeeded {
		j.notice = noticeIn(got.found(1))
	}
	return err
}

// Notice returns the notice that was last read, or "". The next Append removes it, so the
// caller must put its response in that entry.
func (j *Journal) Notice() string { return j.notice.text }
