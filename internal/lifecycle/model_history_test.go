package lifecycle_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// history is one run of a server, its machines, their network and an operator.
type history struct {
	*model
	rng     *rand.Rand
	story   *storyline
	at      int // in the storyline
	edition *edition

	world   lifecycle.World
	records records
	nodes   [fleet]node
	// wire has requests that may yet arrive.
	wire   []request
	serial int
	// lossy and failing are the chances, in 100, of a fault in the network and
	// of one in a layout, a bootstrap or a probe.
	lossy, failing int
	// slow is the chance that a layout outlasts a report.
	slow int
	// limited are the capabilities of this history's few agents that may lack an action.
	limited lifecycle.Capabilities

	oracle       oracle
	enrolledKeys map[string]bool
	seen         tally
	failure      string
	// trace is nil unless the history is being told.
	trace []string
}

// model is what all histories share.
type model struct {
	measurements [versions + 1][]assets.Measurement
	nodes        [fleet]node
	faults       []fault
	everything   lifecycle.Capabilities
}

func (h *history) chance(in100 int) bool { return in100 > 0 && h.rng.IntN(100) < in100 }

func (h *history) note(format string, args ...any) {
	if h.trace != nil && h.failure == "" {
		h.trace = append(h.trace, h.world.Now.Format("15:04:05 ")+fmt.Sprintf(format, args...))
	}
}

func (h *history) breach(format string, args ...any) {
	if h.failure == "" {
		h.failure = fmt.Sprintf(format, args...)
	}
}

func (h *history) apply(e *edition) {
	h.note("the definitions are now: %s", e)
	before := h.edition
	h.edition, h.world.Definitions = e, e.snapshot
	for id := control; id < gateIDs; id++ {
		if h.oracle.gates[id].opened && !before.bootstraps[id].deleted && e.bootstraps[id].deleted {
			h.followRename(id, id.other())
		}
	}
	h.world.FollowRenames()
}

func (h *history) claim(n *node, from netip.Addr) (ticket string) {
	h.serial++
	release := h.world.Claim(n.labels, trusted(from), "ticket"+strconv.Itoa(h.serial))
	h.note("%s asks for node%d's sealed config: %s%s", from, n.index, release.Ticket, release.Withheld)
	if release.Plan != nil {
		h.judgeRelease(n.index, from)
	}
	return release.Ticket
}

// ignitionFails has an address report a failure. Only the one that has the secrets can give them up.
func (h *history) ignitionFails(n *node, from netip.Addr) {
	h.note("%s says that node%d's Ignition has failed", from, n.index)
	h.world.See(lifecycle.Sighting{MAC: n.mac, Step: lifecycle.StepIgnition, Address: from,
		IgnitionFailure: lifecycle.IgnitionFailure{Stage: "files"}})
	if m := &h.oracle.machines[n.index]; m.claimant == from && !m.approved && m.system.key == "" {
		m.claimant = netip.Addr{}
	}
}

// deliver hands a request to the server, and has the oracle judge the outcome.
func (h *history) deliver(r request) (answer lifecycle.Answer, ok bool) {
	writes := h.records.writes
	if r.enrolment != nil {
		err := h.world.Enrol(*r.enrolment)
		h.note("node%d enrols %s: error %v", r.node, r.key, err)
		if h.accepted(err, writes) {
			h.judgeEnrolment(r)
		}
		return answer, err == nil
	}
	answer, err := h.world.Report(h.nodes[r.node].mac, r.key, r.report)
	if h.trace != nil {
		h.note("node%d reports #%d (%s, turn %d, proves v%d, running %.4q, succeeded %.4q, probed %t): %s %.4s, stage %q, error %v",
			r.node, r.serial, r.key, r.report.Turn, r.proves, r.report.Running, r.report.Succeeded, r.report.Probed,
			answer.Action, answer.Grant, answer.Stage, err)
	}
	if err == nil {
		h.judgeCapabilities(r, answer)
	}
	switch {
	case !h.accepted(err, writes):
		h.seen[oldKeyRefused]++
	case answer.Stage != "":
		h.judgeReport(r, answer)
		h.judgeRecords()
	case h.records.writes != writes || answer.Action != lifecycle.Again:
		h.breach("replay: report #%d was not accepted, yet had an effect", r.serial)
	default:
		h.seen[replayIgnored]++
	}
	return answer, err == nil
}

