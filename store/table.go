package store

import (
	"encoding/json"
	"maps"
	"slices"
)

// table is a bucket of JSON records that are also kept in memory, by key.
type table[T any] struct{ *bucket }

type records[T any] map[string]T

func newTable[T any](b bucket) table[T] {
	t := table[T]{&b}
	b.decode = decodeJSON(t.setIn)
	b.newMap = func() any { return records[T]{} }
	return t
}

// decodeJSON returns a bucket's decode. For a delete, set is given a nil record.
func decodeJSON[T any](set func(s *state, key string, record *T)) func(write) (func(*state), error) {
	return func(w write) (_ func(*state), err error) {
		var record *T
		if w.value != nil {
			record = new(T)
			err = json.Unmarshal(w.value, record)
		}
		key := string(w.key)
		return func(s *state) { set(s, key, record) }, err
	}
}

// in returns the table's records in a state. The caller must not change them.
func (t table[T]) in(s *state) records[T] { return s.tables[t.index].(records[T]) }

func (t table[T]) copyTo(to, from *state) { to.tables[t.index] = maps.Clone(t.in(from)) }

func (t table[T]) sorted(s *state) []T {
	all := slices.Grow([]T(nil), len(t.in(s)))
	for _, key := range slices.Sorted(maps.Keys(t.in(s))) {
		all = append(all, t.in(s)[key])
	}
	return all
}

func (t table[T]) setIn(s *state, key string, record *T) {
	if record == nil {
		delete(t.in(s), key)
	} else {
		t.in(s)[key] = *record
	}
}

// set stores a record, or deletes it if it is nil.
func (t table[T]) set(tx *Tx, key string, record *T) {
	var old *T
	if was, found := t.in(tx.state)[key]; found {
		old = &was
	}
	tx.do(func(s *state) { t.setIn(s, key, record) }, func(s *state) { t.setIn(s, key, old) })
	if record == nil {
		tx.delete(t.bucket, []byte(key))
	} else {
		tx.put(t.bucket, []byte(key), record)
	}
}

// setAll replaces all the records, and writes only those that differ.
func (t table[T]) setAll(tx *Tx, wanted map[string]T, same func(a, b T) bool) {
	have := t.in(tx.state)
	for key := range have {
		if _, kept := wanted[key]; !kept {
			t.set(tx, key, nil)
		}
	}
	for key, record := range wanted {
		if old, found := have[key]; !found || !same(old, record) {
			t.set(tx, key, &record)
		}
	}
}
