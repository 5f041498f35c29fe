package journal

import (
	"context"

	etcd "go.etcd.io/etcd/client/v3"
)

// Announce leaves an unencrypted notice, even for a replica that cannot append.
// No writer can append until it has read the notice.
func (j *Journal) Announce(ctx context.Context, text string) error {
	key, exists := j.key(noticeKey), etcd.Compare(etcd.CreateRevision(j.key(headKey)), ">", 0)
	got, err := j.members.txn(ctx, conditions{exists}, ops{etcd.OpPut(key, text), etcd.OpGet(key), j.touch()}, nil)
	if err == nil && got.Succeeded {
		j.notice = got.first(1)
	}
	return err
}

// Probe makes a write that changes nothing, to find out whether etcd takes writes.
func (j *Journal) Probe(ctx context.Context) error {
	_, err := j.members.do(ctx, j.touch())
	return err
}

// Notice returns the notice that was last read, or "". The next Append removes it, so the
// caller must act on it in that entry.
func (j *Journal) Notice() string { return string(j.notice.Value) }
