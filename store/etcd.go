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

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// Etcd locates a shared store. There each commit is an entry in a journal. Each replica
// keeps a copy of the records in its own bbolt file, and reads that as a single server does.
type Etcd struct {
	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string
	// Key is the 32 bytes that encrypt the records in etcd.
	Key []byte
	// Compact makes etcd forget old revisions, also of other programs' keys.
	Compact bool
	// Begin lets a replica that finds no store create an empty one.
	Begin bool
	// SuspectRewind, if set, is called once after a start. It returns why etcd may have been rewound, or "".
	SuspectRewind func(Rejoining) string
}

// ErrNoStore means that etcd has nothing below the prefix.
var ErrNoStore = journal.ErrAbsent

func (e Etcd) open(at journal.Position) (*journal.Journal, error) {
	return journal.Open(journal.Config{
		Endpoints: e.Endpoints, TLS: e.TLS, Username: e.Username, Password: e.Password,
		Prefix: e.Prefix, Key: e.Key, Compact: e.Compact,
	}, at)
}

// shared is the part of a Store that only a replica has.
type shared struct {
	journal *journal.Journal
	self    Replica
	ctx     context.Context
	stop    func()
	// lastCurrent is when this replica last knew that it had every entry.
	lastCurrent time.Time
	// forked is true if etcd has lost entries that this replica has. It is stored, because
	// nothing else would show the fork once etcd has grown past it.
	forked bool
	// suspectRewind is nil once it has been called. startedAt is the copy's position at the start.
	suspectRewind func(Rejoining) string
	startedAt     journal.Position

	heard heardHere
	// refused is why the last append failed. Only a write clears it, as etcd can be read while it is full.
	refused error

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

// CopyTo creates a shared store with this one's records, and fails if there is one already.
// At the unused path it creates a replica's database that will follow that store and no other.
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
	// The copy starts with the records, as a later restore treats the tokens that it lacks as revoked.
	dump := bytes.NewBuffer(positionWrite(journal.Position{Journal: id}).appendTo(nil))
	if err := s.Dump(dump); err != nil {
		return err
	}
	return Restore(path, dump)
}

// OpenReplica opens a shared store, with this replica's copy in the file at path.
// Once that copy exists, it succeeds even while etcd cannot be reached.
func OpenReplica(ctx context.Context, path string, e Etcd, self Replica, log *slog.Logger) (*Store, error) {
	return open(path, log, func(s *Store) error { return s.join(ctx, e, self) })
}

func (s *Store) join(ctx context.Context, e Etcd, self Replica) error {
	at, err := s.db.position()
	if err != nil {
		return err
	}
	if s.db.lostHeader {
		s.log.Warn(lostHeaderNotice + ", so that is read from etcd again")
	}
	fresh := at == journal.Position{}
	if fresh && s.working.seq > 0 {
		return errors.New("it is a single server's, whose records would be left behind; " +
			"move them with pilotlight backup and restore")
	}
	j, err := e.open(at)
	if err != nil {
		return err
	}
	self.Format = formatVersion
	forked, _ := s.db.meta(forkedKey)
	s.shared = &shared{journal: j, self: self, forked: forked != nil, suspectRewind: e.SuspectRewind, startedAt: at}
	s.shared.heard.at, s.shared.heard.fetched = map[groups.MAC]time.Time{}, map[string]time.Time{}
	s.shared.ctx, s.shared.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.migrate(); err != nil {
		return err
	}
	for _, m := range s.working.machines {
		s.noteReport(m, span{latest: s.now()})
	}
	if fresh && e.Begin {
		if _, err := j.Create(ctx, s.Dump); err != nil {
			return noQuorum(err)
		}
	}
	if err := s.catchUp(j.Read); err != nil && (fresh || errors.Is(err, journal.ErrWrongKey)) {
		return err
	}
	s.checkRewind()
	return nil
}

func (db *database) position() (at journal.Position, _ error) {
	value, err := db.meta(positionKey)
	if value != nil && json.Unmarshal(value, &at) != nil {
		err = damaged(errors.New("its position in etcd cannot be read"))
	}
	return at, err
}

func positionWrite(at journal.Position) write { return metaWrite(positionKey, at.String()) }

// checkpoint lets etcd drop old entries. It runs beside the writer.
func (s *Store) checkpoint() {
	defer s.shared.checkpointing.Store(false)
	err := s.shared.journal.Checkpoint(s.shared.ctx, func(to io.Writer) (at journal.Position, err error) {
		err = s.db.each(func(w write) error {
			if w.isMeta(positionKey) {
				return json.Unmarshal(w.value, &at)
			}
			_, err := to.Write(w.appendTo(nil))
			return err
		})
		return at, err
	})
	s.withHealth(func(h *Health) { h.TrimErr = err })
	if err != nil && s.shared.ctx.Err() == nil {
		s.log.Warn("cannot trim the history in etcd, which grows until that works", "error", err)
	}
}
