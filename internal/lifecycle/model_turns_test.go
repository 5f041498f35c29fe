package lifecycle_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// keeper is a machine in the model of rollouts. It does what agent.sh, turn.sh, rollout.sh and health.sh do.
type keeper struct {
	index int
	// One that is cut off goes on with its turn. One that is sick fails its health command.
	off, cutOff, sick bool

	// These are on its disk.
	key, laid, text   string
	attempt, kernel   int
	succeeded, passed string
	roll              keeperTurn
	rebooted          string

	turn, boots    uint64
	probed         bool
	late           *lifecycle.Answer
	check, checked string
	failedCheck    bool

	// The oracle's own: when a report of its last got through, and what the reports have shown.
	heard           time.Time
	ready, saidSick bool
	currentCheck    string
	// taken is the max-unavailable of the rollout by whose doing it is down, or zero.
	taken int
}

// keeperTurn is the folder of a turn.
type keeperTurn struct {
	lifecycle.RollOrder
	fetched string
	outcome lifecycle.RollOutcome
	failure string
}

func (m *keeper) cutPower() {
	m.off, m.probed, m.late, m.check, m.checked = true, false, nil, "", ""
	m.boots++
}

func (k *keep) step(m *keeper) {
	switch {
	case m.off:
	case m.late != nil:
		answer := *m.late
		m.late = nil
		k.obey(m, answer)
	case m.roll.Ticket != "" && m.roll.outcome == "" && k.chance(60):
		k.work(m)
	case m.check != "" && (m.checked != m.check || m.failedCheck != m.sick) && k.chance(70):
		m.checked, m.failedCheck = m.check, m.sick
	case m.cutOff:
	case m.key == "":
		k.enrol(m)
	default:
		k.report(m)
	}
}

func (k *keep) enrol(m *keeper) {
	k.serial++
	key, labels, from := "key"+strconv.Itoa(k.serial), labelsOf(m.index), addressOf(m.index)
	k.See(lifecycle.Sighting{MAC: macOf(m.index), Step: lifecycle.StepScript, Plan: k.Definitions.Match(labels), Address: from})
	ticket := k.Claim(labels, trusted(from), "ticket"+key).Ticket
	if k.Enrol(lifecycle.Enrolment{Labels: labels, Ticket: ticket, Key: key, From: from}) == nil {
		m.key, m.attempt, m.kernel = key, k.records.Machine(macOf(m.index)).Attempt, k.now.kernel
	}
}

// work takes a turn through its next phase.
func (k *keep) work(m *keeper) {
	t := &m.roll
	switch {
	case t.Update == "" && k.chance(k.failing):
		t.outcome, t.failure, m.taken = lifecycle.RollUntouched, "its drain failed", 0
	case t.Update == "":
		t.outcome = lifecycle.RollDone
	case t.fetched == "" && m.cutOff:
	case t.fetched == "":
		if t.fetched = k.fetch(m, t.Revision); t.fetched == "" {
			t.outcome, t.failure, m.taken = lifecycle.RollUntouched, "Pilotlight no longer gives it its files", 0
		} else if t.fetched != k.promised[t.Ticket] {
			k.breach("rule 4: node%d got %q, and its rollout began with %q", m.index, t.fetched, k.promised[t.Ticket])
		}
		k.reach(t.fetched != "" && t.fetched != secret(k.now.files), "delivered files that had been edited since")
	case t.failure != "":
		t.outcome, m.taken = lifecycle.RollUndone, 0
		if k.chance(k.failing) {
			t.outcome, m.sick = lifecycle.RollUnready, true
		}
		k.reach(true, "put a machine's files back")
	case t.fetched == secret(brokenFiles) || k.chance(k.failing):
		t.failure = "its probe failed"
	default:
		t.outcome, m.text, m.laid, m.taken = lifecycle.RollDone, t.fetched, t.Revision, 0
	}
	k.note("node%d's turn has %q, outcome %q, failure %q", m.index, t.fetched, t.outcome, t.failure)
}

