package lifecycle_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// The model of accidents has machines with disks, beside a group that would install any machine.

const rackSize = 3

// A machine begins with NICs 0 and 1. A new mainboard brings NIC 2 and keeps NIC 1, and a new
// chassis around the old disks has only NIC 3.
func nicOf(machine, nic int) groups.MAC {
	return groups.MAC(fmt.Sprintf("52:54:00:00:0%d:0%d", nic, machine))
}

// naming is how a machine's group names it.
type naming int

const (
	asBuilt naming = iota
	swapped
	newBoard
	vanished
	namings
)

type rackEdition struct {
	names   [rackSize]naming
	members int
}

// rackEditions links each edition once.
type rackEditions map[rackEdition]*definitions.Snapshot

func (all rackEditions) snapshot(t *testing.T, e rackEdition) *definitions.Snapshot {
	if all[e] != nil {
		return all[e]
	}
	d := newDraft()
	d.Profiles["node"] = &profiles.Profile{ID: "node"}
	d.Profiles["install"] = &profiles.Profile{ID: "install", Installer: "installer.service"}
	d.Groups["any"] = &groups.Group{ID: "any", Profile: "install"}
	d.Bootstraps["control"] = &lifecycle.Bootstrap{ID: "control", Members: e.members, Command: "apply"}
	for i, name := range e.names {
		if name == vanished {
			continue
		}
		nics, id := [...][2]int{asBuilt: {0, 1}, swapped: {1, 0}, newBoard: {2, 1}}[name], "node"+strconv.Itoa(i)
		d.Groups[id] = &groups.Group{
			ID: id, Selector: installedLabels(nicOf(i, nics[0])), Aliases: []string{string(nicOf(i, nics[1]))}, Profile: "node", Bootstrap: "control",
		}
	}
	all[e] = link(t, d)
	return all[e]
}

func installedLabels(mac groups.MAC) groups.Labels {
	return groups.Labels{"mac": string(mac), "os": "installed"}
}

type contents int

const (
	blank contents = iota
	halfWritten
	whole
)

type power int

const (
	off power = iota
	guarding
	installing
	up
)

// server is a machine of the rack. It does what guard.sh, hook.sh and agent.sh do.
type server struct {
	index, nic int
	power      power
	disk       contents
	// system is nil unless the disk is whole and one of our installers wrote it.
	system *system
	// The installer that is booted trusts authority, and reports in attempt.
	authority, attempt int
	// allowedBy counts the reprovisions that there had been when it began to write.
	allowedBy int
	turn      uint64
	running   string
}

type system struct {
	mac               groups.MAC
	authority         int
	key, ticket       string
	enrolled          bool
	succeeded, passed string

	// The rest is the oracle's. A witness knows of a success. It has testified if it has reported
	// since, and is shown if it has reported at all, both to the current records. It is
	// awaited if it knew before a restore.
	witness, testified, shown, awaited bool
	// witnessed is the grant of that success.
	witnessed string
}

func (m *server) mac() groups.MAC { return nicOf(m.index, m.nic) }

func (m *server) claimant() lifecycle.Claimant {
	return lifecycle.Claimant{Address: addressOf(m.index), Hardware: m.mac()}
}

func (m *server) cutPower() { m.power, m.turn, m.running = off, 0, "" }

func (r *rack) step(m *server) {
	switch m.power {
	case off:
		r.netboot(m)
	case guarding:
		r.guard(m)
	case installing:
		r.finishInstall(m)
	case up:
		r.runSystem(m)
	}
}

func (r *rack) netboot(m *server) {
	labels := groups.Labels{}.WithMAC(m.mac())
	switch plan := r.Definitions.Match(labels); {
	case r.OnDisk(m.mac(), plan):
		if m.system != nil {
			m.power = up
		}
	case r.FallbackProblem(m.mac(), plan) == "":
		r.See(lifecycle.Sighting{MAC: m.mac(), Step: lifecycle.StepScript, Plan: plan, Labels: labels, Message: "served"})
		m.power, m.authority = guarding, r.authority
	}
	r.note("node%d boots from %s, and is in state %d", m.index, m.mac(), m.power)
}

