package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// This file is one machine's turn in a rollout. Once a node has begun, it needs no server to finish or to
// put its files back. So a turn ends only on the node's word, and until then the machine counts as down.

// Roll is the record of a machine's turn.
type Roll struct {
	// Rollout and Number are empty for a turn that the node reports and the records had lost.
	Rollout string    `json:"rollout,omitempty"`
	Number  int       `json:"number,omitempty"`
	Ticket  string    `json:"ticket,omitempty"`
	Phase   RollPhase `json:"phase,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	// Revision and Inventories are what the machine has if it succeeds. Update is the digest of what it was sent.
	Revision    string   `json:"revision,omitempty"`
	Inventories []string `json:"inventories,omitempty"`
	Update      string   `json:"update,omitempty"`
}

// RollPhase is what a turn is doing.
type RollPhase string

const (
	Updating RollPhase = "updating"
	Draining RollPhase = "draining"
	Drained  RollPhase = "drained"
	// Rebuilding lasts from the new attempt until that is ready and healthy.
	Rebuilding RollPhase = "rebuilding"
)

func (t Roll) isOf(r Rollout) bool { return t.Rollout == r.Key() && t.Number == r.Number }

func (t Roll) changesFiles() bool { return t.Phase == Updating }

// RollOutcome is how a node's part in a turn has ended. It is empty until then.
type RollOutcome string

const (
	RollDone RollOutcome = "done"
	// RollUntouched has failed before it changed a file.
	RollUntouched RollOutcome = "untouched"
	// RollUndone has its old files back, and has passed its probe with them. RollUnready has not passed it.
	RollUndone  RollOutcome = "undone"
	RollUnready RollOutcome = "unready"
)

// RollReport is what a node says of the turn that it has on its disk.
type RollReport struct {
	Ticket  string
	Outcome RollOutcome
	Failure Failure
	// Placed is what it measured before it ran on_change.
	Placed []assets.Measurement
}

// RollOrder is all that a node needs for its turn.
type RollOrder struct {
	Ticket string
	// Update and Revision are the digests of what it lays out, and of its whole manifest afterwards.
	// Without them, it only runs Drain.
	Update, Revision string
	Drain            string
	Probes           []string
	ProbeSeconds     int
	// Agent is the digest of the agent that is to replace its own, if one is.
	Agent string
}

// rolloutOf returns the rollout that a turn belongs to, or the zero Rollout if another has taken its place.
func (v View) rolloutOf(t Roll) Rollout {
	if r := v.Records.Rollout(t.Rollout); t.isOf(r) {
		return r
	}
	return Rollout{}
}

// bound returns the manifest that a rollout has for a machine, with the placeholders of its outputs, or nil.
func (v View) bound(r Rollout, m *Machine) *assets.Manifest {
	if r.over() || r.Reprovision {
		return nil
	}
	binding := v.Records.Binding(r.Key())
	t := binding.target(m.MAC)
	if t == nil {
		return nil
	}
	var bundles []assets.Pinned
	for _, key := range t.Bundles {
		bundles = append(bundles, binding.Bundles[key])
	}
	return assets.PinnedManifest(bundles)
}

// update returns what a machine lays out in its turn, and its whole manifest, or nil for both.
func (v View) update(m *Machine) (*assets.Update, *assets.Manifest) {
	bound := v.bound(v.rolloutOf(m.Roll), m)
	if bound == nil || !m.Roll.changesFiles() {
		return nil, nil
	}
	filled := v.filled(bound)
	return filled.Update(bound.ChangesSince(v.inventoriesOf(m), nil)), filled
}

// followRoll records what a node says of its turn. It returns the ticket that the node may now forget, if any.
func (w World) followRoll(m *Machine, r Report) (ended string) {
	said := r.Roll
	switch {
	case m.Roll.Phase == Rebuilding:
		return ""
	case said.Ticket == "":
		if m.Node.Rolled { // the node has dropped the log that may quote its earlier files
			m.Given, m.Node.Rolled = nil, false
		}
		m.Roll = Roll{} // it never got the answer, and the turn is decided afresh
		return ""
	case said.Ticket != m.Roll.Ticket && said.Outcome != "":
		m.Roll = Roll{}
		return said.Ticket
	case said.Ticket != m.Roll.Ticket:
		m.Roll = Roll{Ticket: said.Ticket, Phase: Updating, Since: w.Now}
	}
	rollout := w.rolloutOf(m.Roll)
	switch {
	case said.Outcome == "":
		if said.Failure.Message != "" && rollout.FailedTurn != said.Ticket {
			w.failRoll(m, said.Failure, "it is putting its old files back")
		}
		return ""
	case said.Outcome != RollDone:
		w.undoneRoll(m, said)
	case m.Roll.changesFiles():
		w.updated(m, r)
	case rollout.over():
		w.emit(m, "turn", "it was drained for a rollout that has ended, and is left as it is")
	default:
		if m.Roll.Phase != Drained && w.isSmall(rollout) {
			rollout.Changed = w.Now
			w.Changes.PutRollout(rollout)
		}
		m.Roll.Phase = Drained
		return ""
	}
	m.Node.Rolled = m.Roll.changesFiles()
	w.endRoll(m)
	return said.Ticket
}

func (w World) failRoll(m *Machine, failure Failure, state string) {
	failure.Message = fmt.Sprintf("on %s, %s; %s", w.nameOf(m), failure.Message, state)
	w.stopRollout(w.rolloutOf(m.Roll), m.Roll.Ticket, failure)
}

func (w World) undoneRoll(m *Machine, said RollReport) {
	said.Failure.Message = cmp.Or(said.Failure.Message, "its turn failed") // a power cut may have taken the cause
	state := "none of its files was changed"
	if said.Outcome == RollUndone {
		state = "it has its old files back"
	} else if said.Outcome != RollUntouched { // RollUnready, or an outcome that this version does not know
		state = "it has its old files back, and is still not ready"
		m.Node.Unready = true
		m.Node.Unhealthy = Failure{Message: "a rollout gave it its old files back, and it has not passed its probe since"}
		w.emitHealth(m, Failing, "problem", m.Node.Unhealthy.Message)
	}
	w.emit(m, "turn-failed", "its turn failed, and %s: %s", state, said.Failure)
	w.failRoll(m, said.Failure, state)
}

func (w World) updated(m *Machine, r Report) {
	if m.Roll.Revision == "" {
		return // noteLaid takes it from here
	}
	node := &m.Node
	node.Laid = ShortRevision(r.Laid)
	// The rollout may have ended, or an output may have been made anew, and then there is nothing to compare with.
	if update, _ := w.update(m); update != nil && update.List.Digest == m.Roll.Update {
		if differences := update.Compare(r.Roll.Placed); len(differences) > 0 {
			node.Inventories = nil
			w.failRoll(m, Failure{Message: "what it measured is not what it was sent"}, list(differences))
			return
		}
	}
	if node.Passed { // or else its bootstrap was reset, and it measures all its files
		node.Confirmed, node.Compared, node.Inventories = m.Roll.Revision, m.Roll.Revision, m.Roll.Inventories
	}
	w.emit(m, "turn-done", "it has the files of its rollout, and has passed its probe")
}

func (w World) endRoll(m *Machine) {
	r := w.rolloutOf(m.Roll)
	m.Roll = Roll{}
	m.Node.Rolls++
	w.put(*m) // so that it is counted as it is now
	if r.State == RolloutRunning && w.isSmall(r) {
		r.Changed = w.Now
		w.advanceRollout(r, true)
	}
}

// endRebuild ends the turn of a machine that is back. One that is not ready is let go once its rollout has
// ended, as it may need another rollout to become so.
func (w World) endRebuild(m *Machine) {
	switch {
	case m.Roll.Phase != Rebuilding:
	case !m.knownDown() && m.Node.Healthy == w.healthCheck(m).ID:
		w.emit(m, "turn-done", "it has been provisioned again by its rollout, and is ready")
		w.endRoll(m)
	case m.Node.Passed && w.rolloutOf(m.Roll).over():
		w.endRoll(m)
	}
}

// nextIn returns the rollout in which the machine is among the next to go, or the zero Rollout.
func (v View) nextIn(m *Machine) Rollout {
	for r := range v.Records.Rollouts() {
		if place := slices.Index(r.Next, m.MAC); place >= 0 && place < r.MaxUnavailable {
			return r
		}
	}
	return Rollout{}
}

// mayRoll decides whether it is the turn of a machine that has just reported.
func (w World) mayRoll(m *Machine, r Report) bool {
	rollout := w.nextIn(m)
	if rollout.State != RolloutRunning || r.Roll.Ticket != "" || r.Busy != "" || m.Roll.Ticket != "" {
		return false
	}
	t := w.Records.Binding(rollout.Key()).target(m.MAC)
	return t != nil && progressOf(rollout, t, m) == Pending && w.unreachable(m) == "" &&
		w.obstacle(rollout, m).Why == "" && w.hasWhatItBeganWith(rollout, m)
}

// lackedOutputs returns the outputs that a machine's turn would write, and that have to be made first.
func (v View) lackedOutputs(r Rollout, m *Machine) []assets.OutputRef {
	bound := v.bound(r, m)
	if bound == nil || len(bound.Outputs()) == 0 {
		return nil
	}
	written := bound.Update(bound.ChangesSince(v.inventoriesOf(m), nil)).Outputs()
	if len(written) == 0 {
		return nil
	}
	// The manifest is filled with all its outputs or with none.
	return append(v.unusable(written), slices.DeleteFunc(bound.Outputs(), v.made)...)
}

// hasWhatItBeganWith has outputs made if the turn needs them. A new attempt gets the definitions as they are
// then, so a rollout that reprovisions is stopped if they are not those that the operator saw.
func (w World) hasWhatItBeganWith(r Rollout, m *Machine) bool {
	if !r.Reprovision {
		lacked := w.lackedOutputs(r, m)
		w.want(lacked...)
		return len(lacked) == 0
	}
	plan, t := w.memberPlan(m), w.Records.Binding(r.Key()).target(m.MAC)
	if plan == nil || t == nil || w.Records.Unsettled(plan) != "" {
		return false
	}
	installer, system := w.origins(m, plan)
	if t.Origins == [2]Origin{installer, system} && t.Revision == plan.Manifest.Revision() {
		return true
	}
	w.stopRollout(r, "", Failure{Message: fmt.Sprintf("the definitions of %s have changed since it began, "+
		"and a new attempt would get those", w.nameOf(m))})
	return false
}

// beginRoll always changes the machine's record, so no report that was sent earlier can take the turn back.
func (w World) beginRoll(m *Machine, r Rollout) (order RollOrder) {
	order.Ticket = shortHash(fmt.Sprint(r.Key(), r.Number, m.Node.Key, m.Node.Turn, w.Now.UnixNano()))
	m.Roll = Roll{Rollout: r.Key(), Number: r.Number, Ticket: order.Ticket, Phase: Draining, Since: w.Now}
	b := w.Definitions.Bootstrap(m.Node.Gate)
	if b == nil {
		b = &Bootstrap{}
	}
	if r.Reprovision {
		order.Drain = b.Drain
	} else {
		order.Probes, order.ProbeSeconds = nonEmpty(b.Ready), r.ProbeSeconds
		if !m.knownDown() { // it may have been failing for a reason that the rollout does not mend
			order.Probes = append(order.Probes, nonEmpty(b.Health)...)
		}
		if m.Node.Agent != ShortRevision(w.Agent) {
			order.Agent = w.Agent
		}
		bound := w.bound(r, m)
		m.Roll.Phase, m.Roll.Revision, m.Roll.Inventories = Updating, bound.Revision(), w.keepInventories(bound)
		update, manifest := w.update(m)
		order.Update, order.Revision, m.Roll.Update = update.List.Digest, manifest.Revision(), update.List.Digest
		m.addGiven(m.Roll.Revision)
		m.addGiven(order.Revision)
	}
	w.emit(m, "turn", "it is its turn in the rollout to %s", r.Scope)
	w.put(*m)
	if w.isSmall(r) {
		w.advanceRollout(r, false)
	}
	return order
}

// rebuild begins the new attempt of a machine that is drained, if the others are still up.
func (w World) rebuild(m *Machine) (began bool) {
	r := w.rolloutOf(m.Roll)
	if m.Roll.Phase != Drained || r.State != RolloutRunning || w.obstacle(r, m).Why != "" || !w.hasWhatItBeganWith(r, m) {
		return false
	}
	next := w.nextAttempt(*m, "")
	next.Roll = m.Roll
	next.Roll.Phase, next.Roll.Since = Rebuilding, w.Now
	w.put(next)
	// If it has no BMC, or that is busy, its agent reboots it.
	_ = w.RequestPower(w.Address(&next), PowerRequest{Action: PowerCycle}, nil)
	return true
}

// Replacement is for a system that a reprovision is waiting to replace.
type Replacement struct {
	// MAC is the address to boot from. Reboot is a ticket, under which the system is to reboot once.
	MAC    groups.MAC
	Reboot string
}

// Replaced returns what to tell a system with that key, or nil if no reprovision is waiting to replace it.
func (v View) Replaced(mac groups.MAC, key string) *Replacement {
	// After a replace, its credential has the address of its old mainboard.
	for _, m := range append([]*Machine{v.Record(mac)}, v.Records.Listing(mac)...) {
		if m != nil && m.reprovisioned() && slices.Contains(m.Node.Retired, hashKey(key)) {
			if v.power(v.Address(m)).Step.Active() { // the agent reboots it only if its BMC has not
				return &Replacement{MAC: v.Address(m)}
			}
			return &Replacement{v.Address(m), m.Roll.Ticket}
		}
	}
	return nil
}
