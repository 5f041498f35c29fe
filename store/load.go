package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// load reads every page, so that damage is found at the start and not in a request.
func (s *Store) load() error {
	err := s.backend.each(func(w write) error {
		apply, err := understand(w)
		if err == nil {
			apply(s.working)
			apply(s.published)
		}
		return err
	})
	bySeen := func(a, b *lifecycle.Machine) int { return a.Seen.At.Compare(b.Seen.At) }
	for _, m := range slices.SortedFunc(maps.Values(s.working.machines), bySeen) {
		if !m.Lasting() {
			s.discovered.Add(m.MAC, struct{}{})
		}
	}
	return err
}

// understand returns what a stored write does to the state in memory.
func understand(w write) (apply func(*state), err error) {
	key := string(w.key)
	apply = func(*state) {}
	switch w.bucket {
	case machinesBucket:
		var m *lifecycle.Machine
		m, err = decode[lifecycle.Machine](w)
		apply = func(s *state) { s.setMachine(groups.MAC(key), m) }
	case gatesBucket:
		gate := lifecycle.Gate{ID: key}
		if w.value != nil {
			err = json.Unmarshal(w.value, &gate)
		}
		apply = func(s *state) { s.setGate(gate) }
	case tokensBucket:
		apply, err = understandRecord(w, tokensOf)
	case cursorsBucket:
		apply, err = understandRecord(w, cursorsOf)
	case eventsBucket:
		if len(key) < 8 || w.value != nil && !json.Valid(w.value) {
			err = errors.New("it is not an event")
			break
		}
		seq, kept := binary.BigEndian.Uint64(w.key), w.value != nil
		apply = func(s *state) { s.setEvent(key[8:], seq, kept) }
	case metaBucket:
		if key == seqKey {
			var seq uint64
			seq, err = strconv.ParseUint(string(w.value), 10, 64)
			apply = func(s *state) { s.seq = seq }
		}
	case documentsBucket, vacanciesBucket, adoptionsBucket, uploadsBucket:
		if w.value != nil && !json.Valid(w.value) {
			err = errors.New("it is not JSON")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", w.bucket, key, err)
	}
	return apply, nil
}

// decode returns nil for a delete.
func decode[T any](w write) (*T, error) {
	if w.value == nil {
		return nil, nil
	}
	record := new(T)
	return record, json.Unmarshal(w.value, record)
}

func understandRecord[T any](w write, of func(*state) map[string]T) (func(*state), error) {
	record, err := decode[T](w)
	return setting(of, string(w.key), record), err
}

func loadAll[T any](b backend, from bucket, keep func(*T)) error {
	return b.scan(from, nil, false, func(key, value []byte) (bool, error) {
		record := new(T)
		if err := json.Unmarshal(value, record); err != nil {
			return false, fmt.Errorf("%s %q: %w", from, key, err)
		}
		keep(record)
		return true, nil
	})
}
