package store

import (
	"sync"
	"time"
)

// Health is how the store has fared since it was opened.
type Health struct {
	// Err is why writes are being refused, or nil.
	Err error
	// Commits took CommitTime in all. Failures are not among them.
	Commits, Failures uint64
	CommitTime        time.Duration
	// Queued transactions wait for the writer. Dropped sightings found no room there.
	Queued  int
	Dropped uint64
	// Bytes is the size of the database's file.
	Bytes int64
}

type health struct {
	mu sync.Mutex
	Health
}

func (h *health) change(f func(*Health)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f(&h.Health)
}

func (h *health) read() Health {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.Health
}

// Health returns the present figures.
func (s *Store) Health() Health {
	h := s.health.read()
	h.Queued, h.Dropped, h.Bytes = len(s.queue), s.sightings.dropped.Load(), s.backend.size()
	return h
}
