package catalog

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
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
func (c *Catalog) DeleteLegacy(ctx context.Context, actor string, ref store.Ref) error {
	return c.edit(ctx, func(before *edition) error {
		if fields := beyondMatchbox(before.snapshot, ref); fields != "" && before.owned.Get(ref) != nil {
			return wire.Problemf(http.StatusConflict, "%s has %s, which Matchbox's API could not put back if this is a replacement; "+
				"manage it with Pilotlight's provider, or first run: pilotlight delete %s %q", ref, fields, ref.Kind, ref.ID)
		}
		return c.applyLegacy(ctx, before, actor, ref, &wire.Apply{Delete: []store.Ref{ref}})
	})
}

func (c *Catalog) applyLegacy(ctx context.Context, before *edition, actor string, ref store.Ref, request *wire.Apply) error {
	if file, taken := before.dir.File(ref); taken {
		return wire.Problemf(http.StatusConflict, "%s is the file %s, which only an edit may change; "+
			"to hand over all that Matchbox wrote there, run on the server: pilotlight adopt (or for this one: pilotlight adopt %s %q)", ref, file, ref.Kind, ref.ID)
	}
	_, err := c.apply(ctx, before, actor, request, true)
	return err
}

// beyondMatchbox names the fields of an object that Matchbox's API does not carry.
func beyondMatchbox(d *store.Snapshot, ref store.Ref) string {
	var fields []string
	note := func(field string, set bool) {
		if set {
			fields = append(fields, field)
		}
	}
	if g := d.Group(ref.ID); g != nil && ref.Kind == store.KindGroup {
		note("bundles", len(g.Bundles) > 0)
		note("bootstrap", g.Bootstrap != "")
		note("release", g.Release != "")
		note("aliases", len(g.Aliases) > 0)
	}
	if p := d.Profiles[ref.ID]; p != nil && ref.Kind == store.KindProfile {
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

// vacate marks what a legacy request writes, and returns the vacancies with those
// that its deletes leave.
func (w writes) vacate(before *edition, made []wire.Change) []*store.Vacancy {
	vacancies := slices.Clone(before.vacancies)
	for _, change := range made {
		if o := w[change.Ref]; o != nil {
			o.Legacy = true
			continue
		}
		v := &store.Vacancy{Ref: change.Ref, Since: time.Now()}
		if g := before.owned.Get(change.Ref).Group; g != nil {
			v.Selector = g.Selector
		}
		vacancies = append(vacancies, v)
	}
	return vacancies
}

// inexcusable returns the excused faults that a write is refused for all the same.
// For a legacy write, those are the ones that no later write could mend. For any
// other, they are the ones that it brings.
func (c *checker) inexcusable(before, next *edition, w writes, legacy bool) (faults store.Faults) {
	if legacy {
		for _, id := range IDs(next.snapshot, store.KindProfile) {
			if p := next.snapshot.Profiles[id]; slices.ContainsFunc(partsOf(p), func(ref store.Ref) bool { return w[ref] != nil }) {
				faults = append(faults, c.try(next.snapshot, trial{profile: p}).faults...)
			}
		}
		return slices.DeleteFunc(faults, func(f store.Fault) bool { return w[f.Ref] == nil })
	}
	type place struct {
		store.Ref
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

// stillVacant drops the vacancies that hold nobody: a group's once another has its
// selector, and any other once nothing names it.
func stillVacant(s *store.Snapshot, faults store.Faults) []*store.Vacancy {
	missed := map[store.Ref]bool{}
	for _, f := range faults {
		missed[f.Missing] = true
	}
	return slices.DeleteFunc(slices.Clone(s.Vacancies), func(v *store.Vacancy) bool {
		if v.Kind != store.KindGroup {
			return !missed[v.Ref]
		}
		heir := s.Index.Match(v.Group().Labels())
		return heir != nil && !v.Group().Outranks(heir)
	})
}

// holdEnds is when a deleted group's machines go to whichever matches next.
func (c *Catalog) holdEnds(v *store.Vacancy) time.Time { return v.Since.Add(c.Hold) }

// nextHoldEnds returns nil if no deleted group holds machines.
func (c *Catalog) nextHoldEnds() <-chan time.Time {
	var ends []time.Time
	for _, v := range c.current.Load().vacancies {
		if v.Kind == store.KindGroup {
			ends = append(ends, c.holdEnds(v))
		}
	}
	if ends == nil {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(ends, time.Time.Compare)))
}

// Unhold lets the machines of a deleted group go to whichever matches next.
func (c *Catalog) Unhold(ctx context.Context, actor, group string) error {
	ended, err := c.endHolds(ctx, actor, func(v *store.Vacancy) bool { return v.ID == group })
	if err == nil && ended == 0 {
		return wire.NoSuch("no machine is held for a deleted group %q; pilotlight status lists those that are", group)
	}
	return err
}

func (c *Catalog) endHolds(ctx context.Context, actor string, over func(*store.Vacancy) bool) (int, error) {
	return change(ctx, c, func(before *edition) (int, error) { return c.dropVacancies(ctx, before, actor, over) })
}

func (c *Catalog) dropVacancies(ctx context.Context, before *edition, actor string, over func(*store.Vacancy) bool) (int, error) {
	var ended []string
	rest := slices.DeleteFunc(slices.Clone(before.vacancies), func(v *store.Vacancy) bool {
		drop := v.Kind == store.KindGroup && over(v)
		if drop {
			ended = append(ended, v.ID)
		}
		return drop
	})
	if ended == nil {
		return 0, nil
	}
	next, _ := c.checker.check(before.with(func(s *sources) { s.vacancies = rest }), onlyNew) // a group's vacancy excuses no fault
	next.errors = before.errors
	return len(ended), c.install(ctx, next, func(tx *store.Tx) {
		emit(tx, actor, "unheld", fmt.Sprintf("the machines of deleted groups are no longer held: %.500s", strings.Join(ended, ", ")))
	})
}

func (c *Catalog) holdWarnings(e *edition) (warnings store.Faults) {
	for _, v := range e.vacancies {
		if v.Kind == store.KindGroup {
			warnings = append(warnings, store.Fault{Ref: v.Ref, Warning: true, Message: fmt.Sprintf(
				"was deleted through Matchbox's API, so machines with {%s} are held until %s; to end that now, run: pilotlight unhold %q",
				v.Selector, c.holdEnds(v).UTC().Format(time.RFC3339), v.ID)})
		}
	}
	return warnings
}
