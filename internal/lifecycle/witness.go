package lifecycle

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// The records can be lost or rolled back, so this file recovers what it can from the machines.

// maxLostResets bounds the search for a reported grant among resets that the records have lost.
const maxLostResets = 16

// Restored withdraws whatever the records permit that may have been used since they were
// saved, and returns the machines whose reprovision it voided. It reads no definitions.
func (w World) Restored() (voided []groups.MAC) {
	for _, m := range sorted(w.Records.All()) {
		switch {
		case m.enrolled() && !m.Node.Unheard:
			m.Node.Unheard = true
		case m.enrolled(), !m.reprovisioned() && m.Install.Blank == "" && !m.Claim.Approved:
			continue
		default:
			if m.reprovisioned() {
				m.Install.Void = true
				voided = append(voided, m.MAC)
				w.Changes.Emit(Event{Time: w.Now, Kind: "voided", Machine: m.MAC, Attempt: m.Attempt, Actor: w.Actor,
					Message: "its reprovision was voided, as the records have gone back and it may have been used since"})
			}
			m.Install.Blank, m.Undo = "", nil
			if m.Claim.Approved {
				m.Claim = Claim{}
			}
		}
		w.Changes.PutMachine(m)
	}
	for _, gate := range w.gates() {
		if gate.Waived {
			gate.Waived = false
			w.Changes.PutGate(gate)
		}
	}
	w.stopRollouts()
	w.voidPowers()
	return voided
}

// Stray is a report with a key that is not on record.
type Stray struct {
	MAC  groups.MAC
	Key  string
	From Claimant
}

// IsNewStray reports whether a stray report shows a system that the records have lost, and
// that is not yet noted. Only a retired key marks the system that a reprovision is to replace.
// No date can: records and clocks go back, so a newer system may have an older date.
func (v View) IsNewStray(s Stray) bool {
	m := v.machine(s.MAC)
	switch {
	case m.Forgotten != "" || m.hasKey(s.Key) || slices.Contains(m.Node.Retired, hashKey(s.Key)):
		return false
	case !m.Lasting() && v.Definitions.Primary(s.MAC) == "":
		return false
	case m.enrolled() && !m.Node.Unheard && !v.silent(&m): // the system on record is alive
		return false
	}
	return v.proves(s.From, s.MAC) || s.From.Address == m.Claim.Address || s.From.Address == m.Node.Address
}

// NoteStray records such a system. It may have used the machine's reprovision, and may have
// run the bootstrap.
func (w World) NoteStray(s Stray) {
	if !w.IsNewStray(s) {
		return
	}
	m := w.machine(s.MAC)
	w.withdrawWaiver(&m)
	m.Forgotten = hashKey(s.Key)
	m.Install.Void, m.Install.Blank = m.Attempt > 1, ""
	w.emit(&m, "problem", "%s", w.diskProblem(&m))
	w.put(m)
}

// recoverRun records a run that a node reports and the records do not have.
func (w World) recoverRun(m *Machine, plan *Plan, r Report) {
	node, laid := &m.Node, r.Laid
	if plan != nil && (node.Unheard || r.Succeeded+r.Passed != "") {
		laid = w.withPlaceholders(plan, laid)
	}
	// An agent that does not measure has passed its gate, unless it is in a long step.
	finished := node.Unheard && !r.Measured && r.Running == "" && (r.Busy == "" || r.Passed != "")
	if finished && node.Gate == "" && plan.gate() == "" {
		node.Confirmed = laid
		w.pass(m)
		return
	}
	for _, id := range slices.Compact([]string{node.Gate, plan.gate()}) {
		if id == "" || id != node.Gate && w.hasGrant(m) {
			continue
		}
		gate := w.Records.Gate(id)
		gate.Runs = gate.runs(w.Definitions.Bootstrap(id))
		passed := cmp.Or(r.Passed, runGrantOf(r.Succeeded))
		// The first version's agent does not say under which grant it passed.
		// It cannot mean a run before a reset if it has measured its files since, or never had.
		current := gate.Generation == 0 || node.Confirmed != "" || node.Compared == ""
		if passed == "" && finished && id == node.Gate && current {
			passed = gate.grant()
		}
		switch {
		case gate.issued(r.Succeeded):
			gate = gate.at(r.Succeeded)
		case gate.issued(passed):
			gate = gate.at(passed)
			if gate.Success.MAC != "" || gate.Skipped {
				node.Gate, node.Confirmed = id, laid
				w.stopCollecting(m)
				w.pass(m)
				return
			}
			gate.Reported = true
		case r.Running != node.Grant && gate.issued(runGrantOf(r.Running)):
			node.Gate, node.Confirmed = id, laid
			w.recoverJoin(m, gate.at(runGrantOf(r.Running)))
			return
		case r.Running != node.Grant && gate.Holder.MAC == "" && !gate.done() && gate.issued(r.Running):
			gate = gate.at(r.Running)
			// To stop it would leave a run half done, and start another.
			if gate.Runs == RunsOnce {
				gate.Holder = Runner{m.MAC, m.Attempt, w.Now}
			}
			node.Gate, node.Grant, node.Confirmed = id, r.Running, laid
			w.Changes.PutGate(gate)
			w.emit(m, "granted", "it is running bootstrap %q under a grant that was not on record, and keeps it", id)
			return
		default:
			continue
		}
		node.Gate, node.Confirmed = id, laid
		w.Changes.PutGate(gate)
		w.succeed(m, passed != "")
		return
	}
}

