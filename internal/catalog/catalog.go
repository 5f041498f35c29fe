// Package catalog is the one path by which definitions change. It joins what the
// data directory owns with what the API owns, checks the whole, and puts it in
// force in one transaction.
package catalog

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/datadir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// retryEvery is how soon a reload that could not be stored is tried again.
const retryEvery = 5 * time.Second

// Config says where definitions and their files are.
type Config struct {
	Store    *store.Store
	Renderer *ignition.Renderer
	Images   *assets.Cache
	// DataPath and AssetsPath may be empty. What is uploaded goes below StatePath.
	DataPath, AssetsPath, StatePath string
	// Hold is how long a group that Matchbox's API deleted holds its machines.
	Hold time.Duration
	Log  *slog.Logger
}

// Catalog holds the definitions of a running server.
type Catalog struct {
	Config
	blobs     *blobFolder
	digests   *digestCache
	nudge     chan struct{}
	vacated   chan struct{} // has Run look at the vacancies again
	installed chan struct{} // has the background look for untried groups
	opened    time.Time
	current   atomic.Pointer[edition]

	mu      sync.Mutex // held from reading an edition until the next is in force
	checker *checker
	read    *datadir.Set // the directory as last read, good or not
}

// sources are all that an edition is made from.
type sources struct {
	dir       *datadir.Set                // without the files that were adopted
	owned     cow.Map[store.Ref, *object] // by the API
	vacancies []*store.Vacancy
	adopted   map[store.Ref]string // the digests of those files
	uploads   map[string]string    // the digests of the assets that the API was given, by name
}

func (s sources) with(change func(*sources)) sources {
	change(&s)
	return s
}

// edition is the definitions at one time. It does not change.
type edition struct {
	sources
	snapshot *store.Snapshot
	warnings store.Faults
	// untried are the groups' trials that are left to the background.
	untried []trial
	// derived is true if only groups tell it from the edition before.
	derived bool
	// errors are why the directory as it is now is not dir.
	errors store.Faults
}

// Open loads the stored definitions and the data directory, and puts them in
// force. If they are at fault, the error wraps store.Faults.
func Open(ctx context.Context, cfg Config) (*Catalog, error) {
	c := &Catalog{Config: cfg, digests: newDigestCache(), nudge: make(chan struct{}, 1), vacated: make(chan struct{}, 1),
		installed: make(chan struct{}, 1), opened: time.Now()}
	c.blobs = newBlobFolder(filepath.Join(cfg.StatePath, BlobsFolder), c.digests)
	c.checker = newChecker(cfg.Renderer)
	documents, err := cfg.Store.Documents()
	if err != nil {
		return nil, err
	}
	traces, err := cfg.Store.Traces()
	if err != nil {
		return nil, err
	}
	stored := sources{vacancies: traces.Vacancies, adopted: map[store.Ref]string{}, uploads: map[string]string{}}
	var faults store.Faults
	for _, document := range documents {
		stored.owned.Set(document.Ref, restore(document, c.blobs.find, &faults))
	}
	for _, adoption := range traces.Adoptions {
		stored.adopted[adoption.Ref] = adoption.SHA256
	}
	for _, upload := range traces.Uploads {
		stored.uploads[upload.Name] = upload.SHA256
	}
	c.read = c.readDirectory()
	stored.dir = c.read.Without(stored.adopted)
	c.current.Store(&edition{sources: stored}) // for install to compare with
	next, more := c.checker.check(stored, sample)
	if err := append(faults, more...).Err(); err != nil {
		return nil, fmt.Errorf("the definitions cannot be served:\n%w", err)
	}
	if err := c.install(ctx, next, nil); err != nil {
		return nil, err
	}
	c.logLoaded(next)
	c.removePartials()
	if err := c.placeUploads(next); err != nil {
		c.Log.Warn("an uploaded asset cannot be served", "error", err)
	}
	c.sweep(next)
	return c, nil
}

func (c *Catalog) readDirectory() *datadir.Set {
	if c.DataPath == "" {
		return datadir.Empty()
	}
	return datadir.Load(c.DataPath, c.read)
}

// install puts an edition in force, together with whatever else also writes.
func (c *Catalog) install(ctx context.Context, next *edition, also func(*store.Tx)) error {
	// Without its cancellation: the store and the catalog must not disagree.
	err := c.Store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		tx.SetSnapshot(next.snapshot)
		if !next.derived {
			storeTraces(tx, c.current.Load(), next)
		}
		if also != nil {
			also(tx)
		}
		return nil
	})
	if err == nil {
		c.current.Store(next)
		signal(c.vacated)
		signal(c.installed)
	}
	return err
}

