package lifecycle_test

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// oracle keeps its own account of what was said and done, and judges every
// answer and every record by the gate's rules. It calls nothing in the package.
//
//  1. A gate opens only on enough current, recent proof, and after its "after".
//  2. A bootstrap that runs once has one holder, on record before it is told.
//  3. The grant stays with its holder until an operator takes it.
//  4. After a success nothing runs again until a reset.
//  5. A run that was not granted is neither let go on nor believed.
//  6. An agent is asked only for what it can do, and what it lacks is shown as a problem.
//  7. A bootstrap's record follows a rename, and no other edit.
type oracle struct {
	machines [fleet]machineAccount
	gates    [gateIDs]gateAccount
}

type machineAccount struct {
	attempt  int
	claimant netip.Addr
	approved bool
	system   systemAccount
}

// systemAccount is about the one system that is enrolled.
type systemAccount struct {
	key     string
	serial  int
	heardAt time.Time
	// proved is the version that it showed at provedAt.
	proved   int
	provedAt time.Time
	// grant is the latest that it was sent, for gate.
	grant string
	gate  gateID

	succeeded, probed bool
	// passed and ready follow the record, each change having been judged.
	passed, ready bool
	passedGate    gateID
	// lapsed is true if its gate was reset after it had passed and left.
	lapsed bool
}

type gateAccount struct {
	opened, each, succeeded bool
	holder                  runner
	released                bool
	// grant is what it has handed out, and void what it did before a reset.
	grant string
	void  []string
	// roster has the members that it had when it succeeded, if it runs once.
	roster [fleet]bool
}

// runner is a machine in an attempt. Its zero value is no one.
type runner struct{ machine, attempt int }

func (o *oracle) runner(i int) runner { return runner{i, o.machines[i].attempt} }

func (o *oracle) hasGrant(i int, id gateID) bool {
	if system := &o.machines[i].system; o.gates[id].each {
		return system.gate == id && !system.succeeded
	}
	return o.gates[id].holder == o.runner(i)
}

func (h *history) lately(at time.Time) bool {
	return !at.After(h.world.Now) && !at.Add(time.Minute).Before(h.world.Now)
}

func (h *history) judgeRelease(i int, to netip.Addr) {
	m := &h.oracle.machines[i]
	if h.edition.groups[i].release == groups.ReleaseAlways {
		return
	}
	if m.claimant.IsValid() && m.claimant != to || h.edition.groups[i].release == groups.ReleaseApproved && !m.approved {
		h.breach("secrets: node%d's config went to %s", i, to)
	}
	m.claimant = to
}

func (h *history) judgeEnrolment(r request) {
	m := &h.oracle.machines[r.node]
	if m.system.key == r.key {
		return
	}
	if h.enrolledKeys[r.key] {
		h.breach("replay: %s, of an earlier boot or attempt, enrolled again", r.key)
	}
	h.enrolledKeys[r.key] = true
	h.seen.addIf(m.system.key != "", enrolledAgain)
	m.system = systemAccount{key: r.key}
}

func (h *history) judgeReport(r request, answer lifecycle.Answer) {
	o, i := &h.oracle, r.node
	system := &o.machines[i].system
	if r.key != system.key || r.serial <= system.serial {
		h.breach("replay: report #%d is a repeat, was overtaken or has an old key, and was accepted", r.serial)
	}
	if uint32(answer.Turn) != uint32(r.report.Turn) { // one that changed nothing overtakes no other
		system.serial = r.serial
	}
	system.heardAt, system.probed = h.world.Now, r.report.Probed
	switch {
	case r.report.Running == "":
		system.proved, system.provedAt = r.proves, h.world.Now
	case r.report.Running == system.grant:
		system.provedAt = h.world.Now // it does not measure while it runs
	}

	if gate := &o.gates[system.gate]; system.grant != "" && r.report.Succeeded == system.grant && !system.succeeded {
		h.seen.addIf(!o.hasGrant(i, system.gate) && !gate.succeeded, succeededAfterRelease)
		h.seen.addIf(h.edition.bootstraps[system.gate].deleted, succeededUndefined)
		if !gate.succeeded && !gate.each {
			for j := range gate.roster {
				gate.roster[j] = h.gateOf(j) == system.gate || h.edition.names(j, system.gate)
			}
		}
		system.succeeded, gate.succeeded, gate.holder = true, true, runner{}
	}
	if r.report.Running != "" && r.report.Running != r.report.Succeeded {
		h.judgeRunning(i, r.report.Running == system.grant && o.hasGrant(i, system.gate), answer.Action)
	}
	switch {
	case answer.Action == lifecycle.Run:
		h.judgeGrant(r, answer)
	case answer.Grant != "":
		h.breach("rule 5: a grant came with %q", answer.Action)
	case answer.Action == lifecycle.Repair && system.passed && system.passedGate != noGate:
		h.breach("hands off: node%d is to repair its files after its bootstrap", i)
	}
}