// accepted checks that a refusal is of a known kind and has changed nothing.
func (h *history) accepted(err error, writes int) bool {
	known := errors.Is(err, lifecycle.ErrRefused) || errors.Is(err, lifecycle.ErrUnknownKey) || errors.Is(err, lifecycle.ErrBusy)
	if err != nil && (!known || h.records.writes != writes) {
		h.breach("the refusal %q is of an unknown kind, or changed a record", err)
	}
	return err == nil
}

func (h *history) operate(what string, act func() error) bool {
	writes := h.records.writes
	err := act()
	h.note("the operator's %s: error %v", what, err)
	return h.accepted(err, writes)
}

func (h *history) reprovision(n *node) {
	if h.operate("reprovision of "+string(n.mac), func() error { return h.world.Reprovision(n.mac, "", nil) }) {
		h.seen.addIf(h.oracle.hasGrant(n.index, control), holderReprovisioned)
		h.oracle.reprovision(n.index)
	}
}

func (h *history) approve(n *node) {
	if h.operate("approval of "+string(n.mac), func() error { return h.world.Approve(n.mac, addressOf(n.index), nil) }) {
		m := &h.oracle.machines[n.index]
		m.approved, m.claimant = true, addressOf(n.index)
	}
}

func (h *history) release(id gateID) {
	gate := &h.oracle.gates[id]
	doubted := h.world.Bootstrap(id.String()).Doubts != nil
	released := h.operate("release of "+id.String(), func() error { return h.world.ReleaseGrant(id.String(), nil) })
	if held := gate.holder != (runner{}); released != (held || doubted) {
		h.breach("rule 3: %s held: %t, but released: %t", id, held, released)
	}
	gate.holder, gate.released = runner{}, gate.released || released
}

// reset takes the machines whose groups name the bootstrap. Those that have left it stay as they are.
func (h *history) reset(id gateID, reprovision bool) {
	var members, left []int
	for i := range h.nodes {
		m := h.records.Machine(h.nodes[i].mac)
		switch atGate := m != nil && m.Node.Gate == id.String(); {
		case h.edition.names(i, id) && (atGate || reprovision):
			members = append(members, i)
		case atGate:
			left = append(left, i)
		}
	}
	what := "reset of " + id.String() + ", reprovision " + strconv.FormatBool(reprovision)
	if !h.operate(what, func() error { return h.world.Reset(id.String(), reprovision, nil) }) {
		return
	}
	h.seen.addIf(h.oracle.gates[id].succeeded, resetAfterSuccess)
	h.oracle.reset(id, members)
	for _, i := range left {
		h.oracle.machines[i].system.lapsed = h.oracle.machines[i].system.passed
	}
	for _, i := range members {
		if reprovision {
			h.oracle.reprovision(i)
		}
	}
}

// fault is something that befalls a history, and one of its nodes.
type fault func(h *history, n *node)

