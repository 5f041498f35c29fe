package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

type pendingWrite struct {
	write
	at time.Time
}

// Pending is the stored definitions that the snapshot lacks, because they were loaded at the start
// or written by another replica. Decisions wait until the caller activates a snapshot that has them.
type Pending struct {
	// Documents has only the changed ones, with nil for one that was deleted.
	Documents map[definitions.Ref]*definitions.Document
	// Adoptions and Uploads are complete. For vacancies, see [Store.PendingVacancies].
	Adoptions []Adoption
	Uploads   []Upload

	count int
}

// Any reports whether any definition is pending.
func (a Pending) Any() bool { return a.count > 0 }

// Pending returns the pending definitions. Call it and [Store.Activate] from one goroutine at a time.
func (s *Store) Pending() (Pending, error) {
	s.mu.RLock()
	pending := s.pending
	a := Pending{Documents: map[definitions.Ref]*definitions.Document{}, count: len(pending)}
	if a.Any() {
		a.Adoptions, a.Uploads = adoptions.sorted(s.published), uploads.sorted(s.published)
	}
	s.mu.RUnlock()
	for _, w := range pending {
		if w.bucket != documentsBucket {
			continue
		}
		var d *definitions.Document
		if w.value != nil {
			err := json.Unmarshal(w.value, &d)
			if err != nil && !errors.Is(err, definitions.ErrUnknownKind) {
				err = damaged(err)
			}
			if err != nil {
				return a, fmt.Errorf("read the stored definition %s: %w", w.key, err)
			}
		}
		kind, id, _ := strings.Cut(string(w.key), "/")
		a.Documents[definitions.Ref{Kind: definitions.Kind(kind), ID: id}] = d
	}
	return a, nil
}

// PendingVacancies returns the pending vacancies by key, with nil for one that was deleted.
// onlyGroups is true if nothing is pending but documents and the vacancies of groups.
func (s *Store) PendingVacancies(a Pending) (changed map[string]*definitions.Vacancy, onlyGroups bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	changed, onlyGroups = map[string]*definitions.Vacancy{}, true
	for _, w := range s.pending[:a.count] {
		key := string(w.key)
		if w.bucket != vacancies.bucket {
			onlyGroups = onlyGroups && w.bucket == documentsBucket
			continue
		}
		onlyGroups = onlyGroups && strings.HasPrefix(key, string(definitions.KindGroup)+"/")
		changed[key] = nil
		if v, stored := vacancies.in(s.published)[key]; stored {
			changed[key] = &v
		}
	}
	return changed, onlyGroups
}

// Activate replaces the snapshot with one that includes the pending definitions. It stores nothing,
// so it needs neither a quorum nor room on the disk.
func (s *Store) Activate(included Pending, snapshot *definitions.Snapshot) error {
	done := make(chan struct{})
	activate := func() {
		defer close(done)
		tx := s.begin()
		tx.setSnapshot(snapshot)
		tx.activated = included.count
		tx.signal(activatedTopic)
		s.publish(tx)
		if s.shared != nil && s.failure() == nil {
			s.heartbeat(false)
		}
	}
	select {
	case s.tasks <- activate:
		<-done
		return nil
	case <-s.closed:
		return errClosed
	}
}

// Define activates a snapshot that was derived from the active one, in one transaction
// with what write stores. It returns ErrBehind if any definition is pending.
func (s *Store) Define(ctx context.Context, snapshot *definitions.Snapshot, write func(*Tx)) error {
	needs := inService
	if snapshot.Directory != s.Snapshot().Directory {
		needs = nonePending // a replica that is out of service may still reload its own directory
	}
	return s.submit(ctx, needs, func(tx *Tx) error {
		wasInService := tx.InService()
		tx.setSnapshot(snapshot)
		if s.shared != nil {
			tx.register(wasInService)
		}
		write(tx)
		if s.unmet(inService, s.working) == nil {
			tx.FollowRenames()
		}
		return nil
	})
}

// Settled wakes the reports that wait for a plan's files to stop changing. It stores nothing.
func (s *Store) Settled(ctx context.Context) {
	wake := func() {
		tx := s.begin()
		tx.signal(DefinitionsTopic)
		s.publish(tx)
	}
	select {
	case s.tasks <- wake:
	case <-s.closed:
	case <-ctx.Done():
	}
}