func (h *history) judgeCapabilities(r request, answer lifecycle.Answer) {
	can, mac := r.report.Can, h.nodes[r.node].mac
	if can == nil {
		can = lifecycle.Capabilities{"again", "repair", "wait", "run", "watch", "stop", "probe"}
		h.seen[firstVersionReported]++
	}
	h.seen.addIf(r.report.Busy != "", reportedInMidStep)
	lacks := h.records.Machine(mac).Node.Lacks
	switch {
	case !slices.Contains(can, answer.Action):
		h.breach("rule 6: node%d was told to %s, and can only %v", r.node, answer.Action, can)
	case lacks == "" || answer.Stage == "":
	case slices.Contains(can, lacks) || !strings.Contains(h.world.Machines(mac)[0].Problem, "pilotlight reprovision"):
		h.breach("rule 6: node%d is said to lack %s, wrongly or with no remedy", r.node, lacks)
	default:
		h.seen[lackedAnAction]++
	}
}

func (h *history) judgeRunning(i int, granted bool, action lifecycle.Action) {
	switch gate := h.oracle.gates[h.oracle.machines[i].system.gate]; {
	case granted && action != lifecycle.Watch:
		h.breach("rule 3: the holder, node%d, was told to %s in mid-run", i, action)
	case granted:
	case action == lifecycle.Stop:
		h.seen[stopped]++
	case gate.succeeded && !gate.each:
		h.breach("rule 4: node%d is left running a bootstrap that has succeeded", i)
	default:
		h.breach("rule 5: node%d runs with no grant, and was not stopped", i)
	}
}

func (h *history) judgeGrant(r request, answer lifecycle.Answer) {
	o, i, id := &h.oracle, r.node, gateNamed(answer.Bootstrap.ID)
	gate, system, definition := &o.gates[id], &o.machines[i].system, h.edition.bootstraps[id]
	if !gate.opened {
		gate.opened, gate.each = true, definition.each
	}
	again := o.hasGrant(i, id)
	switch proofs := h.proofs(id, again); {
	case gate.succeeded && !gate.each || system.succeeded:
		h.breach("rule 4: %s was granted to node%d after its success", id, i)
	case slices.Contains(gate.void, answer.Grant):
		h.breach("rule 5: %s has a grant from before its reset, so an old run would count", id)
	case !gate.each && !again && gate.holder != runner{}:
		h.breach("rule 2: %s was granted to node%d while node%d holds it", id, i, gate.holder.machine)
	case !h.edition.names(i, id) || r.proves != h.edition.groups[i].version:
		h.breach("rule 1: %s was granted to node%d, which has not just proved its files", id, i)
	case proofs < definition.members:
		h.breach("rule 1: %s opened on %d proofs of %d", id, proofs, definition.members)
	case definition.after && h.readyMembers(control) < h.edition.bootstraps[control].members:
		h.breach("rule 1: %s opened before control was ready", id)
	}
	if !gate.each {
		h.judgeRivals(i, id)
		gate.holder = o.runner(i)
	}
	system.grant, system.gate, gate.grant = answer.Grant, id, answer.Grant
	h.seen.addIf(again, grantedAgain)
	h.seen.addIf(!again && gate.each, grantedEach)
	h.seen.addIf(!again && !gate.each, grantedOnce)
	h.seen.addIf(!again && gate.released, grantedAfterRelease)
	h.seen.addIf(!again && definition.after, grantedAfterAnother)
}

// judgeRivals looks at the machines themselves. Two may run at once only if an
// operator took the grant from one that can no longer be heard.
func (h *history) judgeRivals(i int, id gateID) {
	for j := range h.nodes {
		n, system := &h.nodes[j], &h.oracle.machines[j].system
		starting := n.agent.awaited != nil && n.agent.awaited.Action == lifecycle.Run && gateNamed(n.agent.awaited.Bootstrap.ID) == id
		if j != i && (starting || n.run.active && n.run.gate == id) && n.disk.key == system.key && h.lately(system.heardAt) {
			h.breach("rule 2: %s was granted to node%d while node%d still runs it", id, i, j)
		}
	}
}

// proofs counts the members that vouch for a gate. One that has run its own
// share does for good; and a holder's second run does not need recent ones.
func (h *history) proofs(id gateID, again bool) (count int) {
	for i := range h.nodes {
		system := &h.oracle.machines[i].system
		current := system.proved == h.edition.groups[i].version
		if h.edition.names(i, id) && (system.succeeded && system.gate == id || current && (again || h.lately(system.provedAt))) {
			count++
		}
	}
	return count
}

func (h *history) readyMembers(id gateID) (count int) {
	for i := range h.nodes {
		if system := &h.oracle.machines[i].system; h.edition.names(i, id) && system.ready && system.passedGate == id && !system.lapsed {
			count++
		}
	}
	return count
}

