package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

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
	vacancies, onlyGroups := c.Store.ArrivedVacancies(arrived)
	s, made, faults := c.takeIn(before.sources, arrived, onlyGroups)
	var next *edition
	if onlyGroups && !slices.ContainsFunc(made, func(m wire.Change) bool { d := arrived.Documents[m.Ref]; return d != nil && d.Legacy }) {
		next = c.checker.checkGroups(before, s, made)
	}
	if next == nil {
		next, faults = c.checker.check(s, later)
	}
	next.errors = before.errors
	misfit := faults.Err() != nil
	if misfit { // they were written to fit a directory that this one may have become
		if look := c.look(before); look.fit() {
			s.dir = look.Without(s.adopted)
			next, faults = c.checker.check(s, later)
			next.addVacancies(c.Store.Vacancies())
		}
	}
	if faults.Err() != nil {
		c.refuseDirectory(before, withoutWarnings(faults))
		return fmt.Errorf("%w\n%w", store.ErrBehind, withoutWarnings(faults))
	}
	next.followVacancies(vacancies)
	if !onlyGroups {
		c.placeOrWarn(next) // before any profile that boots them
	}
	if err := c.swap(next, func() error { return c.Store.Serve(arrived, next.snapshot) }); err != nil {
		return err
	}
	if before.errors != nil || misfit {
		c.Reload()
	}
	if !next.derived {
		signal(c.restock)
	}
	return nil
}

// takeIn returns the sources with what has arrived, but for the vacancies of groups.
// onlyGroups says that nothing has arrived except those and documents.
func (c *Catalog) takeIn(before sources, arrived store.Arrived, onlyGroups bool) (s sources, made []wire.Change, faults definitions.Faults) {
	s = sources{dir: before.dir, owned: before.owned.Fork(), vacancies: before.vacancies, vacant: before.vacant,
		adopted: map[definitions.Ref]string{}, uploads: map[string]string{}}
	for ref, document := range arrived.Documents {
		if document == nil {
			s.owned.Delete(ref)
			made = append(made, wire.Change{Ref: ref, Action: wire.Deleted})
		} else {
			s.owned.Set(ref, restore(document, c.Blobs.Stored, &faults))
			made = append(made, wire.Change{Ref: ref, Action: wire.Updated})
		}
	}
	for _, adoption := range arrived.Adoptions {
		s.adopted[adoption.Ref] = adoption.SHA256
	}
	for _, upload := range arrived.Uploads {
		s.uploads[upload.Name] = upload.SHA256
	}
	if !onlyGroups {
		s.dir, s.vacancies = before.dir.Without(s.adopted), nil
		for _, v := range c.Store.Vacancies() {
			if v.Kind != definitions.KindGroup {
				s.vacancies = append(s.vacancies, &v)
			}
		}
	}
	return s, made, faults
}
