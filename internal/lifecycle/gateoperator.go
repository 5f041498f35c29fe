package lifecycle

import "fmt"

// ReleaseGrant records an operator's confirmation that no member is running the bootstrap or has
// run it. It takes the grant from its holder, and opens a gate that doubts keep shut. After the
// success, it takes the turn from a member that is joining.
func (w World) ReleaseGrant(id string, seen *GateBasis) error {
	gate, changed := w.Records.Gate(id), w.gateChanges(id, seen)
	if seen != nil && gate.done() && gate.Holder.MAC != "" {
		changed.note(!gate.Holder.same(seen.Holder), "%s has begun to join bootstrap %q", gate.Holder.MAC, id)
	}
	if err := changed.err(); err != nil {
		return err
	}
	doubts := w.doubts(gate)
	switch {
	case gate.done() && gate.Holder.MAC == "":
		return refuse("bootstrap %q has already succeeded; to run it again, use pilotlight bootstrap reset", id)
	case gate.Holder.MAC == "" && doubts == nil:
		return refuse("no machine holds the grant of bootstrap %q, so there is nothing to release", id)
	}
	if doubts != nil {
		gate.Waived = true
		w.emitGate(id, "released", "it may run, although "+list(doubts))
	}
	if gate.Holder.MAC != "" {
		gate.Released, gate.Holder = gate.Holder.MAC, Runner{}
		w.emitGate(id, "released", fmt.Sprintf("the grant was taken from %s", gate.Released))
	}
	w.Changes.PutGate(gate)
	return nil
}

// Skip records that a bootstrap has run and is ready elsewhere. It is idempotent.
func (w World) Skip(id string, seen *GateBasis) error {
	if err := w.gateChanges(id, seen).err(); err != nil {
		return err
	}
	gate, b := w.Records.Gate(id), w.Definitions.Bootstrap(id)
	switch {
	case b == nil:
		return refuse("bootstrap %q is not defined, so nothing can come after it; define it first", id)
	case gate.Skipped:
		return nil
	}
	gate.Skipped, gate.Runs, gate.Holder, gate.Roster = true, gate.runs(b), Runner{}, w.rosterText(id)
	gate.Collecting = false
	w.Changes.PutGate(gate)
	w.emitGate(id, "skipped", "it has run and is ready elsewhere, so what comes after it can go on")
	return nil
}

// Reset forgets that a bootstrap has run, and its outputs. Its members go back to the gate as they
// are, or, with reprovision, each starts a new attempt. Machines that have left it are left alone.
func (w World) Reset(id string, reprovision bool, seen *GateBasis) error {
	gate, roster := w.Records.Gate(id), w.roster(id)
	if gate == (Gate{ID: id}) && len(roster) == 0 && w.Definitions.Bootstrap(id) == nil {
		return refuse("there is no bootstrap %q, and no record of one", id)
	}
	if err := append(w.gateChanges(id, seen), w.memberChanges(id, seen)...).err(); err != nil {
		return err
	}
	if seen == nil {
		seen = new(w.Bootstrap(id).Basis)
	}
	w.emitGate(id, "reset", "its record was cleared, so it will run again")
	for _, member := range seen.Members {
		switch m := w.machine(member.MAC); {
		case reprovision:
			w.put(w.nextAttempt(m, "")) // before the gate's record goes, so that a cancel can tell
		case m.Node.Gate == id:
			m.Node.Confirmed, m.Node.Passed, m.Node.Ready, m.Node.Lapsed = "", false, false, false
			w.emit(&m, "reset", "back at the gate of bootstrap %q", id)
			w.put(m)
		}
	}
	w.Changes.PutGate(Gate{ID: id, Generation: gate.Generation + 1})
	w.forgetOldOutputs()
	for _, m := range w.members(id) {
		m.Node.Grant, m.Node.Lapsed, m.Node.Try, m.Node.Rival = "", m.Node.Passed, 0, false
		m.Node.Turn++ // a report in flight was made under the old record
		w.put(m)
	}
	gate = w.Records.Gate(id)
	if w.doubted(gate) { // the operator has just said that it is to run
		gate.Waived = true
		w.Changes.PutGate(gate)
	}
	return nil
}

func (w World) emitGate(id, kind, message string) {
	w.Changes.Emit(Event{Time: w.Now, Kind: kind, Bootstrap: id, Message: message, Actor: w.Actor})
}
