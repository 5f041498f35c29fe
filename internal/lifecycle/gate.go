package lifecycle

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// recentWithin is how long a report counts. A waiting node reports several times as often.
const recentWithin = time.Minute

// recent reports whether the machine has certainly reported within that time.
func (v View) recent(m *Machine) bool {
	earliest, _ := v.Records.LastReport(m)
	return v.within(earliest, recentWithin)
}

// silent reports whether it certainly has not.
func (v View) silent(m *Machine) bool {
	_, latest := v.Records.LastReport(m)
	return !v.within(latest, recentWithin)
}

func (v View) within(t time.Time, limit time.Duration) bool {
	age := v.Now.Sub(t)
	return age >= 0 && age <= limit // a clock set back must not keep a report fresh
}

// grant identifies the permission to run. A reset changes it, which voids any result in flight.
func (g Gate) grant() string {
	if g.Inherited != "" {
		return g.Inherited
	}
	return hashKey(fmt.Sprintf("%d/%s", g.Generation, g.ID))[:24]
}

// runs accepts a nil definition.
func (g Gate) runs(b *Bootstrap) Runs {
	if b == nil {
		return cmp.Or(g.Runs, RunsOnce)
	}
	return cmp.Or(g.Runs, b.Runs, RunsOnce)
}

// done reports whether no machine is to run the bootstrap again.
func (g Gate) done() bool { return g.Runs == RunsOnce && (g.Success.MAC != "" || g.Skipped) }

// hasGrant reports whether the machine has a grant that it has not yet used up.
func (v View) hasGrant(m *Machine) bool {
	gate := v.Records.Gate(m.Node.Gate)
	if gate.Runs == RunsEach {
		return m.Node.Grant == gate.grant() && !m.Node.Passed
	}
	return gate.Holder.is(m) && !v.joinOverdue(gate)
}

// hasOtherGrant reports whether the machine is the holder of a gate that its
// group no longer names. It may have half run it, so it joins no other.
func (v View) hasOtherGrant(m *Machine, plan *Plan) bool {
	return m.Node.Gate != plan.gate() && v.Records.Gate(m.Node.Gate).Holder.is(m)
}

// memberPlan returns the machine's plan, or nil if that does not name the gate in its record.
func (v View) memberPlan(m *Machine) *Plan {
	if plan := v.nodePlan(m); plan.gate() == m.Node.Gate && plan != nil && entitled(m, plan) && !m.Node.Lapsed {
		return plan
	}
	return nil
}

// confirmed reports whether a member's files are, or at its gate were, right.
func (v View) confirmed(m *Machine) bool {
	plan := v.memberPlan(m)
	return plan != nil && (m.Node.Passed || m.Node.Confirmed == plan.Manifest.Revision())
}

// counts reports whether a member helps to open its gate.
func (v View) counts(m *Machine) bool { return (m.Node.Passed || v.recent(m)) && v.confirmed(m) }

// IsReady reports whether what comes after a bootstrap may go on.
func (v View) IsReady(id string) bool {
	switch gate, b := v.Records.Gate(id), v.Definitions.Bootstrap(id); {
	case b == nil || gate.Skipped:
		return b != nil
	case b.MinReady > 0 && gate.WasReady:
		return v.Tally(id).Up >= b.MinReady
	default:
		return v.tallyFor(b).Ready >= b.Members
	}
}

// noteReady records the first time that a bootstrap is ready. The machine's record must be stored.
func (w World) noteReady(b *Bootstrap) {
	if gate := w.Records.Gate(b.ID); !gate.WasReady && w.tallyFor(b).Ready >= b.Members {
		gate.WasReady = true
		w.Changes.PutGate(gate)
	}
}

// awaited returns the first bootstrap that b comes after and that is not ready, or "".
func (v View) awaited(b *Bootstrap) string {
	for _, id := range b.After {
		if !v.IsReady(id) {
			return id
		}
	}
	return ""
}

// checkGate decides whether a member that has just confirmed runs the bootstrap. So a grant is
// only ever sent in answer to its holder's own fresh measurement.
func (w World) checkGate(m *Machine, b *Bootstrap) Action {
	if !w.repeats(*m) {
		w.put(*m) // so that it is counted as it is now
	}
	gate, granted := w.Records.Gate(b.ID), w.hasGrant(m)
	once := gate.runs(b) == RunsOnce
	if !granted && once && gate.Holder.MAC != "" || w.awaited(b) != "" {
		return Wait
	}
	// To run again after a crash, the others' files must still be right, but they need not have reported recently.
	if t := w.tallyFor(b); t.Confirmed < b.Members || !granted && t.Counting < b.Members ||
		once && (w.mustYield(m, gate) || w.doubted(gate) || w.unsettled(b.ID) != "") {
		return Wait
	}
	return Run
}

func (w World) grant(m *Machine, b *Bootstrap) string {
	gate, granted := w.Records.Gate(b.ID), w.hasGrant(m)
	m.Node.Grant, m.Node.Running = gate.grant(), true
	if !granted {
		gate.Runs = gate.runs(b)
		if gate.Runs == RunsOnce {
			gate.Holder = Runner{m.MAC, m.Attempt, w.Now}
		}
		if gate != w.Records.Gate(b.ID) { // which wakes every member
			w.Changes.PutGate(gate)
		}
		w.emit(m, "granted", "granted bootstrap %q", b.ID)
	}
	return m.Node.Grant
}

