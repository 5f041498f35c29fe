package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Adopt hands files of the data directory over to the API, in one transaction. It changes neither
// the files nor what is served.
func (c *Catalog) Adopt(ctx context.Context, actor string, request wire.Adopt) ([]wire.Adopted, error) {
	return change(ctx, c, func(before *edition) ([]wire.Adopted, error) { return c.adopt(ctx, before, actor, request) })
}

// checkLoaded refuses what cannot be judged while the data directory differs from what is served.
func (e *edition) checkLoaded() error {
	if e.errors == nil {
		return nil
	}
	return definitions.Conflict.Refusef("the data directory is not what is being served; fix it first").With(e.errors...)
}

func (c *Catalog) adopt(ctx context.Context, before *edition, actor string, r wire.Adopt) ([]wire.Adopted, error) {
	if err := before.checkLoaded(); err != nil {
		return nil, err
	}
	refs, err := toAdopt(before.dir, r.Objects)
	if err != nil {
		return nil, err
	}
	s := before.sources
	s.owned, s.adopted = s.owned.Fork(), maps.Clone(s.adopted)
	var adopted []wire.Adopted
	for _, ref := range refs {
		file, _ := s.dir.File(ref)
		object := s.dir.AsWritten(ref)
		s.owned.Set(ref, &definitions.Document{Ref: ref, ViaMatchbox: true, Owner: matchboxOwner, Object: object})
		s.adopted[ref] = s.dir.Digest(ref)
		adopted = append(adopted, wire.Adopted{Ref: ref, File: file})
	}
	if r.DryRun || len(refs) == 0 {
		return adopted, nil
	}
	s.dir = s.dir.Without(s.adopted)
	next, faults := c.checker.check(s, tryNew)
	if faults.Err() != nil {
		return nil, writes{}.refusal(faults.Errors())
	}
	return adopted, c.activate(ctx, next, func(tx *store.Tx) {
		for _, ref := range refs {
			tx.PutDocument(s.owned.Get(ref))
		}
		emit(tx, actor, "adopted", fmt.Sprintf("the API took over %d files of the data directory", len(refs)))
	})
}

// toAdopt returns the named objects, or else those that Matchbox wrote. A profile brings the
// templates that Matchbox's provider would delete with it.
func toAdopt(dir *datadir.Set, named []definitions.Ref) (refs []definitions.Ref, _ error) {
	added := map[definitions.Ref]bool{}
	add := func(ref definitions.Ref) {
		if dir.Objects[ref] != nil && !added[ref] {
			added[ref] = true
			refs = append(refs, ref)
		}
	}
	if len(named) == 0 {
		named = slices.DeleteFunc(dir.Objects.Refs(), func(ref definitions.Ref) bool {
			return !ref.Kind.InMatchbox() || !dir.WrittenByMatchbox(ref)
		})
	}
	for _, ref := range named {
		if dir.Objects[ref] == nil {
			return nil, definitions.NotFound.Refusef("the data directory has no %s", ref)
		}
		if !ref.Kind.InMatchbox() {
			return nil, definitions.Invalid.Refusef("%s cannot be adopted; only groups, profiles and templates can", ref)
		}
		if dir.FromRow(ref) {
			return nil, definitions.Invalid.Refusef("%s is %s, so it cannot be adopted; remove that row first",
				ref, dir.Source(ref))
		}
		add(ref)
		if p, ok := dir.Objects[ref].(*definitions.Profile); ok {
			if p.IgnitionID == p.ID+".ign" || p.IgnitionID == p.ID+".yaml.tmpl" {
				add(definitions.KindIgnition.Ref(p.IgnitionID))
			}
			if p.GenericID == p.ID {
				add(definitions.KindGeneric.Ref(p.GenericID))
			}
		}
	}
	return refs, nil
}

// Written returns a template's text as it was written, with the line ends that its file has.
func (c *Catalog) Written(ref definitions.Ref) (string, bool) {
	e := c.current.Load()
	if t, inDirectory := e.dir.AsWritten(ref).(*definitions.Template); inDirectory {
		return t.Content, true
	}
	return e.snapshot.Template(ref)
}
