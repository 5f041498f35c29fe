package lifecycle

import (
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// checkSeen refuses an action that destroys a record, if that is not what the operator saw.
func (v View) checkSeen(m *Machine, seen *MachineBasis) error {
	var changed changes
	if seen != nil {
		changed.noteRun(*seen, v.basis(m))
	}
	return changed.err()
}

// Forget removes the record of a machine that is gone, and revokes its key. If a group still names the machine,
// it is expected again, and only its keys are kept, so that they stay revoked.
func (w World) Forget(mac groups.MAC, seen *MachineBasis) error {
	m := w.machine(mac)
	if err := w.checkSeen(&m, seen); err != nil {
		return err
	}
	gate := w.Records.Gate(w.finalPlan(&m).gate())
	switch {
	case w.Record(mac) == nil:
		return refuse("%s has no record; to keep it from being expected, remove its group", mac)
	case w.basis(&m).Holds != "":
		return refuse("%s holds the grant of bootstrap %q; first run pilotlight bootstrap release %[2]s, "+
			"or reset the bootstrap", mac, m.Node.Gate)
	case m.unsure() != "" && gate.ID != "" && w.doubted(gate):
		return refuse("%s may have run bootstrap %q unrecorded; first say whether it has, "+
			"with pilotlight bootstrap skip or release", mac, gate.ID)
	}
	named := w.namedAs(&m)
	w.cancelPower(&m)
	w.emitTo(m.MAC, "forgotten", "its record was removed, and its key revoked")
	for _, other := range w.lastingRecords(w.Address(&m)) {
		w.Changes.DeleteMachine(other.MAC)
	}
	w.Changes.DeleteMachine(m.MAC)
	if named != "" {
		w.put(Machine{MAC: named, Attempt: 1, PastCauses: m.pastCauses(), Node: Node{Retired: m.pastKeys()}})
	}
	return nil
}

// IsBlank reports whether a record has nothing to show, as that of a machine which was forgotten.
func (m *Machine) IsBlank() bool {
	return !m.Lasting() && m.Seen.At.IsZero() && len(m.Claim.Askers)+len(m.Claim.Provers) == 0
}

// Replace moves a record to a new mainboard that has kept the disks. The system on them keeps its key.
func (w World) Replace(old, board groups.MAC, seen *MachineBasis) error {
	m, fresh := w.machine(old), w.machine(board)
	if err := w.checkSeen(&m, seen); err != nil {
		return err
	}
	switch {
	case m.MAC == fresh.MAC:
		return refuse("%s and %s are one machine already; give the old mainboard's MAC address, and then the new one's",
			old, board)
	case !m.provisioned():
		return refuse("%s has no system on record, so there is nothing to move; give its group the new address", old)
	case fresh.provisioned() || fresh.Seen.Installing && fresh.reprovisioned() || fresh.Install.Blank != "":
		return refuse("%s has a system of its own on record, or is being installed; "+
			"if that system is gone, first run pilotlight forget %[1]s", board)
	}
	former := m.MAC
	w.emitTo(former, "replaced", "its record has moved to the mainboard "+string(board))
	w.Changes.DeleteMachine(former)
	w.Changes.DeleteMachine(fresh.MAC)
	m.MAC, m.Addresses = w.Address(&fresh), nil
	m.Node.Labels = withHardwareOf(m.Node.Labels, fresh.Seen)
	m.Seen.Labels = withHardwareOf(m.Seen.Labels, fresh.Seen)
	m.Seen.UUID, m.Seen.Serial, m.Seen.Firmware = fresh.Seen.UUID, fresh.Seen.Serial, fresh.Seen.Firmware
	m.Group, m.Node.Turn = FormerGroup{}, m.Node.Turn+1
	w.moveReferences(former, m.MAC)
	if m.Bound != "" && fresh.Seen.Labels != nil { // its group may now select the new board's serial
		m.Bound = ""
		w.bind(&m, w.nodePlan(&m))
	}
	w.emit(&m, "replaced", "it has the disks and the record of %s, under which its earlier events are", former)
	w.replaceTPM(&m, &fresh)
	w.put(m)
	return nil
}

// withHardwareOf keeps the MAC, which is in the node's credential.
func withHardwareOf(labels groups.Labels, board Seen) groups.Labels {
	labels = maps.Clone(labels)
	for _, key := range []string{"uuid", "serial", "maker", "model"} {
		if labels[key] != "" && board.Labels[key] != "" {
			labels[key] = board.Labels[key]
		}
	}
	return labels
}

func (w World) emitTo(record groups.MAC, kind, message string) {
	w.Changes.Emit(Event{Time: w.Now, Kind: kind, Machine: record, Message: message, Actor: w.Actor})
}

// Undo is what a reprovision has replaced, for as long as the machine has not acted on it.
type Undo struct {
	Machine Machine `json:"machine"`
	// Grant is that of the machine's gate, which a reset changes and a rename does not.
	Grant string `json:"grant,omitempty"`
}

func (u *Undo) inventories() []string {
	if u == nil {
		return nil
	}
	return u.Machine.Node.Inventories
}

// undoOf returns what cancels a new attempt. A cancel must leave no earlier reprovision in force.
func (v View) undoOf(old Machine) *Undo {
	if old.reprovisioned() {
		return old.Undo
	}
	old.Undo, old.Roll, old.Hardware = nil, Roll{}, nil
	return &Undo{old, v.Records.Gate(old.Node.Gate).grant()}
}

// hasActed reports whether the machine may have begun to replace its system.
func (m *Machine) hasActed() bool {
	return m.provisioned() || m.Forgotten != "" || m.Claim.Ticket != "" ||
		m.Seen.Installing || m.Seen.Served || m.Seen.Reached.place() >= GotScript.place()
}

// CancelReprovision takes a machine back to the attempt that it had, if it has not acted on the new one.
func (w World) CancelReprovision(mac groups.MAC, seen *MachineBasis) error {
	m := w.machine(mac)
	if err := w.checkSeen(&m, seen); err != nil {
		return err
	}
	switch {
	case !m.reprovisioned():
		return refuse("%s has no reprovision in force, so there is nothing to cancel", mac)
	case m.hasActed():
		return refuse("%s has begun to boot for attempt %d, and its disk may be overwritten already; "+
			"to stop it, power it off", mac, m.Attempt)
	case m.Undo == nil:
		return refuse("the attempt that %s had before is not on record; to keep its system, keep it from booting "+
			"from the network", mac)
	}
	old := m.Undo.Machine
	old.MAC, old.Addresses, old.Cause, old.PastCauses = m.MAC, m.Addresses, "", m.pastCauses()
	old.Told, old.Hardware, old.Pin = m.Told, m.Hardware, m.Pin
	if w.calling(&m) == RetiredKey { // its system is alive, and reports again within a minute
		old.Node.ReportedAt = m.Seen.Caller.At
	}
	if node := &old.Node; node.Gate != "" && w.Records.Gate(node.Gate).grant() != m.Undo.Grant {
		gates := w.gates()
		if i := slices.IndexFunc(gates, func(g Gate) bool { return g.grant() == m.Undo.Grant }); i >= 0 {
			node.Gate = gates[i].ID
		} else {
			node.Grant, node.Lapsed, node.Try, node.Rival = "", node.Passed, 0, false
		}
	}
	w.stopRollout(w.rolloutOf(m.Roll), "", Failure{Message: "the reprovision of " + w.nameOf(&m) + " was cancelled"})
	w.cancelPower(&m)
	w.emit(&old, "cancelled", "its reprovision was cancelled, and it is back in attempt %d", old.Attempt)
	w.put(old)
	return nil
}
