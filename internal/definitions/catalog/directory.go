package catalog

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
)

const (
	// changingShownAfter is how long a directory may keep changing before the status says that it is not loaded.
	changingShownAfter = 3 * time.Second
	// minPollInterval is the shortest wait before the directory is read again with no event from the watcher.
	minPollInterval = 200 * time.Millisecond
	// pollRatio keeps the polling of a huge directory to a fifth of the time.
	pollRatio = 5
)

// directory is what the catalog knows of the data directory on disk, which may not be what it serves.
type directory struct {
	// running is the server's context. No request's may cut a reading short.
	running context.Context
	// writes counts the writes that the watcher has seen. It alone is not guarded by the catalog's lock.
	writes atomic.Uint64

	reader *datadir.Reader // nil if there is no data directory
	last   reading
	// postponed is set while the directory is kept from loading by something that should pass.
	postponed postponement
	// proposed is true while the other replicas may know of a proposal from this one.
	proposed bool
}

type postponement struct {
	since    time.Time
	reported bool
}

// reading is one reading of the data directory, valid or not.
type reading struct {
	*datadir.Set
	began time.Time
	took  time.Duration
	// writes is the watcher's count when it began.
	writes uint64
	// busy has the signs that a copy is under way. changing is true if the only sign is a recent write.
	busy     definitions.Faults
	changing bool
	// emptied has a fault if all the groups have gone, and nothing says that this is meant.
	emptied definitions.Faults
}

// readFirst reads the data directory once it has stopped changing. A partial file does not stop
// the start, because there is no earlier state to serve: it is left out, and keeps the gates shut.
func (c *Catalog) readFirst(ctx context.Context) (*datadir.Set, error) {
	d := &c.directory
	d.last = reading{Set: datadir.Empty(), began: time.Now()}
	if c.DataPath == "" {
		return d.last.Set, nil
	}
	d.reader = datadir.NewReader(datadir.Dir{Path: c.DataPath, AgeIdentity: c.AgeIdentity, StandIns: c.Rehearsal})
	d.running = ctx
	set, changing := d.reader.ReadStable(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if changing != nil {
		return nil, fmt.Errorf("the data directory does not stop changing:\n%w", changing)
	}
	d.last.Set, d.last.busy = set, set.Partials
	return set, nil
}

// read reads the data directory again, and shuts the gates that its changes concern.
func (c *Catalog) read(before *edition) reading {
	d := &c.directory
	if d.reader == nil {
		return d.last
	}
	l := reading{began: time.Now(), writes: d.writes.Load()}
	l.Set, l.busy = d.reader.Read(d.running)
	l.took, l.changing = time.Since(l.began), l.busy != nil
	if !l.changing {
		l.busy = l.Partials
	}
	l.emptied = c.emptied(l.Set, before.dir.Objects.Count(definitions.KindGroup))
	d.last = l
	c.markUnsettled(before.dir)
	return l
}

// emptied returns a fault if a data directory that had groups seems to have lost them all by accident.
func (c *Catalog) emptied(dir *datadir.Set, had int) definitions.Faults {
	path := cmp.Or(c.DataPath, c.AbsentPath)
	if path == "" || had == 0 || dir.Objects.Count(definitions.KindGroup) > 0 || dir.NoGroups || dir.Faults.Err() != nil {
		return nil
	}
	// To remove one file is an ordinary edit, even if it was the last group's.
	if had == 1 && dir.HasGroupsFolder && dir.Objects.Count(definitions.KindProfile) > 0 {
		return nil
	}
	return definitions.Faults{{File: path, Message: "had groups and now has none; mount it or put its files back, " +
		"or, if it is to have none, create the empty file " + filepath.Join(path, "groups", "NONE")}}
}

// nextPoll returns how soon to read the directory again even if the watcher sees nothing, or 0.
// A gate opens only after such a reading, as some file systems announce no change.
func (d *directory) nextPoll() time.Duration {
	if since := d.postponed.since; !since.IsZero() {
		return max(minPollInterval, pollRatio*d.last.took, min(time.Since(since)/4, datadir.Patience))
	}
	var wait time.Duration
	for _, at := range d.last.settling() {
		if left := max(time.Until(at), minPollInterval); wait == 0 || left < wait {
			wait = left
		}
	}
	return wait
}

// settling returns when each bundle whose sources had lately changed will have been left alone for long enough.
func (l reading) settling() map[string]time.Time {
	settles := map[string]time.Time{}
	for id, changed := range l.SourcesChanged() {
		if at := changed.Add(datadir.Patience); at.After(l.began) {
			settles[id] = at
		}
	}
	return settles
}

// unsettled returns why each definition may be about to change, given the reading that is served.
func (l reading) unsettled(served *datadir.Set) map[definitions.Ref]string {
	reasons := map[definitions.Ref]string{}
	for id := range l.settling() {
		reasons[definitions.KindBundle.Ref(id)] = fmt.Sprintf(
			"the sources of bundle %q have just changed, and must be left alone for %s in case a copy is under way",
			id, datadir.Patience)
	}
	for _, ref := range served.Changed(l.Set) {
		reasons[ref] = ref.String() + " has changed in the data directory, and that is not loaded; pilotlight status says why"
	}
	return reasons
}

// markUnsettled has the store keep shut the gates whose files the last reading shows to be unsettled.
func (c *Catalog) markUnsettled(served *datadir.Set) {
	d := &c.directory
	if d.reader == nil || c.Rehearsal {
		return
	}
	last, reasons := d.last, d.last.unsettled(served)
	c.checker.unsettled.Set(func(ref definitions.Ref) string {
		_, isServed := served.File(ref)
		_, isOnDisk := last.File(ref)
		switch {
		case !isServed && !isOnDisk:
			return ""
		case last.busy != nil:
			return "the data directory is still changing: " + last.busy[0].String()
		case reasons[ref] == "" && d.writes.Load() != last.writes:
			return "the data directory has just changed, and is about to be read"
		}
		return reasons[ref]
	})
}
