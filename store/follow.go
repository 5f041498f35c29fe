package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// commitShared appends a batch to the journal. If another replica has written first,
// it applies that write and decides the batch again.
func (s *Store) commitShared(batch []request) *round {
	j := s.shared.journal
	for current := false; ; current = true {
		r := s.decide(batch)
		if err := s.failure(); err != nil && (len(r.writes) > 0 || r.awaited) {
			j.LeaveQueue(s.shared.ctx)
			return r.fail(err)
		}
		read := j.Read
		if len(r.writes) > 0 {
			err := s.append(r.writes)
			if err == nil {
				return r
			} else if !errors.Is(err, journal.ErrConflict) {
				return r.fail(fmt.Errorf("%w: %w", ErrInDoubt, err))
			}
			read = j.AwaitTurn
		} else if current || !r.awaited {
			j.LeaveQueue(s.shared.ctx)
			return r
		}
		// Even a refusal must reflect every write that was acknowledged before the request.
		r.rollBack()
		if err := s.catchUp(read); err != nil {
			return r.fail(err)
		}
	}
}

func (s *Store) append(writes []write) error {
	var body []byte
	for _, w := range writes {
		body = w.appendTo(body)
	}
	began, j := s.now(), s.shared.journal
	at, checkpointDue, err := j.Append(s.shared.ctx, body)
	if errors.Is(err, journal.ErrConflict) {
		s.withHealth(func(h *Health) { h.Conflicts++ })
		return err
	} else if err != nil {
		err = noQuorum(err)
		s.shared.refused = err
	} else {
		err = s.commitLocally(append(writes, positionWrite(at))...)
	}
	s.noteCommit(began, err)
	if err != nil {
		return err
	}
	j.At, s.shared.lastCurrent = at, began
	if checkpointDue && !s.shared.checkpointing.Swap(true) {
		s.shared.background.Go(s.checkpoint)
	}
	return nil
}

func noQuorum(cause error) error {
	if errors.Is(cause, journal.ErrNoSpace) {
		return fmt.Errorf("%w: %w", errNoSpace, cause)
	}
	return fmt.Errorf("%w: %w", ErrNoQuorum, cause)
}

// follow is a replica's probe. It commits nothing before it has checked that etcd was not rewound.
func (s *Store) follow(journalChanged bool) {
	if s.shared.suspectRewind == nil {
		s.heartbeat(journalChanged)
	} else {
		_ = s.catchUp(s.shared.journal.Read) // it records a failure
	}
	s.checkRewind()
	if s.rewindNotice() != "" && s.failure() == nil {
		s.commit(nil)
	}
}

// heartbeat reads the journal if it has changed, or to check that this replica is not cut off.
// It then updates the replica's own record, if that is out of date.
func (s *Store) heartbeat(journalChanged bool) {
	if journalChanged || s.now().Sub(s.shared.lastCurrent).Abs() > probeEvery/2 || s.failure() != nil {
		_ = s.catchUp(s.shared.journal.Read) // it records a failure
	}
	if s.failure() == nil && s.working.snapshot != s.empty {
		_ = s.commitNow(func(tx *Tx) { tx.register(false) }) // the next heartbeat tries again
	}
}

// catchUp applies what the other replicas have written.
func (s *Store) catchUp(read func(context.Context, func(journal.Batch) error) error) error {
	began, err := s.now(), journal.ErrForked
	if !s.shared.forked {
		err = read(s.shared.ctx, s.apply)
		if errors.Is(err, journal.ErrForked) && s.commitLocally(metaWrite(forkedKey, "yes")) == nil {
			s.shared.forked = true
		}
	}
	if err == nil && s.shared.refused != nil {
		err = s.shared.journal.Probe(s.shared.ctx)
		s.shared.refused = err
	}
	switch {
	case err == nil:
		s.shared.lastCurrent = began
	case errors.Is(err, journal.ErrNewer):
		s.mu.Lock()
		s.published.outdated = true
		s.mu.Unlock()
		err = fmt.Errorf("%w: the store in etcd cannot be read: %w", errOutdated, err)
	case !errors.Is(err, ErrUnavailable):
		err = noQuorum(err)
	}
	s.setFailure(err)
	return err
}

// apply makes a batch of the journal durable here, and only then shows it to readers.
func (s *Store) apply(batch journal.Batch) error {
	var writes []write
	err := decodeWrites(batch.Body, func(w write) error {
		writes = append(writes, w)
		return nil
	})
	if err == nil && batch.IsCheckpoint {
		writes, err = s.differences(writes)
	}
	if err != nil {
		return err
	}
	changes := make([]func(*state), len(writes))
	for i, w := range writes {
		changes[i], err = w.bucket.decode(w)
		if err != nil {
			return fmt.Errorf("%s %q: %w", w.bucket.name, w.key, err)
		}
	}
	if err := s.commitLocally(append(writes, positionWrite(batch.Position))...); err != nil {
		return err
	}
	received := span{s.shared.lastCurrent, s.now()} // whatever the writers' clocks said
	tx := s.begin()
	s.mu.Lock()
	for i, w := range writes {
		changes[i](s.working)
		if w.bucket.topic != nil {
			tx.signal(w.bucket.topic(string(w.key)))
		}
		if w.bucket.followed != nil {
			tx.signal(w.bucket.followed(s, w, received)...)
		}
		if w.bucket.definitions {
			s.pending = append(s.pending, pendingWrite{w, received.latest})
			tx.signal(PendingTopic)
		}
		changes[i](s.published)
	}
	s.version, s.published.outdated = tx.Version, false
	s.mu.Unlock()
	s.watchers.signal(tx.Version, tx.topics)
	return nil
}

// differences returns the writes that make the database equal to a checkpoint.
func (s *Store) differences(checkpoint []write) (deletes []write, _ error) {
	type place struct {
		*bucket
		key string
	}
	wanted := make(map[place][]byte, len(checkpoint))
	for _, w := range checkpoint {
		wanted[place{w.bucket, string(w.key)}] = w.value
	}
	err := s.db.each(func(have write) error {
		at := place{have.bucket, string(have.key)}
		if value, kept := wanted[at]; !kept && !have.isMeta(positionKey) {
			deletes = append(deletes, write{have.bucket, bytes.Clone(have.key), nil})
		} else if bytes.Equal(value, have.value) {
			delete(wanted, at)
		}
		return nil
	})
	unchanged := func(w write) bool { return wanted[place{w.bucket, string(w.key)}] == nil }
	return append(deletes, slices.DeleteFunc(checkpoint, unchanged)...), err
}
