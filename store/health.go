package store

import (
	"sync"
	"time"
)

// Health is how the store has fared since it was opened.
type Health struct {
	// Err is why writes are being refused, or nil.
	Err error
	// TrimErr is why the history in etcd was not trimmed at this replica's last try.
	TrimErr error
	// Commits took CommitTime in all. Failures are not among them.
	Commits, Failures uint64
	CommitTime        time.Duration
	// Conflicts are batches that were decided again, as another replica had written first.
	Conflicts uint64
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
	s.mu.RLock()
	defer s.mu.RUnlock()
	if passing := len(s.arrivals) > 0 && s.now().Sub(s.arrivals[0].at) < servedWithin; h.Err == nil && !passing {
		h.Err = s.unmet(agreement, s.published)
	}
	return h
}

func (s *Store) noteCommit(began time.Time, err error) {
	s.noteHealth(err)
	s.health.change(func(h *Health) {
		if err != nil {
			h.Failures++
		} else {
			h.Commits, h.CommitTime = h.Commits+1, h.CommitTime+s.now().Sub(began)
		}
	})
}

func (s *Store) noteHealth(err error) {
	s.health.change(func(h *Health) {
		if err != nil && h.Err == nil {
			s.log.Error("reports are being refused", "reason", err)
		} else if err == nil && h.Err != nil {
			s.log.Info("the database can be written again")
		}
		h.Err = err
	})
}