// storeTraces writes the vacancies and adoptions in which two editions differ.
func storeTraces(tx *store.Tx, before, next *edition) {
	fresh := map[*store.Vacancy]bool{}
	for _, v := range next.vacancies {
		fresh[v] = true
	}
	for _, v := range before.vacancies {
		if !fresh[v] {
			tx.DeleteVacancy(v)
		}
		delete(fresh, v)
	}
	for v := range fresh {
		tx.PutVacancy(v)
	}
	for ref := range before.adopted {
		if next.adopted[ref] == "" {
			tx.DeleteAdoption(ref)
		}
	}
	for ref, digest := range next.adopted {
		if before.adopted[ref] != digest {
			tx.PutAdoption(store.Adoption{Ref: ref, SHA256: digest})
		}
	}
}

func emit(tx *store.Tx, actor, kind, message string) {
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: kind, Message: message, Actor: actor})
}

// Snapshot returns the definitions that are in force.
func (c *Catalog) Snapshot() *store.Snapshot { return c.current.Load().snapshot }

// Faults returns what keeps the data directory from being served as it is now,
// and the warnings about what is being served.
func (c *Catalog) Faults() (errors, warnings store.Faults) {
	e := c.current.Load()
	return e.errors, slices.Concat(e.warnings, c.holdWarnings(e), e.passingWarnings(c.AssetFolders(), every))
}

// Reload asks Run to read the data directory again, and does not wait.
func (c *Catalog) Reload() { signal(c.nudge) }

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Run follows the data directory, and ends the holds that are due, until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { c.finishTrials(ctx) })
	if c.DataPath != "" {
		helpers.Go(func() { datadir.Watch(ctx, c.DataPath, c.Log, c.Reload) })
	}
	sweeps := time.NewTicker(unusedKept)
	defer sweeps.Stop()
	var retry <-chan time.Time
	for {
		var due <-chan time.Time
		if retry == nil {
			due = c.nextHoldEnds()
		}
		var err error
		select {
		case <-ctx.Done():
			return
		case <-c.vacated:
			continue
		case <-sweeps.C:
			c.mu.Lock()
			c.sweep(c.current.Load())
			c.mu.Unlock()
			continue
		case <-due:
			_, err = c.endHolds(ctx, "", func(v *store.Vacancy) bool { return !c.holdEnds(v).After(time.Now()) })
		case <-c.nudge:
			err = c.reload(ctx)
		case <-retry:
			err = c.reload(ctx)
		}
		if retry = nil; err != nil {
			retry = time.After(retryEvery)
		}
	}
}

// reload fails only if the store does, which has then logged why.
func (c *Catalog) reload(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.current.Load()
	c.read = c.readDirectory()
	dir := c.read.Without(before.adopted)
	if dir.Same(before.dir) && before.errors == nil {
		return nil
	}
	next, faults := c.checker.check(before.with(func(s *sources) { s.dir = dir }), sample)
	if faults.Err() == nil {
		err := c.install(ctx, next, nil)
		if err == nil {
			c.logLoaded(next)
			c.announce(ctx, "reloaded", "the data directory was loaded again")
		}
		return err
	}
	kept := *before
	kept.errors = withoutWarnings(faults)
	c.current.Store(&kept)
	if !slices.Equal(kept.errors, before.errors) {
		for _, fault := range kept.errors {
			c.Log.Error("the data directory has a fault; its last good state is still served", "fault", fault.String())
		}
		c.announce(ctx, "problem", "the data directory was not loaded, and its last good state is still served\n"+
			kept.errors[:min(len(kept.errors), 10)].Error())
	}
	return nil
}

// announce records an event that nothing depends on.
func (c *Catalog) announce(ctx context.Context, kind, message string) {
	_ = c.Store.Update(ctx, func(tx *store.Tx) error {
		emit(tx, "", kind, message)
		return nil
	})
}

func (c *Catalog) logLoaded(e *edition) {
	_, warnings := c.Faults()
	for _, warning := range warnings {
		c.Log.Warn(warning.String())
	}
	s := e.snapshot
	c.Log.Info("definitions loaded", "groups", len(s.GroupIDs()), "profiles", len(s.Profiles), "bundles", len(s.Bundles), "bootstraps", len(s.Bootstraps))
}

// sweep removes the uploaded contents that no bundle and no asset names.
func (c *Catalog) sweep(e *edition) {
	if err := c.blobs.sweep(e.blobsUsed()); err != nil {
		c.Log.Warn("cannot remove unused uploads", "error", err)
	}
}

// blobsUsed returns the digests of what the blob folder has to hold.
func (s sources) blobsUsed() map[string]bool {
	used := map[string]bool{}
	for _, o := range s.owned.All() {
		if o.contents != nil {
			for digest := range o.contents.Blobs() {
				if _, inDocument := o.Blobs[digest]; !inDocument {
					used[digest] = true
				}
			}
		}
	}
	for _, digest := range s.uploads {
		used[digest] = true
	}
	return used
}

func withoutWarnings(faults store.Faults) store.Faults {
	return slices.DeleteFunc(slices.Clone(faults), func(f store.Fault) bool { return f.Warning })
}
