package store

import (
	"bytes"
	"cmp"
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
	// Begin allows a replica that finds no store there to begin an empty one.
	Begin bool
	// Doubt, if set, is asked once after a start. It says why the replica cannot rule out that
	// etcd has gone back, or returns "".
	Doubt func(Rejoining) string
}

// ErrNoStore means that etcd has nothing below the prefix.
var ErrNoStore = journal.ErrAbsent

func (e Etcd) open(at journal.Position) (*journal.Journal, error) {
	return journal.Open(journal.Config{Endpoints: e.Endpoints, TLS: e.TLS, Username: e.Username, Password: e.Password, Prefix: e.Prefix, Key: e.Key, Compact: e.Compact}, at)
}

// shared is what a replica has beside its database.
type shared struct {
	journal *journal.Journal
	self    Replica
	ctx     context.Context
	stop    func()
	// current is when this replica last knew itself to have all entries, by its own clock.
	current time.Time
	// forked lasts through restarts: once etcd has grown past the fork, nothing else would show it.
	forked bool
	// doubt is nil once it has been asked. startedAt is how far the copy had come at the start.
	doubt     func(Rejoining) string
	startedAt journal.Position

	checkpointing atomic.Bool
	background    sync.WaitGroup
}

// InUse reports whether there is a store at the prefix. It needs no Key.
func (e Etcd) InUse(ctx context.Context) (bool, error) {
	e.Key = make([]byte, 32)
	j, err := e.open(journal.Position{})
	if err != nil {
		return false, err
	}
	defer j.Close()
	return j.Exists(ctx)
}

// CheckUnused fails if there is a store at the prefix. It needs no Key.
func (e Etcd) CheckUnused(ctx context.Context) error {
	inUse, err := e.InUse(ctx)
	if inUse {
		return e.errInUse()
	}
	return err
}

func (e Etcd) errInUse() error {
	return fmt.Errorf("etcd has a store below %s already; name another --etcd-prefix", e.Prefix)
}

// CopyTo begins a shared store with this one's records. It fails if there is one already.
// At the new path it leaves a replica's database that will follow that store and no other.
func (s *Store) CopyTo(ctx context.Context, e Etcd, path string) error {
	j, err := e.open(journal.Position{})
	if err != nil {
		return err
	}
	defer j.Close()
	id, err := j.Create(ctx, s.Dump)
	if err != nil || id == "" {
		return cmp.Or(err, e.errInUse())
	}
	// The copy has the records from the first, as a later restore takes what it lacks for revoked.
	var records bytes.Buffer
	if err := s.Dump(&records); err != nil {
		return err
	}
	if err := Restore(path, &records); err != nil {
		return err
	}
	db, err := openBolt(path)
	if err != nil {
		return err
	}
	return errors.Join(db.commit([]write{positionWrite(journal.Position{Journal: id})}), db.close())
}

// OpenReplica opens a shared store. The file at path is this
// replica's copy. Once it has one, it opens even while etcd cannot be reached.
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
	j, err := e.open(at)
	if err != nil {
		return err
	}
	s.shared = &shared{journal: j, self: self, doubt: e.Doubt, startedAt: at}
	s.shared.ctx, s.shared.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, m := range s.working.machines {
		s.working.hear(m, span{latest: s.now()})
		s.published.hear(m, span{latest: s.now()})
	}
	if mark, _ := s.backend.get(metaBucket, []byte(forkedKey)); mark != nil {
		s.shared.forked = true
	}
	if fresh && e.Begin {
		if _, err := j.Create(ctx, s.Dump); err != nil {
			return fmt.Errorf("%w: %w", ErrNoQuorum, err)
		}
	}
	if err := s.catchUp(j.Read); err != nil && (fresh || errors.Is(err, journal.ErrWrongKey)) {
		return err
	}
	if err := s.checkRewind(); err != nil {
		s.noteHealth(err)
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
		if s.health.change(func(h *Health) { h.TrimErr = err }); err != nil && s.shared.ctx.Err() == nil {
			s.log.Warn("cannot trim the history in etcd, which grows until that works", "error", err)
		}
	})
}
