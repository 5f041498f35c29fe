// Package store keeps the definitions in force, the records of machines and
// gates, and their history.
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
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	queueSize = 8192
	maxBatch  = 1024
	// linger is how long sightings wait for company when no one waits for them.
	linger = 20 * time.Millisecond
	// probeEvery is how often a store that cannot write finds out whether it can again.
	probeEvery = time.Second
)

// ErrUnavailable is wrapped by the error of a write that did not become durable.
var ErrUnavailable = errors.New("the server cannot write to its database")

// Store is an open database.
type Store struct {
	backend   backend
	log       *slog.Logger
	watchers  *watchers
	empty     *Snapshot
	sightings *sightings
	health    health

	queue           chan request
	closing, closed chan struct{}

	// The writer's own.
	working    *state
	discovered *simplelru.LRU[groups.MAC, struct{}]
	next       Version

	mu        sync.RWMutex
	published *state
	version   Version
}

type request struct {
	decide func(*Tx) error
	done   chan error // nil if no one waits
}

// View is one consistent reading of the definitions and the records. It is
// valid only during the call that is given it, which must do no I/O.
type View struct {
	lifecycle.View
	Snapshot *Snapshot
	// Version is that of the last transaction which it shows.
	Version Version

	state *state
}

// MACs returns, in order, every machine that has a record or that a group names.
func (v View) MACs() []groups.MAC {
	macs := slices.AppendSeq(v.Snapshot.Index.Declared(), maps.Keys(v.state.machines))
	slices.Sort(macs)
	return slices.Compact(macs)
}

// Bootstraps returns, in order, every bootstrap that is defined or has run.
func (v View) Bootstraps() []lifecycle.BootstrapStatus {
	ids := slices.Collect(maps.Keys(v.Snapshot.Bootstraps))
	for id, gate := range v.state.gates {
		if gate.Runs != "" {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	statuses := []lifecycle.BootstrapStatus{}
	for _, id := range slices.Compact(ids) {
		statuses = append(statuses, v.Bootstrap(id))
	}
	return statuses
}

// Read calls read with the present state.
func (s *Store) Read(read func(View)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	st := s.published
	read(View{lifecycle.View{Definitions: st.snapshot, Records: st, Now: time.Now()}, st.snapshot, s.version, st})
}

// Snapshot returns the definitions in force.
func (s *Store) Snapshot() *Snapshot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.published.snapshot
}

// Update runs decide as one transaction. If it returns nil, so did decide, and
// the changes are durable and being served. Once queued, a transaction runs
// whether or not ctx ends.
func (s *Store) Update(ctx context.Context, decide func(*Tx) error) error {
	done := make(chan error, 1)
	select {
	case s.queue <- request{decide, done}:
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
		return fmt.Errorf("%w: it is closed", ErrUnavailable)
	}
}

// Close writes what has queued and closes the database. Call it once.
func (s *Store) Close() error {
	close(s.closing)
	<-s.closed
	return s.backend.close()
}

func (s *Store) write() {
	defer close(s.closed)
	probe := time.NewTicker(probeEvery)
	defer probe.Stop()
	for {
		select {
		case <-probe.C:
			if s.health.read().Err != nil {
				_ = s.persist([]write{formatWrite()}) // it notes how that went
			}
		case first := <-s.queue:
			s.commit(s.gather(first))
		case <-s.closing:
			for len(s.queue) > 0 {
				s.commit(s.gather(<-s.queue))
			}
			return
		}
	}
}

func (s *Store) gather(first request) []request {
	batch, awaited := []request{first}, first.done != nil
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for len(batch) < maxBatch && (!awaited || len(s.queue) > 0) {
		select {
		case r := <-s.queue:
			batch, awaited = append(batch, r), awaited || r.done != nil
		case <-timer.C:
			return batch
		}
	}
	return batch
}

func (s *Store) commit(batch []request) {
	results := make([]error, len(batch))
	var accepted []*Tx
	var writes []write
	for i, r := range batch {
		s.next++
		tx := &Tx{Version: s.next, store: s}
		tx.World = lifecycle.World{
			View:    lifecycle.View{Definitions: s.working.snapshot, Records: s.working, Now: time.Now().UTC()},
			Changes: txWriter{tx},
		}
		if results[i] = s.run(tx, r.decide); results[i] != nil {
			tx.rollBack()
			continue
		}
		accepted, writes = append(accepted, tx), append(writes, tx.writes...)
	}

	if err := s.persist(writes); err != nil {
		for _, tx := range slices.Backward(accepted) {
			tx.rollBack()
		}
		// Even one that changed nothing may have answered from what is now undone.
		for i := range results {
			results[i] = err
		}
	} else {
		s.publish(accepted)
	}
	for i, r := range batch {
		if r.done != nil {
			r.done <- results[i]
		}
	}
}

// run keeps a fault in one decision from taking the writer down with it.
func (s *Store) run(tx *Tx, decide func(*Tx) error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			s.log.Error("a transaction panicked", "panic", r, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", r)
		}
	}()
	if err := decide(tx); err != nil {
		return err
	}
	return tx.err
}

func (s *Store) persist(writes []write) error {
	if len(writes) == 0 {
		return nil
	}
	began := time.Now()
	err := s.backend.commit(writes)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.health.change(func(h *Health) {
		if err != nil && h.Err == nil {
			s.log.Error("cannot write to the database; reports are refused until there is room on its disk", "error", err)
		} else if err == nil && h.Err != nil {
			s.log.Info("the database can be written again")
		}
		if h.Err = err; err != nil {
			h.Failures++
		} else {
			h.Commits, h.CommitTime = h.Commits+1, h.CommitTime+time.Since(began)
		}
	})
	return err
}

func (s *Store) publish(accepted []*Tx) {
	s.mu.Lock()
	for _, tx := range accepted {
		for _, c := range tx.changes {
			c.apply(s.published)
		}
	}
	s.version = s.next
	s.mu.Unlock()
	for _, tx := range accepted {
		s.watchers.signal(tx.Version, tx.topics)
	}
}