// fetch returns the text of the one file in a revision, or "" if the node may not have it.
func (k *keep) fetch(m *keeper, revision string) string {
	manifest, _ := k.Fetchable(macOf(m.index), m.key, revision)
	if manifest == nil || manifest.Revision() != revision {
		return ""
	}
	data, _ := slices.Collect(manifest.Blobs())[0].Small()
	return string(data)
}

func (m *keeper) state() lifecycle.Report {
	r := lifecycle.Report{
		Turn: m.turn, From: addressOf(m.index), Can: lifecycle.Actions(), Laid: m.laid, Succeeded: m.succeeded,
		Passed: m.passed, Probed: m.probed, Agent: keptAgent, BootID: strconv.FormatUint(m.boots, 10), Checked: m.checked,
		Roll: lifecycle.RollReport{Ticket: m.roll.Ticket, Outcome: m.roll.outcome, Failure: lifecycle.Failure{Message: m.roll.failure}},
	}
	if m.checked != "" && m.failedCheck {
		r.Unhealthy.Message = "its health command fails"
	}
	switch {
	case m.roll.outcome == lifecycle.RollDone:
		r.Roll.Placed = keyOnDisk(m.text)
	case m.roll.Ticket != "" && m.roll.outcome == "":
		r.Busy = "in its turn"
	case m.passed == "":
		r.Measured, r.Measurements = true, keyOnDisk(m.text)
	}
	return r
}

// report loses a request or its answer, delays one, repeats one, or hands it over.
func (k *keep) report(m *keeper) {
	r, key, waiting := m.state(), m.key, true
	request := func() {
		attempt, before := k.records.Machine(macOf(m.index)).Attempt, k.look()
		answer, err := k.Report(macOf(m.index), key, r)
		k.note("node%d reports (turn %.4q %q, check %.4q %q, in time %t): %s, stage %q, error %v", m.index,
			r.Roll.Ticket, r.Roll.Outcome, r.Checked, r.Unhealthy.Message, waiting, answer.Action, answer.Stage, err)
		if k.records.Machine(macOf(m.index)).Attempt != attempt {
			k.judgeRebuild(m, before)
		}
		if err != nil {
			if order := k.Replaced(macOf(m.index), key); waiting && order != nil && order.Reboot != m.rebooted {
				k.note("node%d reboots into the network", m.index)
				*m = keeper{index: m.index, taken: m.taken, boots: m.boots + 1}
			}
			return
		}
		k.judgeAnswer(m, r, answer, before)
		switch {
		case !waiting || k.chance(k.lossy):
		case k.chance(k.lossy):
			m.late = &answer
		default:
			k.obey(m, answer)
		}
	}
	if k.chance(k.lossy) {
		k.wire = append(k.wire, request)
	}
	if !k.chance(k.lossy) {
		request()
	}
	waiting = false
}

func (k *keep) obey(m *keeper, answer lifecycle.Answer) {
	m.turn = answer.Turn
	if answer.Stage != "" {
		m.probed, m.passed, m.check = false, answer.Passed, answer.Check.ID
	}
	if m.roll.outcome != "" && answer.Ended == m.roll.Ticket {
		m.roll, m.taken = keeperTurn{}, 0
	}
	switch answer.Action {
	case lifecycle.Repair:
		if text := k.fetch(m, answer.Revision); text != "" {
			m.text, m.laid = text, answer.Revision
		}
	case lifecycle.Run, lifecycle.Join:
		m.succeeded = answer.Grant
	case lifecycle.Probe:
		m.probed = !m.sick && m.text != secret(brokenFiles)
	case lifecycle.TakeTurn:
		m.roll, m.taken = keeperTurn{RollOrder: answer.Roll}, k.limits[answer.Roll.Ticket]
	case lifecycle.Again, lifecycle.Wait, lifecycle.Watch, lifecycle.Stop, lifecycle.Collect:
	}
}
