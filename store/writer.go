package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

const (
	queueSize = 8192
	maxBatch  = 1024
	// linger is how long a batch stays open while no caller waits for it.
	linger     = 20 * time.Millisecond
	probeEvery = time.Second
	probeBytes = 1 << 20
)

type request struct {
	decide func(*Tx) error
	needs  precondition
	done   chan error // nil if no one waits
}

// precondition is what must be true for a transaction to run. Each includes those before it.
type precondition int

const (
	nothing     precondition = iota
	nonePending              // the snapshot has every stored definition
	inService                // this replica has the active data directory
)

// unmet must be called by the writer, or with the lock.
func (s *Store) unmet(needs precondition, in *state) error {
	switch {
	case needs >= nonePending && len(s.pending) > 0:
		return ErrBehind
	case needs >= inService && s.shared != nil:
		return in.checkDirectory()
	}
	return nil
}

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

// fail also fails the requests that changed nothing, as they may have read what is undone.
func (r *round) fail(err error) *round {
	r.rollBack()
	for i := range r.results {
		r.results[i] = err
	}
	return r
}

func (s *Store) write() {
	defer close(s.closed)
	probes := time.Tick(probeEvery)
	var changed chan struct{}
	if s.shared != nil {
		changed = s.shared.journal.Changed
	}
	for {
		select {
		case first := <-s.queue:
			s.commit(s.gather(first))
		case task := <-s.tasks:
			task()
		case <-changed:
			s.probe(true)
		case <-probes:
			s.probe(false)
		case <-s.closing:
			for len(s.queue) > 0 {
				s.commit(s.gather(<-s.queue))
			}
			return
		}
	}
}

// probe finds out whether the store can be written. A replica also reads the journal.
func (s *Store) probe(journalChanged bool) {
	if s.failure() != nil {
		s.MayHaveMissed()
	}
	switch err := s.db.checkWritable(); {
	case err != nil:
		s.setFailure(err)
	case s.shared != nil:
		s.follow(journalChanged)
	case s.suspicion != "":
		s.commit(nil)
	case s.failure() != nil:
		s.setFailure(s.probeRoom())
	}
}

// probeRoom writes as much as many reports would. A smaller write fits in the file's free pages on a full disk.
func (s *Store) probeRoom() error {
	key := []byte(fillerKey)
	if err := s.commitLocally(s.stamped([]write{{metaBucket, key, make([]byte, probeBytes)}})...); err != nil {
		s.log.Debug("the database still cannot be written", "reason", err)
		return err
	}
	return s.commitLocally(s.stamped([]write{{metaBucket, key, nil}})...)
}

func (s *Store) gather(first request) []request {
	batch, awaited := []request{first}, first.done != nil
	timeout := time.After(linger)
	for len(batch) < maxBatch && (!awaited || len(s.queue) > 0) {
		select {
		case r := <-s.queue:
			batch, awaited = append(batch, r), awaited || r.done != nil
		case <-timeout:
			return batch
		}
	}
	return batch
}

func (s *Store) commit(batch []request) (results []error) {
	commit := s.commitSingle
	if s.shared != nil {
		commit = s.commitShared
	}
	r := commit(batch)
	s.publish(r.accepted...)
	for i, request := range batch {
		if request.done != nil {
			request.done <- r.results[i]
		}
	}
	return r.results
}

// commitNow commits one transaction past the queue. Only the writer, or open, may call it.
func (s *Store) commitNow(change func(*Tx)) error {
	return s.commit([]request{{decide: func(tx *Tx) error {
		change(tx)
		return nil
	}}})[0]
}

func (s *Store) commitSingle(batch []request) *round {
	r := s.decide(batch)
	if len(r.writes) == 0 {
		return r
	}
	began := s.now()
	err := s.commitLocally(s.stamped(r.writes)...)
	s.noteCommit(began, err)
	if err != nil {
		return r.fail(err)
	}
	s.suspicion = ""
	return r
}

func (s *Store) decide(batch []request) *round {
	r := &round{results: make([]error, len(batch))}
	if notice := s.rewindNotice(); notice != "" {
		if err := s.run(r, request{decide: func(tx *Tx) error { return tx.rewound(notice) }}); err != nil {
			return r.fail(err)
		}
	}
	for i, request := range batch {
		r.awaited = r.awaited || request.done != nil
		r.results[i] = s.run(r, request)
	}
	return r
}

// run adds one transaction to the round, or rolls it back. A panic in it does not stop the writer.
func (s *Store) run(r *round, request request) (err error) {
	if err := s.unmet(request.needs, s.working); err != nil {
		return err
	}
	tx := s.begin()
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("a transaction panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
		if err != nil {
			tx.rollBack()
		} else {
			r.accepted, r.writes = append(r.accepted, tx), append(r.writes, tx.writes...)
		}
	}()
	if err := request.decide(tx); err != nil {
		return err
	}
	return tx.err
}

func (s *Store) commitLocally(writes ...write) error {
	err := s.persist(writes)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return unavailablef("the server cannot write to its database: %v; check that its disk has room", err)
	}
	return err
}

func (s *Store) publish(accepted ...*Tx) {
	s.mu.Lock()
	for _, tx := range accepted {
		for _, c := range tx.changes {
			c.apply(s.published)
		}
		s.pending = s.pending[tx.activated:]
	}
	s.version = s.lastBegun
	s.mu.Unlock()
	for _, tx := range accepted {
		s.watchers.signal(tx.Version, tx.topics)
	}
}
