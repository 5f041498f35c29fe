package store

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// On etcd, each commit is an entry in a journal that the replicas share. Each keeps a copy
// of the records in its own bbolt file, and reads that as a single server does.

// Etcd says where a shared store is.
type Etcd struct {
	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string
	// Key is 32 bytes, with which all that goes to etcd is encrypted.
	Key []byte
	// Compact has etcd forget old revisions, of other programs' keys too.
	Compact bool
}

// shared is what a replica has beside its database.
type shared struct {
	journal *journal.Journal
	self    Replica
	ctx     context.Context
	stop    func()
	// current is when this replica last knew itself to have all entries, by its own clock.
	current time.Time

	checkpointing atomic.Bool
	background    sync.WaitGroup
}

// InUse reports whether there is a store at the prefix. It needs no Key.
func (e Etcd) InUse(ctx context.Context) (bool, error) {
	e.Key = make([]byte, 32)
	j, err := journal.Open(journal.Config(e), journal.Position{})
	if err != nil {
		return false, err
	}
	defer j.Close()
	return j.Exists(ctx)
}

// CopyTo begins a shared store with this one's records. It fails if there is one already.
func (s *Store) CopyTo(ctx context.Context, e Etcd) error {
	j, err := journal.Open(journal.Config(e), journal.Position{})
	if err != nil {
		return err
	}
	defer j.Close()
	created, err := j.Create(ctx, s.Dump)
	if err == nil && !created {
		err = fmt.Errorf("etcd has a store below %s already; name another --etcd-prefix", e.Prefix)
	}
	return err
}

// OpenReplica opens a shared store, and begins one if there is none. The file at path is
// this replica's copy. Once it has one, it opens even while etcd cannot be reached.
func OpenReplica(ctx context.Context, path string, e Etcd, self Replica, log *slog.Logger) (*Store, error) {
	s, err := openFile(path, log)
	if err != nil {
		return nil, err
	}
	if err := s.join(ctx, e, self); err != nil {
		return nil, errors.Join(fmt.Errorf("join the replicas, with the database %s: %w", path, err), s.release())
	}
	go s.write()
	return s, nil
}

func (s *Store) join(ctx context.Context, e Etcd, self Replica) error {
	at, err := positionOf(s.backend)
	if err != nil {
		return err
	}
	fresh := at == journal.Position{}
	if fresh && s.working.seq > 0 {
		return errors.New("it is a single server's, whose records would be left behind; move them with pilotlight backup and restore")
	}
	j, err := journal.Open(journal.Config(e), at)
	if err != nil {
		return err
	}
	s.shared = &shared{journal: j, self: self}
	s.shared.ctx, s.shared.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, m := range s.working.machines {
		s.working.hear(m, span{latest: s.now()})
		s.published.hear(m, span{latest: s.now()})
	}
	if fresh {
		if _, err := j.Create(ctx, s.Dump); err != nil {
			return fmt.Errorf("%w: %w", ErrNoQuorum, err)
		}
	}
	if err := s.catchUp(j.Read); fresh || errors.Is(err, journal.ErrWrongKey) {
		return err
	}
	return nil
}

func positionOf(b backend) (at journal.Position, _ error) {
	value, err := b.get(metaBucket, []byte(positionKey))
	if value != nil && json.Unmarshal(value, &at) != nil {
		err = damaged(errors.New("its position in etcd cannot be read"))
	}
	return at, err
}

func positionWrite(at journal.Position) write {
	return write{metaBucket, []byte(positionKey), []byte(at.String())}
}

// checkpoint lets etcd drop old entries. It does not hold up the writer.
func (s *Store) checkpoint() {
	if s.shared.checkpointing.Swap(true) {
		return
	}
	s.shared.background.Go(func() {
		defer s.shared.checkpointing.Store(false)
		err := s.shared.journal.Checkpoint(s.shared.ctx, func(to io.Writer) (at journal.Position, err error) {
			err = s.backend.each(func(w write) error {
				if w.is(metaBucket, positionKey) {
					return json.Unmarshal(w.value, &at)
				}
				return encodeWrite(to, w)
			})
			return at, err
		})
		if err != nil && s.shared.ctx.Err() == nil {
			s.log.Warn("cannot trim the history in etcd, which grows until that works", "error", err)
		}
	})
}
