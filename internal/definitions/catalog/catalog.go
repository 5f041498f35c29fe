// Package catalog is the one path by which definitions change. It joins what the data directory
// owns with what the API owns, checks the whole, and activates it in one transaction.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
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
	// DataPath and AssetsPath may be empty. Uploaded assets are linked below StatePath.
	DataPath, AssetsPath, StatePath string
	// AgeIdentity is the file of the keys that decrypt the data directory's files. It may be empty.
	AgeIdentity string
	// AbsentPath is where the data directory was looked for, if DataPath is empty because it is not there.
	AbsentPath string
	// Hold is how long a group that has gone away holds its machines.
	Hold time.Duration
	// Rehearsal keeps gates from waiting for files to stop changing, and does without an AgeIdentity.
	Rehearsal bool
	// DirectoryKey keys the digest by which replicas compare their data directories. It is nil for a single server.
	DirectoryKey []byte
	Log          *slog.Logger
}

func (c Config) replicated() bool { return c.DirectoryKey != nil }

// Catalog has the definitions of a running server. It is safe for concurrent use.
type Catalog struct {
	Config
	current  atomic.Pointer[edition]
	swapping sync.RWMutex // locked while the store has an edition that current does not

	// Each of these wakes one of Run's loops.
	wakeReload, wakeHolds, wakeTrials, wakeFetch chan struct{}

	fetchWarnings atomic.Pointer[definitions.Faults]
	// activeSince is when this server's data directory became active. It is nil while a replica is out of service.
	activeSince atomic.Pointer[time.Time]

	mu        sync.Mutex // locked from reading an edition until the next is active
	checker   *checker
	directory directory
	inAdvance inAdvance
}

// sources is all that an edition is made from.
type sources struct {
	dir       *datadir.Set                                    // without the files that were adopted
	owned     cow.Map[definitions.Ref, *definitions.Document] // by the API
	vacancies []*definitions.Vacancy                          // of profiles and templates
	vacant    definitions.Vacant                              // the same as the snapshot's
	adopted   map[definitions.Ref]string                      // the digests of those files
	uploads   map[string]string                               // the digests of uploaded assets, by name
}

// edition is the definitions at one time. It does not change once it is active.
type edition struct {
	sources
	snapshot *definitions.Snapshot
	warnings definitions.Faults
	// untried are the groups' trials that are left to the background.
	untried []trial
	// fetches has the URLs that only a trial can show.
	fetches cow.Map[trial, []fetch]
	// derived is true if it differs from the edition before only in its groups.
	derived bool
	// errors say why the directory as it is now was not loaded.
	errors definitions.Faults
	// gone are the groups whose holds end with this edition. It is nil once the edition is active.
	gone []*groups.Group
}

// Open loads the stored definitions and the data directory, and activates them. If they are
// invalid, the error wraps definitions.Faults. The caller must then call Run.
func Open(ctx context.Context, cfg Config) (*Catalog, error) {
	c := &Catalog{
		Config: cfg, checker: newChecker(cfg.Renderer, cfg.DirectoryKey),
		wakeReload: make(chan struct{}, 1), wakeHolds: make(chan struct{}, 1),
		wakeTrials: make(chan struct{}, 1), wakeFetch: make(chan struct{}, 1),
	}
	c.fetchWarnings.Store(&definitions.Faults{})
	c.activeSince.Store(&time.Time{})
	dir, err := c.readFirst(ctx)
	if err != nil {
		return nil, err
	}
	pending, err := cfg.Store.Pending()
	if err != nil {
		return nil, err
	}
	stored, _, faults := c.merge(sources{dir: dir}, pending, false)
	first, more := c.checker.check(stored, trySample)
	vacancies := cfg.Store.Vacancies()
	if err := slices.Concat(faults, c.emptied(dir, directoryGroups(vacancies)), more).Err(); err != nil {
		return nil, fmt.Errorf("the definitions cannot be served:\n%w", err)
	}
	first.addVacancies(vacancies)
	first.errors = dir.Partials
	c.markUnsettled(first.dir)
	if err := c.swap(first, func() error { return cfg.Store.Activate(pending, first.snapshot) }); err != nil {
		return nil, err
	}
	_ = c.persist(ctx, first, len(first.adopted) < len(stored.adopted)) // Run tries again
	c.logLoaded(first)
	c.linkUploads(first)
	c.sweep(first)
	return c, nil
}

