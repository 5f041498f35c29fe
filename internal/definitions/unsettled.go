package definitions

import (
	"slices"
	"sync/atomic"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Unsettled says which definitions may be about to change, as their files are being written.
// It is about one server's own disk, so it is not stored, and all its snapshots share it.
type Unsettled struct {
	reason atomic.Pointer[func(Ref) string]
}

// Set takes a function that returns why a definition is unsettled, or "". It is called in
// transactions, so it must do no I/O. Call Store.Settled if a reason may have ended.
func (u *Unsettled) Set(reason func(Ref) string) { u.reason.Store(&reason) }

// Reason returns why the plan's files may still be changing, or "".
func (u *Unsettled) Reason(plan *lifecycle.Plan) string {
	if u == nil {
		return ""
	}
	reason := u.reason.Load()
	if reason == nil {
		return ""
	}
	var refs []Ref
	for _, id := range slices.Concat(plan.Profile.Bundles, plan.Group.Bundles) {
		refs = append(refs, Ref{KindBundle, id})
	}
	// These say which bundles there are, and what is run on them.
	g := plan.Group
	refs = append(refs, Ref{KindGroup, g.ID}, Ref{KindProfile, plan.Profile.ID}, Ref{KindBootstrap, g.Bootstrap})
	for _, ref := range refs {
		if why := (*reason)(ref); why != "" {
			return why
		}
	}
	return ""
}
