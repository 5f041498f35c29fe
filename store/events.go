package store

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Each subject (a machine, a bootstrap, the readers of its outputs, or the definitions) has
// a bounded history of its own, so that a noisy one cannot push out another's events.
const (
	maxEvents           = 200
	maxUndeclaredEvents = 20
)

var eventsBucket = &bucket{name: "events", decode: decodeEvent, followed: followEvent}

func eventKey(seq uint64, subject string) []byte {
	return append(binary.BigEndian.AppendUint64(nil, seq), subject...)
}

func decodeEvent(w write) (func(*state), error) {
	if len(w.key) < 8 {
		return nil, errors.New("it is not an event")
	}
	seq, subject, kept := binary.BigEndian.Uint64(w.key), string(w.key[8:]), w.value != nil
	return func(s *state) {
		seqs := slices.Clip(s.history[subject]) // the other state may share it
		switch i, found := slices.BinarySearch(seqs, seq); {
		case kept && !found:
			s.setHistory(subject, slices.Insert(seqs, i, seq))
		case !kept && found:
			s.setHistory(subject, slices.Concat(seqs[:i], seqs[i+1:]))
		}
	}, checkJSON(w.value)
}

func followEvent(_ *Store, w write, _ span) []Topic {
	if w.value == nil {
		return nil
	}
	return []Topic{EventsTopic, MachineTopic(groups.MAC(w.key[8:]))}
}

func (s *state) setHistory(subject string, seqs []uint64) {
	if len(seqs) == 0 {
		delete(s.history, subject)
	} else {
		s.history[subject] = seqs
	}
}

func (tx txWriter) Emit(e lifecycle.Event) {
	e.Message = string(assets.HidePasswords([]byte(e.Message)))
	e.Seq, e.Time = tx.state.seq+1, e.Time.UTC().Truncate(time.Millisecond)
	tx.do(func(s *state) { s.seq = e.Seq }, func(s *state) { s.seq = e.Seq - 1 })
	subject, limit := cmp.Or(string(e.Machine), "/"+e.Bootstrap), maxEvents
	if e.Kind == lifecycle.EventRead {
		subject += "/reads"
	}
	// A restore has no definitions, and must not treat every machine as undeclared.
	if e.Machine != "" && tx.Snapshot() != tx.store.empty && !tx.state.declared(e.Machine) {
		limit = maxUndeclaredEvents
	}
	tx.put(eventsBucket, eventKey(e.Seq, subject), e)
	tx.write(write{metaBucket, []byte(seqKey), strconv.AppendUint(nil, e.Seq, 10)})
	tx.keepHistory(subject, append(slices.Clip(tx.state.history[subject]), e.Seq), limit)
	tx.signal(EventsTopic)
	if e.Machine != "" {
		tx.signal(MachineTopic(e.Machine))
	}
}

// keepHistory keeps the last limit of seqs as the subject's events, and deletes the rest.
func (tx txWriter) keepHistory(subject string, seqs []uint64, limit int) {
	old, drop := tx.state.history[subject], max(0, len(seqs)-limit)
	for _, seq := range seqs[:drop] {
		tx.delete(eventsBucket, eventKey(seq, subject))
	}
	tx.do(func(s *state) { s.setHistory(subject, seqs[drop:]) }, func(s *state) { s.setHistory(subject, old) })
}

// EventQuery selects events. An empty Machine or Bootstrap matches any.
type EventQuery struct {
	Machine   groups.MAC
	Bootstrap string
	// Own leaves out the events of the bootstrap's members.
	Own bool
	// After leaves out the events up to and including this Seq.
	After uint64
	// Limit must be above zero. With Latest, it counts from the newest event.
	Limit  int
	Latest bool
}

// Events returns the selected events, oldest first.
func (s *Store) Events(q EventQuery) (_ []lifecycle.Event, err error) {
	events := []lifecycle.Event{}
	visit := func(key, value []byte) (bool, error) {
		if binary.BigEndian.Uint64(key) <= q.After {
			return !q.Latest, nil
		}
		var e lifecycle.Event
		err := json.Unmarshal(value, &e)
		if q.Bootstrap == "" || e.Bootstrap == q.Bootstrap {
			events = append(events, e)
		}
		return len(events) < q.Limit, err
	}
	switch {
	case q.Own:
		err = s.scanHistory("/"+q.Bootstrap, q.Latest, visit)
	case q.Machine != "":
		err = s.scanHistory(string(q.Machine), q.Latest, visit)
	default:
		err = s.db.scan(eventsBucket, eventKey(q.After, ""), q.Latest, visit)
	}
	if err != nil {
		return nil, fmt.Errorf("read events: %w", err)
	}
	if q.Latest {
		slices.Reverse(events)
	}
	return events, nil
}

func (s *Store) scanHistory(subject string, reverse bool, visit visitor) error {
	var seqs []uint64
	s.Read(func(v View) { seqs = slices.Clone(v.state.history[subject]) })
	if reverse {
		slices.Reverse(seqs)
	}
	for _, seq := range seqs {
		key, more := eventKey(seq, subject), true
		value, err := s.db.get(eventsBucket, key)
		if value != nil { // or else it has been dropped since
			more, err = visit(key, value)
		}
		if err != nil || !more {
			return err
		}
	}
	return nil
}