// at returns the gate as it was when it gave a grant, which may be after resets that the record
// has lost. It returns the zero Gate if the grant is not this gate's.
func (g Gate) at(grant string) Gate {
	for lost := 0; grant != "" && lost <= maxLostResets; lost++ {
		if g.grant() == grant {
			return g
		}
		g = Gate{ID: g.ID, Generation: g.Generation + 1, Runs: g.Runs}
	}
	return Gate{}
}

func (g Gate) issued(grant string) bool { return g.at(grant).ID != "" }

// unrecorded reports whether the machine has a system that the records do not have.
func (m *Machine) unrecorded() bool {
	return m.Forgotten != "" || m.Install.Found != "" && !m.provisioned()
}

// withdrawWaiver shuts the gate of a machine that is about to give a new reason for doubt.
func (w World) withdrawWaiver(m *Machine) {
	if gate := w.Records.Gate(w.finalPlan(m).gate()); gate.Waived && !m.unrecorded() {
		gate.Waived = false
		w.Changes.PutGate(gate)
	}
}

// unsure says why a machine may have run its bootstrap without the records showing it, or returns "".
func (m *Machine) unsure() string {
	switch {
	case m.unrecorded():
		return "has a system that is not on record"
	case m.Node.Unheard && !m.Node.Passed:
		return "has not reported since the records were restored"
	}
	return ""
}

// suspects yields the members that keep a gate shut, because one of them may have run it, each
// with the reason. It may yield one twice.
func (v View) suspects(gate Gate) iter.Seq2[*Machine, string] {
	return func(yield func(*Machine, string) bool) {
		if gate.Waived || gate.done() || gate.runs(v.Definitions.Bootstrap(gate.ID)) != RunsOnce {
			return
		}
		var displaced bool
		var unseen []*Machine
		for m := range v.rosterRecords(gate.ID) {
			why := m.unsure()
			if m.Node.Passed && !m.Node.Lapsed && m.Node.Gate != gate.ID && v.Records.Gate(m.Node.Gate).Deleted {
				why = fmt.Sprintf("has passed bootstrap %q, which is gone and may be this one renamed", m.Node.Gate)
			}
			if why != "" && !yield(m, why) {
				return
			}
			if why == "" && m.Attempt == 1 && !m.provisioned() && m.Install.Blank == "" {
				unseen = append(unseen, m)
			}
			displaced = displaced || m.Displaced
		}
		// To reprovision one member does not show that the others have no system.
		for _, m := range unseen {
			if !displaced || !yield(m, "has not been seen, and another member had a system that was not on record") {
				return
			}
		}
	}
}

func (v View) doubted(gate Gate) bool {
	for range v.suspects(gate) {
		return true
	}
	return false
}

func (v View) doubts(gate Gate) (doubts []string) {
	for m, why := range v.suspects(gate) {
		doubts = append(doubts, fmt.Sprint(v.Address(m), " ", why))
	}
	slices.Sort(doubts)
	return slices.Compact(doubts)
}

func (v View) gates() []Gate {
	return slices.SortedFunc(v.Records.Gates(), func(a, b Gate) int { return cmp.Compare(a.ID, b.ID) })
}
