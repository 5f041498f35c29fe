package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// GateState is how far a bootstrap has come.
type GateState string

// The states of a bootstrap.
const (
	GateWaiting   GateState = "waiting"
	GateRunning   GateState = "running"
	GateSucceeded GateState = "succeeded"
	GateReady     GateState = "ready"
)

// BootstrapStatus is a bootstrap as operators see it.
type BootstrapStatus struct {
	ID    string    `json:"id"`
	State GateState `json:"state"`
	// Summary completes the sentence "The bootstrap ...".
	Summary string `json:"summary"`
	// Defined is false for a record whose definition has been removed.
	Defined bool `json:"defined"`
	Runs    Runs `json:"runs,omitempty"`
	// Required members must be Confirmed for the gate to open, and as many be
	// Ready for the bootstrap to be.
	Required  int      `json:"required"`
	Confirmed int      `json:"confirmed"`
	Ready     int      `json:"ready"`
	Holder    Runner   `json:"holder,omitzero"`
	Success   Runner   `json:"success,omitzero"`
	Members   []Member `json:"members"`
}

// Member is a machine that waits at a gate, or is expected to.
type Member struct {
	MAC   groups.MAC `json:"mac"`
	Group string     `json:"group,omitempty"`
	Stage Stage      `json:"stage"`
	// Missing says why the member does not count towards opening the gate.
	Missing string `json:"missing,omitempty"`
	Running bool   `json:"running,omitempty"`
}

// String names the member and its state.
func (m Member) String() string {
	return fmt.Sprintf("%s (%s, %s)", m.Group, m.MAC, cmp.Or(m.Missing, string(m.Stage)))
}

// Bootstrap returns the status of a bootstrap, defined or not.
func (v View) Bootstrap(id string) BootstrapStatus {
	gate, b := v.Records.Gate(id), v.Definitions.Bootstrap(id)
	s := BootstrapStatus{ID: id, Defined: b != nil, Runs: gate.Runs, Holder: gate.Holder, Success: gate.Success, Members: []Member{}}
	if b != nil {
		s.Runs, s.Required = gate.runs(b), b.Members
	}
	machines := map[groups.MAC]Machine{}
	for _, plan := range v.Definitions.Waiting(id) {
		if plan.MAC != "" {
			machines[plan.MAC] = v.machine(plan.MAC)
		}
	}
	for _, m := range v.members(id) {
		machines[m.MAC] = m
	}
	for _, mac := range slices.Sorted(maps.Keys(machines)) {
		m := machines[mac]
		member := v.member(&m, id)
		if member.Missing == "" {
			s.Confirmed++
			if member.Stage == Ready {
				s.Ready++
			}
		}
		s.Members = append(s.Members, member)
	}
	s.State, s.Summary = v.summarise(&s, gate, b)
	return s
}

func (v View) member(m *Machine, id string) Member {
	plan := v.finalPlan(m)
	member := Member{MAC: m.MAC, Group: m.Node.Group, Stage: stage(m, plan), Running: m.Node.Running && m.Node.Gate == id}
	if plan != nil {
		member.Group = plan.Group.ID
	}
	switch {
	case m.Node.Gate == id && v.counts(m):
	case m.Node.Gate != id && m.Node.Gate != "" && m.Node.Passed:
		member.Missing = fmt.Sprintf("already past bootstrap %q; reprovision it", m.Node.Gate)
	case m.enrolled() && plan.gate() != id:
		member.Missing = "no longer a member"
	case member.Stage == Confirmed && !v.recent(m):
		member.Missing = "silent"
	default:
		member.Missing = string(member.Stage)
	}
	return member
}

func (v View) summarise(s *BootstrapStatus, gate Gate, b *Bootstrap) (GateState, string) {
	where := func(test func(Member) bool) []Member {
		return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return !test(m) })
	}
	running := where(func(m Member) bool { return m.Running })
	switch {
	case b == nil && gate.Success.MAC != "":
		return GateSucceeded, "has succeeded, and is no longer defined"
	case b != nil && s.Ready >= b.Members:
		return GateReady, "is ready"
	case gate.spent():
		return GateSucceeded, fmt.Sprintf("has succeeded on %s; %d of %d members are ready%s", gate.Success.MAC, s.Ready, s.Required,
			prefixed(", but not ", list(where(func(m Member) bool { return m.Stage != Ready }))))
	case gate.Holder.MAC != "":
		if stuck := v.stuckHolder(gate); stuck != "" {
			return GateRunning, stuck
		}
	}
	switch {
	case len(running) > 0:
		return GateRunning, "is running on " + list(running)
	case b == nil:
		return GateWaiting, "is not defined"
	case s.Confirmed < b.Members:
		missing := where(func(m Member) bool { return m.Missing != "" })
		summary := fmt.Sprintf("has %d of %d members confirmed%s", s.Confirmed, b.Members, prefixed("; missing: ", list(missing)))
		if short := b.Members - len(s.Members); short > 0 {
			summary += fmt.Sprintf("; %d more must be given a group with bootstrap: %s", short, b.ID)
		}
		return GateWaiting, summary
	}
	for _, id := range b.After {
		if !v.ready(id) {
			return GateWaiting, fmt.Sprintf("comes after bootstrap %q, which %s", id, v.Bootstrap(id).Summary)
		}
	}
	switch {
	case gate.Holder.MAC != "":
		return GateRunning, fmt.Sprintf("has not yet succeeded on its holder %s, which will run it again", gate.Holder.MAC)
	case gate.Success.MAC != "":
		return GateSucceeded, fmt.Sprintf("has %d of %d members ready", s.Ready, b.Members)
	}
	return GateWaiting, "is open, and has not yet succeeded on any member"
}

// stuckHolder says why a holder may never finish, or returns "".
func (v View) stuckHolder(gate Gate) string {
	holder := v.machine(gate.Holder.MAC)
	why := "has gone silent"
	if !gate.Holder.is(&holder) {
		why = "has been reprovisioned since"
	} else if !v.silent(&holder) {
		return ""
	}
	return fmt.Sprintf("was granted to %s, which %s; if that system is off for good, run pilotlight bootstrap release %s", holder.MAC, why, gate.ID)
}

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}
