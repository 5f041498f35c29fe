package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Matchbox's clients write one object at a time, name what does not exist yet, and
// replace by deleting first. Such writes are accepted, and the machines concerned
// are held meanwhile. What is wrong with an object taken alone is still refused.

// PutLegacy writes an object for Matchbox's API. The fields that this API does not
// have keep their values.
func (c *Catalog) PutLegacy(ctx context.Context, actor string, sent wire.Object) error {
	return c.edit(ctx, func(before *edition) error {
		keepOurFields(sent, before)
		var request wire.Apply
		request.Add(sent)
		return c.applyLegacy(ctx, before, actor, sent.Ref(), &request)
	})
}

func keepOurFields(sent wire.Object, before *edition) {
	switch sent := sent.(type) {
	case *wire.Group:
		if old := before.snapshot.Group(sent.ID); old != nil {
			sent.Bundles, sent.Bootstrap, sent.Release, sent.Aliases = old.Bundles, old.Bootstrap, old.Release, old.Aliases
		}
	case *wire.Profile:
		if old := before.snapshot.Profiles[sent.ID]; old != nil {
			sent.Bundles, sent.Installer, sent.DiskBoot = old.Bundles, old.Installer, old.DiskBoot
			sent.IPXEID, sent.IgnitionUnchecked, sent.Images, sent.SecureBoot = old.IPXEID, old.IgnitionUnchecked, old.Images, old.SecureBoot
		}
	}
}

// DeleteLegacy deletes an object for Matchbox's API, if it is there.
func (c *Catalog) DeleteLegacy(ctx context.Context, actor string, ref definitions.Ref) error {
	return c.edit(ctx, func(before *edition) error {
		if fields := beyondMatchbox(before.snapshot, ref); fields != "" && before.owned.Get(ref) != nil {
			return definitions.Conflict.Refusef("%s has %s, which Matchbox's API could not put back if this is a replacement; "+
				"manage it with Pilotlight's provider, or first run: pilotlight delete %s %q", ref, fields, ref.Kind, ref.ID)
		}
		return c.applyLegacy(ctx, before, actor, ref, &wire.Apply{Delete: []definitions.Ref{ref}})
	})
}

func (c *Catalog) applyLegacy(ctx context.Context, before *edition, actor string, ref definitions.Ref, request *wire.Apply) error {
	if file, taken := before.dir.File(ref); taken {
		return definitions.Conflict.Refusef("%s is the file %s, which only an edit may change; "+
			"to hand over all that Matchbox wrote there, run on the server: pilotlight adopt (or for this one: pilotlight adopt %s %q)", ref, file, ref.Kind, ref.ID)
	}
	_, err := c.apply(ctx, before, actor, request, true)
	return err
}

// beyondMatchbox names the fields of an object that Matchbox's API does not carry.
func beyondMatchbox(d *definitions.Snapshot, ref definitions.Ref) string {
	var fields []string
	note := func(field string, set bool) {
		if set {
			fields = append(fields, field)
		}
	}
	if g := d.Group(ref.ID); g != nil && ref.Kind == definitions.KindGroup {
		note("bundles", len(g.Bundles) > 0)
		note("bootstrap", g.Bootstrap != "")
		note("release", g.Release != "")
		note("aliases", len(g.Aliases) > 0)
	}
	if p := d.Profiles[ref.ID]; p != nil && ref.Kind == definitions.KindProfile {
		note("bundles", len(p.Bundles) > 0)
		note("installer", p.Installer != "")
		note("disk_boot", p.DiskBoot != "")
		note("ipxe_id", p.IPXEID != "")
		note("images", len(p.Images) > 0)
		note("secure_boot", p.SecureBoot)
		note("ignition_unchecked", p.IgnitionUnchecked)
	}
	return strings.Join(fields, " and ")
}

// vacate marks what a legacy request writes, and returns the vacancies of profiles and
// templates with those that its deletes leave.
func (w writes) vacate(before *edition, made []wire.Change) []*definitions.Vacancy {
	vacancies := slices.Clone(before.vacancies)
	for _, change := range made {
		if o := w[change.Ref]; o != nil {
			o.Legacy = true
		} else if change.Kind != definitions.KindGroup {
			vacancies = append(vacancies, &definitions.Vacancy{Ref: change.Ref})
		}
	}
	return vacancies
}

// inexcusable returns the excused faults that a write is refused for all the same.
// For a legacy write, those are the ones that no later write could mend. For any
// other, they are the ones that it brings.
func (c *checker) inexcusable(before, next *edition, w writes, legacy bool) (faults definitions.Faults) {
	if legacy {
		for _, id := range IDs(next.snapshot, definitions.KindProfile) {
			if p := next.snapshot.Profiles[id]; slices.ContainsFunc(partsOf(p), func(ref definitions.Ref) bool { return w[ref] != nil }) {
				faults = append(faults, c.try(next.snapshot, trial{profile: p}).faults...)
			}
		}
		return slices.DeleteFunc(faults, func(f definitions.Fault) bool { return w[f.Ref] == nil })
	}
	type place struct {
		definitions.Ref
		field string
		line  int
	}
	known := map[place]bool{}
	for _, f := range before.warnings {
		known[place{f.Ref, f.Field, f.Line}] = f.Excused || known[place{f.Ref, f.Field, f.Line}]
	}
	for _, f := range next.warnings {
		if f.Excused && !known[place{f.Ref, f.Field, f.Line}] {
			f.Warning = false
			faults = append(faults, f)
		}
	}
	return faults
}

// stillNamed drops the vacancies of the profiles and templates that nothing names.
func stillNamed(vacancies []*definitions.Vacancy, faults definitions.Faults) []*definitions.Vacancy {
	missed := map[definitions.Ref]bool{}
	for _, f := range faults {
		missed[f.Missing] = true
	}
	return slices.DeleteFunc(slices.Clone(vacancies), func(v *definitions.Vacancy) bool { return !missed[v.Ref] })
}
