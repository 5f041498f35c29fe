package lifecycle_test

import (
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// member is a machine in the model of outputs and joins. It does what agent.sh, join.sh and step.sh do.
type member struct {
	index int
	// off and cutOff both keep it from reporting. One that is cut off goes on running.
	off, cutOff bool
	// broken fails every join and every output.
	broken bool

	// These are on its disk. file is the output that its bundle names.
	key, laid, file   string
	attempt           int
	succeeded, passed string
	// inCluster is the generation of the cluster that it has made or joined, plus one.
	inCluster int

	turn     uint64
	probed   bool
	late     *lifecycle.Answer
	running  string
	deadline time.Time // of a join
	orders   []lifecycle.Order
}

func (m *member) isWorker() bool { return m.index >= controllers }

func (m *member) cutPower() {
	m.off, m.turn, m.probed, m.late, m.running, m.orders = true, 0, false, nil, "", nil
}

func isJoin(grant string) bool { return strings.HasPrefix(grant, "join-") }

func (c *crew) step(m *member) {
	switch {
	case m.off:
		m.off = false
	case m.running != "" && c.chance(40):
		c.endRun(m)
	case m.cutOff:
	case m.key == "":
		c.serial++
		key := "key" + strconv.Itoa(c.serial)
		ticket := c.Claim(labelsOf(m.index), trusted(addressOf(m.index)), "ticket"+key).Ticket
		if c.Enrol(lifecycle.Enrolment{Labels: labelsOf(m.index), Ticket: ticket, Key: key, From: addressOf(m.index)}) == nil {
			m.key, m.attempt = key, c.records.Machine(macOf(m.index)).Attempt
		}
	case m.late != nil:
		answer := *m.late
		m.late = nil
		c.obey(m, answer)
	case len(m.orders) > 0 && c.chance(70):
		c.makeOutput(m)
	default:
		c.report(m)
	}
}

func (c *crew) endRun(m *member) {
	grant := m.running
	m.running = ""
	if c.chance(c.failing) || m.broken && isJoin(grant) {
		c.note("node%d's %.9s fails", m.index, grant)
		c.reach(isJoin(grant), "failed a join")
		return
	}
	c.note("node%d's %.9s succeeds", m.index, grant)
	m.succeeded, m.inCluster = grant, c.generations[grant]+1
}

func (c *crew) makeOutput(m *member) {
	order := m.orders[0]
	m.orders = m.orders[1:]
	if c.chance(c.failing) || m.broken && c.collected() {
		c.reach(true, "failed to make an output")
		return
	}
	c.serial++
	made := value{text: order.Name + strconv.Itoa(c.serial), serial: c.serial, at: c.Now, generation: m.inCluster - 1}
	delivery := lifecycle.Delivery{
		MAC: macOf(m.index), Key: m.key, Name: order.Name, Ticket: order.Ticket, Value: assets.NewBlob([]byte(made.text)),
	}
	c.send(func() {
		err := c.Deliver(delivery)
		c.note("node%d delivers %s: error %v", m.index, made.text, err)
		c.judgeDelivery(order.Name, made, err)
	})
}

// send loses a request, delays it, repeats it, or hands it over.
func (c *crew) send(request func()) {
	if c.chance(c.lossy) {
		c.wire = append(c.wire, request)
	}
	if !c.chance(c.lossy) {
		request()
	}
}

func (c *crew) report(m *member) {
	r := lifecycle.Report{
		Turn: m.turn, From: addressOf(m.index), Can: lifecycle.Actions(), Laid: m.laid,
		Running: m.running, Succeeded: m.succeeded, Passed: m.passed, Probed: m.probed,
	}
	if len(m.orders) > 0 {
		r.Busy = "making an output"
	} else if m.running == "" && m.passed == "" {
		r.Measured = true
		if m.file != "" {
			r.Measurements = keyOnDisk(m.file)
		}
	}
	key, file, waiting := m.key, m.file, true
	c.send(func() {
		answer, err := c.Report(macOf(m.index), key, r)
		c.note("node%d reports (running %.9q, succeeded %.9q, busy %t, in time %t): %s, stage %q, error %v",
			m.index, r.Running, r.Succeeded, r.Busy != "", waiting, answer.Action, answer.Stage, err)
		if err != nil {
			return
		}
		c.judgeAnswer(m, r, file, answer)
		switch {
		case !waiting || c.chance(c.lossy):
		case c.chance(c.lossy):
			m.late = &answer
		default:
			c.obey(m, answer)
		}
	})
	waiting = false
}

func (c *crew) obey(m *member, answer lifecycle.Answer) {
	m.turn = answer.Turn
	if answer.Stage != "" {
		m.probed, m.passed = false, answer.Passed
	}
	idle := len(m.orders) == 0
	switch answer.Action {
	case lifecycle.Repair:
		c.repair(m, answer.Revision)
	case lifecycle.Run, lifecycle.Join:
		if idle && m.succeeded != answer.Grant && !c.chance(c.lossy) { // it may be backing off
			m.running, m.deadline = answer.Grant, c.Now.Add(lifecycle.JoinLimit)
		}
	case lifecycle.Collect:
		if idle {
			m.orders = answer.Wanted
		}
	case lifecycle.Stop:
		m.running = ""
	case lifecycle.Probe:
		m.probed = idle && !c.chance(c.failing)
	case lifecycle.TakeTurn:
		c.breach("node%d gets a turn, and there is no rollout", m.index)
	case lifecycle.Again, lifecycle.Wait, lifecycle.Watch:
	}
}

func (c *crew) repair(m *member, revision string) {
	manifest, _ := c.Fetchable(macOf(m.index), m.key, revision)
	if manifest == nil || manifest.Revision() != revision {
		return
	}
	for blob := range manifest.Blobs() {
		data, _ := blob.Small()
		m.file = string(data)
	}
	m.laid = revision
}

// pass lets time go by. A node gives up on an answer after a while, and stops a join at its limit.
func (c *crew) pass(d time.Duration) {
	c.Now = c.Now.Add(d)
	for i := range c.members {
		m := &c.members[i]
		if d > 40*time.Second {
			m.late = nil
		}
		if isJoin(m.running) && c.Now.After(m.deadline) {
			m.running = ""
		}
	}
}
