package lifecycle_test

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func macOf(i int) groups.MAC       { return groups.MAC("52:54:00:00:00:0" + strconv.Itoa(i)) }
func labelsOf(i int) groups.Labels { return groups.Labels{"mac": string(macOf(i))} }
func addressOf(i int) netip.Addr   { return netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + i)}) }

// node is a simulated machine. It does what the scripts in ignition/node/bin do,
// and keeps its state where they keep it.
type node struct {
	index  int
	mac    groups.MAC
	labels groups.Labels
	off    bool
	disk   disk
	run    runFolder
	agent  agent
}

// disk survives a reboot, unless the machine has none.
type disk struct {
	// key is empty until Ignition has run, which it did in attempt.
	key, ticket        string
	attempt            int
	enrolled, finished bool
	succeeded          string
	// can is what the agent that Ignition wrote says it can do. It is nil for the first version's.
	can lifecycle.Capabilities
	// file is the version of the bundle's file, and laid that of the last whole layout.
	file, laid   int
	laidRevision string
}

// runFolder survives a restart of the agent.
type runFolder struct {
	grant string
	gate  gateID
	// active is the unit itself. The agent finds out later that it has ended.
	active, stopping bool
	// layout is the revision that the step's unit is laying out. The first version has no such unit.
	layout string
}

type agent struct {
	turn   uint64
	probed bool
	// awaited is an answer that is still on its way.
	awaited *lifecycle.Answer
}

// request is an enrolment or a report on the wire.
type request struct {
	node      int
	key       string
	enrolment *lifecycle.Enrolment
	report    lifecycle.Report

	// For the oracle alone: the order of sending, and the version that was
	// truly and wholly on disk, if one was measured.
	serial, proves int
}

// step is one round of the agent's loop, or a try at booting.
func (h *history) step(n *node) {
	switch answer := n.agent.awaited; {
	case n.off:
		h.note("node%d powers on", n.index)
		n.off = false
	case n.disk.key == "":
		h.ignite(n)
	case answer != nil:
		h.note("node%d gets its late answer", n.index)
		n.agent.awaited = nil
		h.obey(n, *answer)
	case n.disk.enrolled || h.enrol(n):
		h.report(n)
	}
}

func (h *history) ignite(n *node) {
	group := h.edition.groups[n.index]
	if group.deleted {
		return
	}
	ticket := ""
	if group.release != groups.ReleaseAlways {
		ticket = h.claim(n, addressOf(n.index))
		if ticket == "" {
			return
		}
		if h.chance(h.lossy) {
			if h.chance(50) {
				h.ignitionFails(n, addressOf(n.index))
			}
			return
		}
	}
	h.serial++
	n.disk = disk{
		key: "key" + strconv.Itoa(h.serial), ticket: ticket, attempt: h.oracle.machines[n.index].attempt,
		file: group.version, laid: group.version, laidRevision: h.edition.snapshot.Match(n.labels).Manifest.Revision(),
	}
	n.disk.can = pick(h.rng, nil, nil, nil, h.everything, h.everything, h.everything, h.everything, h.limited)
	h.note("node%d boots afresh, with %s and v%d, and can %v", n.index, n.disk.key, group.version, n.disk.can)
}

// without returns the capabilities of an agent that lacks some actions. Such an agent stands to
// this server as today's agents will to one with further actions.
func without(lacks ...lifecycle.Action) lifecycle.Capabilities {
	return slices.DeleteFunc(lifecycle.Actions(), func(a lifecycle.Action) bool { return slices.Contains(lacks, a) })
}

// An enrolment may be repeated at any later time. But it is never first heard
// late, which would take a connection that outlives the boot that opened it.
func (h *history) enrol(n *node) bool {
	if h.chance(h.lossy) {
		return false
	}
	r := request{node: n.index, key: n.disk.key,
		enrolment: &lifecycle.Enrolment{Labels: n.labels, Ticket: n.disk.ticket, Key: n.disk.key, From: addressOf(n.index)}}
	_, ok := h.deliver(r)
	if ok && h.chance(2*h.lossy) {
		h.wire = append(h.wire, r)
	}
	n.disk.enrolled = ok && !h.chance(h.lossy)
	return n.disk.enrolled
}

