package journal

import (
	"context"
	"errors"
	"io"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Checkpoint stores the whole state, whose position dump returns. It then drops what came
// before the checkpoint that it replaces: a replica that is less far behind than that
// still reads entries.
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
	got, err := j.etcd.txn(ctx, nil, []clientv3.Op{clientv3.OpGet(key)}, nil)
	if err != nil {
		return err
	}
	old, _, err := readHeader(got.value(0))
	if err != nil || old.Journal != h.Journal || old.Index >= h.Index {
		return err
	}
	revision := got.found(0)[0].ModRevision
	value, err := j.pack(ctx, h, body)
	if err != nil {
		return err
	}
	before := func(name string) clientv3.Op {
		return clientv3.OpDelete(j.key(name), clientv3.WithRange(j.indexed(name, old.Index)))
	}
	got, err = j.etcd.txn(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", revision)},
		[]clientv3.Op{clientv3.OpPut(key, value), before(logKey), before(partsKey)}, nil)
	if err != nil || !got.Succeeded || !j.config.Compact {
		return err
	}
	client, _, err := j.etcd.current()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, electWithin)
		defer cancel()
		_, err = client.Compact(ctx, revision)
	}
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	} else if err != nil && strings.Contains(err.Error(), "permission denied") {
		return errors.New("compacting needs etcd's root role; grant it, or pass --etcd-no-compact and set etcd's --auto-compaction-retention")
	}
	return err
}
