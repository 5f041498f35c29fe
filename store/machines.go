package store

import (
	"cmp"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// maxDiscovered bounds the records that have only sightings of a machine which
// no group names. Past it, the least recently seen is dropped.
const maxDiscovered = 10000

var machinesBucket = &bucket{
	name: "machines", followed: (*Store).followMachine,
	decode: decodeJSON(func(s *state, mac string, m *lifecycle.Machine) { s.setMachine(groups.MAC(mac), m) }),
}

var gatesBucket = &bucket{name: "gates", topic: GateTopic, decode: decodeJSON((*state).setGate)}

// setGate removes the record if gate is nil, or has nothing but its id.
func (s *state) setGate(id string, gate *lifecycle.Gate) {
	if gate == nil || *gate == (lifecycle.Gate{ID: id}) {
		delete(s.gates, id)
	} else {
		s.gates[id] = *gate
	}
}

func (tx txWriter) PutGate(gate lifecycle.Gate) {
	old := tx.state.Gate(gate.ID)
	tx.do(func(s *state) { s.setGate(gate.ID, &gate) }, func(s *state) { s.setGate(gate.ID, &old) })
	tx.put(gatesBucket, []byte(gate.ID), gate)
}

// setMachine removes the record if m is nil.
func (s *state) setMachine(mac groups.MAC, m *lifecycle.Machine) {
	s.reindex(mac, cmp.Or(s.machines[mac], &noRecord), cmp.Or(m, &noRecord))
	s.headcounts.touch(mac)
	if old := s.machines[mac]; old != nil {
		delete(s.members[old.Node.Gate], mac)
		s.touch(old)
		for _, other := range old.Listed() {
			isOld := func(listed *lifecycle.Machine) bool { return listed == old }
			s.listing[other] = slices.DeleteFunc(slices.Clone(s.listing[other]), isOld)
			if len(s.listing[other]) == 0 {
				delete(s.listing, other)
			}
		}
	}
	delete(s.undeclared, mac)
	if m == nil {
		delete(s.machines, mac)
		delete(s.heard, mac)
		return
	}
	s.machines[mac] = m
	for _, other := range m.Listed() {
		s.listing[other] = append(slices.Clone(s.listing[other]), m)
		slices.SortFunc(s.listing[other], func(a, b *lifecycle.Machine) int { return cmp.Compare(a.MAC, b.MAC) })
	}
	if gate := m.Node.Gate; gate != "" {
		if s.members[gate] == nil {
			s.members[gate], s.censuses[gate] = map[groups.MAC]*lifecycle.Machine{}, new(census)
		}
		s.members[gate][mac] = m
		s.touch(m)
	}
	if m.Lasting() && !s.declared(mac) {
		s.undeclared[mac] = struct{}{}
	}
}

var noRecord lifecycle.Machine

func (s *state) reindex(mac groups.MAC, old, m *lifecycle.Machine) {
	if old.Node.Key != "" {
		s.enrolled--
	}
	if m.Node.Key != "" {
		s.enrolled++
	}
	delete(s.fetching[old.Seen.Address], mac)
	if len(s.fetching[old.Seen.Address]) == 0 {
		delete(s.fetching, old.Seen.Address)
	}
	if m.Seen.Awaited.Any() {
		if s.fetching[m.Seen.Address] == nil {
			s.fetching[m.Seen.Address] = map[groups.MAC]*lifecycle.Machine{}
		}
		s.fetching[m.Seen.Address][mac] = m
	}
	if s.bound[old.Bound] == mac {
		delete(s.bound, old.Bound)
	}
	if m.Bound != "" {
		s.bound[m.Bound] = mac
	}
	if was, is := old.Seen.UUID, m.Seen.UUID; was != is {
		s.uuids[was] = slices.DeleteFunc(slices.Clone(s.uuids[was]), func(other groups.MAC) bool { return other == mac })
		if len(s.uuids[was]) == 0 {
			delete(s.uuids, was)
		}
		if is != "" {
			s.uuids[is] = append(s.uuids[is], mac)
		}
	}
}

func (tx txWriter) PutMachine(m lifecycle.Machine) {
	old := tx.state.machines[m.MAC]
	tx.setMachine(m.MAC, &m)
	tx.signal(tx.store.machineChanged(old, &m)...)
	tx.put(machinesBucket, []byte(m.MAC), &m)
	for tx.store.discovered.Len() > maxDiscovered {
		oldest, _, _ := tx.store.discovered.RemoveOldest()
		if tx.state.droppable(oldest, tx.state.machines[oldest]) {
			tx.setMachine(oldest, nil)
			tx.delete(machinesBucket, []byte(oldest))
			tx.keepHistory(string(oldest), tx.state.history[string(oldest)], 0)
		}
	}
}

func (tx txWriter) DeleteMachine(mac groups.MAC) {
	if tx.state.machines[mac] != nil {
		tx.setMachine(mac, nil)
		tx.delete(machinesBucket, []byte(mac))
		tx.store.sightings.slot(mac).Store(0) // the next sighting counts, even if it repeats the last
	}
}

func (tx txWriter) setMachine(mac groups.MAC, m *lifecycle.Machine) {
	old := tx.state.machines[mac]
	tx.store.track(mac, m)
	tx.do(func(s *state) { s.setMachine(mac, m) }, func(s *state) {
		s.setMachine(mac, old)
		tx.store.track(mac, old) // or else the record could never be dropped
	})
}

func (s *state) droppable(mac groups.MAC, m *lifecycle.Machine) bool {
	return m != nil && !m.Lasting() && !s.declared(mac)
}

// track keeps a record among the discovered for as long as it may be dropped.
func (s *Store) track(mac groups.MAC, m *lifecycle.Machine) {
	if s.working.droppable(mac, m) {
		s.discovered.Add(mac, struct{}{})
	} else {
		s.discovered.Remove(mac)
	}
}

// machineChanged runs for a write by any replica, and returns the topics to signal. old may be nil.
func (s *Store) machineChanged(old, m *lifecycle.Machine) []Topic {
	if old != nil && old.Attempt != m.Attempt {
		s.sightings.slot(m.MAC).Store(0) // the next sighting counts, even if it repeats the last
	}
	if m.Node.Ready && (old == nil || !old.Node.Ready) && s.viewOf(s.working, s.now()).IsReady(m.Node.Gate) {
		return []Topic{ReadyTopic(m.Node.Gate)}
	}
	return nil
}

func (s *Store) followMachine(w write, received span) []Topic {
	mac := groups.MAC(w.key)
	old, m := cmp.Or(s.published.machines[mac], &lifecycle.Machine{}), s.working.machines[mac]
	s.track(mac, m)
	if m == nil {
		return nil
	}
	if !m.Node.ReportedAt.Equal(old.Node.ReportedAt) {
		s.noteReport(m, received)
	}
	if m.Seen.Address != old.Seen.Address && m.Seen.Address.IsValid() {
		s.Locate(mac, m.Seen.Address)
	}
	return s.machineChanged(old, m)
}
