package store

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Each machine, each bootstrap and the definitions keep a history of their own,
// so that a noisy one cannot push out another's.
const (
	maxEvents           = 200
	maxUndeclaredEvents = 20
)

func subjectOf(e lifecycle.Event) string {
	if e.Machine != "" {
		return string(e.Machine)
	}
	return "/" + e.Bootstrap
}

func eventKey(seq uint64, subject string) []byte {
	return append(binary.BigEndian.AppendUint64(nil, seq), subject...)
}

// EventQuery selects events. Its zero value selects the first of them all.
type EventQuery struct {
	Machine   groups.MAC
	Bootstrap string
	// After leaves out the events up to and including this Seq.
	After uint64
	// Limit must be above zero. Latest takes that many from the end instead of
	// the beginning.
	Limit  int
	Latest bool
}

// Events returns the selected events, oldest first.
func (s *Store) Events(q EventQuery) ([]lifecycle.Event, error) {
	events := []lifecycle.Event{}
	visit := func(key, value []byte) (bool, error) {
		if binary.BigEndian.Uint64(key) <= q.After {
			return !q.Latest, nil
		}
		var e lifecycle.Event
		if err := json.Unmarshal(value, &e); err != nil {
			return false, err
		}
		if q.Bootstrap == "" || e.Bootstrap == q.Bootstrap {
			events = append(events, e)
		}
		return len(events) < q.Limit, nil
	}
	var err error
	if q.Machine == "" {
		err = s.backend.scan(eventsBucket, eventKey(q.After, ""), q.Latest, visit)
	} else {
		err = s.scanHistory(string(q.Machine), q.Latest, visit)
	}
	if err != nil {
		return nil, fmt.Errorf("read events: %w", err)
	}
	if q.Latest {
		slices.Reverse(events)
	}
	return events, nil
}

func (s *Store) scanHistory(subject string, reverse bool, visit func(key, value []byte) (bool, error)) error {
	s.mu.RLock()
	seqs := slices.Clone(s.published.history[subject])
	s.mu.RUnlock()
	if reverse {
		slices.Reverse(seqs)
	}
	for _, seq := range seqs {
		key := eventKey(seq, subject)
		value, err := s.backend.get(eventsBucket, key)
		if err != nil {
			return err
		}
		if value == nil { // dropped since
			continue
		}
		if more, err := visit(key, value); err != nil || !more {
			return err
		}
	}
	return nil
}