// unsettled says why some member's files may still be changing at their source, or returns "".
func (v View) unsettled(id string) (why string) {
	for _, plan := range v.Definitions.Waiting(id) {
		why = max(why, v.Records.Unsettled(plan)) // the same one, in whatever order they come
	}
	return why
}

// mustYield reports whether the machine may not start a run yet: a former holder is still
// stopping, or the grant was taken from this one and another member can have it.
func (v View) mustYield(m *Machine, gate Gate) bool {
	taken := gate.Released == m.MAC && gate.Holder.MAC == ""
	members, _ := v.Records.Members(gate.ID)
	for other := range members {
		if other.MAC != m.MAC && (other.Node.Running && !v.silent(other) || taken && v.counts(other)) {
			return true
		}
	}
	return false
}

// succeed records the success of the machine's run, even if the definitions have changed since. If the node
// was once told that it had passed, the records have gone back, and the cluster is past its first outputs.
func (w World) succeed(m *Machine, hadPassed bool) {
	gate, b := w.Records.Gate(m.Node.Gate), w.Definitions.Bootstrap(m.Node.Gate)
	first := gate.Success.MAC == ""
	switch {
	case first && gate.Reported:
		w.emit(m, "succeeded", "it reports that bootstrap %q has succeeded, which was not on record", gate.ID)
	case !first && gate.done() && gate.Success.is(m):
		w.passHolder(m, gate, hadPassed)
		return
	case !first && gate.done() && !gate.Reported && !hadPassed && b != nil && (b.Join != "" || len(b.Outputs) > 0):
		m.Node.Rival = true
		return
	default:
		w.emit(m, "succeeded", "ran bootstrap %q to success", gate.ID)
	}
	if !first {
		w.pass(m)
		return
	}
	gate.Success, gate.Holder = Runner{m.MAC, m.Attempt, w.Now}, Runner{}
	if gate.done() {
		gate.Roster = w.rosterText(gate.ID)
		gate.Collecting = b != nil && len(b.Outputs) > 0 && !hadPassed && !gate.Reported && !gate.Skipped
	}
	w.Changes.PutGate(gate)
	if !gate.Collecting {
		w.pass(m)
		w.passOthers(m, gate)
	}
}

// passOthers passes the members that have nothing to run. That cannot wait for their next report: by then
// the running cluster may have changed their files, which must not be repaired.
func (w World) passOthers(m *Machine, gate Gate) {
	if !gate.done() || gate.joins(w.Definitions.Bootstrap(gate.ID)) {
		return
	}
	for _, other := range w.members(gate.ID) {
		if other.MAC != m.MAC && !other.Node.Passed && !other.Node.Rival && w.confirmed(&other) &&
			w.Records.Unsettled(w.nodePlan(&other)) == "" {
			w.pass(&other)
			w.put(other)
		}
	}
}

// members returns copies of the records of the machines at or past a gate, in order.
func (v View) members(id string) []Machine {
	members, _ := v.Records.Members(id)
	return sorted(members)
}

func compareMACs(a, b *Machine) int { return cmp.Compare(a.MAC, b.MAC) }

func sorted(machines iter.Seq[*Machine]) (copies []Machine) {
	for _, m := range slices.SortedFunc(machines, compareMACs) {
		copies = append(copies, *m)
	}
	return copies
}

// rosterRecords yields the machines at or past a gate, then those expected there, some twice.
func (v View) rosterRecords(id string) iter.Seq[*Machine] {
	return func(yield func(*Machine) bool) {
		members, _ := v.Records.Members(id)
		for m := range members {
			if !yield(m) {
				return
			}
		}
		anyAddress := false
		for _, plan := range v.Definitions.Waiting(id) {
			mac := cmp.Or(plan.MAC, v.BoundTo(plan))
			if mac == "" {
				anyAddress = true
				continue
			}
			m := v.Record(mac)
			if m == nil {
				m = &Machine{MAC: mac, Attempt: 1}
			}
			if m.Node.Gate != id && !yield(m) {
				return
			}
		}
		if !anyAddress {
			return
		}
		for m := range v.Records.All() {
			if !m.enrolled() && (m.installed() || m.unrecorded()) && v.belongs(m, id) && !yield(m) {
				return
			}
		}
	}
}

func (v View) roster(id string) []*Machine {
	same := func(a, b *Machine) bool { return a.MAC == b.MAC && v.Address(a) == v.Address(b) }
	return slices.CompactFunc(slices.SortedFunc(v.rosterRecords(id), compareMACs), same)
}

func (v View) rosterText(id string) string {
	var macs []string
	for _, m := range v.roster(id) {
		macs = append(macs, string(v.Address(m)))
	}
	return strings.Join(macs, " ")
}

// belongs reports whether the machine's group names the bootstrap.
func (v View) belongs(m *Machine, id string) bool {
	if plan := v.finalPlan(m); plan != nil {
		return plan.gate() == id
	}
	return slices.ContainsFunc(v.Definitions.Naming(v.Address(m)), func(p *Plan) bool { return p.gate() == id })
}
