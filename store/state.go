package store

import (
	"iter"
	"maps"
	"net/netip"
	"sync"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// state is the records in memory, with the indexes that decisions need. It implements
// lifecycle.Reader. No request reads the disk, except for events and sessions.
type state struct {
	snapshot   *definitions.Snapshot
	machines   map[groups.MAC]*lifecycle.Machine
	gates      map[string]lifecycle.Gate
	members    map[string]map[groups.MAC]*lifecycle.Machine
	censuses   map[string]*census
	headcounts *headcounts
	// listing has the records, in order, that are Listed under each address.
	listing map[groups.MAC][]*lifecycle.Machine
	// fetching has the records that await something, by address. uuids has all records, by UUID.
	fetching map[netip.Addr]map[groups.MAC]*lifecycle.Machine
	uuids    map[string][]groups.MAC
	// bound has the records that a group belongs to, by its identity.
	bound map[string]groups.MAC
	// undeclared are the lasting records that no group named when they were last written.
	undeclared map[groups.MAC]struct{}
	// enrolled counts the records that have a key.
	enrolled int
	// heard has the time of each machine's latest report, where that is not the one in its record.
	heard map[groups.MAC]lastReport
	// history has the Seq of each kept event, by subject, oldest first.
	history map[string][]uint64
	leases  *addressing.Book
	// tables has the records[T] of each table, by its bucket's index.
	tables []any
	// outdated is true on a replica that has met what only a newer version can read.
	outdated bool

	// These mirror the keys of metaBucket.
	format    int
	seq       uint64
	directory string
}

func newState(snapshot *definitions.Snapshot) *state {
	s := &state{
		snapshot:   snapshot,
		machines:   map[groups.MAC]*lifecycle.Machine{},
		gates:      map[string]lifecycle.Gate{},
		members:    map[string]map[groups.MAC]*lifecycle.Machine{},
		listing:    map[groups.MAC][]*lifecycle.Machine{},
		fetching:   map[netip.Addr]map[groups.MAC]*lifecycle.Machine{},
		uuids:      map[string][]groups.MAC{},
		bound:      map[string]groups.MAC{},
		undeclared: map[groups.MAC]struct{}{},
		heard:      map[groups.MAC]lastReport{},
		censuses:   map[string]*census{},
		headcounts: &headcounts{},
		history:    map[string][]uint64{},
		leases:     addressing.NewBook(),
		tables:     make([]any, len(buckets)),
	}
	for i, b := range buckets {
		if b.newMap != nil {
			s.tables[i] = b.newMap()
		}
	}
	return s
}

// fleet returns a copy of all that lifecycle.Reader reads. It shares the records and the slices, which never change.
func (s *state) fleet() *state {
	c := *s
	c.machines, c.gates, c.heard = maps.Clone(s.machines), maps.Clone(s.gates), maps.Clone(s.heard)
	c.listing, c.uuids, c.undeclared = maps.Clone(s.listing), maps.Clone(s.uuids), maps.Clone(s.undeclared)
	c.members, c.fetching, c.bound = cloneSets(s.members), cloneSets(s.fetching), maps.Clone(s.bound)
	c.censuses, c.history, c.tables = map[string]*census{}, nil, make([]any, len(buckets))
	c.headcounts, c.leases = &headcounts{}, nil
	powers.copyTo(&c, s)
	outputs.copyTo(&c, s)
	rollouts.copyTo(&c, s)
	bindings.copyTo(&c, s)
	inventories.copyTo(&c, s)
	for id := range s.censuses {
		c.censuses[id] = new(census)
	}
	return &c
}

func cloneSets[K comparable, Set ~map[groups.MAC]*lifecycle.Machine](sets map[K]Set) map[K]Set {
	copied := make(map[K]Set, len(sets))
	for key, set := range sets {
		copied[key] = maps.Clone(set)
	}
	return copied
}

func (s *state) Machine(mac groups.MAC) *lifecycle.Machine   { return s.machines[mac] }
func (s *state) Listing(mac groups.MAC) []*lifecycle.Machine { return s.listing[mac] }
func (s *state) All() iter.Seq[*lifecycle.Machine]           { return maps.Values(s.machines) }
func (s *state) Gates() iter.Seq[lifecycle.Gate]             { return maps.Values(s.gates) }
func (s *state) Bound(identity string) *lifecycle.Machine    { return s.machines[s.bound[identity]] }
func (s *state) Undeclared() int                             { return len(s.undeclared) }
func (s *state) Unsettled(plan *lifecycle.Plan) string       { return s.snapshot.Unsettled.Reason(plan) }

func (s *state) Gate(id string) lifecycle.Gate {
	gate := s.gates[id]
	gate.ID = id
	return gate
}

func (s *state) Members(id string) (iter.Seq[*lifecycle.Machine], int) {
	return maps.Values(s.members[id]), len(s.members[id])
}

func (s *state) Fetching(address netip.Addr) iter.Seq[*lifecycle.Machine] {
	return maps.Values(s.fetching[address])
}

func (s *state) WithUUID(uuid string) iter.Seq[*lifecycle.Machine] {
	return func(yield func(*lifecycle.Machine) bool) {
		for _, mac := range s.uuids[uuid] {
			if !yield(s.machines[mac]) {
				return
			}
		}
	}
}

// census has a lock because readers, which share a state, bring it up to date.
type census struct {
	mu sync.Mutex
	lifecycle.Census
}

func (s *state) Census(id string, use func(*lifecycle.Census)) {
	c := s.censuses[id]
	if c == nil {
		c = new(census)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	use(&c.Census)
}

// touch must follow each change to a record at a gate, with the record as it was and as it is.
func (s *state) touch(m *lifecycle.Machine) {
	if c := s.censuses[m.Node.Gate]; c != nil {
		c.Touch(m.MAC)
	}
}

func (s *state) setSnapshot(snapshot *definitions.Snapshot) {
	s.snapshot, s.headcounts = snapshot, &headcounts{}
	for _, c := range s.censuses {
		c.Reset()
	}
}

func (s *state) Mark() uint64 {
	if s.format < formatVersion {
		return 0
	}
	return s.seq
}

func (s *state) declared(mac groups.MAC) bool { return len(s.snapshot.Index.Naming(mac)) > 0 }
