package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// share makes a batch's outcome that of the journal's next entry. If another replica has
// written first, it reads what that wrote and decides the batch again.
func (s *Store) share(batch []request) *round {
	j := s.shared.journal
	for current := false; ; current = true {
		r := s.decide(batch)
		if err := s.health.read().Err; err != nil && (len(r.writes) > 0 || r.awaited) {
			j.Pass(s.shared.ctx)
			return r.fail(err)
		}
		read := j.Read
		if len(r.writes) > 0 {
			err := s.append(r.writes)
			if err == nil {
				return r
			} else if !errors.Is(err, journal.ErrLost) {
				return r.fail(fmt.Errorf("%w: %w", ErrInDoubt, err))
			}
			read = j.AwaitTurn
		} else if current || !r.awaited {
			j.Pass(s.shared.ctx)
			return r
		}
		// A refusal, too, must come of all that was acknowledged before it was asked for.
		r.rollBack()
		if err := s.catchUp(read); err != nil {
			return r.fail(err)
		}
	}
}

func (s *Store) append(writes []write) error {
	var body bytes.Buffer
	for _, w := range writes {
		_ = encodeWrite(&body, w) // into memory
	}
	began, j := s.now(), s.shared.journal
	entry, err := j.Append(s.shared.ctx, body.Bytes())
	switch {
	case errors.Is(err, journal.ErrLost):
		s.health.change(func(h *Health) { h.Conflicts++ })
		return err
	case err != nil:
		err = fmt.Errorf("%w: %w", ErrNoQuorum, err)
	default:
		if err = s.commitLocally(append(slices.Clip(writes), positionWrite(entry.Position))); err == nil {
			j.At, s.shared.current = entry.Position, began
		}
	}
	if s.noteCommit(began, err); err == nil && entry.CheckpointDue {
		s.checkpoint()
	}
	return err
}

// catchUp takes in what the other replicas have written.
func (s *Store) catchUp(read func(context.Context, func(journal.Arrival) error) error) error {
	began := s.now()
	err := journal.ErrForked
	if !s.shared.forked {
		if err = read(s.shared.ctx, s.takeIn); errors.Is(err, journal.ErrForked) {
			s.shared.forked = s.commitLocally([]write{{metaBucket, []byte(forkedKey), []byte("yes")}}) == nil
		}
	}
	if err == nil {
		s.shared.current = began
	} else if !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrNoQuorum, err)
	}
	s.noteHealth(err)
	return err
}

// takeIn makes what has arrived durable here, and only then shows it.
func (s *Store) takeIn(arrival journal.Arrival) error {
	var writes []write
	err := decodeWrites(arrival.Body, func(w write) error {
		writes = append(writes, w)
		return nil
	})
	if err == nil && arrival.Whole {
		writes, err = s.differences(writes)
	}
	if err != nil {
		return err
	}
	changes := make([]func(*state), len(writes))
	for i, w := range writes {
		if changes[i], err = understand(w); err != nil {
			return err
		}
	}
	if err := s.commitLocally(append(slices.Clip(writes), positionWrite(arrival.Position))); err != nil {
		return err
	}
	// Whatever their writers' clocks said, they came between these two times of ours.
	heard := span{s.shared.current, s.now()}
	var topics []Topic
	s.mu.Lock()
	for i, w := range writes {
		before := s.working.machines[groups.MAC(w.key)]
		changes[i](s.working)
		changes[i](s.published)
		if topics = append(topics, topicsOf(w)...); w.bucket == machinesBucket {
			topics = append(topics, s.machineArrived(groups.MAC(w.key), before, heard)...)
		}
		s.noteArrival(w)
	}
	s.next++
	s.version = s.next
	s.mu.Unlock()
	s.watchers.signal(s.next, topics)
	return nil
}

// differences returns the writes that turn the database into a whole state.
func (s *Store) differences(whole []write) (writes []write, _ error) {
	type place struct {
		bucket
		key string
	}
	wanted := make(map[place][]byte, len(whole))
	for _, w := range whole {
		wanted[place{w.bucket, string(w.key)}] = w.value
	}
	err := s.backend.each(func(have write) error {
		at := place{have.bucket, string(have.key)}
		if value, kept := wanted[at]; !kept && !have.is(metaBucket, positionKey) {
			writes = append(writes, write{have.bucket, bytes.Clone(have.key), nil})
		} else if bytes.Equal(value, have.value) {
			delete(wanted, at)
		}
		return nil
	})
	return append(writes, slices.DeleteFunc(whole, func(w write) bool { return wanted[place{w.bucket, string(w.key)}] == nil })...), err
}

func topicsOf(w write) []Topic {
	switch {
	case w.bucket == gatesBucket:
		return []Topic{GateTopic(string(w.key))}
	case w.bucket == replicasBucket:
		return []Topic{ReplicasTopic}
	case w.bucket == eventsBucket && w.value != nil:
		return []Topic{EventsTopic, MachineTopic(groups.MAC(w.key[8:]))}
	case w.defines():
		return []Topic{ArrivalsTopic}
	}
	return nil
}

// machineArrived does for another replica's write what PutMachine does for ours.
func (s *Store) machineArrived(mac groups.MAC, before *lifecycle.Machine, heard span) (topics []Topic) {
	m := s.working.machines[mac]
	if s.track(mac, m); m == nil {
		return nil
	}
	if before == nil {
		before = &lifecycle.Machine{}
	}
	if !m.Node.ReportedAt.Equal(before.Node.ReportedAt) {
		s.working.hear(m, heard)
		s.published.hear(m, heard)
	}
	if m.Seen.Address != before.Seen.Address && m.Seen.Address.IsValid() {
		s.Locate(mac, m.Seen.Address)
	}
	if m.Attempt != before.Attempt {
		s.sightings.slot(mac).Store(0)
	}
	if m.Node.Ready && !before.Node.Ready {
		topics = append(topics, GateTopic(m.Node.Gate))
	}
	return topics
}

// span is when a report came, as far as this replica's own clock can say.
type span struct{ earliest, latest time.Time }

// hearsay is a report that another replica took, with the time that that one gave it.
type hearsay struct {
	stamp time.Time
	span
}

func (s *state) hear(m *lifecycle.Machine, when span) {
	if !m.Node.ReportedAt.IsZero() {
		s.hearsay[m.MAC] = hearsay{m.Node.ReportedAt, when}
	}
}

// Heard is lifecycle.Reader's.
func (s *state) Heard(m *lifecycle.Machine) (earliest, latest time.Time) {
	if h, found := s.hearsay[m.MAC]; found && h.stamp.Equal(m.Node.ReportedAt) {
		return h.earliest, h.latest
	}
	return m.Node.ReportedAt, m.Node.ReportedAt
}

// attend is what a replica does when it has nothing to commit: it reads what it has been
// told of, or makes sure that it is not cut off, and keeps its own record true.
func (s *Store) attend(told bool) {
	if told || s.now().Sub(s.shared.current).Abs() > probeEvery/2 || s.health.read().Err != nil {
		if s.catchUp(s.shared.journal.Read) != nil {
			return
		}
	}
	if record, leads := s.working.standing(s.shared.self, false); s.working.snapshot != s.empty && (leads || record != s.working.replicas[record.Name]) {
		s.commit([]request{{needs: nothing, decide: func(tx *Tx) error { tx.checkIn(false); return nil }}})
	}
}