// judgeRecords compares what would be durable with the oracle's account.
func (h *history) judgeRecords() {
	for id := control; id < gateIDs; id++ {
		record, gate := h.records.Gate(id.String()), &h.oracle.gates[id]
		holder := lifecycle.Runner{At: record.Holder.At}
		if gate.holder != (runner{}) {
			holder.MAC, holder.Attempt = h.nodes[gate.holder.machine].mac, gate.holder.attempt
		}
		switch succeeded := record.Success.MAC != ""; {
		case succeeded && !gate.succeeded:
			h.breach("rule 5: %s is recorded as a success that no one with a grant reported", id)
		case !succeeded && gate.succeeded:
			h.breach("rule 4: the success of %s is not on record", id)
		case record.Holder != holder:
			h.breach("rules 2 and 3: the holder of %s is %+v on record, and should be %+v", id, record.Holder, holder)
		}
	}
	for i := range h.nodes {
		if record := h.records.Machine(h.nodes[i].mac); record != nil {
			h.judgeProgress(i, &record.Node)
		}
	}
}

func (h *history) judgeProgress(i int, record *lifecycle.Node) {
	system, id := &h.oracle.machines[i].system, gateNamed(record.Gate)
	if record.Passed && (!system.passed || system.passedGate != id) {
		gate := h.oracle.gates[id]
		own := system.succeeded && system.gate == id
		inherited := id == noGate || gate.succeeded && !gate.each
		if !own && !(inherited && h.edition.names(i, id) && system.proved == h.edition.groups[i].version) {
			h.breach("stages: node%d passed %q without its files or without a success", i, id)
		}
	}
	if definition := h.edition.bootstraps[id]; record.Ready && !system.ready {
		if !record.Passed || definition.deleted || definition.probe && !system.probed {
			h.breach("stages: node%d is ready without its bootstrap or its probe", i)
		}
	}
	if system.passed && system.passedGate != noGate && (!record.Passed || id != system.passedGate) {
		h.breach("rule 4: node%d is back before %s, with no reset", i, system.passedGate)
	}
	system.passed, system.ready, system.passedGate = record.Passed, record.Ready, noGate
	if record.Passed {
		system.passedGate = id
	}
}

// gateOf returns the gate that a machine is at or past.
func (h *history) gateOf(i int) gateID {
	if m := h.records.Machine(h.nodes[i].mac); m != nil {
		return gateNamed(m.Node.Gate)
	}
	return noGate
}

// followRename moves the account of a bootstrap that an edit has just removed, if its members are
// now the majority of another at which nothing has happened. The records must then agree.
func (h *history) followRename(from, to gateID) {
	o, named, moved := &h.oracle, 0, 0
	for i := range h.nodes {
		at := h.gateOf(i)
		if at == to {
			return
		}
		if h.edition.names(i, to) {
			named++
			if at == from && !o.machines[i].system.lapsed || at == noGate && o.gates[from].roster[i] {
				moved++
			}
		}
	}
	if o.gates[to].opened || 2*moved <= named {
		return
	}
	h.note("that renames %s to %s", from, to)
	h.seen[renamed]++
	account := o.gates[from]
	// What was void under the new name stays so, except the grant that a rename back brings along.
	stale := slices.DeleteFunc(slices.Clone(o.gates[to].void), func(g string) bool { return g == account.grant })
	account.void = slices.Concat(account.void, stale)
	o.gates[to], o.gates[from] = account, gateAccount{void: append(o.gates[from].void, account.grant)}
	for i := range h.nodes {
		system := &o.machines[i].system
		for _, id := range []*gateID{&system.gate, &system.passedGate, &h.nodes[i].run.gate} {
			if *id == from {
				*id = to
			}
		}
		// An answer that is still on its way starts the same run.
		if late := h.nodes[i].agent.awaited; late != nil && late.Bootstrap != nil && gateNamed(late.Bootstrap.ID) == from {
			late.Bootstrap = new(*late.Bootstrap)
			late.Bootstrap.ID = to.String()
		}
	}
}

func (o *oracle) reprovision(i int) {
	o.machines[i] = machineAccount{attempt: o.machines[i].attempt + 1}
}

// reset forgets a gate's run, and all that the given members had shown.
func (o *oracle) reset(id gateID, members []int) {
	o.gates[id] = gateAccount{void: append(o.gates[id].void, o.gates[id].grant)}
	for _, i := range members {
		old := o.machines[i].system
		o.machines[i].system = systemAccount{key: old.key, serial: old.serial, heardAt: old.heardAt}
	}
	for i := range o.machines {
		if system := &o.machines[i].system; system.gate == id {
			system.grant, system.gate, system.succeeded = "", noGate, false
		}
	}
}
