package catalog

import (
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Apply and Terraform each make the server match a whole configuration, so they take
// over what they write. A plain call, and Matchbox's API, edit the objects that they
// name, and own only those that they create.

// assignOwners gives each written object its owner. It returns the objects that the
// request would prune or take from another writer.
func (w writes) assignOwners(
	before *edition, request *wire.Apply, sender definitions.Owner, changes []wire.Change,
) (victims []wire.Victim) {
	takesOver := sender.Writer == definitions.WriterApply || sender.Writer == definitions.WriterTerraform
	deleted, edited := map[definitions.Ref]bool{}, map[definitions.Ref]bool{}
	for _, ref := range request.Delete {
		deleted[ref] = true
	}
	for _, c := range request.Conditions {
		edited[c.Ref] = c.IfMatch != "" && c.IfMatch != "*"
	}
	for _, change := range changes {
		old, o := before.owned.Get(change.Ref), w[change.Ref]
		owner := sender
		if old != nil && (!takesOver || edited[change.Ref]) {
			owner = old.Owner
		}
		if o != nil {
			o.Owner = owner
			change.Object.About().Owner = owner
		}
		pruned := o == nil && !deleted[change.Ref]
		if old != nil && (pruned || old.Writer != owner.Writer) {
			etag := wire.ETagOf(old.Object.Shown())
			victims = append(victims, wire.Victim{Ref: change.Ref, Action: change.Action, Writer: old.Writer, ETag: etag})
		}
	}
	return victims
}

// checkConfirmed refuses a request unless its victims are exactly those that the sender saw. A victim
// that is already as the request would leave it is ignored, so that a request is idempotent.
func (w writes) checkConfirmed(before *edition, victims, confirmed []wire.Victim) error {
	seen := map[definitions.Ref]wire.Victim{}
	for _, v := range confirmed {
		seen[v.Ref] = v
	}
	var faults definitions.Faults
	for _, v := range victims {
		switch was, shown := seen[v.Ref]; {
		case !shown:
			reporter(v.Ref, &faults)("", v.Fate())
		case was != v:
			reporter(v.Ref, &faults)("", "has changed since it was confirmed; it now "+v.Fate())
		}
	}
	for _, v := range confirmed {
		if _, named := w[v.Ref]; !named && before.owned.Get(v.Ref) != nil {
			owner := before.owned.Get(v.Ref).Writer.Phrase()
			reporter(v.Ref, &faults)("", "has changed since it was confirmed; it now belongs to "+owner)
		}
	}
	if faults == nil {
		return nil
	}
	detail := "nothing was written, as this was not confirmed; to go on, send the victims back as confirmed"
	if len(confirmed) > 0 {
		detail = "the definitions have changed since this was confirmed, so nothing was written; " +
			"look at them, and confirm again"
	}
	return &Unconfirmed{definitions.Conflict.Refusef("%s", detail).With(faults...), victims}
}

// Unconfirmed is the refusal of a request whose victims have to be confirmed.
type Unconfirmed struct {
	*definitions.Refusal
	Victims []wire.Victim
}

func (u *Unconfirmed) Unwrap() error { return u.Refusal }

// alters reports whether a change has anything to store. An object that is served as
// before may still have another owner, or keys that were not on record.
func (w writes) alters(before *edition, change wire.Change) bool {
	old, o := before.owned.Get(change.Ref), w[change.Ref]
	if change.Action != wire.Unchanged || old == nil || o == nil {
		return change.Action != wire.Unchanged
	}
	return old.Owner != o.Owner || !slices.Equal(old.PrivateKeys, o.PrivateKeys)
}
