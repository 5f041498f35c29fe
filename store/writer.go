package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const (
	queueSize = 8192
	maxBatch  = 1024
	// linger is how long sightings wait for company when no one waits for them.
	linger = 20 * time.Millisecond
	// probeEvery is how often the store finds out, unasked, whether it can write.
	probeEvery = time.Second
)

type request struct {
	decide func(*Tx) error
	needs  need
	done   chan error // nil if no one waits
}

// need is what must be so for a transaction to run.
type need int

const (
	nothing need = iota
	// allServed is that no stored definition has arrived since the snapshot was made.
	allServed
	// agreement is that, and that this replica has the data directory which is in force.
	agreement
)

// round is a batch that has been decided, and is not yet durable.
type round struct {
	results  []error
	accepted []*Tx
	writes   []write
	awaited  bool
}

func (r *round) rollBack() {
	for _, tx := range slices.Backward(r.accepted) {
		tx.rollBack()
	}
	r.accepted = nil
}

// fail fails even those that changed nothing, which may have answered from what is now undone.
func (r *round) fail(err error) *round {
	r.rollBack()
	for i := range r.results {
		r.results[i] = err
	}
	return r
}

func (s *Store) write() {
	defer close(s.closed)
	probe := time.NewTicker(probeEvery)
	defer probe.Stop()
	var changed chan struct{}
	if s.shared != nil {
		changed = s.shared.journal.Changed
	}
	for {
		select {
		case first := <-s.queue:
			s.commit(s.gather(first))
		case do := <-s.own:
			do()
		case <-changed:
			s.probe(true)
		case <-probe.C:
			s.probe(false)
		case <-s.closing:
			for len(s.queue) > 0 {
				s.commit(s.gather(<-s.queue))
			}
			return
		}
	}
}

// probe finds out whether the store can be written. A replica also reads what the others
// have written, which it was told of or else looks for.
func (s *Store) probe(told bool) {
	switch err := s.backend.inPlace(); {
	case err != nil:
		s.noteHealth(err)
	case s.shared != nil:
		s.follow(told)
	case s.copied:
		s.commit(nil)
	case s.health.read().Err != nil:
		s.noteHealth(s.commitLocally(s.stamped(nil)))
	}
}

// follow is a replica's probe. It commits nothing before it has checked that etcd has not gone back.
func (s *Store) follow(told bool) {
	if s.shared.doubt == nil {
		s.attend(told)
	} else {
		_ = s.catchUp(s.shared.journal.Read) // it notes a failure in the health
	}
	if err := s.checkRewind(); err != nil {
		s.noteHealth(err)
	}
	if s.shared.journal.Notice() != "" && s.health.read().Err == nil {
		s.commit(nil)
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
	var r *round
	if s.shared != nil {
		r = s.share(batch)
	} else if r = s.decide(batch); len(r.writes) > 0 {
		began := s.now()
		err := s.commitLocally(s.stamped(r.writes))
		s.copied = s.copied && err != nil
		if s.noteCommit(began, err); err != nil {
			r.fail(err)
		}
	}
	s.publish(r.accepted)
	for i, request := range batch {
		if request.done != nil {
			request.done <- r.results[i]
		}
	}
}

func (s *Store) decide(batch []request) *round {
	r := &round{results: make([]error, len(batch))}
	if err := s.heedNotice(r); err != nil {
		r.writes = nil
		return r.fail(err)
	}
	for i, request := range batch {
		r.awaited = r.awaited || request.done != nil
		if r.results[i] = s.unmet(request.needs, s.working); r.results[i] != nil {
			continue
		}
		tx := s.begin()
		if r.results[i] = s.run(tx, request.decide); r.results[i] != nil {
			tx.rollBack()
			continue
		}
		r.accepted, r.writes = append(r.accepted, tx), append(r.writes, tx.writes...)
	}
	return r
}

// unmet is for the writer, or for a reader that holds the lock.
func (s *Store) unmet(n need, in *state) error {
	switch {
	case n >= allServed && len(s.arrivals) > 0:
		return ErrBehind
	case n >= agreement && s.shared != nil:
		return in.aside()
	}
	return nil
}

func (s *Store) begin() *Tx {
	s.next++
	tx := &Tx{Version: s.next, store: s}
	tx.World = lifecycle.World{
		View:    lifecycle.View{Definitions: s.working.snapshot, Records: s.working, Now: s.now().UTC()},
		Changes: txWriter{tx},
	}
	return tx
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

func (s *Store) commitLocally(writes []write) error {
	err := s.backend.commit(writes)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return unavailablef("the server cannot write to its database: %v; check that its disk has room", err)
	}
	return err
}

func (s *Store) publish(accepted []*Tx) {
	s.mu.Lock()
	for _, tx := range accepted {
		for _, c := range tx.changes {
			c.apply(s.published)
		}
		s.arrivals = s.arrivals[tx.served:]
	}
	s.version = s.next
	s.mu.Unlock()
	for _, tx := range accepted {
		s.watchers.signal(tx.Version, tx.topics)
	}
}
