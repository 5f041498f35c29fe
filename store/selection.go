package store

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// Selection is what the definitions say of one machine. All of it is empty if no
// group matches.
type Selection struct {
	// Group is nil while the machine's own is deleted, or has a twin.
	Group *groups.Group
	// Plan is nil if the machine is held, and Hold then says why.
	Plan *lifecycle.Plan
	Hold string
}

// Select finds a machine's group. It never falls to a less specific one because
// the machine's own cannot be served.
func (s *Snapshot) Select(labels groups.Labels) Selection {
	g := s.Index.Match(labels)
	if len(s.Vacancies) > 0 {
		gone := s.vacant.Match(labels)
		if gone != nil && (g == nil || g.ID != gone.ID && gone.Outranks(g)) {
			return Selection{Hold: fmt.Sprintf("its group %q was deleted through Matchbox's API, and may be about to be replaced; "+
				"it is held until that group is back or --rpc-hold has passed, or until you run: pilotlight unhold %q", gone.ID, gone.ID)}
		}
	}
	switch {
	case g == nil:
		return Selection{}
	case s.twins[g] != "":
		return Selection{Hold: s.twins[g]}
	}
	return Selection{Group: g, Plan: s.plans.Get(g.ID), Hold: s.holds[g.ID]}
}

// Match returns the plan for a machine with these labels, or nil.
func (s *Snapshot) Match(labels groups.Labels) *lifecycle.Plan { return s.Select(labels).Plan }

func vacantIndex(vacancies []*Vacancy) *groups.Index {
	var gone []*groups.Group
	for _, v := range vacancies {
		if v.Kind == KindGroup {
			gone = append(gone, v.Group())
		}
	}
	return groups.NewIndex(gone, func(_, _ *groups.Group, _, _ string) {}) // of two alike, either holds
}
