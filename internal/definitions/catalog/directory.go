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
	// restlessShown is how long a directory may go on changing before the status says that it is not loaded.
	restlessShown = 3 * time.Second
	// soonestLook is the shortest wait before the directory is read again unasked.
	soonestLook = 200 * time.Millisecond
	// lookShare keeps those readings of a huge directory to a fifth of the time.
	lookShare = 5
)

// directory is what the catalog knows of the data directory on disk, which may not be what it serves.
type directory struct {
	// stirs counts the writes that the watcher has seen. It alone is not guarded by the catalog's lock.
	stirs atomic.Uint64

	reader *datadir.Reader // nil if there is no data directory
	last   look
	// postponed is set while the directory is kept from loading by something that should pass.
	postponed postponement
	// proposed is true while the other replicas may know of a proposal from this one.
	proposed bool
}

type postponement struct {
	since time.Time
	told  bool
}

// look is one reading of the data directory, good or not.
type look struct {
	*datadir.Set
	began time.Time
	took  time.Duration
	// stirs is the count when it began.
	stirs uint64
	// busy has the signs of a copy. restless is true if the only one is that files were just written.
	busy     definitions.Faults
	restless bool
	// emptied has a fault if all the groups have gone, and nothing says that this is meant.
	emptied definitions.Faults
}

// fit reports whether the reading may be loaded, if its definitions are valid.
func (l look) fit() bool { return l.busy == nil && l.emptied == nil }

func (d *directory) stir() { d.stirs.Add(1) }

// firstLook reads the data directory once it has come to rest. A partial file does not stop
// the start, as there is no earlier state to serve: it is left out, and keeps the gates shut.
func (c *Catalog) firstLook(ctx context.Context) (*datadir.Set, error) {
	d := &c.directory
	d.last = look{Set: datadir.Empty(), began: time.Now()}
	if c.DataPath == "" {
		return d.last.Set, nil
	}
	d.reader = datadir.NewReader(c.DataPath)
	set, restless := d.reader.ReadAtRest(func() bool { return ctx.Err() != nil })
	if restless != nil {
		return nil, fmt.Errorf("the data directory does not come to rest:\n%w", restless)
	}
	d.last.Set, d.last.busy = set, set.Partials
	return set, nil
}

// look reads the data directory again, and shuts the gates that its changes concern.
func (c *Catalog) look(before *edition) look {
	d := &c.directory
	if d.reader == nil {
		return d.last
	}
	l := look{began: time.Now(), stirs: d.stirs.Load()}
	l.Set, l.busy = d.reader.Read()
	l.took, l.restless = time.Since(l.began), l.busy != nil
	if !l.restless {
		l.busy = l.Partials
	}
	l.emptied = c.emptied(l.Set, len(before.dir.Groups))
	d.last = l
	c.tellGates(before.dir)
	return l
}

// emptied judges a reading of a data directory that had so many groups before.
func (c *Catalog) emptied(dir *datadir.Set, had int) definitions.Faults {
	path := cmp.Or(c.DataPath, c.AbsentPath)
	if path == "" || had == 0 || len(dir.Groups) > 0 || dir.NoGroups || dir.Faults.Err() != nil {
		return nil
	}
	// To remove one file is an ordinary edit, even if it was the last group's.
	if had == 1 && dir.HasGroupsFolder && len(dir.Profiles) > 0 {
		return nil
	}
	return definitions.Faults{{File: path, Message: fmt.Sprintf("had groups and now has none; mount it or put its files back, "+
		"or, if it is to have none, create the empty file %s", filepath.Join(path, "groups", "NONE"))}}
}

// nextLook returns how soon to read the directory again even if the watcher sees nothing, or 0.
// A gate opens only after such a reading, as some file systems announce no change.
func (d *directory) nextLook() time.Duration {
	if since := d.postponed.since; !since.IsZero() {
		return max(soonestLook, lookShare*d.last.took, min(time.Since(since)/4, datadir.Patience))
	}
	var wait time.Duration
	for _, at := range d.last.settling() {
		if left := max(time.Until(at), soonestLook); wait == 0 || left < wait {
			wait = left
		}
	}
	return wait
}

// settling returns when each bundle whose sources had lately changed will have been left alone for long enough.
func (l look) settling() map[string]time.Time {
	settles := map[string]time.Time{}
	for id, changed := range l.SourcesChanged() {
		if at := changed.Add(datadir.Patience); at.After(l.began) {
			settles[id] = at
		}
	}
	return settles
}

// unsettled returns why each definition may be about to change, given the reading that is served.
func (l look) unsettled(served *datadir.Set) map[definitions.Ref]string {
	reasons := map[definitions.Ref]string{}
	for id := range l.settling() {
		reasons[definitions.Ref{Kind: definitions.KindBundle, ID: id}] = fmt.Sprintf(
			"the sources of bundle %q have just changed, and must be left alone for %s in case a copy is under way", id, datadir.Patience)
	}
	for _, ref := range served.Changed(l.Set) {
		reasons[ref] = fmt.Sprintf("%s has changed in the data directory, and that is not loaded; pilotlight status says why", ref)
	}
	return reasons
}

// tellGates has the store keep shut the gates whose files the last look shows to be unsettled.
func (c *Catalog) tellGates(served *datadir.Set) {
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
			return "the data directory is not at rest: " + last.busy[0].String()
		case reasons[ref] == "" && d.stirs.Load() != last.stirs:
			return "the data directory has just changed, and is about to be read"
		}
		return reasons[ref]
	})
}
