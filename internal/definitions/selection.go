package definitions

import (
	"fmt"
	"maps"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Selection is what the definitions say of one machine. It is empty if no group matches.
type Selection struct {
	// Group is nil while the machine's own group has gone away, or another has the same selector.
	Group *groups.Group
	// Plan is nil if the machine is held, and Hold then says why.
	Plan *lifecycle.Plan
	Hold string
}

// Select finds a machine's group. If that group cannot be served, the machine is held: it never
// falls to a less specific group.
func (s *Snapshot) Select(labels groups.Labels) Selection {
	g := s.Index.Match(labels)
	if s.Vacant.Len() > 0 {
		if v := s.Vacant.holding(labels, g); v != nil {
			return Selection{Hold: fmt.Sprintf("its group %q %s, and may be about to be replaced; "+
				"it is held until a group selects it as that one did or --rpc-hold has passed, "+
				"or until you run: pilotlight unhold %[1]q", v.ID, s.Fate(v))}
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

// ReadLabels reads a machine's query, and names the machine by its primary address, whichever NIC it used.
// It leaves out a damaged label, unless that could hand the machine to a less specific group: then it also
// returns an error.
func (s *Snapshot) ReadLabels(query string) (groups.Labels, error) {
	q := groups.ReadQuery(query)
	labels := q.Labels
	if primary := s.Index.Primary(labels.MAC()); primary != labels.MAC() {
		labels = labels.WithMAC(primary)
	}
	if len(query) > groups.MaxQueryBytes {
		return groups.Labels{}.WithMAC(labels.MAC()), groups.ErrLongQuery
	}
	if q.Err != nil && s.dependsOn(labels, q.Damaged) {
		return labels, fmt.Errorf("%w, and a group selects by that label; correct the script that sends it", q.Err)
	}
	return labels, nil
}

func (s *Snapshot) dependsOn(labels, damaged groups.Labels) bool {
	mended, chosen := maps.Clone(labels), s.Select(labels)
	maps.Copy(mended, damaged)
	if s.Select(mended) != chosen {
		return true
	}
	if mac, isDamaged := damaged["mac"]; !isDamaged || mac != "" {
		return false
	}
	rival := s.Index.MightMatch(mended, "mac")
	return rival != nil && (chosen.Group == nil || rival.Outranks(chosen.Group)) ||
		s.Vacant.MightHold(mended, chosen.Group, "mac") != nil
}

// Held says why a machine with these labels is held, or returns "".
func (s *Snapshot) Held(labels groups.Labels) string { return s.Select(labels).Hold }

// Match returns the plan for a machine with these labels, or nil.
func (s *Snapshot) Match(labels groups.Labels) *lifecycle.Plan { return s.Select(labels).Plan }

// Naming returns the plans that select the machine by its address.
func (s *Snapshot) Naming(mac groups.MAC) (plans []*lifecycle.Plan) {
	for _, g := range s.Index.Naming(mac) {
		if plan := s.plans.Get(g.ID); plan != nil {
			plans = append(plans, plan)
		}
	}
	return plans
}

// Primary returns the address by which groups select the machine that has this NIC, or "" if none does.
func (s *Snapshot) Primary(mac groups.MAC) groups.MAC {
	if !s.Index.Names(mac) {
		return ""
	}
	return s.Index.Primary(mac)
}

// Aliases returns the other addresses of the machine that has this NIC.
func (s *Snapshot) Aliases(mac groups.MAC) []groups.MAC { return s.Index.Aliases(mac) }

// Fate says what became of a vacancy's group, as the rest of a sentence that begins with the group.
func (s *Snapshot) Fate(v *Vacancy) string {
	switch remains := s.Group(v.ID) != nil; {
	case remains && v.AliasOf != "":
		return fmt.Sprintf("lost the alias %s", v.Selector.MAC())
	case remains:
		return "was given another selector"
	}
	switch v.Origin {
	case FromDirectory, InAdvance:
		return "is no longer in the data directory"
	case FromMatchbox:
		return "was deleted through Matchbox's API"
	case FromAPI:
		return "was deleted through the API"
	}
	return "has gone away"
}
