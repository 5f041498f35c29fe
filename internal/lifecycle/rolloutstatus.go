package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// RolloutStatus is a rollout as operators see it, or a preview of one. It has no file's contents or digest.
type RolloutStatus struct {
	RolloutOptions
	Number  int          `json:"number,omitempty" doc:"Counts the rollouts of its bootstrap or profile."`
	State   RolloutState `json:"state" enum:"planned,running,paused,stopped,done,cancelled"`
	Summary string       `json:"summary" doc:"Completes the sentence \"The rollout ...\"."`
	Problem string       `json:"problem,omitempty" doc:"Why it needs an operator. Lines after the first are the end of a log."`
	Actor   string       `json:"actor,omitempty"`
	Started time.Time    `json:"started,omitzero"`
	Total   int          `json:"total"`
	Updated int          `json:"updated"`
	InTurn  int          `json:"in_turn"`

	Machines []RolloutMachine `json:"machines" doc:"The machines that it takes, in order. A list of rollouts has only those in their turn."`
	LeftOut  []RolloutMachine `json:"left_out,omitempty" doc:"The machines that need it and that it cannot take, each with the way forward."`

	// These are only in a preview.
	Changes  []assets.BundleChange `json:"changes,omitempty"`
	Down     []string              `json:"down,omitempty" doc:"The machines that count as unavailable already."`
	Warnings []string              `json:"warnings,omitempty"`
	Refusal  string                `json:"refusal,omitempty" doc:"Why it could not start."`
	Basis    string                `json:"basis,omitempty" doc:"Send it as seen to start this rollout and no other."`
}

// RolloutMachine is one machine of a rollout.
type RolloutMachine struct {
	MAC      groups.MAC `json:"mac"`
	Group    string     `json:"group,omitempty"`
	Progress Progress   `json:"progress" enum:"pending,in-turn,updated,skipped"`
	Note     string     `json:"note,omitempty"`
	// These are only in a preview.
	Changes  []int    `json:"changes,omitempty" doc:"Its entries in the preview's changes, counted from 0."`
	Outdated []string `json:"outdated,omitempty" doc:"What has changed since it was provisioned: boot, config or both."`
	NewAgent bool     `json:"new_agent,omitempty" doc:"True if its agent is replaced."`
}

func (m RolloutMachine) String() string { return Name(m.Group, m.MAC) }

// Rollouts returns the latest rollout of each bootstrap and profile, with only the machines in their turn.
func (v View) Rollouts() []RolloutStatus {
	all := []RolloutStatus{}
	for _, r := range v.rollouts() {
		s := v.Rollout(r.Scope)
		s.Machines = slices.DeleteFunc(s.Machines, func(m RolloutMachine) bool { return m.Progress != InTurn })
		all = append(all, s)
	}
	return all
}

// Rollout returns the status of a scope's latest rollout. Its Number is zero if there has been none.
func (v View) Rollout(scope Scope) RolloutStatus {
	r, binding := v.Records.Rollout(scope.Key()), v.Records.Binding(scope.Key())
	s := RolloutStatus{
		RolloutOptions: r.RolloutOptions, Number: r.Number, State: r.State, Actor: r.Actor, Started: r.Started,
		Total: len(binding.Targets), Machines: []RolloutMachine{}, LeftOut: binding.LeftOut,
	}
	var doing []string
	var trouble Obstacle
	for i := range binding.Targets {
		t := &binding.Targets[i]
		shown, m := RolloutMachine{MAC: t.MAC, Group: t.Group, Progress: v.progress(r, t)}, v.Records.Machine(t.MAC)
		if m != nil {
			shown.MAC = v.Address(m)
		}
		switch shown.Progress {
		case Updated:
			s.Updated++
		case InTurn:
			s.InTurn++
			o := v.turnStatus(r, m)
			shown.Note, doing = o.Why, append(doing, fmt.Sprintf("%s: %s", shown, firstLine(o.Why)))
			if !o.Passing && trouble.Why == "" {
				trouble.Why = fmt.Sprintf("is held up by %s: %s", shown, o.Why)
			}
		case Pending:
			if !r.over() {
				shown.Note = v.unreachable(m)
			}
		case Skipped:
			shown.Note = "it was forgotten, reset or provisioned again by other means"
		}
		s.Machines = append(s.Machines, shown)
	}
	v.summariseRollout(&s, r, listOf(doing, len(doing)), trouble.Why)
	return s
}

