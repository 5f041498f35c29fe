package store

import "time"

// Health is the store's condition, and its counters since it was opened.
type Health struct {
	// Err is why writes are being refused, or nil.
	Err error
	// TrimErr is why this replica's last try to trim the history in etcd failed, or nil.
	TrimErr error
	// Commits succeeded, and took CommitTime in all. Failures did not.
	Commits, Failures uint64
	CommitTime        time.Duration
	// Conflicts counts the batches that were decided again, as another replica had written first.
	Conflicts uint64
	// Queued transactions wait for the writer. Dropped sightings found no room in the queue.
	Queued  int
	Dropped uint64
	// Bytes is the size of the database.
	Bytes int64
}

// Health returns the current figures.
func (s *Store) Health() (h Health) {
	s.withHealth(func(current *Health) { h = *current })
	h.Queued, h.Dropped, h.Bytes = len(s.queue), s.sightings.dropped.Load(), s.db.size()
	s.mu.RLock()
	defer s.mu.RUnlock()
	if activating := len(s.pending) > 0 && s.now().Sub(s.pending[0].at) < activateWithin; h.Err == nil && !activating {
		h.Err = s.unmet(inService, s.published)
	}
	return h
}

func (s *Store) withHealth(use func(*Health)) {
	s.healthMu.Lock()
	defer s.healthMu.Unlock()
	use(&s.health)
}

// failure returns why the disk or etcd last failed, or nil if it has worked since.
func (s *Store) failure() (err error) {
	s.withHealth(func(h *Health) { err = h.Err })
	return err
}

func (s *Store) setFailure(err error) {
	s.withHealth(func(h *Health) {
		if err != nil && h.Err == nil {
			s.log.Error("reports are being refused", "reason", err)
		} else if err == nil && h.Err != nil {
			s.log.Info("the database can be written again")
		}
		h.Err = err
	})
}

func (s *Store) noteCommit(began time.Time, err error) {
	s.setFailure(err)
	s.withHealth(func(h *Health) {
		if err != nil {
			h.Failures++
		} else {
			h.Commits++
			h.CommitTime += s.now().Sub(began)
		}
	})
}
