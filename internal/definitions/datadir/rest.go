package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const (
	// quiet is how long nothing must have been written before a directory is loaded. It is
	// short, so that an edit is served soon.
	quiet = 150 * time.Millisecond
	// Patience is how long a bundle's sources must have been left alone before a gate opens
	// on them. It is the longest pause in a copy that is told from the copy's end.
	Patience = 10 * time.Second
	// folderQuiet is the least that a client waits for a source folder. No gate will wait in
	// its place, as the server cannot see where an upload came from.
	folderQuiet = 2 * time.Second
	// restWithin is how long a client, or a server that is starting, waits for a copy to end.
	restWithin = time.Minute

	stillChanging = "is still changing; wait for the copy to end, or have whatever keeps writing there write elsewhere"
)

// Reader reads one data directory time after time, and tells whether it was at rest.
type Reader struct {
	dir string
	// last is the survey that followed the latest reading. Watch takes it from another goroutine.
	last atomic.Pointer[survey]
	// since is when the directory last changed, as far as is known.
	since time.Time
	set   *Set
}

// NewReader returns a Reader that has not read yet.
func NewReader(dir string) *Reader {
	r := &Reader{dir: dir}
	r.last.Store(&survey{})
	return r
}

// Read returns the directory as it is now. If it changed during the reading or just before,
// restless says so, and the set may be a state that nobody meant.
func (r *Reader) Read() (set *Set, restless definitions.Faults) {
	if r.read(time.Now()) > 0 {
		restless = r.restless()
	}
	r.set.Partials = append(r.set.Partials, GitLock(r.dir)...)
	return r.set, restless
}

// ReadAtRest is Read that first waits, for up to a minute or until stop returns true.
func (r *Reader) ReadAtRest(stop func() bool) (set *Set, restless definitions.Faults) {
	awaitRest(func(time.Time) time.Duration {
		if set, restless = r.Read(); restless == nil || stop() {
			return 0
		}
		return quiet
	})
	return set, restless
}

// read returns how much longer the directory has to be left alone. The survey comes after the
// reading, so that it shows any change which the reading may have met half way.
func (r *Reader) read(began time.Time) time.Duration {
	r.set = Read(r.dir, r.set)
	last := r.last.Load()
	now := takeSurvey(r.dir, last, func(string) {})
	if !now.same(last) {
		r.since = notInTheFuture(now.changed)
	}
	r.last.Store(now)
	if len(now.names) <= 1 { // there is only the directory itself
		return 0
	}
	return r.since.Add(quiet).Sub(began)
}

func (r *Reader) restless() definitions.Faults {
	return definitions.Faults{{File: printable(filepath.Join(r.dir, r.last.Load().latest)), Message: stillChanging}}
}

// Load reads a data directory for a client that will send it to a server. It waits for the
// directory and the bundles' sources to come to rest. A sign of a copy is among the faults.
func Load(dir string, previous *Set) *Set {
	r := NewReader(dir)
	r.set = previous
	rested := awaitRest(func(began time.Time) time.Duration {
		left := r.read(began)
		for _, a := range r.set.activity {
			left = max(left, a.restsIn(began))
		}
		return left
	})
	r.set.Faults = append(r.set.Faults, r.set.Partials...)
	if !rested {
		r.set.Faults = append(r.set.Faults, r.restless()...)
	}
	return r.set
}

// awaitRest calls read until it has no more time to wait, and returns false if it gives up.
func awaitRest(read func(began time.Time) (left time.Duration)) bool {
	for deadline := time.Now().Add(restWithin); ; {
		began := time.Now()
		left := read(began)
		if left <= 0 {
			return true
		}
		if began.After(deadline) {
			return false
		}
		time.Sleep(time.Until(began.Add(left)))
	}
}

// notInTheFuture allows for a file server whose clock is ahead of ours.
func notInTheFuture(t time.Time) time.Time {
	now := time.Now()
	return now.Add(min(0, t.Sub(now)))
}

// activity is how some sources have been changing.
type activity struct {
	// newest is their last change by the file system's clock, and since is that by ours.
	newest, since time.Time
	// pause is the longest between the changes that led up to it.
	pause  time.Duration
	folder bool
}

// observe looks at sources that have just been read. before is what it last returned for them.
func observe(tops []entry, before activity) (a activity) {
	var times []time.Time
	for _, top := range tops {
		a.folder = a.folder || top.mode.IsDir()
		top.walk(func(e entry) bool {
			if info, err := os.Stat(e.real); err == nil {
				times = append(times, changeTime(info))
			}
			return true
		})
	}
	if times == nil {
		return activity{since: time.Now()}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	switch a.newest = times[0]; {
	case a.newest.Equal(before.newest):
		return before
	case before.newest.IsZero():
		a.since = notInTheFuture(a.newest)
	default:
		a.since, a.pause = time.Now(), a.newest.Sub(before.newest)
	}
	for i := 1; a.folder && i < len(times) && times[i-1].Sub(times[i]) < Patience; i++ {
		a.pause = max(a.pause, times[i-1].Sub(times[i]))
	}
	return a
}

// restsIn returns how long a client has yet to wait. A copy that has paused may pause for longer.
func (a activity) restsIn(from time.Time) time.Duration {
	least := quiet
	if a.folder {
		least = folderQuiet
	}
	return a.since.Add(min(max(least, 3*a.pause), Patience)).Sub(from)
}

// SourcesChanged returns when the sources of each bundle that has any last changed.
func (s *Set) SourcesChanged() map[string]time.Time {
	changed := make(map[string]time.Time, len(s.activity))
	for id, a := range s.activity {
		changed[id] = a.since
	}
	return changed
}