func allFaults() []fault {
	anyGate := func(h *history) gateID { return pick(h.rng, control, control, workers) }
	return []fault{
		(*history).edit, (*history).edit, (*history).edit,
		(*history).moveClock, (*history).moveClock,
		(*history).restartServer, (*history).reprovision, (*history).forge,
		func(h *history, _ *node) { h.release(anyGate(h)) },
		func(h *history, _ *node) { h.release(control) },
		func(h *history, _ *node) { h.reset(anyGate(h), h.chance(25)) },
		func(h *history, n *node) { h.crash(n, h.story.diskless[n.index]) },
		func(h *history, n *node) { h.crash(n, h.story.diskless[n.index] || h.chance(20)) },
		func(h *history, n *node) { h.claim(n, addressOf(fleet)) },
		func(h *history, n *node) { h.ignitionFails(n, addressOf(fleet)) },
		func(h *history, n *node) {
			h.note("node%d's agent restarts", n.index)
			n.agent = agent{}
		},
		func(h *history, n *node) {
			h.note("node%d's file is damaged", n.index)
			n.disk.file = 0
		},
	}
}

func (h *history) edit(*node) {
	if h.at == len(h.story.editions)-1 || h.at > 0 && h.chance(25) {
		h.at--
	} else {
		h.at++
	}
	h.apply(h.story.editions[h.at])
	h.seen.addIf(h.oracle.gates[control].succeeded, editedAfterSuccess)
}

func (h *history) moveClock(*node) {
	h.world.Now = h.world.Now.Add(pick(h.rng, 30*time.Second, 55*time.Second, 2*time.Minute, time.Hour, -5*time.Minute))
	h.note("the clock jumps")
}

func (h *history) restartServer(*node) {
	h.note("the server restarts")
	if err := h.records.restart(); err != nil {
		h.breach("the records do not survive a restart: %v", err)
	}
	for i := range h.nodes {
		h.nodes[i].agent.awaited = nil
	}
	h.seen.addIf(h.oracle.gates[control].holder != runner{}, restartedWhileHeld)
}

// forge has a node report a run under something that the gate never gave.
func (h *history) forge(n *node) {
	if !n.disk.enrolled || n.off || n.run.active || n.agent.awaited != nil || h.oracle.machines[n.index].system.grant != "" {
		return
	}
	r := h.writeReport(n)
	if h.chance(50) {
		r.report.Succeeded = "made-up"
	} else {
		r.report.Running, r.report.Measured, r.report.Measurements, r.proves = "made-up", false, nil, 0
	}
	h.note("node%d is started by hand, with a grant that it made up", n.index)
	answer, _ := h.deliver(r)
	h.seen.addIf(answer.Stage != "", forged)
}

// suffer runs the part of a history in which things go wrong. Each history has
// only a few kinds of fault, so that those come often enough to meet each other.
func (h *history) suffer() {
	var faults [5]fault
	for i := range faults {
		faults[i] = pick(h.rng, h.faults...)
	}
	h.lossy, h.failing = pick(h.rng, 0, 5, 12), pick(h.rng, 0, 20, 50)
	h.slow, h.limited = pick(h.rng, 0, 50), h.everything
	if h.chance(30) {
		h.limited = without(pick(h.rng, lifecycle.Repair, lifecycle.Run, lifecycle.Probe))
	}
	for steps := 15 + h.rng.IntN(60); steps > 0 && h.failure == ""; steps-- {
		h.world.Now = h.world.Now.Add(time.Second)
		n, faulty := &h.nodes[h.rng.IntN(fleet)], 10
		if h.oracle.gates[control].holder != (runner{}) {
			faulty = 25 // the most is at stake
		}
		switch account := &h.oracle.machines[n.index]; {
		case h.chance(faulty):
			pick(h.rng, faults[:]...)(h, n)
			h.judgeRecords()
		case len(h.wire) > 0 && h.chance(10):
			i := h.rng.IntN(len(h.wire))
			h.note("an old request arrives")
			h.deliver(h.wire[i])
			h.wire = slices.Delete(h.wire, i, i+1)
		case n.run.active && h.chance(40):
			h.endUnit(n)
		case n.disk.key != "" && n.disk.attempt != account.attempt && h.chance(50):
			h.crash(n, true)
		case h.needsApproval(n) && h.chance(70):
			h.approve(n)
		default:
			h.step(n)
		}
	}
}