func (h *history) writeReport(n *node) request {
	if !n.run.active {
		n.run = runFolder{layout: n.run.layout}
	}
	if n.run.layout != "" && !h.chance(h.slow) {
		h.repair(n, n.run.layout)
		n.run.layout = ""
	}
	h.serial++
	r := request{node: n.index, key: n.disk.key, serial: h.serial, report: lifecycle.Report{
		Turn: n.agent.turn, From: addressOf(n.index), Laid: n.disk.laidRevision,
		Running: n.run.grant, Succeeded: n.disk.succeeded, Probed: n.agent.probed, Can: n.disk.can,
	}}
	if n.run.layout != "" {
		r.report.Busy = "placing its files"
	} else if n.run.grant == "" && !n.disk.finished {
		r.report.Measured, r.report.Measurements = true, h.measurements[n.disk.file]
		if n.disk.file == n.disk.laid {
			r.proves = n.disk.file
		}
	}
	return r
}

func (h *history) report(n *node) {
	r := h.writeReport(n)
	const lost, delayed, repeated, answerLost, answerLate, intact = 0, 1, 2, 3, 4, 5
	fate := intact
	if h.chance(3 * h.lossy) {
		fate = h.rng.IntN(intact)
	}
	if fate == delayed || fate == repeated {
		h.wire = append(h.wire, r)
	}
	if fate == lost || fate == delayed {
		h.note("node%d gives up on report #%d", n.index, r.serial)
		return
	}
	switch answer, ok := h.deliver(r); {
	case !ok:
	case fate == answerLost:
		h.note("  the answer is lost")
		h.seen.addIf(answer.Action == lifecycle.Run, grantLost)
	case fate == answerLate:
		h.note("  the answer is delayed")
		late := answer
		n.agent.awaited = &late
	default:
		h.obey(n, answer)
	}
}

func (h *history) obey(n *node, answer lifecycle.Answer) {
	n.agent.turn = answer.Turn
	if answer.Stage != "" {
		n.agent.probed = false
		n.disk.finished = answer.Stage == lifecycle.Bootstrapped || answer.Stage == lifecycle.Ready
	}
	switch answer.Action {
	case lifecycle.Repair:
		if n.disk.can == nil {
			h.repair(n, answer.Revision)
		} else if n.run.layout == "" {
			n.run.layout = answer.Revision
		}
	case lifecycle.Run:
		if n.disk.succeeded != answer.Grant && !h.chance(h.lossy) { // it may be backing off
			n.run = runFolder{grant: answer.Grant, gate: gateNamed(answer.Bootstrap.ID), active: true}
		}
	case lifecycle.Stop:
		n.run.stopping = true
	case lifecycle.Probe:
		n.agent.probed = !h.chance(h.failing)
	case lifecycle.Join, lifecycle.Collect, lifecycle.TakeTurn:
		h.breach("node%d is told to %s, and no bootstrap has a join or outputs", n.index, answer.Action)
	case lifecycle.Again, lifecycle.Wait, lifecycle.Watch:
	}
}

func (h *history) repair(n *node, revision string) {
	plan, _ := h.world.Entitlement(n.mac, n.disk.key)
	if plan == nil || plan.Manifest.Revision() != revision {
		return
	}
	version := h.edition.groups[n.index].version
	n.disk.file, n.disk.laid, n.disk.laidRevision = version, 0, ""
	if h.chance(h.failing) {
		h.note("node%d places v%d, and its layout fails after that", n.index, version)
		return
	}
	h.note("node%d lays out v%d", n.index, version)
	n.disk.laid, n.disk.laidRevision = version, revision
	h.seen[repaired]++
}

// endUnit ends a running bootstrap. Its hook puts a success on disk, with or
// without an agent.
func (h *history) endUnit(n *node) {
	if !n.run.active {
		return
	}
	n.run.active = false
	if h.chance(h.failing) || n.run.stopping && h.chance(70) {
		h.note("node%d's bootstrap ends in failure", n.index)
		return
	}
	h.note("node%d's bootstrap succeeds", n.index)
	n.disk.succeeded = n.run.grant
}

// crash cuts a node's power. With wipe, it boots from the network next.
func (h *history) crash(n *node, wipe bool) {
	h.note("node%d loses power (wiped: %t)", n.index, wipe)
	h.seen.addIf(n.run.active, crashedRunning)
	n.off, n.run, n.agent = true, runFolder{}, agent{}
	if wipe {
		n.disk = disk{}
	}
}