func (r *rack) guard(m *server) {
	if m.authority != r.authority {
		m.cutPower()
		return
	}
	survey := lifecycle.Survey{Labels: groups.Labels{}.WithMAC(m.mac()), Profile: "install", Disks: "one", From: m.claimant()}
	if m.disk != blank && r.without != diskGuard {
		survey.Found = "an EFI system partition"
	}
	permit, err := r.Guard(survey)
	r.note("node%d's guard finds %q: %+v, error %v", m.index, survey.Found, permit, err)
	if err != nil || permit.Refusal != "" {
		r.reached["kept a system from an installer"] = true
		if r.rng.IntN(2) == 0 {
			m.cutPower()
		}
		return
	}
	r.judgeOverwrite(m)
	m.power, m.attempt, m.disk, m.system, m.allowedBy = installing, permit.Attempt, halfWritten, nil, r.reprovisions[m.index]
}

func (r *rack) finishInstall(m *server) {
	if m.authority == r.authority { // or else it cannot report, and never boots what it wrote
		err := r.Installed(m.mac(), m.attempt, lifecycle.Failure{})
		r.note("node%d is installed: error %v", m.index, err)
		m.disk, m.system, r.spent[m.index] = whole, &system{mac: m.mac(), authority: r.authority}, m.allowedBy
	}
	m.cutPower()
}

func (r *rack) runSystem(m *server) {
	s := m.system
	if m.running != "" && r.rng.IntN(2) == 0 {
		r.note("node%d's bootstrap succeeds", m.index)
		s.succeeded, s.witnessed, m.running = m.running, m.running, ""
		s.witness, s.testified, s.awaited = !r.resetSince[m.index], false, false
		return
	}
	switch {
	case s.authority != r.authority:
	case s.key == "":
		r.serial++
		s.ticket = r.Claim(installedLabels(s.mac), m.claimant(), "ticket"+strconv.Itoa(r.serial)).Ticket
		if s.ticket != "" {
			s.key = "key" + strconv.Itoa(r.serial)
		}
	case !s.enrolled:
		s.enrolled = r.Enrol(lifecycle.Enrolment{Labels: installedLabels(s.mac), Ticket: s.ticket, Key: s.key, From: addressOf(m.index)}) == nil
	default:
		r.report(m)
	}
}

func (r *rack) report(m *server) {
	s := m.system
	report := lifecycle.Report{
		Turn: m.turn, From: addressOf(m.index), Laid: r.revision, Running: m.running, Succeeded: s.succeeded, Passed: s.passed,
		Measured: m.running == "" && s.passed == "",
	}
	if m.index > 0 { // the first machine has the first version's agent
		report.Can = without()
		if report.Measured && r.rng.IntN(4) == 0 {
			report.Measured, report.Busy = false, "measuring its files"
		}
	}
	if r.without == membersReport && s.witness && r.Bootstrap("control").Success.MAC == "" && r.rewinds > 0 {
		report.Succeeded, report.Passed, report.Measured = "", "", true
	}
	answer, err := r.Report(s.mac, s.key, report)
	r.note("node%d reports %+v: %s, stage %q, error %v", m.index, report, answer.Action, answer.Stage, err)
	if errors.Is(err, lifecycle.ErrUnknownKey) {
		r.NoteStray(lifecycle.Stray{MAC: s.mac, Key: s.key, From: m.claimant()})
		// The server can tell whose system it is only by the machine's group.
		if r.Definitions.Primary(s.mac) != "" && r.Definitions.Primary(s.mac) == r.Definitions.Primary(m.mac()) {
			s.shown, s.testified = true, s.witness
			r.reached["heard a system that was not on record"] = true
		}
		return
	}
	m.turn = answer.Turn
	if answer.Stage == "" {
		return
	}
	s.shown, s.testified = true, s.witness
	if answer.Stage.Reached(lifecycle.Bootstrapped) {
		if s.passed == "" && answer.Passed != "" {
			s.passed, s.witnessed, s.witness, s.testified = answer.Passed, answer.Passed, true, true
		}
	} else {
		s.passed = ""
	}
	switch answer.Action {
	case lifecycle.Run:
		if s.succeeded != answer.Grant {
			r.judgeRun(m, answer.Grant)
			m.running, r.resetSince[m.index] = answer.Grant, false
		}
	case lifecycle.Stop:
		m.running = ""
	case lifecycle.Join, lifecycle.Collect, lifecycle.TakeTurn:
		r.breach("node%d is told to %s, and there is no join, output or rollout", m.index, answer.Action)
	case lifecycle.Again, lifecycle.Wait, lifecycle.Repair, lifecycle.Watch, lifecycle.Probe:
	}
}
