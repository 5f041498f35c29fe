// Package catalog is the one path by which definitions change. It joins what the
// data directory owns with what the API owns, checks the whole, and puts it in
// force in one transaction.
package catalog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// retryEvery is how soon a change that could not be stored is tried again.
const retryEvery = 5 * time.Second

// Config says where definitions and their files are.
type Config struct {
	Store    *store.Store
	Renderer *ignition.Renderer
	Images   *assets.Cache
	Blobs    *blobs.Folder
	// DataPath and AssetsPath may be empty. What is uploaded goes below StatePath.
	DataPath, AssetsPath, StatePath string
	// AbsentPath is where the data directory was looked for, if DataPath is empty because it is not there.
	AbsentPath string
	// Hold is how long a group that has gone away holds its machines.
	Hold time.Duration
	// Rehearsal keeps no gate waiting for files to come to rest.
	Rehearsal bool
	// DirectoryKey keys the digest by which replicas compare their data directories. It is nil for a single server.
	DirectoryKey []byte
	Log          *slog.Logger
}

// Catalog holds the definitions of a running server.
type Catalog struct {
	Config
	nudge     chan struct{}
	vacated   chan struct{} // has the background look at the holds again
	installed chan struct{} // has the background look for untried groups
	current   atomic.Pointer[edition]
	swapping  sync.RWMutex // held while the store has an edition that current does not

	restock   chan struct{} // has the background look for blobs that this replica lacks
	unstocked atomic.Pointer[definitions.Faults]

	// inForceSince is when this server's data directory came in force. It is nil while a replica stands aside.
	inForceSince atomic.Pointer[time.Time]

	mu        sync.Mutex // held from reading an edition until the next is in force
	checker   *checker
	directory directory
	places    places
}

// sources are all that an edition is made from.
type sources struct {
	dir       *datadir.Set                      // without the files that were adopted
	owned     cow.Map[definitions.Ref, *object] // by the API
	vacancies []*definitions.Vacancy            // of profiles and templates
	vacant    definitions.Vacant                // the same as the snapshot's
	adopted   map[definitions.Ref]string        // the digests of those files
	uploads   map[string]string                 // the digests of the assets that the API was given, by name
}

func (s sources) with(change func(*sources)) sources {
	change(&s)
	return s
}

// edition is the definitions at one time. It does not change.
type edition struct {
	sources
	snapshot *definitions.Snapshot
	warnings definitions.Faults
	// untried are the groups' trials that are left to the background.
	untried []trial
	// derived is true if only groups tell it from the edition before.
	derived bool
	// errors are why the directory as it is now is not dir.
	errors definitions.Faults
	// gone are the groups whose holds end with this edition. It is nil once the edition is in force.
	gone []*groups.Group
}

// Open loads the stored definitions and the data directory, and puts them in
// force. If they are at fault, the error wraps definitions.Faults.
func Open(ctx context.Context, cfg Config) (*Catalog, error) {
	c := &Catalog{Config: cfg, nudge: make(chan struct{}, 1), vacated: make(chan struct{}, 1),
		installed: make(chan struct{}, 1), restock: make(chan struct{}, 1)}
	c.checker = newChecker(cfg.Renderer)
	c.checker.replicated = cfg.DirectoryKey != nil
	c.unstocked.Store(&definitions.Faults{})
	c.inForceSince.Store(&time.Time{})
	dir, err := c.firstLook(ctx)
	if err != nil {
		return nil, err
	}
	arrived, err := cfg.Store.Arrived()
	if err != nil {
		return nil, err
	}
	stored, _, faults := c.takeIn(sources{dir: dir}, arrived, false)
	first, more := c.checker.check(stored, sample)
	vacancies := cfg.Store.Vacancies()
	faults = append(faults, c.emptied(dir, directoryGroups(vacancies))...)
	if err := append(faults, more...).Err(); err != nil {
		return nil, fmt.Errorf("the definitions cannot be served:\n%w", err)
	}
	first.addVacancies(vacancies)
	first.errors = dir.Partials
	c.tellGates(first.dir)
	if err := c.swap(first, func() error { return cfg.Store.Serve(arrived, first.snapshot) }); err != nil {
		return nil, err
	}
	_ = c.storeTraces(ctx, first, len(first.adopted) < len(stored.adopted)) // Run tries again
	c.logLoaded(first)
	c.placeOrWarn(first)
	c.sweep(first)
	return c, nil
}

// install stores an edition and puts it in force, together with whatever else also writes.
func (c *Catalog) install(ctx context.Context, next *edition, also func(*store.Tx)) error {
	if c.Hold == 0 {
		next.endHolds(func(*definitions.Vacancy) bool { return true })
	}
	before, gone := c.current.Load(), next.gone
	next.gone = nil
	var vacancies map[string]definitions.Vacancy
	if !next.derived {
		vacancies = c.vacanciesToStore(next)
	}
	return c.swap(next, func() error {
		// Without its cancellation: the store and the catalog must not disagree.
		return c.Store.Define(context.WithoutCancel(ctx), next.snapshot, func(tx *store.Tx) {
			if !next.derived {
				tx.SetAdoptions(next.adopted)
			}
			// A replica that stands aside has no say in which machines are held.
			if tx.InForce() {
				if next.derived {
					tx.ChangeVacancies(before.vacant, next.vacant)
				} else {
					tx.SetVacancies(vacancies)
				}
				for _, g := range gone {
					tx.GroupGone(g)
				}
			}
			also(tx)
		})
	})
}

func (c *Catalog) swap(next *edition, inStore func() error) error {
	c.swapping.Lock()
	defer c.swapping.Unlock()
	err := inStore()
	if err == nil {
		c.current.Store(next)
		signal(c.vacated)
		signal(c.installed)
	}
	return err
}

func emit(tx *store.Tx, actor, kind, message string) {
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: kind, Message: message, Actor: actor})
}

// Snapshot returns the definitions that are in force.
func (c *Catalog) Snapshot() *definitions.Snapshot { return c.current.Load().snapshot }

// Faults returns what keeps the data directory from being served as it is now,
// and the warnings about what is being served.
func (c *Catalog) Faults() (errors, warnings definitions.Faults) {
	e := c.current.Load()
	return e.errors, slices.Concat(e.warnings, c.holdWarnings(e), *c.unstocked.Load(), e.passingWarnings(c.AssetFolders(), every))
}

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
	if c.DirectoryKey != nil {
		helpers.Go(func() { c.followArrivals(ctx) })
		helpers.Go(func() { c.keepStocked(ctx) })
	}
	if c.DataPath != "" {
		helpers.Go(func() { c.directory.reader.Watch(ctx, c.Log, c.directory.stir, c.Reload) })
	}
	helpers.Go(func() { c.followDirectory(ctx) })
	helpers.Go(func() { c.followStanding(ctx) })
	helpers.Go(func() { c.endHoldsInTime(ctx) })
	sweeps := time.NewTicker(blobs.GracePeriod)
	defer sweeps.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-sweeps.C:
			c.mu.Lock()
			c.sweep(c.current.Load())
			c.mu.Unlock()
		}
	}
}

// sweep removes the uploaded contents that no bundle and no asset names.
func (c *Catalog) sweep(e *edition) {
	if err := c.Blobs.Sweep(e.blobsUsed()); err != nil {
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

func withoutWarnings(faults definitions.Faults) definitions.Faults {
	return slices.DeleteFunc(slices.Clone(faults), func(f definitions.Fault) bool { return f.Warning })
}
