package cow

import "iter"

// Diff visits the keys whose values differ between two maps, in no particular order. It skips
// all that they share, so between a map and its fork the cost follows the number of changes.
func Diff[K, V comparable](a, b Map[K, V]) iter.Seq[K] {
	return func(yield func(K) bool) {
		for i := range uint64(width) {
			branchA, branchB := a.root.child(i), b.root.child(i)
			for j := uint64(0); branchA != branchB && j < width; j++ {
				leafA, leafB := branchA.child(j), branchB.child(j)
				if leafA != leafB && !diffEntries(leafA.all(), leafB.all(), yield) {
					return
				}
			}
		}
	}
}

func diffEntries[K, V comparable](a, b map[K]V, yield func(K) bool) bool {
	for key, value := range a {
		if other, found := b[key]; (!found || other != value) && !yield(key) {
			return false
		}
	}
	for key := range b {
		if _, found := a[key]; !found && !yield(key) {
			return false
		}
	}
	return true
}
