package store

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Most reports change nothing. Their times are kept in memory, and replicas fetch them from each other.

const (
	// ShareEvery is how often a replica must fetch what each of the others has heard.
	ShareEvery = 5 * time.Second
	// sharedWithin is how long after its last fetch a replica is relied on to fetch again. If any
	// is overdue, as one that is down, cut off or of the first version is, reports go in the journal.
	sharedWithin = 2*ShareEvery + 2*time.Second
	// heardFor is how long a time is kept for the others, which is as long as it shows that a machine is up.
	heardFor = lifecycle.SilentAfter
)

// Report decides a node's report, and returns the version that the answer is of. If the report changes
// nothing and the node is to wait, that needs neither the writer nor etcd.
func (s *Store) Report(ctx context.Context, mac groups.MAC, key string, r lifecycle.Report) (
	answer lifecycle.Answer, version Version, err error,
) {
	var dry dryRun
	stale := false
	s.Read(func(v View) {
		m := v.Record(mac)
		stale = m == nil || v.IsAhead(m, r.Turn)
		if !stale && s.unmet(inService, v.state) == nil {
			answer, err = lifecycle.World{View: v.View, Changes: &dry}.Report(mac, key, r)
			version = v.Version
		}
	})
	if err == nil && !dry.changed && answer.Action == lifecycle.Wait && s.failure() == nil &&
		s.Queue(func(tx *Tx) { tx.Changes.Heard(dry.heard, dry.at) }) {
		return answer, version, nil
	}
	if stale { // a decision that the records have gone back is costly, even if it is then undone
		if err := s.Sync(ctx); err != nil {
			return answer, version, err
		}
	}
	err = s.Update(ctx, func(tx *Tx) (err error) {
		version = tx.Version
		answer, err = tx.Report(mac, key, r)
		return err
	})
	return answer, version, err
}

// Pulse notes a ready node's sign of life, and returns false if the node is to report instead.
func (s *Store) Pulse(record groups.MAC, p lifecycle.Pulse) (taken bool) {
	var now time.Time
	s.Read(func(v View) { taken, now = v.TakesPulse(record, p) && s.unmet(inService, v.state) == nil, v.Now })
	if !taken || s.failure() != nil {
		return false
	}
	s.pulses.mu.Lock()
	defer s.pulses.mu.Unlock()
	if s.pulses.at == nil {
		s.pulses.at = map[groups.MAC]time.Time{}
		time.AfterFunc(pulsesWait, s.flushPulses)
	}
	s.pulses.at[record] = now
	return true
}

// pulsesWait is how long pulses are gathered, as waking the writer costs more than a pulse does.
const pulsesWait = time.Second

type pulses struct {
	mu sync.Mutex
	at map[groups.MAC]time.Time
}

func (s *Store) flushPulses() {
	s.pulses.mu.Lock()
	gathered := s.pulses.at
	s.pulses.at = nil
	s.pulses.mu.Unlock()
	hear := func(tx *Tx) {
		for record, at := range gathered {
			if m := tx.state.machines[record]; m != nil {
				if last, _ := tx.state.LastReport(m); at.After(last) {
					tx.Changes.Heard(record, at)
				}
			}
		}
	}
	if !s.Queue(hear) {
		s.MayHaveMissed()
	}
}

// MayHaveMissed notes that reports may have been lost until now, so that their lack makes no machine silent.
func (s *Store) MayHaveMissed() { s.listening.Store(new(s.now())) }

// dryRun is a lifecycle.Writer that only notes whether a decision would change anything. If it would, the
// decision has not seen its own changes, and its result means nothing.
type dryRun struct {
	changed bool
	heard   groups.MAC
	at      time.Time
}

func (d *dryRun) PutMachine(lifecycle.Machine)           { d.changed = true }
func (d *dryRun) DeleteMachine(groups.MAC)               { d.changed = true }
func (d *dryRun) PutRollout(lifecycle.Rollout)           { d.changed = true }
func (d *dryRun) PutBinding(string, *lifecycle.Binding)  { d.changed = true }
func (d *dryRun) PutInventory(string, *assets.Inventory) { d.changed = true }
func (d *dryRun) PutPower(lifecycle.Power)               { d.changed = true }
func (d *dryRun) PutGate(lifecycle.Gate)                 { d.changed = true }
func (d *dryRun) PutOutput(string, *lifecycle.Output)    { d.changed = true }
func (d *dryRun) Emit(lifecycle.Event)                   { d.changed = true }
func (d *dryRun) Heard(mac groups.MAC, at time.Time)     { d.heard, d.at = mac, at }

