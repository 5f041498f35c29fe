package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// maxChangeEvents keeps one large apply from pushing out all earlier history.
const maxChangeEvents = 50

// writes maps what a request names to its new state, which is nil for a delete.
type writes map[definitions.Ref]*object

// Apply makes a request's writes, all or none. When it returns they are durable
// and being served. If the request is at fault, the error is a *definitions.Refusal.
func (c *Catalog) Apply(ctx context.Context, actor string, request *wire.Apply) (wire.Applied, error) {
	return change(ctx, c, func(before *edition) (wire.Applied, error) { return c.apply(ctx, before, actor, request, false) })
}

func (c *Catalog) apply(ctx context.Context, before *edition, actor string, request *wire.Apply, legacy bool) (wire.Applied, error) {
	sender := writerOf(request, legacy)
	w, err := before.accept(request, sender.Writer, c.uploaded(ctx, request.DryRun))
	if err != nil {
		return wire.Applied{}, err
	}
	changes := w.changes(before)
	if err := before.meets(request.Conditions, changes); err != nil {
		return wire.Applied{}, err
	}
	victims := w.assignOwners(before, request, sender, changes)
	made := slices.DeleteFunc(slices.Clone(changes), func(c wire.Change) bool { return !w.alters(before, c) })
	next := before
	if len(made) > 0 {
		if next, err = c.checkWrites(before, w, made, legacy); err != nil {
			return wire.Applied{}, err
		}
		next.errors = before.errors
	}
	if err := w.unconfirmed(before, victims, request.Confirmed); err != nil && !request.DryRun {
		return wire.Applied{}, err
	}
	if len(made) > 0 && !request.DryRun {
		if err := c.commit(ctx, actor, next, w, made); err != nil {
			return wire.Applied{}, err
		}
	}
	written := func(ref definitions.Ref) bool { return w[ref] != nil }
	warnings := slices.DeleteFunc(slices.Clone(next.warnings), func(f definitions.Fault) bool { return !written(f.Ref) })
	return wire.Applied{Changes: changes, Victims: victims, Warnings: append(warnings, next.passingWarnings(c.AssetFolders(), written)...)}, nil
}

// checkWrites returns the edition that the writes make, unless it is at fault.
func (c *Catalog) checkWrites(before *edition, w writes, made []wire.Change, legacy bool) (*edition, error) {
	s := before.with(func(s *sources) { s.owned = w.over(s.owned, made) })
	if legacy {
		s.vacancies = w.vacate(before, made)
	} else if next := c.checker.checkGroups(before, s, made); next != nil {
		return next.vacating(before, made, legacy), nil
	}
	pace := onlyNew
	if slices.ContainsFunc(made, func(c wire.Change) bool { return c.Kind.IsTemplate() }) {
		pace = everyTrial
	}
	next, faults := c.checker.check(s, pace)
	if faults = withoutWarnings(faults); len(faults) == 0 {
		faults = c.checker.inexcusable(before, next, w, legacy)
	}
	if len(faults) > 0 {
		return nil, w.refusal(faults)
	}
	return next.vacating(before, made, legacy), nil
}

// accept checks each write of a request taken alone.
func (e *edition) accept(request *wire.Apply, writer definitions.Writer, uploaded find) (writes, error) {
	w := writes{}
	var faults, foreign definitions.Faults
	add := func(ref definitions.Ref, o *object) {
		if _, twice := w[ref]; twice {
			faults = append(faults, definitions.Fault{Ref: ref, Field: "id", Message: "is in the request twice; keep one"})
		}
		if file, taken := e.dir.File(ref); taken {
			foreign = append(foreign, definitions.Fault{Ref: ref, File: file,
				Message: fmt.Sprintf("the data directory owns %s; change or remove this file instead", ref)})
		}
		w[ref] = o
	}
	for _, sent := range request.Objects() {
		sent = e.withPasswords(sent, &faults)
		add(sent.Ref(), accept(sent, e.finder(sent.Ref(), uploaded, request.DryRun), &faults))
	}
	for _, ref := range request.Delete {
		if !slices.Contains(wire.Kinds(), ref.Kind) {
			faults = append(faults, definitions.Fault{Field: "delete", Message: fmt.Sprintf("%q is not a kind of definition", ref.Kind)})
		}
		add(ref, nil)
	}
	if request.Prune {
		for ref, o := range e.owned.All() {
			if _, named := w[ref]; !named && o.Writer == writer {
				w[ref] = nil
			}
		}
	}
	switch {
	case foreign != nil:
		return nil, definitions.Conflict.Refusef("the API may not change what the data directory owns").With(foreign...)
	case faults != nil:
		return nil, w.refusal(faults)
	}
	return w, nil
}

// withPasswords lets an object that was read be sent back, although its passwords were hidden.
func (e *edition) withPasswords(sent wire.Object, faults *definitions.Faults) wire.Object {
	restored, whole := wire.WithPasswords(sent, func() []byte {
		stored, _ := json.Marshal(Show(e.snapshot, sent.Ref())) // it came from JSON or YAML
		return stored
	})
	if !whole {
		faultsOf(sent.Ref(), faults)("", "has "+assets.HiddenPassword+" in a URL that is new or has changed; write the password in its place")
	}
	return restored
}

