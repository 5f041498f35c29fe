package definitions

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Selection is what the definitions say of one machine. All of it is empty if no
// group matches.
type Selection struct {
	// Group is nil while the machine's own has gone away, or has a twin.
	Group *groups.Group
	// Plan is nil if the machine is held, and Hold then says why.
	Plan *lifecycle.Plan
	Hold string
}

// Select finds a machine's group. It never falls to a less specific one because
// the machine's own cannot be served.
func (s *Snapshot) Select(labels groups.Labels) Selection {
	g := s.Index.Match(labels)
	if s.Vacant.Len() > 0 {
		if v := s.Vacant.holding(labels, g); v != nil {
			return Selection{Hold: fmt.Sprintf("its group %q %s, and may be about to be replaced; "+
				"it is held until a group selects it as that one did or --rpc-hold has passed, or until you run: pilotlight unhold %q", v.ID, s.Fate(v), v.ID)}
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

// Fate says what became of a vacancy's group, as the rest of a sentence that begins with it.
func (s *Snapshot) Fate(v *Vacancy) string {
	switch remains := s.Group(v.ID) != nil; {
	case remains && v.AliasOf != "":
		return fmt.Sprintf("lost the alias %s", v.Selector.MAC())
	case remains:
		return "was given another selector"
	case v.Origin == FromDirectory:
		return "is no longer in the data directory"
	case v.Origin == FromMatchbox:
		return "was deleted through Matchbox's API"
	}
	return "was deleted through the API"
}
