// Package store keeps the definitions in force, the records of machines and
// gates, and their history, for one server on bbolt or for several on etcd.
//
// Reads come from memory and show only what is durable. Writes go through one
// goroutine, which runs whatever has queued, one transaction after another, and
// commits them together: many reports cost one sync.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const (
	// servedWithin is how long a request waits for another replica's definitions to be put in force here.
	servedWithin = 5 * time.Second
	// closeWithin is how long etcd may hold up a stop.
	closeWithin = 2 * time.Second
)

// ErrUnavailable is wrapped by each error that comes of the store's state, and not of what
// was asked.
var ErrUnavailable = errors.New("the store is unavailable")

// The reasons that a caller may act on. Each is an ErrUnavailable.
var (
	// ErrNoQuorum means that a replica has only what it last read.
	ErrNoQuorum = unavailablef("this replica has no quorum in etcd")
	// ErrInDoubt is the only one after which a write may have been made.
	ErrInDoubt = unavailablef("a write was not confirmed, and may yet take effect")
	// ErrBehind means that Arrived has definitions which are not being served.
	ErrBehind = unavailablef("this replica is not yet serving the latest definitions: if that lasts, pilotlight status says why")
)

// Reason returns as much of an ErrUnavailable as anyone may read.
func Reason(err error) string {
	reason, _, _ := strings.Cut(err.Error(), ":")
	return reason
}

type unavailable string

func (u unavailable) Error() string { return string(u) }
func (unavailable) Unwrap() error   { return ErrUnavailable }

func unavailablef(format string, args ...any) error { return unavailable(fmt.Sprintf(format, args...)) }

// Store is an open database.
type Store struct {
	backend   backend
	shared    *shared // nil for a single server
	log       *slog.Logger
	now       func() time.Time
	watchers  *watchers
	empty     *definitions.Snapshot
	sightings *sightings
	health    health

	queue           chan request
	own             chan func() // for the writer to run between commits
	closing, closed chan struct{}

	// The writer's own.
	working    *state
	discovered *simplelru.LRU[groups.MAC, struct{}]
	next       Version
	// inode is that of a single server's file. copied is true until a commit has dealt with its being a copy.
	inode  uint64
	copied bool

	// Only the writer changes these.
	mu        sync.RWMutex
	published *state
	version   Version
	arrivals  []arrival
}

// Read calls read with the state that this server has.
func (s *Store) Read(read func(View)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(s.view())
}

func (s *Store) view() View {
	st := s.published
	return View{lifecycle.View{Definitions: st.snapshot, Records: st, Now: s.now()}, st.snapshot, s.version, st}
}

// Current is Read of a state that has all which any replica had acknowledged before the
// call. For a single server it cannot fail.
func (s *Store) Current(ctx context.Context, read func(View)) error {
	if s.shared == nil {
		s.Read(read)
		return nil
	}
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.onceServed(ctx, func() (err error) {
		s.Read(func(v View) {
			if err = s.unmet(agreement, v.state); err == nil {
				read(v)
			}
		})
		return err
	})
}

// Sync takes in all that any replica had acknowledged before the call.
func (s *Store) Sync(ctx context.Context) error {
	if s.shared == nil {
		return nil
	}
	err := s.submit(ctx, request{needs: nothing, decide: func(*Tx) error { return nil }})
	if errors.Is(err, ErrInDoubt) { // of another in its batch
		return s.Sync(ctx)
	}
	return err
}

// onceServed tries again while the store is behind, for a while.
func (s *Store) onceServed(ctx context.Context, try func() error) error {
	err := try()
	if !errors.Is(err, ErrBehind) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, servedWithin)
	defer cancel()
	for errors.Is(err, ErrBehind) && ctx.Err() == nil {
		s.mu.RLock()
		behind, version := len(s.arrivals) > 0, s.version
		s.mu.RUnlock()
		if !behind || s.Wait(ctx, version, servedTopic) {
			err = try()
		}
	}
	return err
}

// Snapshot returns the definitions in force.
func (s *Store) Snapshot() *definitions.Snapshot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.published.snapshot
}

// Update runs decide as one transaction. If it returns nil, so did decide, and the changes
// are durable and being served. Once queued, a transaction runs whether or not ctx ends.
// On etcd decide may be run several times, and only the last counts.
func (s *Store) Update(ctx context.Context, decide func(*Tx) error) error {
	return s.onceServed(ctx, func() error { return s.submit(ctx, request{decide: decide, needs: agreement}) })
}

// Record stores an event that nothing depends on.
func (s *Store) Record(ctx context.Context, e lifecycle.Event) error {
	return s.submit(ctx, request{needs: nothing, decide: func(tx *Tx) error {
		e.Time = tx.Now
		tx.Changes.Emit(e)
		return nil
	}})
}

var errClosed = unavailablef("the server is stopping")

func (s *Store) submit(ctx context.Context, r request) error {
	if s.shared != nil {
		if err := s.health.read().Err; err != nil { // the writer is waiting for etcd
			return err
		}
	}
	r.done = make(chan error, 1)
	select {
	case s.queue <- r:
	case <-s.closed:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-r.done:
		return err
	case <-s.closed:
		if len(r.done) > 0 { // it was in the last commit
			return <-r.done
		}
		return errClosed
	}
}

// Close writes what has queued and closes the database. Call it once.
func (s *Store) Close() error {
	if close(s.closing); s.shared != nil {
		defer time.AfterFunc(closeWithin, s.shared.stop).Stop()
	}
	<-s.closed
	return s.release()
}

func (s *Store) release() error {
	if s.shared != nil {
		s.shared.stop()
		s.shared.background.Wait()
		s.shared.journal.Close()
	}
	return s.backend.close()
}
