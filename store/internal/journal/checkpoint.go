package journal

import (
	"context"
	"errors"
	"io"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
)

// Checkpoint stores the whole state, which dump writes and whose position it returns. It drops only
// the entries before the previous checkpoint, so a replica that is a little behind still reads entries.
func (j *Journal) Checkpoint(ctx context.Context, dump func(io.Writer) (Position, error)) error {
	h := header{Zipped: true}
	body, err := zip(func(w io.Writer) (err error) {
		h.Position, err = dump(w)
		return err
	})
	if err != nil {
		return err
	}
	key := j.key(checkpointKey)
	got, err := j.members.do(ctx, etcd.OpGet(key))
	if err != nil {
		return err
	}
	old, _, err := readHeader(got.first(0).Value)
	if err != nil || old.Journal != h.Journal || old.Index >= h.Index {
		return err
	}
	revision := got.first(0).ModRevision
	value, err := j.pack(ctx, h, body)
	if err != nil {
		return err
	}
	trim := func(name string) etcd.Op {
		return etcd.OpDelete(j.key(name), etcd.WithRange(j.indexed(name, old.Index)))
	}
	got, err = j.members.txn(ctx, conditions{etcd.Compare(etcd.ModRevision(key), "=", revision)},
		ops{etcd.OpPut(key, value), trim(logKey), trim(partsKey)}, nil)
	if err != nil || !got.Succeeded || !j.config.Compact {
		return err
	}
	client, _, err := j.members.current()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, electWithin)
		defer cancel()
		_, err = client.Compact(ctx, revision)
	}
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	} else if err != nil && strings.Contains(err.Error(), "permission denied") {
		return errors.New("compacting needs etcd's root role; grant it, " +
			"or pass --etcd-no-compact and set etcd's --auto-compaction-retention")
	}
	return err
}
