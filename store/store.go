// Package store keeps the active definitions, the records of machines and gates, and
// their events, for one server on bbolt or for several on etcd. buckets.go lists what is stored.
//
// Reads come from memory and show only what is durable. One goroutine, the writer, runs the
// queued transactions in turn and commits them together, so many reports cost one sync.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const (
	// activateWithin is how long a request waits for pending definitions to be activated.
	activateWithin = 5 * time.Second
	// closeWithin is how long etcd may delay Close.
	closeWithin = 2 * time.Second
)

var (
	// ErrUnavailable is wrapped by each error that is due to the store's state, and not to the request.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrNoQuorum means that a replica has only what it last read.
	ErrNoQuorum = unavailablef("this replica has no quorum in etcd")
	// ErrInDoubt is the only error after which a write may have been made.
	ErrInDoubt = unavailablef("a write was not confirmed, and may yet take effect")
	// ErrBehind means that definitions are pending.
	ErrBehind = unavailablef("this replica is not yet serving the latest definitions: " +
		"if that lasts, pilotlight status says why")

	errNoSpace  = unavailable{"etcd is full and has raised its NOSPACE alarm", ErrNoQuorum}
	errOutdated = unavailable{"this replica is out of service until it is upgraded", ErrNoQuorum}
	errClosed   = unavailablef("the server is stopping")
)

// Reason returns the part of an ErrUnavailable that is safe to show to anyone.
func Reason(err error) string {
	if errors.Is(err, errNoSpace) { // which is also in doubt
		return errNoSpace.Error()
	}
	reason, _, _ := strings.Cut(err.Error(), ":")
	return reason
}

// unavailable wraps an error without repeating its text.
type unavailable struct {
	text string
	kind error
}

func (u unavailable) Error() string { return u.text }
func (u unavailable) Unwrap() error { return u.kind }

func unavailablef(format string, args ...any) error {
	return unavailable{fmt.Sprintf(format, args...), ErrUnavailable}
}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	db        *database
	persist   func([]write) error // db.commit, which tests make fail
	shared    *shared             // nil for a single server
	log       *slog.Logger
	now       func() time.Time
	watchers  *watchers
	empty     *definitions.Snapshot
	sightings *sightings
	host      atomic.Pointer[lifecycle.Host]
	listening atomic.Pointer[time.Time] // see MayHaveMissed
	pulses    pulses
	healthMu  sync.Mutex
	health    Health

	queue           chan request
	tasks           chan func() // the writer runs them between commits
	closing, closed chan struct{}

	// Only the writer uses these.
	working    *state
	discovered *simplelru.LRU[groups.MAC, struct{}]
	lastBegun  Version
	inode      uint64
	suspicion  string // why the file may have gone back, until a commit has acted on that

	// Only the writer changes these.
	mu        sync.RWMutex
	published *state
	version   Version
	pending   []pendingWrite
}

// Read calls read with this server's state, which on a replica may be stale.
func (s *Store) Read(read func(View)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	st := s.published
	read(View{s.viewOf(st, s.now()), st.snapshot, s.version, st})
}

func (s *Store) viewOf(st *state, now time.Time) lifecycle.View {
	v := lifecycle.View{Definitions: st.snapshot, Records: st, Now: now}
	if host := s.host.Load(); host != nil {
		v.Host = *host
	}
	if since := s.listening.Load(); since != nil {
		v.Listening = *since
	}
	return v
}

// SetHost gives every later view its Host, whose Listens must be quick and must not use the store.
func (s *Store) SetHost(host lifecycle.Host) { s.host.Store(&host) }

// Current is like Read, but the state includes every write that any replica acknowledged
// before the call. On a single server it cannot fail.
func (s *Store) Current(ctx context.Context, read func(View)) error {
	if s.shared == nil {
		s.Read(read)
		return nil
	}
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.retryWhileBehind(ctx, func() (err error) {
		s.Read(func(v View) {
			err = s.unmet(inService, v.state)
			if err == nil {
				read(v)
			}
		})
		return err
	})
}

// Sync applies every write that any replica acknowledged before the call.
func (s *Store) Sync(ctx context.Context) error {
	if s.shared == nil {
		return nil
	}
	err := s.submit(ctx, nothing, func(*Tx) error { return nil })
	if errors.Is(err, ErrInDoubt) { // that is about another request in its batch
		return s.Sync(ctx)
	}
	return err
}

func (s *Store) retryWhileBehind(ctx context.Context, try func() error) error {
	err := try()
	if !errors.Is(err, ErrBehind) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, activateWithin)
	defer cancel()
	for errors.Is(err, ErrBehind) && ctx.Err() == nil {
		s.mu.RLock()
		behind, version := len(s.pending) > 0, s.version
		s.mu.RUnlock()
		if !behind || s.Wait(ctx, version, activatedTopic) {
			err = try()
		}
	}
	return err
}

// Snapshot returns the active definitions.
func (s *Store) Snapshot() *definitions.Snapshot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.published.snapshot
}

// HasRecords reports whether anything has been stored yet.
func (s *Store) HasRecords() (has bool) {
	s.Read(func(v View) { has = v.Seq() > 0 || len(v.state.machines) > 0 })
	return has
}

// Update runs decide in a write transaction, which is durable and visible if Update returns nil.
// With etcd decide may run more than once, so it must have no side effects. Once queued,
// it runs even if ctx ends.
func (s *Store) Update(ctx context.Context, decide func(*Tx) error) error {
	return s.retryWhileBehind(ctx, func() error { return s.submit(ctx, inService, decide) })
}

// Record stores an event that no decision depends on.
func (s *Store) Record(ctx context.Context, e lifecycle.Event) error {
	return s.submit(ctx, nothing, func(tx *Tx) error {
		e.Time = tx.Now
		tx.Changes.Emit(e)
		return nil
	})
}

func (s *Store) submit(ctx context.Context, needs precondition, decide func(*Tx) error) error {
	if s.shared != nil {
		if err := s.failure(); err != nil { // the writer is waiting for etcd
			return err
		}
	}
	done := make(chan error, 1)
	select {
	case s.queue <- request{decide, needs, done}:
	case <-s.closed:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-s.closed:
		if len(done) > 0 { // it was in the last commit
			return <-done
		}
		return errClosed
	}
}
