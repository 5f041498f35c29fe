package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// The store keeps the API's definitions, and its caller makes snapshots of them. Those that
// the caller has not written itself, at the start or from another replica, are arrivals.
// Until it has made a snapshot with them, nothing is decided.

type arrival struct {
	write
	at time.Time
}

func (w write) defines() bool {
	return w.bucket == documentsBucket || w.bucket == vacanciesBucket || w.bucket == adoptionsBucket || w.bucket == uploadsBucket
}

// noteArrival keeps the write, whose bytes must not change afterwards.
func (s *Store) noteArrival(w write) {
	if w.defines() {
		s.arrivals = append(s.arrivals, arrival{w, s.now()})
	}
}

// Arrived is the stored definitions that are not being served.
type Arrived struct {
	// Documents has only those that have changed, with nil for one that was deleted.
	Documents map[definitions.Ref]*definitions.Document
	// These are all that there are. ArrivedVacancies has the vacancies.
	Adoptions []Adoption
	Uploads   []Upload

	count int
}

// Any reports whether anything has arrived.
func (a Arrived) Any() bool { return a.count > 0 }

// Arrived returns them. It and Serve are for one goroutine at a time.
func (s *Store) Arrived() (Arrived, error) {
	s.mu.RLock()
	arrivals, st := s.arrivals, s.published
	a := Arrived{Documents: map[definitions.Ref]*definitions.Document{}, count: len(arrivals)}
	if a.Any() {
		a.Adoptions, a.Uploads = slices.Collect(maps.Values(st.adoptions)), slices.Collect(maps.Values(st.uploads))
	}
	s.mu.RUnlock()
	for _, w := range arrivals {
		if w.bucket != documentsBucket {
			continue
		}
		var d *definitions.Document
		if w.value != nil {
			if err := json.Unmarshal(w.value, &d); err != nil {
				return a, fmt.Errorf("read the stored definition %s: %w", w.key, damaged(err))
			}
		}
		kind, id, _ := strings.Cut(string(w.key), "/")
		a.Documents[definitions.Ref{Kind: definitions.Kind(kind), ID: id}] = d
	}
	return a, nil
}

// Serve puts in force a snapshot that has what has arrived. It stores nothing, and so
// needs neither a quorum nor room on the disk.
func (s *Store) Serve(with Arrived, snapshot *definitions.Snapshot) error {
	done := make(chan struct{})
	serve := func() {
		defer close(done)
		tx := s.begin()
		tx.setSnapshot(snapshot)
		tx.served, tx.topics = with.count, append(tx.topics, servedTopic)
		if s.publish([]*Tx{tx}); s.shared != nil && s.health.read().Err == nil {
			s.attend(false)
		}
	}
	select {
	case s.own <- serve:
		<-done
		return nil
	case <-s.closed:
		return errClosed
	}
}

// Define replaces the snapshot with one that was made from it, in the transaction that
// write adds to. It fails with ErrBehind if anything has arrived.
func (s *Store) Define(ctx context.Context, snapshot *definitions.Snapshot, write func(*Tx)) error {
	// A replica that stands aside may still load its own directory again.
	needs := agreement
	if snapshot.Directory != s.Snapshot().Directory {
		needs = allServed
	}
	return s.submit(ctx, request{needs: needs, decide: func(tx *Tx) error {
		agreed := s.working.aside() == nil
		if tx.setSnapshot(snapshot); s.shared != nil {
			tx.checkIn(agreed)
		}
		write(tx)
		if s.unmet(agreement, s.working) == nil {
			tx.FollowRenames()
		}
		return nil
	}})
}
