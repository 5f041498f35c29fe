package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Current returns once the catalog shows all that any replica had acknowledged before the call.
func (c *Catalog) Current(ctx context.Context) error {
	err := c.Store.Current(ctx, func(store.View) {})
	c.swapping.RLock()
	defer c.swapping.RUnlock()
	return err
}

// change has the catalog to itself, with the latest edition. It is made again if another
// replica's comes first.
func change[T any](ctx context.Context, c *Catalog, do func(before *edition) (T, error)) (result T, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for err = store.ErrBehind; errors.Is(err, store.ErrBehind) && ctx.Err() == nil; {
		if err := c.follow(); err != nil {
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

// followArrivals puts the other replicas' writes in force as they come.
func (c *Catalog) followArrivals(ctx context.Context) {
	for version := store.Version(0); c.Store.Wait(ctx, version, store.ArrivalsTopic); {
		c.Store.Read(func(v store.View) { version = v.Version })
		_ = c.edit(ctx, func(*edition) error { return nil }) // Faults has why not, and a reload tries again
	}
}

func (c *Catalog) follow() error {
	arrived, err := c.Store.Arrived()
	if err != nil || !arrived.Any() {
		return err
	}
	before := c.current.Load()
	s, made, faults := c.takeIn(before.sources, arrived)
	var next *edition
	if arrived.OnlyDocuments && !slices.ContainsFunc(made, func(m wire.Change) bool { d := arrived.Documents[m.Ref]; return d != nil && d.Legacy }) {
		next = c.checker.checkGroups(before, s, made)
	}
	if next == nil {
		next, faults = c.checker.check(s, later)
	}
	if next.errors = before.errors; faults.Err() != nil { // they were written to fit a directory that this one may have become
		c.read = c.readDirectory()
		s.dir = c.read.Without(s.adopted)
		next, faults = c.checker.check(s, later)
	}
	if faults.Err() != nil {
		c.refuseDirectory(before, withoutWarnings(faults))
		return fmt.Errorf("%w\n%w", store.ErrBehind, withoutWarnings(faults))
	}
	if !arrived.OnlyDocuments {
		c.placeOrWarn(next) // before any profile that boots them
	}
	if err := c.swap(next, func() error { return c.Store.Serve(arrived, next.snapshot) }); err != nil {
		return err
	}
	if before.errors != nil {
		c.Reload()
	}
	if !next.derived {
		signal(c.restock)
	}
	return nil
}

// takeIn returns the sources with what has arrived.
func (c *Catalog) takeIn(before sources, arrived store.Arrived) (s sources, made []wire.Change, faults store.Faults) {
	s = sources{owned: before.owned.Fork(), adopted: map[store.Ref]string{}, uploads: map[string]string{}}
	for ref, document := range arrived.Documents {
		if document == nil {
			s.owned.Delete(ref)
			made = append(made, wire.Change{Ref: ref, Action: wire.Deleted})
		} else {
			s.owned.Set(ref, restore(document, c.storedBlob, &faults))
			made = append(made, wire.Change{Ref: ref, Action: wire.Updated})
		}
	}
	for _, v := range arrived.Vacancies {
		// A hold runs from when this server learns of it, by its own clock. No client could
		// write while it was down.
		v.Since = time.Now()
		if i := slices.IndexFunc(before.vacancies, func(old *store.Vacancy) bool { return old.Key() == v.Key() }); i >= 0 {
			v = before.vacancies[i]
		}
		s.vacancies = append(s.vacancies, v)
	}
	for _, adoption := range arrived.Adoptions {
		s.adopted[adoption.Ref] = adoption.SHA256
	}
	for _, upload := range arrived.Uploads {
		s.uploads[upload.Name] = upload.SHA256
	}
	if s.dir = before.dir; !arrived.OnlyDocuments {
		s.dir = before.dir.Without(s.adopted)
	}
	return s, made, faults
}