// span bounds a moment by this server's own clock.
type span struct{ earliest, latest time.Time }

// lastReport is when a machine last reported, for as long as its record has that reportedAt.
type lastReport struct {
	reportedAt time.Time
	span
}

func (s *state) LastReport(m *lifecycle.Machine) (earliest, latest time.Time) {
	if r, found := s.heard[m.MAC]; found && r.reportedAt.Equal(m.Node.ReportedAt) {
		return r.earliest, r.latest
	}
	return m.Node.ReportedAt, m.Node.ReportedAt
}

func (s *state) setLastReport(m *lifecycle.Machine, at span) {
	if !m.Node.ReportedAt.IsZero() {
		s.heard[m.MAC] = lastReport{m.Node.ReportedAt, at}
		s.touch(m)
	}
}

// noteReport is for a record that this server has not written in this run.
func (s *Store) noteReport(m *lifecycle.Machine, at span) {
	s.working.setLastReport(m, at)
	s.published.setLastReport(m, at)
}

func (tx *Tx) hear(m *lifecycle.Machine, at span) {
	var old span
	old.earliest, old.latest = tx.state.LastReport(m)
	tx.do(func(s *state) { s.setLastReport(m, at) }, func(s *state) { s.setLastReport(m, old) })
}

func (tx txWriter) Heard(mac groups.MAC, at time.Time) {
	m := tx.state.machines[mac]
	switch {
	case m == nil || m.Node.ReportedAt.IsZero(): // it was reprovisioned while this was queued
	case tx.store.shared == nil || tx.store.shared.heard.add(tx.Tx, mac, at):
		tx.hear(m, span{at, at})
	default:
		stored := *m
		stored.Node.ReportedAt = at.UTC()
		tx.PutMachine(stored)
	}
}

// heardHere is what a replica has heard and not stored.
type heardHere struct {
	mu      sync.Mutex
	at      map[groups.MAC]time.Time
	fetched map[string]time.Time // by replica
}

// add returns false if some other replica cannot be relied on to fetch it.
func (h *heardHere) add(tx *Tx, mac groups.MAC, at time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := tx.store.now()
	for name := range replicas.in(tx.state) {
		if name != tx.store.shared.self.Name && now.Sub(h.fetched[name]) > sharedWithin {
			return false
		}
	}
	if len(replicas.in(tx.state)) > 1 {
		h.at[mac] = at
	}
	return true
}

// Ages says how long ago each of some machines reported.
type Ages map[groups.MAC]time.Duration

// HeardWithin returns, for another replica, the reports of that last while which are not in the journal.
func (s *Store) HeardWithin(while time.Duration, replica string) Ages {
	h, ages := &s.shared.heard, Ages{}
	h.mu.Lock()
	defer h.mu.Unlock()
	now := s.now()
	h.fetched[replica] = now
	maps.DeleteFunc(h.at, func(_ groups.MAC, at time.Time) bool { return now.Sub(at) > heardFor })
	for mac, at := range h.at {
		if age := now.Sub(at); age <= while {
			ages[mac] = age
		}
	}
	return ages
}

// HeardElsewhere takes what another replica's HeardWithin returned, and the time at which that was asked.
func (s *Store) HeardElsewhere(ages Ages, asked time.Time) error {
	if len(ages) == 0 {
		return nil
	}
	answered := s.now()
	queued := s.Queue(func(tx *Tx) {
		for mac, age := range ages {
			m := tx.state.machines[mac]
			if m == nil {
				continue
			}
			earliest, latest := tx.state.LastReport(m)
			tx.hear(m, span{later(earliest, asked.Add(-age)), later(latest, answered.Add(-age))})
		}
	})
	if !queued {
		return unavailablef("the writer's queue is full")
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
