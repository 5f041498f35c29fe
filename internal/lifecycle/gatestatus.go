package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// GateState is how far a bootstrap has come.
type GateState string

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
	// Problem is the summary, if the bootstrap cannot go on without an operator or is failing on a member.
	Problem string `json:"problem,omitempty"`
	// Defined is false for a record whose definition has been removed.
	Defined bool `json:"defined"`
	Runs    Runs `json:"runs,omitempty"`
	// The gate opens at Required members Confirmed, and the bootstrap is ready at as many Ready.
	Required  int      `json:"required"`
	Confirmed int      `json:"confirmed"`
	Ready     int      `json:"ready"`
	Holder    Runner   `json:"holder,omitzero"`
	Success   Runner   `json:"success,omitzero"`
	Skipped   bool     `json:"skipped,omitempty"`
	Members   []Member `json:"members"`
	// MinReady is the definition's, and Up counts the ready members that are up and have reported within a minute.
	MinReady int `json:"min_ready,omitempty"`
	Up       int `json:"up,omitempty"`
	// Ran is the member whose run has succeeded, for as long as its outputs are missing.
	Ran Runner `json:"ran,omitzero"`
	// Joins is true if the members that have not passed are to join. Holder is then the one that is joining.
	Joins   bool           `json:"joins,omitempty"`
	Outputs []OutputStatus `json:"outputs,omitempty"`
	// Doubts name the members that keep the gate shut, because they may have run it unrecorded.
	Doubts []string `json:"doubts,omitempty"`
	// Basis is sent back as an action's seen.
	Basis GateBasis `json:"basis"`
}

// Member is a machine that waits at a gate, or is expected to.
type Member struct {
	MAC    groups.MAC `json:"mac"`
	Group  string     `json:"group,omitempty"`
	Stage  Stage      `json:"stage"`
	Health Health     `json:"health" enum:"up,silent,failing,unknown"`
	// Missing says why the member does not count towards opening the gate.
	Missing string `json:"missing,omitempty"`
	Running bool   `json:"running,omitempty"`
	// Failure says why its last run, join, ready probe or try at an output failed.
	Failure string `json:"failure,omitempty"`
	// Holds is the bootstrap whose grant it has, if any.
	Holds string `json:"holds,omitempty"`
	// AtGate is true if it waits at this gate or has passed it. Left is true if its group does
	// not name the bootstrap.
	AtGate bool `json:"at_gate,omitempty"`
	Left   bool `json:"left,omitempty"`
}

// String names the member and its state.
func (m Member) String() string {
	return fmt.Sprintf("%s (%s, %s)", m.Group, m.MAC, cmp.Or(m.Missing, string(m.Stage)))
}

// Bootstrap returns the status of a bootstrap, defined or not.
func (v View) Bootstrap(id string) BootstrapStatus {
	gate, b := v.Records.Gate(id), v.Definitions.Bootstrap(id)
	s := BootstrapStatus{
		ID: id, Defined: b != nil, Runs: gate.Runs, Holder: gate.Holder, Success: gate.Success, Members: []Member{},
		Skipped: gate.Skipped, Doubts: v.doubts(gate),
		Basis: GateBasis{Resets: gate.Generation, Holder: gate.Holder, Success: gate.Success, Skipped: gate.Skipped},
	}
	if b != nil {
		s.Runs, s.Required, s.MinReady = gate.runs(b), b.Members, b.MinReady
		s.Joins, s.Outputs = gate.joins(b) && !gate.Collecting, v.outputStatuses(gate)
	}
	if s.MinReady > 0 {
		s.Up = v.Tally(id).Up
	}
	if v.joinOverdue(gate) {
		s.Holder = Runner{}
	}
	if gate.Collecting {
		s.Ran, s.Success = gate.Success, Runner{}
	}
	for _, m := range v.roster(id) {
		member, basis := v.member(m, id), v.basis(m)
		member.Holds = basis.Holds
		if gate.done() && s.Holder.is(m) {
			member.Holds = id
		}
		if !member.Left {
			s.Basis.Members = append(s.Basis.Members, basis)
		}
		if member.Missing == "" {
			s.Confirmed++
			if member.Stage == Ready {
				s.Ready++
			}
		}
		s.Members = append(s.Members, member)
	}
	s.State, s.Summary = v.summarise(&s, gate, b)
	failing := slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return m.Failure == "" })
	switch {
	case gate.done() && cmp.Or(v.stuckHolder(gate), v.stuckOutputs(gate)) != "":
		s.Summary = cmp.Or(v.stuckHolder(gate), v.stuckOutputs(gate))
		s.Problem = s.Summary
	case v.stuckHolder(gate) != "" || s.Doubts != nil && s.State == GateWaiting:
		s.Problem = s.Summary
	case len(failing) > 0:
		failure := fmt.Sprintf("%s is failing on %s, and is tried again: %s",
			failingStep(gate, failing[0].Stage), list(failing), failing[0].Failure)
		if s.State == GateRunning {
			s.Summary = "has not succeeded: " + failure
		} else {
			s.Summary += "; " + failure
		}
		s.Problem = s.Summary
	}
	return s
}