// finder lets a bundle name what it holds now, and whatever was uploaded. A dry
// run uploads nothing, so there every digest is taken on trust.
func (e *edition) finder(ref definitions.Ref, uploaded find, trusting bool) find {
	var held map[string]*assets.Blob
	if old := e.owned.Get(ref); old != nil && old.contents != nil {
		held = old.contents.Blobs()
	}
	return func(digest string) *assets.Blob {
		if blob := held[digest]; blob != nil && !blob.IsLate() {
			return blob
		}
		blob := cmp.Or(uploaded(digest), held[digest]) // only a file that is at hand shows whether it holds a key
		if blob == nil && trusting {
			return &assets.Blob{Digest: digest}
		}
		return blob
	}
}

// changes says what the writes would do, with each object after those that it
// may refer to.
func (w writes) changes(before *edition) []wire.Change {
	changes := make([]wire.Change, 0, len(w))
	for ref, o := range w {
		was, is := Show(before.snapshot, ref), o.show()
		change := wire.Change{Ref: ref, Action: wire.Updated, ETag: wire.ETagOf(is)}
		switch {
		case change.ETag == wire.ETagOf(was):
			change.Action = wire.Unchanged
		case was == nil:
			change.Action = wire.Created
		case is == nil:
			change.Action = wire.Deleted
		}
		if change.Action != wire.Unchanged {
			change.Diff = difference(was, is)
		}
		if change.Object = is; is != nil {
			is.About().ETag = change.ETag
		}
		changes = append(changes, change)
	}
	kinds := wire.Kinds()
	slices.SortFunc(changes, func(a, b wire.Change) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.ID, b.ID))
	})
	return changes
}

func difference(was, is wire.Object) string {
	text := func(o wire.Object) []byte {
		switch o := o.(type) {
		case nil:
			return nil
		case *wire.Template:
			return []byte(o.Content)
		}
		data, _ := wire.YAML(o) // a diff is only for show
		return data
	}
	_, hunks, _ := bytes.Cut(diff.Diff("a", text(was), "b", text(is)), []byte("+++ b\n"))
	return string(hunks)
}

// meets checks the preconditions. One on a write that would change nothing
// holds, so that a request whose answer was lost can be sent again.
func (e *edition) meets(conditions []wire.Condition, changes []wire.Change) error {
	var faults definitions.Faults
	for _, c := range conditions {
		if slices.ContainsFunc(changes, func(change wire.Change) bool { return change.Ref == c.Ref && change.Action == wire.Unchanged }) {
			continue
		}
		if field, message := unmet(c.IfMatch, c.IfNoneMatch, wire.ETagOf(Show(e.snapshot, c.Ref))); field != "" {
			faults = append(faults, definitions.Fault{Ref: c.Ref, Field: field, Message: message})
		}
	}
	if faults != nil {
		return errPrecondition(faults...)
	}
	return nil
}

func errPrecondition(faults ...definitions.Fault) error {
	return definitions.Stale.Refusef("someone else's change would be lost, so nothing was written").With(faults...)
}

// unmet returns the header that the current ETag, empty for no object, fails.
func unmet(ifMatch, ifNoneMatch, current string) (header, message string) {
	matches := func(list string) bool {
		return current != "" && slices.ContainsFunc(strings.Split(list, ","), func(tag string) bool {
			tag = strings.TrimSpace(tag)
			return tag == "*" || strings.Trim(tag, `"`) == strings.Trim(current, `"`)
		})
	}
	switch {
	case ifMatch != "" && !matches(ifMatch):
		return "If-Match", "it has been changed or deleted since it was read; read it again"
	case matches(ifNoneMatch):
		return "If-None-Match", "it exists already; read it, or choose another name"
	}
	return "", ""
}

// over returns what the API owns once the changes are made.
func (w writes) over(owned cow.Map[definitions.Ref, *object], made []wire.Change) cow.Map[definitions.Ref, *object] {
	owned = owned.Fork()
	for _, change := range made {
		if change.Action == wire.Deleted {
			owned.Delete(change.Ref)
		} else {
			owned.Set(change.Ref, w[change.Ref])
		}
	}
	return owned
}

func (c *Catalog) commit(ctx context.Context, actor string, next *edition, w writes, made []wire.Change) error {
	for _, change := range made {
		if o := w[change.Ref]; o != nil && o.contents != nil {
			if err := c.Blobs.PutLarge(ctx, o.contents); err != nil {
				return err
			}
		}
	}
	err := c.install(ctx, next, func(tx *store.Tx) {
		for i, change := range made {
			if change.Action == wire.Deleted {
				tx.DeleteDocument(change.Ref)
			} else {
				tx.PutDocument(w[change.Ref].Document)
			}
			switch {
			case i >= maxChangeEvents:
			case change.Action == wire.Unchanged:
				emit(tx, actor, string(wire.Updated), fmt.Sprintf("%s now belongs to %s", change.Ref, w[change.Ref].Writer.Phrase()))
			default:
				emit(tx, actor, string(change.Action), fmt.Sprintf("%s was %s", change.Ref, change.Action))
			}
		}
		if rest := len(made) - maxChangeEvents; rest > 0 {
			emit(tx, actor, string(wire.Updated), fmt.Sprintf("%d more definitions were changed with those", rest))
		}
	})
	if err != nil {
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

// refusal tells a delete of something in use from a fault in what was sent.
func (w writes) refusal(faults definitions.Faults) error {
	inUse := 0
	for i, f := range faults {
		if o, named := w[f.Missing]; named && o == nil {
			faults[i].Message = fmt.Sprintf("still uses %s; change or delete this first", f.Missing)
			inUse++
		}
	}
	if inUse == len(faults) {
		return definitions.Conflict.Refusef("what is in use cannot be deleted").With(faults...)
	}
	return definitions.Invalid.Refusef("the definitions would be at fault, so nothing was written").With(faults...)
}
