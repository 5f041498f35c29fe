package store

import (
	"hash/maphash"
	"net/netip"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

type sightings struct {
	// located has the machine that last used each address.
	located *lru.Cache[netip.Addr, groups.MAC]
	// latest has a digest of each machine's latest sighting and of its second. If machines
	// share a slot, the writer merely sees some repeats.
	latest  [1 << 14]atomic.Uint64
	seed    maphash.Seed
	start   time.Time
	last    atomic.Int64 // since start
	dropped atomic.Uint64
}

func newSightings() *sightings {
	located, _ := lru.New[netip.Addr, groups.MAC](1 << 16) // fails only for a size below one
	return &sightings{located: located, seed: maphash.MakeSeed(), start: time.Now()}
}

func (s *sightings) slot(mac groups.MAC) *atomic.Uint64 {
	return &s.latest[maphash.String(s.seed, string(mac))%uint64(len(s.latest))]
}

func (s *sightings) digest(seen *lifecycle.Sighting, at time.Duration) uint64 {
	sum := maphash.Comparable(s.seed, struct {
		second  time.Duration
		plan    *lifecycle.Plan
		address netip.Addr
		texts   [11]string
	}{at / time.Second, seen.Plan, seen.Address, [...]string{
		string(seen.MAC), string(seen.Step), string(seen.Reached), seen.Message, seen.Problem, seen.Firmware, seen.UUID,
		seen.Path, string(seen.Ignition), seen.IgnitionFailure.Stage, seen.IgnitionFailure.Line,
	}})
	for key, value := range seen.Labels {
		sum += maphash.Comparable(s.seed, [2]string{key, value})
	}
	return sum
}

// See queues a sighting without waiting. One with no MAC is guessed to be from the machine that last used
// its address. See drops a repeat within a second, and under a flood it drops every sighting,
// to leave room in the queue for reports.
func (s *Store) See(sighting lifecycle.Sighting) {
	now := time.Since(s.sightings.start)
	s.sightings.last.Store(int64(now))
	if sighting.MAC == "" {
		sighting.MAC, sighting.Guessed = s.Located(sighting.Address), true
	}
	digest := s.sightings.digest(&sighting, now)
	if len(s.queue) >= queueSize/2 {
		s.sightings.dropped.Add(1)
		return
	}
	// Machines that share an address fetch the same files, so those are no repeats.
	shared := sighting.Guessed && sighting.Fetched
	if !shared && (sighting.MAC == "" || s.sightings.slot(sighting.MAC).Swap(digest) == digest) {
		return
	}
	if !sighting.Guessed && sighting.Address.IsValid() {
		s.Locate(sighting.MAC, sighting.Address)
	}
	queued := sighting // so that a repeat allocates nothing
	s.Queue(func(tx *Tx) { tx.See(queued) })
}

// Queue is like Update, but does not wait, and returns false if the queue is full.
func (s *Store) Queue(decide func(*Tx)) bool {
	select {
	case s.queue <- request{decide: func(tx *Tx) error { decide(tx); return nil }}:
		return true
	default:
		return false
	}
}

// Located returns the machine that last used an address, or "".
func (s *Store) Located(address netip.Addr) groups.MAC {
	mac, _ := s.sightings.located.Get(address)
	return mac
}

// Locate notes a machine's address, in memory only, for the sightings that have no MAC.
func (s *Store) Locate(mac groups.MAC, address netip.Addr) { s.sightings.located.Add(address, mac) }

// SeenWithin reports whether any machine has made a request within the last d.
func (s *Store) SeenWithin(d time.Duration) bool {
	return time.Since(s.sightings.start)-time.Duration(s.sightings.last.Load()) < d
}