// failingStep names what a member at that stage can fail in.
func failingStep(gate Gate, stage Stage) string {
	switch {
	case gate.Collecting || stage == Ready:
		return "an output"
	case stage == Bootstrapped:
		return "its ready probe"
	case gate.done():
		return "its join"
	}
	return "its run"
}

func (v View) member(m *Machine, id string) Member {
	plan := v.finalPlan(m)
	member := Member{
		MAC: v.Address(m), Group: m.Node.Group, Stage: v.stage(m, plan), Running: m.Node.Running && m.Node.Gate == id,
		AtGate: m.Node.Gate == id, Left: !v.belongs(m, id), Health: v.health(m),
	}
	if plan != nil {
		member.Group = plan.Group.ID
	}
	if member.AtGate && (m.Node.Passed || member.Stage == Confirmed && (v.hasGrant(m) || m.Node.Try > 0)) {
		member.Failure = m.Node.Failure.Message
	}
	switch {
	case m.Node.Rival:
		member.Missing = "has a cluster of its own; reprovision it"
	case m.Node.Gate == id && v.counts(m):
	case m.Node.Gate != id && m.Node.Gate != "" && m.Node.Passed:
		member.Missing = fmt.Sprintf("already past bootstrap %q; reprovision it", m.Node.Gate)
	case m.enrolled() && plan.gate() != id:
		member.Missing = "no longer a member"
	case m.Node.Lapsed:
		member.Missing = "passed it before it was reset; reprovision it"
	case m.unsure() != "":
		member.Missing = m.unsure()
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
	id, running := s.ID, where(func(m Member) bool { return m.Running })
	switch {
	case b == nil && gate.Success.MAC != "":
		return GateSucceeded, "has succeeded, and is no longer defined"
	case gate.Skipped:
		return GateReady, "was skipped, as it has run and is ready elsewhere"
	case gate.Collecting:
		return GateRunning, fmt.Sprintf("has run on %s, and waits for its outputs (%s)", gate.Success.MAC, list(v.due(gate)))
	case gate.WasReady && s.Up < s.MinReady:
		return GateSucceeded, fmt.Sprintf("has been ready, and now has %d of the %d members ready and up "+
			"that min_ready asks for", s.Up, s.MinReady)
	case b != nil && s.Ready >= b.Members:
		return GateReady, "is ready"
	case gate.done():
		how := "has succeeded on %s"
		if gate.Reported {
			how = "has succeeded, as %s reports"
		}
		summary := fmt.Sprintf(how+"; %d of %d members are ready%s", gate.Success.MAC, s.Ready, s.Required,
			prefixed(", but not ", list(where(func(m Member) bool { return m.Stage != Ready }))))
		if v.IsReady(id) {
			summary += "; that is enough for what comes after it"
		}
		if gate.Holder.MAC != "" && !v.joinOverdue(gate) {
			summary += fmt.Sprintf("; %s is joining", gate.Holder.MAC)
		}
		return GateSucceeded, summary
	case s.Doubts != nil && len(running) == 0:
		return GateWaiting, fmt.Sprintf("may have run already, and stays shut: %s; if it has, "+
			"run pilotlight bootstrap skip %s, and if it has not, pilotlight bootstrap release %[2]s", list(s.Doubts), id)
	case v.stuckHolder(gate) != "":
		return GateRunning, v.stuckHolder(gate)
	case len(running) > 0:
		return GateRunning, "is running on " + list(running)
	case b == nil:
		return GateWaiting, "is not defined"
	case s.Confirmed < b.Members:
		missing := list(where(func(m Member) bool { return m.Missing != "" }))
		summary := fmt.Sprintf("has %d of %d members confirmed%s", s.Confirmed, b.Members, prefixed("; missing: ", missing))
		if short := b.Members - len(s.Members); short > 0 {
			summary += fmt.Sprintf("; %d more must be given a group with bootstrap: %s", short, b.ID)
		}
		return GateWaiting, summary
	}
	if before := v.awaited(b); before != "" {
		return GateWaiting, fmt.Sprintf("comes after bootstrap %q, which %s", before, v.Bootstrap(before).Summary)
	}
	switch unsettled := v.unsettled(b.ID); {
	case unsettled != "":
		return GateWaiting, "waits for its members' files to stop changing: " + unsettled
	case gate.Holder.MAC != "":
		return GateRunning, fmt.Sprintf("has not yet succeeded on its holder %s, which will run it again", gate.Holder.MAC)
	case gate.Success.MAC != "":
		return GateSucceeded, fmt.Sprintf("has %d of %d members ready", s.Ready, b.Members)
	}
	return GateWaiting, "is open, and has not yet succeeded on any member"
}

// stuckHolder says why a holder may never finish, or returns "".
func (v View) stuckHolder(gate Gate) string {
	if gate.Holder.MAC == "" {
		return ""
	}
	holder := v.machine(gate.Holder.MAC)
	why := "has gone silent"
	if !gate.Holder.is(&holder) {
		why = "has been reprovisioned since"
	} else if !v.overdue(&holder) {
		return ""
	}
	if gate.done() {
		return v.stuckJoiner(gate, why)
	}
	return fmt.Sprintf("was granted to %s, which %s; if that system is off for good, "+
		"run pilotlight bootstrap release %s", holder.MAC, why, gate.ID)
}