// Run follows the data directory and the other replicas, and ends the holds that are due, until ctx ends.
func (c *Catalog) Run(ctx context.Context) {
	loops := []func(context.Context){c.finishTrials, c.followDirectory, c.followReplicas, c.expireHolds, c.sweepBlobs}
	if c.replicated() {
		loops = append(loops, c.followWrites, c.followRollouts, c.fetchBlobs)
	}
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	if c.DataPath != "" {
		c.directory.reader.Watch(ctx, c.Log, func() { c.directory.writes.Add(1) }, c.Reload)
	}
	running.Wait()
}

// change calls do with the latest edition, and with the catalog locked. It calls do again if
// another replica's change comes first.
func change[T any](ctx context.Context, c *Catalog, do func(before *edition) (T, error)) (result T, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for err = store.ErrBehind; errors.Is(err, store.ErrBehind) && ctx.Err() == nil; {
		if err := c.catchUp(); err != nil {
			return result, err
		}
		result, err = do(c.current.Load())
	}
	return result, err
}

// edit is change with no result.
func (c *Catalog) edit(ctx context.Context, do func(before *edition) error) error {
	_, err := change(ctx, c, func(before *edition) (struct{}, error) { return struct{}{}, do(before) })
	return err
}

// activate stores an edition and serves it, in one transaction with whatever also writes.
func (c *Catalog) activate(ctx context.Context, next *edition, also func(*store.Tx)) error {
	if c.Hold == 0 {
		next.endHolds(func(*definitions.Vacancy) bool { return true })
	}
	before, gone := c.current.Load(), next.gone
	next.gone = nil
	var vacancies map[string]definitions.Vacancy
	if !next.derived {
		vacancies = c.vacanciesToStore(next)
	}
	write := func(tx *store.Tx) {
		if !next.derived {
			tx.SetAdoptions(next.adopted)
		}
		// A replica that is out of service has no say in which machines are held.
		if tx.InService() {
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
	}
	// The write is never cancelled, because the store and the catalog must not disagree.
	return c.swap(next, func() error { return c.Store.Define(context.WithoutCancel(ctx), next.snapshot, write) })
}

func (c *Catalog) swap(next *edition, inStore func() error) error {
	c.swapping.Lock()
	defer c.swapping.Unlock()
	if err := inStore(); err != nil {
		return err
	}
	c.current.Store(next)
	wake(c.wakeHolds)
	wake(c.wakeTrials)
	return nil
}

func wake(loop chan struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}

func emit(tx *store.Tx, actor, kind, message string) {
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: kind, Message: message, Actor: actor})
}

// Snapshot returns the active definitions.
func (c *Catalog) Snapshot() *definitions.Snapshot { return c.current.Load().snapshot }

// Faults returns what keeps the data directory from being loaded as it is now, and the warnings
// about what is being served.
func (c *Catalog) Faults() (errors, warnings definitions.Faults) {
	e := c.current.Load()
	transient := e.transientWarnings(c.AssetFolders(), func(definitions.Ref) bool { return true })
	return e.errors, slices.Concat(e.warnings, c.holdWarnings(e), *c.fetchWarnings.Load(), transient)
}

// Get returns a definition as the API shows it, or nil.
func (c *Catalog) Get(ref definitions.Ref) definitions.Object { return c.current.Load().get(ref) }

// List returns the definitions of a kind as the API shows them, in order.
func (c *Catalog) List(kind definitions.Kind) (objects []definitions.Object) {
	e := c.current.Load()
	for _, id := range e.snapshot.IDs(kind) {
		objects = append(objects, e.get(kind.Ref(id)))
	}
	return objects
}

func (e *edition) get(ref definitions.Ref) definitions.Object {
	o := shown(e.snapshot.Get(ref))
	if o != nil {
		file, _ := e.dir.File(ref)
		*o.About() = definitions.Meta{ETag: wire.ETagOf(o), File: file}
		if d := e.owned.Get(ref); d != nil {
			o.About().Owner = d.Owner
		}
	}
	return o
}

func shown(o definitions.Object) definitions.Object {
	if o == nil {
		return nil
	}
	return o.Shown()
}
