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

// Adopt hands files of the data directory over to the API, in one transaction and
// without touching them. What is served does not change.
func (c *Catalog) Adopt(ctx context.Context, actor string, request wire.Adopt) ([]wire.Adopted, error) {
	return change(ctx, c, func(before *edition) ([]wire.Adopted, error) { return c.adopt(ctx, before, actor, request) })
}

func (c *Catalog) adopt(ctx context.Context, before *edition, actor string, request wire.Adopt) ([]wire.Adopted, error) {
	if before.errors != nil {
		return nil, definitions.Conflict.Refusef("the data directory is not what is being served; mend it first").With(before.errors...)
	}
	refs, err := toAdopt(before.dir, request.Objects)
	if err != nil {
		return nil, err
	}
	s := before.sources
	s.owned, s.adopted = s.owned.Fork(), maps.Clone(s.adopted)
	var adopted []wire.Adopted
	for _, ref := range refs {
		document := &definitions.Document{Ref: ref, Legacy: true, Owner: definitions.Owner{Writer: definitions.WriterMatchbox}}
		switch ref.Kind {
		case definitions.KindGroup:
			document.Group = s.dir.Groups[ref.ID]
		case definitions.KindProfile:
			document.Profile = s.dir.Profiles[ref.ID]
		default:
			document.Template = []byte(s.dir.AsWritten(ref))
		}
		file, _ := s.dir.File(ref)
		s.owned.Set(ref, &object{Document: document})
		s.adopted[ref] = s.dir.Digest(ref)
		adopted = append(adopted, wire.Adopted{Ref: ref, File: file})
	}
	if request.DryRun || len(refs) == 0 {
		return adopted, nil
	}
	s.dir = s.dir.Without(s.adopted)
	next, faults := c.checker.check(s, onlyNew)
	if faults.Err() != nil {
		return nil, writes{}.refusal(withoutWarnings(faults))
	}
	return adopted, c.install(ctx, next, func(tx *store.Tx) {
		for _, ref := range refs {
			tx.PutDocument(s.owned.Get(ref).Document)
		}
		emit(tx, actor, "adopted", fmt.Sprintf("the API took over %d files of the data directory", len(refs)))
	})
}

// toAdopt returns the named objects, or else those that Matchbox wrote. With a
// profile go the templates that Matchbox's provider deletes with it.
func toAdopt(dir *datadir.Set, named []definitions.Ref) (refs []definitions.Ref, _ error) {
	add := func(ref definitions.Ref) {
		if _, there := dir.File(ref); there && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	if len(named) == 0 {
		for _, id := range slices.Sorted(maps.Keys(dir.Profiles)) {
			named = append(named, definitions.Ref{Kind: definitions.KindProfile, ID: id})
		}
		for _, id := range slices.Sorted(maps.Keys(dir.Groups)) {
			named = append(named, definitions.Ref{Kind: definitions.KindGroup, ID: id})
		}
		named = slices.DeleteFunc(named, func(ref definitions.Ref) bool { return !dir.WrittenByMatchbox(ref) })
	}
	for _, ref := range named {
		if _, there := dir.File(ref); !there {
			return nil, definitions.NotFound.Refusef("the data directory has no %s", ref)
		}
		if ref.Kind == definitions.KindBundle || ref.Kind == definitions.KindBootstrap {
			return nil, definitions.Invalid.Refusef("%s cannot be adopted; only groups, profiles and templates can", ref)
		}
		add(ref)
		if p := dir.Profiles[ref.ID]; ref.Kind == definitions.KindProfile {
			if p.IgnitionID == p.ID+".ign" || p.IgnitionID == p.ID+".yaml.tmpl" {
				add(definitions.Ref{Kind: definitions.KindIgnition, ID: p.IgnitionID})
			}
			if p.GenericID == p.ID {
				add(definitions.Ref{Kind: definitions.KindGeneric, ID: p.GenericID})
			}
		}
	}
	return refs, nil
}

// Written returns a template as it was written, before any cleaning.
func (c *Catalog) Written(ref definitions.Ref) (string, bool) {
	e := c.current.Load()
	if _, inDirectory := e.dir.File(ref); inDirectory {
		return e.dir.AsWritten(ref), true
	}
	return e.snapshot.Template(ref)
}
