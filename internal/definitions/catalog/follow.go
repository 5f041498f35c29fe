package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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

// followWrites activates the other replicas' writes as they arrive.
func (c *Catalog) followWrites(ctx context.Context) {
	for version := store.Version(0); c.Store.Wait(ctx, version, store.PendingTopic); {
		c.Store.Read(func(v store.View) { version = v.Version })
		_ = c.edit(ctx, func(*edition) error { return nil }) // Faults has why not, and a reload tries again
	}
}

// catchUp activates the writes that have arrived from other replicas.
func (c *Catalog) catchUp() error {
	pending, err := c.Store.Pending()
	before := c.current.Load()
	if err != nil { // such as a kind that a later version wrote; the status must say so
		c.keep(before, definitions.Faults{{Message: err.Error()}})
		return fmt.Errorf("%w\n%w", store.ErrBehind, err)
	}
	if !pending.Any() {
		return nil
	}
	vacancies, onlyGroups := c.Store.PendingVacancies(pending)
	s, made, faults := c.merge(before.sources, pending, onlyGroups)
	var next *edition
	viaMatchbox := func(d *definitions.Document) bool { return d != nil && d.ViaMatchbox }
	if onlyGroups && !slices.ContainsFunc(slices.Collect(maps.Values(pending.Documents)), viaMatchbox) {
		next = c.checker.checkGroups(before, s, made)
	}
	if next == nil {
		next, faults = c.checker.check(s, tryLater)
	}
	next.errors = before.errors
	invalid := faults.Err() != nil
	if invalid { // they may fit the data directory as it is now, if not as it was loaded
		if now := c.read(before); now.busy == nil && now.emptied == nil {
			s.dir = now.Without(s.adopted)
			next, faults = c.checker.check(s, tryLater)
			next.addVacancies(c.Store.Vacancies())
		}
	}
	if faults.Err() != nil {
		c.refuseDirectory(before, faults.Errors())
		return fmt.Errorf("%w\n%w", store.ErrBehind, faults.Errors())
	}
	next.followVacancies(vacancies)
	if !onlyGroups {
		c.linkUploads(next) // before any profile that boots them
	}
	if err := c.swap(next, func() error { return c.Store.Activate(pending, next.snapshot) }); err != nil {
		return err
	}
	if before.errors != nil || invalid {
		c.Reload()
	}
	if !next.derived {
		wake(c.wakeFetch)
	}
	return nil
}

// merge returns the sources with all that has pending, except the vacancies of groups.
// onlyGroups says that nothing has arrived but those and documents.
func (c *Catalog) merge(
	before sources, pending store.Pending, onlyGroups bool,
) (s sources, made []wire.Change, faults definitions.Faults) {
	s = sources{dir: before.dir, owned: before.owned.Fork(), vacancies: before.vacancies, vacant: before.vacant,
		adopted: map[definitions.Ref]string{}, uploads: map[string]string{}}
	for ref, document := range pending.Documents {
		if document == nil {
			s.owned.Delete(ref)
			made = append(made, wire.Change{Ref: ref, Action: wire.Deleted})
		} else {
			resolveStored(document, c.Blobs.Stored, &faults)
			s.owned.Set(ref, document)
			made = append(made, wire.Change{Ref: ref, Action: wire.Updated})
		}
	}
	for _, adoption := range pending.Adoptions {
		s.adopted[adoption.Ref] = adoption.SHA256
	}
	for _, upload := range pending.Uploads {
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

// active reports whether this server's data directory is the one that the replicas serve.
func (c *Catalog) active() (active bool) {
	c.Store.Read(func(v store.View) { active = !c.replicated() || v.InService() })
	return active
}

// persist stores the vacancies and adoptions of an edition that became active with no transaction
// of its own, as it does at the start and when a replica takes over.
func (c *Catalog) persist(ctx context.Context, e *edition, adoptionsLapsed bool) error {
	if !c.active() || !adoptionsLapsed && c.Store.HasVacancies(c.vacanciesToStore(e)) {
		return nil
	}
	next := *e
	next.derived = false
	return c.activate(ctx, &next, func(*store.Tx) {})
}

// followReplicas keeps activeSince and the stored vacancies up to date whenever any replica's record changes.
func (c *Catalog) followReplicas(ctx context.Context) {
	for ctx.Err() == nil {
		var version store.Version
		c.Store.Read(func(v store.View) { version = v.Version })
		if !c.active() {
			c.activeSince.Store(nil)
		} else if c.activeSince.CompareAndSwap(nil, new(time.Now())) {
			wake(c.wakeHolds)
		}
		if err := c.edit(ctx, func(before *edition) error { return c.persist(ctx, before, false) }); err != nil {
			retry, cancel := context.WithTimeout(ctx, retryEvery)
			c.Store.Wait(retry, version, store.ReplicasTopic)
			cancel()
		} else {
			c.Store.Wait(ctx, version, store.ReplicasTopic)
		}
		if c.replicated() {
			c.Reload() // another may have agreed to its proposal
		}
	}
}
