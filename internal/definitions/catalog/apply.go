package catalog

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// maxChangeEvents keeps one large apply from pushing out all earlier history.
const maxChangeEvents = 50

// writes maps each object that a request names to its new document, which is nil for a delete.
type writes map[definitions.Ref]*definitions.Document

// Apply makes all of a request's writes or none. When it returns they are durable and being served.
// It keeps the request's objects, so the caller must not change them afterwards. If the request is
// refused, the error wraps a *definitions.Refusal.
func (c *Catalog) Apply(ctx context.Context, actor string, request *wire.Apply) (wire.Applied, error) {
	sender := definitions.Owner{Writer: cmp.Or(request.Writer, definitions.WriterAPI), Instance: request.Instance}
	return change(ctx, c, func(before *edition) (wire.Applied, error) {
		return c.apply(ctx, before, actor, sender, request)
	})
}

func (c *Catalog) apply(
	ctx context.Context, before *edition, actor string, sender definitions.Owner, request *wire.Apply,
) (none wire.Applied, _ error) {
	w, err := c.accept(ctx, before, request, sender.Writer)
	if err != nil {
		return none, err
	}
	changes := w.changes(before)
	if err := before.checkConditions(request.Conditions, changes); err != nil {
		return none, err
	}
	victims := w.assignOwners(before, request, sender, changes)
	made := slices.DeleteFunc(slices.Clone(changes), func(c wire.Change) bool { return !w.alters(before, c) })
	next := before
	if len(made) > 0 {
		if next, err = c.checkWrites(before, w, made, sender.Writer == definitions.WriterMatchbox); err != nil {
			return none, err
		}
		next.errors = before.errors
	}
	if err := w.checkConfirmed(before, victims, request.Confirmed); err != nil && !request.DryRun {
		return none, err
	}
	if len(made) > 0 && !request.DryRun {
		if err := c.commit(ctx, actor, next, w, made); err != nil {
			return none, err
		}
	}
	written := func(ref definitions.Ref) bool { return w[ref] != nil }
	var warnings definitions.Faults
	known := map[definitions.Fault]bool{}
	for _, f := range before.warnings {
		known[f] = true
	}
	for _, f := range next.warnings {
		if written(f.Ref) || !known[f] && !f.Tolerated { // a group may be the first to show a template's warning
			warnings = append(warnings, f)
		}
		if !known[f] && !f.Tolerated && !request.DryRun {
			c.Log.Warn(f.String())
		}
	}
	warnings = append(warnings, next.transientWarnings(c.AssetFolders(), written)...)
	return wire.Applied{Changes: changes, Victims: victims, Warnings: warnings}, nil
}

// checkWrites returns the edition that the writes would make, unless it is invalid.
func (c *Catalog) checkWrites(before *edition, w writes, made []wire.Change, viaMatchbox bool) (*edition, error) {
	s := before.sources
	s.owned = s.owned.Fork()
	for _, change := range made {
		if change.Action == wire.Deleted {
			s.owned.Delete(change.Ref)
		} else {
			s.owned.Set(change.Ref, w[change.Ref])
		}
	}
	if viaMatchbox {
		s.vacancies = w.markViaMatchbox(before, made)
	} else if next := c.checker.checkGroups(before, s, made); next != nil {
		return next.vacating(before, made, false), nil
	}
	scope := tryNew
	if slices.ContainsFunc(made, func(c wire.Change) bool { return c.Kind.IsTemplate() }) {
		scope = tryAll
	}
	next, faults := c.checker.check(s, scope)
	faults = faults.Errors()
	if len(faults) == 0 && viaMatchbox {
		faults = c.checker.permanentFaults(next, w)
	} else if len(faults) == 0 {
		faults = newlyTolerated(before, next)
	}
	if len(faults) > 0 {
		return nil, w.refusal(faults)
	}
	return next.vacating(before, made, viaMatchbox), nil
}

// changes says what the writes would do, with each object after those that it may refer to.
func (w writes) changes(before *edition) []wire.Change {
	changes := make([]wire.Change, 0, len(w))
	for _, ref := range slices.SortedFunc(maps.Keys(w), definitions.Ref.Compare) {
		var is definitions.Object
		if w[ref] != nil {
			is = w[ref].Object
		}
		was := before.snapshot.Get(ref)
		change := wire.Change{Ref: ref, Action: wire.Updated, Object: shown(is)}
		switch {
		case definitions.Equal(was, is):
			change.Action = wire.Unchanged
		case was == nil:
			change.Action = wire.Created
		case is == nil:
			change.Action = wire.Deleted
		}
		if change.Action != wire.Unchanged {
			_, hunks, _ := bytes.Cut(diff.Diff("a", textOf(shown(was)), "b", textOf(change.Object)), []byte("+++ b\n"))
			change.Diff = string(hunks)
			if b, isBMC := is.(*definitions.BMC); isBMC && was != nil && b.Password != before.snapshot.BMC(ref.ID).Password {
				change.Diff += "(the password changes)\n"
			}
		}
		if is != nil {
			change.ETag = wire.ETagOf(change.Object)
			change.Object.About().ETag = change.ETag
		}
		changes = append(changes, change)
	}
	return changes
}

