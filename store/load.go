package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// readAll reads every page, so that damage is found at the start and not in a request.
func (s *Store) readAll() error {
	err := s.backend.each(func(w write) error {
		apply, err := understand(w)
		if err == nil {
			apply(s.working)
			apply(s.published)
		}
		if w.defines() {
			s.noteArrival(write{w.bucket, bytes.Clone(w.key), bytes.Clone(w.value)})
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
		} else if value := string(w.value); key == directoryKey {
			apply = func(s *state) { s.directory = value }
		} else if key == formatKey && value != strconv.Itoa(formatVersion) {
			err = errFormat(value)
		}
	case vacanciesBucket:
		apply, err = understandRecord(w, vacanciesOf)
	case adoptionsBucket:
		apply, err = understandRecord(w, adoptionsOf)
	case uploadsBucket:
		apply, err = understandRecord(w, uploadsOf)
	case replicasBucket:
		apply, err = understandRecord(w, replicasOf)
	case documentsBucket:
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
