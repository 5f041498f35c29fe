package lifecycle_test

import (
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// maxRounds is several times what the slowest history needs.
const maxRounds = 60

// settle ends the faults and finishes the definitions. Every machine must then
// become ready, with no help but that which help gives.
func (h *history) settle() {
	h.note("the faults stop")
	h.lossy, h.failing, h.slow, h.limited = 0, 0, 0, h.everything
	h.apply(h.story.finished[h.at])
	for range maxRounds {
		h.world.Now = h.world.Now.Add(5 * time.Second)
		if len(h.wire) > 0 {
			h.deliver(h.wire[0])
			h.wire = h.wire[1:]
		}
		h.help()
		done := len(h.wire) == 0
		for i := range h.nodes {
			n, system := &h.nodes[i], &h.oracle.machines[i].system
			gate := h.edition.groups[i].gate
			if !system.ready || system.lapsed && gate != noGate || system.key != n.disk.key || gate != noGate && gate != system.passedGate {
				done = false
				h.endUnit(n)
				h.step(n)
			}
		}
		if done || h.failure != "" {
			break
		}
	}
	h.judgeEnd()
	h.seen.addIf(h.seen[helpRelease]+h.seen[helpReprovision]+h.seen[helpReboot] == 0, unaided)
}

func (h *history) judgeEnd() {
	for i, s := range h.world.Machines(h.nodes[0].mac, h.nodes[1].mac, h.nodes[2].mac, h.nodes[3].mac) {
		if s.Stage != lifecycle.Ready || h.oracle.machines[i].system.key != h.nodes[i].disk.key {
			h.breach("stuck: node%d is %s; waiting: %q; problem: %q", i, s.Stage, s.Waiting, s.Problem)
		}
	}
	for id := control; id < gateIDs; id++ {
		if len(h.edition.snapshot.Waiting(id.String())) == 0 {
			continue
		}
		if s := h.world.Bootstrap(id.String()); s.State != lifecycle.GateReady || !h.oracle.gates[id].succeeded {
			h.breach("stuck: %s %s", id, s.Summary)
		}
	}
}

// help is all that an operator ever has to do. Each case comes of an operator's
// own doing, a lost key or an old agent, and none of a crash or a lost message.
func (h *history) help() {
	for id := control; id < gateIDs; id++ {
		// The holder was reprovisioned, or moved to another bootstrap.
		if holder := h.oracle.gates[id].holder; holder != (runner{}) && (holder != h.oracle.runner(holder.machine) || !h.edition.names(holder.machine, id)) {
			h.release(id)
			h.seen[helpRelease]++
		}
	}
	for i := range h.nodes {
		n, account, group := &h.nodes[i], &h.oracle.machines[i], h.edition.groups[i]
		enrolled := n.disk.key != "" && n.disk.key == account.system.key
		switch passed := account.system.passedGate; {
		case n.disk.key != "" && n.disk.attempt != account.attempt && !enrolled:
			h.crash(n, true) // the second half of a reprovision
		case enrolled && h.records.Machine(n.mac).Node.Lacks != "", // as its problem says
			enrolled && passed != noGate && group.gate != noGate && (group.gate != passed || account.system.lapsed), // moved after its bootstrap
			!enrolled && h.enrolledUnder(n) != "" && h.enrolledUnder(n) != groups.ReleaseAlways:                     // its disk was wiped
			h.reprovision(n)
			h.seen[helpReprovision]++
		case n.disk.key != "" && !enrolled && n.disk.ticket == "" && group.release != groups.ReleaseAlways:
			h.crash(n, true) // its group became stricter as it booted
			h.seen[helpReboot]++
		case h.needsApproval(n):
			h.approve(n)
		}
	}
}

func (h *history) enrolledUnder(n *node) groups.Release {
	if m := h.records.Machine(n.mac); m != nil {
		return m.Node.Release
	}
	return ""
}

// needsApproval is true if the group asks for it, if the group has become
// stricter since the node enrolled, or if a stranger claimed the config first.
func (h *history) needsApproval(n *node) bool {
	account, policy := &h.oracle.machines[n.index], h.edition.groups[n.index].release
	switch {
	case policy == groups.ReleaseAlways:
		return false
	case n.disk.key == "":
		return !account.approved && (policy == groups.ReleaseApproved || account.claimant == addressOf(fleet))
	case n.disk.key != account.system.key:
		return false
	}
	under := h.enrolledUnder(n)
	return under != policy && under != groups.ReleaseApproved
}