func (v View) summariseRollout(s *RolloutStatus, r Rollout, doing, trouble string) {
	count := fmt.Sprintf("%d of %s updated", s.Updated, machineCount(s.Total))
	if len(s.LeftOut) > 0 {
		count += fmt.Sprintf(", and %d left out", len(s.LeftOut))
	}
	switch r.State {
	case RolloutRunning:
		s.Summary, s.Problem = fmt.Sprintf("has %s, and is on %s", count, doing), trouble
		if doing != "" {
			break
		}
		o := v.nextObstacle(r, s.Machines)
		s.Summary = fmt.Sprintf("has %s, and %s", count, o.Why)
		if !o.Passing {
			s.Problem = fmt.Sprintf("%s; bring that machine back or forget it, or run %s and start again "+
				"with a higher --max-unavailable", o.Why, r.command("cancel"))
		}
	case RolloutStopped:
		s.Summary = fmt.Sprintf("has stopped with %s: %s", count, r.Failure.Message)
		remedy := fmt.Sprintf("has stopped: %s; once you have mended the cause, start a new rollout, or to try the same "+
			"again, run %s", r.Failure.Message, r.command("resume"))
		s.Problem = Failure{remedy, r.Failure.Log}.String()
	case RolloutPlanned, RolloutPaused, RolloutDone, RolloutCancelled:
		s.Summary = fmt.Sprintf("is %s, with %s%s", r.State, count, prefixed("; it finishes the turn of ", doing))
	}
}

// nextObstacle completes "the rollout ..." while no machine has its turn.
func (v View) nextObstacle(r Rollout, machines []RolloutMachine) Obstacle {
	next, _ := v.lineUp(r)
	if len(next) == 0 {
		if i := slices.IndexFunc(machines, func(m RolloutMachine) bool { return m.Progress == Pending }); i >= 0 {
			return Obstacle{Why: fmt.Sprintf("cannot take %s: %s", machines[i], machines[i].Note)}
		}
		return Obstacle{"is about to end", true}
	}
	m := v.Records.Machine(next[0])
	o := v.obstacle(r, m)
	if lacked := v.lackedOutputs(r, m); o.Why == "" && len(lacked) > 0 {
		o = Obstacle{"it needs " + v.awaitedOutput(lacked[0]), true}
	}
	if o.Why == "" {
		return Obstacle{"takes " + v.nameOf(m) + " at its next report", true}
	}
	return Obstacle{fmt.Sprintf("waits to take %s: %s", v.nameOf(m), o.Why), o.Passing}
}

// rebootWithin is how long a machine may take from its new attempt to its first request.
const rebootWithin = returnWithin

// turnStatus says what a machine is doing in its turn. That is not Passing if it needs an operator.
func (v View) turnStatus(r Rollout, m *Machine) Obstacle {
	plan := v.finalPlan(m)
	stage := v.stage(m, plan)
	if problem := v.problem(m, plan); problem != "" {
		return Obstacle{Why: problem}
	}
	switch {
	case m.Node.Stopped:
		return Obstacle{Why: "its agent was stopped; start pilotlight-agent.service on it"}
	case m.Roll.Phase == Updating || m.Roll.Phase == Draining:
		return Obstacle{"it is " + cmp.Or(m.Node.Busy, "beginning its turn"), true}
	case m.Roll.Phase == Drained && r.State == RolloutRunning:
		o := v.obstacle(r, m)
		return Obstacle{"it is drained, and is about to reboot" + prefixed(", but ", o.Why), o.Why == "" || o.Passing}
	case m.Roll.Phase == Drained:
		return Obstacle{"it is drained, and keeps its system unless the rollout is resumed", true}
	case stage == Expected && m.Roll.Phase == Rebuilding && v.Now.Sub(m.Roll.Since) < rebootWithin &&
		m.Seen.Caller.At.Before(m.Roll.Since.Add(2*recentWithin)): // or else its old system is back
		return Obstacle{"it is rebooting into the network", true}
	case stage == Ready:
		return Obstacle{"it " + notChecked, true}
	}
	waiting := v.Machines(v.Address(m))[0]
	return Obstacle{fmt.Sprintf("it is %s%s", stage, prefixed(": ", waiting.Waiting)),
		stage != Expected && !waiting.Unapproved}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