func textOf(o definitions.Object) []byte {
	switch o := o.(type) {
	case nil:
		return nil
	case *definitions.Template:
		return []byte(o.Content + o.Files.String())
	}
	data, _ := wire.YAML(o) // a diff is only for show
	return data
}

// checkConditions ignores the condition of a write that would change nothing, so that a request is idempotent.
func (e *edition) checkConditions(conditions []wire.Condition, changes []wire.Change) error {
	unchanged := map[definitions.Ref]bool{}
	for _, change := range changes {
		unchanged[change.Ref] = change.Action == wire.Unchanged
	}
	var faults definitions.Faults
	for _, c := range conditions {
		if !unchanged[c.Ref] {
			faults = append(faults, unmet(c, wire.ETagOf(shown(e.snapshot.Get(c.Ref))))...)
		}
	}
	return refuseStale(faults)
}

func refuseStale(faults definitions.Faults) error {
	if faults == nil {
		return nil
	}
	return definitions.Stale.Refusef("someone else's change would be lost, so nothing was written").With(faults...)
}

// unmet returns a fault if the current ETag fails the condition. The ETag is empty if there is no object.
func unmet(c wire.Condition, current string) (faults definitions.Faults) {
	matches := func(list string) bool {
		return current != "" && slices.ContainsFunc(strings.Split(list, ","), func(tag string) bool {
			tag = strings.TrimSpace(tag)
			return tag == "*" || strings.Trim(tag, `"`) == strings.Trim(current, `"`)
		})
	}
	switch {
	case c.IfMatch != "" && !matches(c.IfMatch):
		reporter(c.Ref, &faults)("If-Match", "it has been changed or deleted since it was read; read it again")
	case matches(c.IfNoneMatch):
		reporter(c.Ref, &faults)("If-None-Match", "it exists already; read it, or choose another name")
	}
	return faults
}

func (c *Catalog) commit(ctx context.Context, actor string, next *edition, w writes, made []wire.Change) error {
	for _, change := range made {
		if d := w[change.Ref]; d != nil && d.Kind == definitions.KindBundle {
			if err := c.Blobs.PutLarge(ctx, definitions.ContentsOf(d.Object).Blobs()); err != nil {
				return err
			}
		}
	}
	if err := c.activate(ctx, next, func(tx *store.Tx) { w.record(tx, actor, made) }); err != nil {
		return err
	}
	if next.errors != nil {
		c.Reload() // the directory may have been waiting for this
	}
	if slices.ContainsFunc(made, func(c wire.Change) bool { return c.Kind == definitions.KindBundle }) {
		c.sweep(next)
	}
	return nil
}

func (w writes) record(tx *store.Tx, actor string, made []wire.Change) {
	for i, change := range made {
		d := w[change.Ref]
		if d == nil {
			tx.DeleteDocument(change.Ref)
		} else {
			tx.PutDocument(d)
		}
		switch {
		case i >= maxChangeEvents:
		case change.Action == wire.Unchanged:
			emit(tx, actor, string(wire.Updated), fmt.Sprintf("%s now belongs to %s", change.Ref, d.Writer.Phrase()))
		default:
			emit(tx, actor, string(change.Action), fmt.Sprintf("%s was %s", change.Ref, change.Action))
		}
	}
	if rest := len(made) - maxChangeEvents; rest > 0 {
		emit(tx, actor, string(wire.Updated), fmt.Sprintf("%d more definitions were changed with those", rest))
	}
}

// refusal is a Conflict if the only faults come from deleting what is in use, and otherwise Invalid.
func (w writes) refusal(faults definitions.Faults) error {
	inUse := 0
	for i, f := range faults {
		if d, named := w[f.Missing]; named && d == nil {
			faults[i].Message = fmt.Sprintf("still uses %s; change or delete this first", f.Missing)
			inUse++
		}
	}
	if inUse == len(faults) {
		return definitions.Conflict.Refusef("what is in use cannot be deleted").With(faults...)
	}
	return definitions.Invalid.Refusef("the change is invalid, so nothing was written").With(faults...)
}
