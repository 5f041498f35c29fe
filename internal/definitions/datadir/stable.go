package datadir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const (
	// quiet is how long a directory must be unchanged before it is loaded. It is short, so that edits are served soon.
	quiet = 150 * time.Millisecond
	// Patience is how long a bundle's sources must be unchanged before a gate opens on them.
	// A longer pause in a copy is mistaken for its end.
	Patience = 10 * time.Second
	// folderQuiet is the shortest time that a client waits for a source folder. No gate waits
	// for an upload, because the server cannot see its source.
	folderQuiet = 2 * time.Second
	// stableWithin is how long a client, or a server that is starting, waits for a copy to end.
	stableWithin = time.Minute

	stillChanging = "is still changing; wait for the copy to end, or have whatever keeps writing there write elsewhere"
)

// Reader reads one data directory repeatedly, and reports whether it was stable.
type Reader struct {
	dir Dir
	// last is the survey that followed the latest reading. Watch loads it from another goroutine.
	last atomic.Pointer[survey]
	// since is when the directory last changed, as far as is known.
	since time.Time
	set   *Set
}

// NewReader returns a Reader that has not read yet.
func NewReader(dir Dir) *Reader {
	r := &Reader{dir: dir}
	r.last.Store(&survey{})
	return r
}

// Read returns the directory as it is now. If it changed during the reading or just before, or ctx has ended,
// unstable has a fault, and the set may be a half-finished edit.
func (r *Reader) Read(ctx context.Context) (set *Set, unstable definitions.Faults) {
	if left := r.read(ctx, time.Now()); left > 0 || ctx.Err() != nil {
		unstable = r.unstable()
	}
	r.set.Partials = append(r.set.Partials, GitLock(r.dir.Path)...)
	return r.set, unstable
}

// ReadStable calls Read until the directory is stable, a minute has passed, or ctx ends.
func (r *Reader) ReadStable(ctx context.Context) (set *Set, unstable definitions.Faults) {
	awaitStable(func(time.Time) time.Duration {
		set, unstable = r.Read(ctx)
		if unstable == nil || ctx.Err() != nil {
			return 0
		}
		return quiet
	})
	return set, unstable
}

// read reads the directory, and returns how much longer it must stay unchanged. The survey
// comes after the reading, so that it shows any change that was made during it.
func (r *Reader) read(ctx context.Context, began time.Time) time.Duration {
	r.set = Read(ctx, r.dir, r.set)
	last := r.last.Load()
	now := takeSurvey(r.dir, last, func(string) {})
	if !now.repeats(last) {
		r.since = notInTheFuture(now.changed)
	}
	r.last.Store(now)
	if len(now.names) <= 1 { // there is only the directory itself
		return 0
	}
	return r.since.Add(quiet).Sub(began)
}

func (r *Reader) unstable() definitions.Faults {
	return definitions.Faults{{File: printable(filepath.Join(r.dir.Path, r.last.Load().latest)), Message: stillChanging}}
}

// Load reads a data directory for a client that will send it to a server. It waits for the
// directory and the bundles' sources to stop changing, and adds any partial file to the faults.
func Load(ctx context.Context, dir Dir) *Set {
	r := NewReader(dir)
	stable := awaitStable(func(began time.Time) time.Duration {
		left := r.read(ctx, began)
		for _, a := range r.set.activity {
			left = max(left, a.stableIn(began))
		}
		return left
	})
	r.set.Faults = append(r.set.Faults, r.set.Partials...)
	if !stable {
		r.set.Faults = append(r.set.Faults, r.unstable()...)
	}
	return r.set
}

// awaitStable calls read until it returns no time left to wait. It returns false after stableWithin.
func awaitStable(read func(began time.Time) (left time.Duration)) bool {
	for deadline := time.Now().Add(stableWithin); ; {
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

// activity is the recent history of changes to some sources.
type activity struct {
	// newest is their last change by the file system's clock, and since is the same by ours.
	newest, since time.Time
	// pause is the longest gap between the changes that led up to it.
	pause  time.Duration
	folder bool
}

// observe returns the activity of sources that have just been read, given its last result for them.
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
	a.newest = times[0]
	switch {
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

// stableIn returns how much longer a client must wait. A copy that has paused once may pause again for longer.
func (a activity) stableIn(from time.Time) time.Duration {
	least := quiet
	if a.folder {
		least = folderQuiet
	}
	return a.since.Add(min(max(least, 3*a.pause), Patience)).Sub(from)
}

// SourcesChanged returns the time of the last change to each bundle's sources, by the bundle's id.
func (s *Set) SourcesChanged() map[string]time.Time {
	changed := make(map[string]time.Time, len(s.activity))
	for id, a := range s.activity {
		changed[id] = a.since
	}
	return changed
}
