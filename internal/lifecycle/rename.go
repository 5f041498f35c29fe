package lifecycle

import (
	"fmt"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// FollowRenames moves the record of each bootstrap that has just been renamed: its
// definition has gone, and its members are now most of another that has no record. If they are
// not at that moment, it was deleted, and a later bootstrap of theirs is a new one.
func (w World) FollowRenames() {
	var changed []Gate
	for gate := range w.Records.Gates() {
		if gate.Runs != "" && gate.Deleted != (w.Definitions.Bootstrap(gate.ID) == nil) {
			changed = append(changed, gate)
		}
	}
	for _, gate := range changed {
		if id := w.renamedTo(gate); id != "" {
			w.rename(gate, id)
			continue
		}
		gate.Deleted = !gate.Deleted
		w.Changes.PutGate(gate)
	}
}

func (v View) renamedTo(gate Gate) (id string) {
	if gate.Deleted {
		return "" // it is defined again
	}
	// Members that have yet to enrol, or were reprovisioned, are only in the roster.
	members, moved := v.members(gate.ID), 0
	for mac := range strings.FieldsSeq(gate.Roster) {
		if m := v.machine(groups.MAC(mac)); m.Node.Gate == "" {
			members = append(members, m)
		}
	}
	for _, m := range members {
		switch named := v.finalPlan(&m).gate(); {
		case named == "" || m.Node.Lapsed:
		case id != "" && named != id:
			return ""
		default:
			id = named
			moved++
		}
	}
	if _, waiting := v.Records.Members(id); id == "" || waiting > 0 || v.Records.Gate(id).Runs != "" {
		return ""
	}
	if 2*moved <= len(v.roster(id)) { // a few machines have joined another cluster
		return ""
	}
	return id
}

func (w World) rename(old Gate, id string) {
	renamed := old
	renamed.ID, renamed.Generation, renamed.Inherited = id, w.Records.Gate(id).Generation, old.grant()
	w.Changes.PutGate(renamed)
	w.Changes.PutGate(Gate{ID: old.ID, Generation: old.Generation + 1})
	for _, m := range w.members(old.ID) {
		m.Node.Gate = id
		w.put(m)
	}
	w.emitGate(id, "renamed", fmt.Sprintf("it is bootstrap %q renamed, and has that one's record", old.ID))
}
