package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// state is the records in memory, with the indexes that decisions need. No
// request reads the disk for anything but history.
type state struct {
	snapshot *definitions.Snapshot
	machines map[groups.MAC]*lifecycle.Machine
	gates    map[string]lifecycle.Gate
	members  map[string]map[groups.MAC]*lifecycle.Machine
	// listing has the records, in order, that are Listed under each address.
	listing map[groups.MAC][]*lifecycle.Machine
	// undeclared are the lasting records that no group named when last written.
	undeclared map[groups.MAC]struct{}
	// history is the Seq of each kept event, by subject, oldest first.
	history map[string][]uint64
	seq     uint64
	tokens  map[string]Token // by name
	cursors map[string]Cursor

	vacancies map[string]definitions.Vacancy
	adoptions map[string]Adoption
	uploads   map[string]Upload

	replicas map[string]Replica
	// directory is the digest of the data directory that replicas must have.
	directory string
	hearsay   map[groups.MAC]hearsay
}

func newState(snapshot *definitions.Snapshot) *state {
	return &state{
		snapshot:   snapshot,
		machines:   map[groups.MAC]*lifecycle.Machine{},
		gates:      map[string]lifecycle.Gate{},
		members:    map[string]map[groups.MAC]*lifecycle.Machine{},
		listing:    map[groups.MAC][]*lifecycle.Machine{},
		undeclared: map[groups.MAC]struct{}{},
		history:    map[string][]uint64{},
		tokens:     map[string]Token{},
		cursors:    map[string]Cursor{},
		vacancies:  map[string]definitions.Vacancy{},
		adoptions:  map[string]Adoption{},
		uploads:    map[string]Upload{},
		replicas:   map[string]Replica{},
		hearsay:    map[groups.MAC]hearsay{},
	}
}

func (s *state) Machine(mac groups.MAC) *lifecycle.Machine { return s.machines[mac] }

func (s *state) Listing(mac groups.MAC) []*lifecycle.Machine { return s.listing[mac] }

func (s *state) All() iter.Seq[*lifecycle.Machine] { return maps.Values(s.machines) }

func (s *state) Gates() iter.Seq[lifecycle.Gate] { return maps.Values(s.gates) }

func (s *state) Gate(id string) lifecycle.Gate {
	gate := s.gates[id]
	gate.ID = id
	return gate
}

func (s *state) Members(id string) (iter.Seq[*lifecycle.Machine], int) {
	return maps.Values(s.members[id]), len(s.members[id])
}

func (s *state) Undeclared() int { return len(s.undeclared) }

func (s *state) declared(mac groups.MAC) bool { return len(s.snapshot.Index.Naming(mac)) > 0 }

// setMachine removes the record if m is nil.
func (s *state) setMachine(mac groups.MAC, m *lifecycle.Machine) {
	if old := s.machines[mac]; old != nil {
		delete(s.members[old.Node.Gate], mac)
		s.unlist(old)
	}
	delete(s.undeclared, mac)
	if m == nil {
		delete(s.machines, mac)
		return
	}
	s.machines[mac] = m
	s.list(m)
	if gate := m.Node.Gate; gate != "" {
		if s.members[gate] == nil {
			s.members[gate] = map[groups.MAC]*lifecycle.Machine{}
		}
		s.members[gate][mac] = m
	}
	if m.Lasting() && !s.declared(mac) {
		s.undeclared[mac] = struct{}{}
	}
}

func (s *state) list(m *lifecycle.Machine) {
	for _, other := range m.Listed() {
		records := append(slices.Clone(s.listing[other]), m)
		slices.SortFunc(records, func(a, b *lifecycle.Machine) int { return cmp.Compare(a.MAC, b.MAC) })
		s.listing[other] = records
	}
}

func (s *state) unlist(m *lifecycle.Machine) {
	for _, other := range m.Listed() {
		s.listing[other] = slices.DeleteFunc(slices.Clone(s.listing[other]), func(listed *lifecycle.Machine) bool { return listed == m })
		if len(s.listing[other]) == 0 {
			delete(s.listing, other)
		}
	}
}

// setGate removes the record if gate is empty but for its id.
func (s *state) setGate(gate lifecycle.Gate) {
	if gate == (lifecycle.Gate{ID: gate.ID}) {
		delete(s.gates, gate.ID)
	} else {
		s.gates[gate.ID] = gate
	}
}

func (s *state) setHistory(subject string, seqs []uint64) {
	if len(seqs) == 0 {
		delete(s.history, subject)
	} else {
		s.history[subject] = seqs
	}
}

// setEvent adds an event to a subject's history, or drops it.
func (s *state) setEvent(subject string, seq uint64, kept bool) {
	seqs := slices.Clip(s.history[subject]) // the other state may share it
	switch i, found := slices.BinarySearch(seqs, seq); {
	case kept && !found:
		s.setHistory(subject, slices.Insert(seqs, i, seq))
	case !kept && found:
		s.setHistory(subject, slices.Concat(seqs[:i], seqs[i+1:]))
	}
}

// setting returns the change that puts a record in one of the state's maps, or
// removes it if it is nil.
func setting[T any](of func(*state) map[string]T, key string, record *T) func(*state) {
	return func(s *state) {
		if record == nil {
			delete(of(s), key)
		} else {
			of(s)[key] = *record
		}
	}
}

// setSnapshot changes the definitions. The records are sorted into declared and
// not on the first call only, so that an edit costs the same in any fleet.
func (s *state) setSnapshot(snapshot *definitions.Snapshot, first bool) {
	s.snapshot = snapshot
	if first {
		maps.DeleteFunc(s.undeclared, func(mac groups.MAC, _ struct{}) bool { return s.declared(mac) })
	}
}
