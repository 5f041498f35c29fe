package assets

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"slices"
	"sync"
	"weak"
)

const maxEntries = 10000

// layout is the entries of some bundles, each path once. One bundle's layout is shared by
// every manifest that has the bundle.
type layout struct {
	folders, files, scripts []*entry
	claimed                 map[string]*entry
	// above has every folder that some entry is in.
	above  map[string]bool
	faulty bool
	// fits remembers what fitsWith found for large layouts, by weak pointer.
	fits sync.Map
}

// newLayout calls fault, which may be nil, for each path that is claimed twice.
func newLayout(bundles []*Contents, fault func(bundle, field, message string)) *layout {
	l := &layout{claimed: map[string]*entry{}, above: map[string]bool{}}
	report := func(e *entry, field, format string, args ...any) {
		l.faulty = true
		if fault != nil {
			fault(e.bundle, field, fmt.Sprintf(format, args...))
		}
	}
	for e := range declaredFirst(bundles) {
		switch first := l.claimed[e.path]; {
		case e.kind == kindScript:
			l.scripts = append(l.scripts, e)
		case first == nil && e.kind == kindFile:
			l.claimed[e.path], l.files = e, append(l.files, e)
		case first == nil:
			l.claimed[e.path], l.folders = e, append(l.folders, e)
		case !e.sharesPathWith(first):
			report(e, e.field+".path", "%s is also claimed by %s of bundle %q; keep one", e.path, first.field, first.bundle)
		}
	}
	slices.SortFunc(l.folders, func(a, b *entry) int { return cmp.Compare(a.path, b.path) })
	for _, e := range slices.Concat(l.folders, l.files) {
		for dir := range foldersAbove(e.path) {
			l.above[dir] = true
			if file := l.fileAt(dir); file != nil {
				report(e, e.field+".path", "%s is below %s, which bundle %q makes a file; move one", e.path, dir, file.bundle)
			}
		}
	}
	if l.size() > maxEntries {
		last := slices.Concat(l.folders, l.files, l.scripts)[maxEntries]
		report(last, last.field, "takes a machine past the limit of %d paths; "+
			"ship an archive and unpack it in the script", maxEntries)
	}
	return l
}

// declaredFirst yields trees' folders last, so that a declared directory wins.
func declaredFirst(bundles []*Contents) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, implied := range []bool{false, true} {
			for _, c := range bundles {
				for i := range c.entries {
					if e := &c.entries[i]; (e.kind == kindParent) == implied && !yield(e) {
						return
					}
				}
			}
		}
	}
}

func foldersAbove(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := path.Dir(name); dir != "/" && yield(dir); {
			dir = path.Dir(dir)
		}
	}
}

func (e *entry) sharesPathWith(other *entry) bool {
	return e.kind != kindFile && other.kind != kindFile &&
		(e.kind == kindParent || other.kind == kindParent || e.Attributes == other.Attributes)
}

func (l *layout) size() int { return len(l.claimed) + len(l.scripts) }

func (l *layout) fileAt(name string) *entry {
	if e := l.claimed[name]; e != nil && e.kind == kindFile {
		return e
	}
	return nil
}

// fitsWith reports whether no path of one layout is in the other's way. It reads only the smaller.
func (l *layout) fitsWith(other *layout) bool {
	if l.size() > other.size() {
		l, other = other, l
	}
	for name, e := range l.claimed {
		if theirs := other.claimed[name]; theirs != nil && !e.sharesPathWith(theirs) ||
			e.kind == kindFile && other.above[name] {
			return false
		}
	}
	for dir := range l.above {
		if other.fileAt(dir) != nil {
			return false
		}
	}
	return true
}

// largeBundle is the number of entries from which a bundle is not read again for each list that has it.
const largeBundle = 32

// surelyFit reports whether the bundles have no fault together. Its cost does not depend on the sizes of
// the large ones, which many groups may share while each has a small one of its own.
func surelyFit(bundles []*Contents) bool {
	var small []*Contents
	var large []*layout
	for _, c := range bundles {
		if len(c.entries) < largeBundle {
			small = append(small, c)
		} else {
			large = append(large, c.laid().layout)
		}
	}
	rest := newLayout(small, nil)
	size := rest.size()
	for i, l := range large {
		size += l.size()
		if l.faulty || !l.fitsWith(rest) {
			return false
		}
		for _, other := range large[:i] {
			fits, known := l.fits.Load(weak.Make(other))
			if !known {
				fits = l.fitsWith(other)
				l.fits.Store(weak.Make(other), fits)
			}
			if fits == false {
				return false
			}
		}
	}
	return !rest.faulty && size <= maxEntries
}
