// Package cow has a copy-on-write map. Its copies share all that they have not changed, so
// adding an entry to a copy costs the same among ten entries or a hundred thousand.
package cow

import (
	"hash/maphash"
	"iter"
	"maps"
)

// Two levels of this width leave 25 entries to a leaf at 100,000.
const width = 64

var seed = maphash.MakeSeed()

// Map is a copy-on-write map, whose zero value is empty. Once it has been forked it must
// not be changed, and any goroutine may read it.
type Map[K comparable, V any] struct {
	root *node[*node[*leaf[K, V]]]
	size int
	// owner marks the nodes that this map made, and so may change.
	owner *byte
}

type node[T any] struct {
	owner    *byte
	children [width]T
}

type leaf[K comparable, V any] struct {
	owner   *byte
	entries map[K]V
}

func (n *node[T]) child(i uint64) (child T) {
	if n == nil {
		return child
	}
	return n.children[i]
}

func (l *leaf[K, V]) all() map[K]V {
	if l == nil {
		return nil
	}
	return l.entries
}

// Fork returns a copy that may be changed.
func (m Map[K, V]) Fork() Map[K, V] { return Map[K, V]{root: m.root, size: m.size} }

// Len returns the number of entries.
func (m Map[K, V]) Len() int { return m.size }

func place[K comparable](key K) (first, second uint64) {
	hash := maphash.Comparable(seed, key)
	return hash % width, hash / width % width
}

// Get returns a key's value, or the zero value if the key is missing.
func (m Map[K, V]) Get(key K) (value V) {
	if m.size == 0 {
		return value
	}
	first, second := place(key)
	return m.root.child(first).child(second).all()[key]
}

// All visits the entries in no particular order.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := range uint64(width) {
			branch := m.root.child(i)
			for j := 0; branch != nil && j < width; j++ {
				for key, value := range branch.children[j].all() {
					if !yield(key, value) {
						return
					}
				}
			}
		}
	}
}

// Keys returns the keys in no particular order.
func (m Map[K, V]) Keys() []K {
	keys := make([]K, 0, m.size)
	for key := range m.All() {
		keys = append(keys, key)
	}
	return keys
}

// Set adds or replaces an entry.
func (m *Map[K, V]) Set(key K, value V) {
	entries := m.own(key)
	m.size -= len(entries)
	entries[key] = value
	m.size += len(entries)
}

// Delete removes an entry, if it is there.
func (m *Map[K, V]) Delete(key K) {
	entries := m.own(key)
	m.size -= len(entries)
	delete(entries, key)
	m.size += len(entries)
}

// own copies the shared nodes on the path to a key's leaf, and returns the leaf's entries.
func (m *Map[K, V]) own(key K) map[K]V {
	if m.owner == nil {
		m.owner = new(byte)
	}
	first, second := place(key)
	root := ownNode(&m.root, m.owner)
	branch := ownNode(&root.children[first], m.owner)
	switch l := branch.children[second]; {
	case l == nil:
		branch.children[second] = &leaf[K, V]{m.owner, map[K]V{}}
	case l.owner != m.owner:
		branch.children[second] = &leaf[K, V]{m.owner, maps.Clone(l.entries)}
	}
	return branch.children[second].entries
}

func ownNode[T any](at **node[T], owner *byte) *node[T] {
	switch old := *at; {
	case old == nil:
		*at = &node[T]{owner: owner}
	case old.owner != owner:
		*at = &node[T]{owner, old.children}
	}
	return *at
}
