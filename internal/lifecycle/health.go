package lifecycle

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Health says how a machine is now, where its stage says how far it came.
type Health string

const (
	Up      Health = "up"
	Silent  Health = "silent"
	Failing Health = "failing"
	// Unknown is a machine with no agent, with the first version's, or whose agent was stopped on purpose.
	Unknown Health = "unknown"
)

// Healths returns every health.
func Healths() []Health { return []Health{Up, Silent, Failing, Unknown} }

const (
	// PulseEvery is the longest that a ready node goes without a report or a pulse.
	PulseEvery = 90 * time.Second
	// SilentAfter leaves a node whose pulse was lost the time to report, even to another replica.
	SilentAfter = PulseEvery + 20*time.Second
	// pulseWithin is how far from its time a pulse counts, which bounds what a replayed one can do.
	pulseWithin = 10 * time.Second
)

func (v View) health(m *Machine) Health {
	switch node := &m.Node; {
	case node.Agent == "" || node.Stopped:
		return Unknown
	case !node.SilentSince.IsZero() || v.overdue(m):
		return Silent
	case node.Unhealthy.Message != "":
		return Failing
	}
	return Up
}

// Healthy reports whether a machine is known to be up. After a start of the server, its health may
// still be only the last that was known.
func (v View) Healthy(mac groups.MAC) bool {
	m := v.machine(mac)
	return v.health(&m) == Up && (!m.Node.Ready || v.whyDown(&m, time.Time{}) == "")
}

// HealthCheck is the scripts that a ready node repeats. Its verdict names ID, so a new script, or a
// rollout's turn, voids the verdict before it.
type HealthCheck struct {
	ID      string
	Scripts []string
}

func (v View) healthCheck(m *Machine) (c HealthCheck) {
	b := v.Definitions.Bootstrap(m.Node.Gate)
	if b == nil || !m.Node.Ready || m.Roll.changesFiles() {
		return c
	}
	if m.Node.Unready {
		c.Scripts = nonEmpty(b.Ready)
	}
	if c.Scripts = append(c.Scripts, nonEmpty(b.Health)...); len(c.Scripts) > 0 {
		c.ID = shortHash(strconv.Itoa(m.Node.Rolls) + "\x00" + strings.Join(c.Scripts, "\x00"))
	}
	return c
}

// awaitsVerdict reports whether the machine has a check that it has neither passed nor failed.
func (v View) awaitsVerdict(m *Machine) bool {
	return m.Node.Agent != "" && m.Node.Unhealthy.Message == "" && m.Node.Healthy != v.healthCheck(m).ID
}

// noteHealth records only a change of the verdict. A machine that is failing stays so until a check passes.
func (w World) noteHealth(m *Machine, r Report) {
	node, id := &m.Node, w.healthCheck(m).ID
	away, was := node.Stopped || !node.SilentSince.IsZero(), node.Unhealthy.Message
	node.Stopped, node.SilentSince, node.Healthy = false, time.Time{}, ""
	switch {
	case m.Roll.changesFiles(), id != "" && r.Checked != id:
	case id == "" || r.Unhealthy.Message == "":
		node.Healthy, node.Unhealthy, node.Unready = id, Failure{}, false
	case r.Unhealthy.Message != was:
		node.Unhealthy = r.Unhealthy
	}
	switch is := node.Unhealthy.Message; {
	case node.Agent == "":
	case is != "" && (away || was == ""):
		w.emitHealth(m, Failing, "problem", node.Unhealthy.String())
	case is == "" && (away || was != ""):
		w.emitHealth(m, Up, "up", "it is up again")
	}
}

func (w World) emitHealth(m *Machine, health Health, kind, message string) {
	e := w.eventOf(m, kind, message)
	e.Health = health
	w.Changes.Emit(e)
}

// Stop records that a node's agent was stopped on purpose, while its system goes on.
func (w World) Stop(mac groups.MAC, key string) error {
	m, err := w.byKey(mac, key)
	if err == nil && !m.Node.Stopped {
		m.Node.Stopped, m.Node.SilentSince = true, time.Time{}
		m.Node.Turn++ // a report in flight was made before the stop
		w.emitHealth(&m, Unknown, "stopped", "its agent was stopped, so its health is unknown")
		w.put(m)
	}
	return err
}

// HasGoneSilent reports whether a machine is silent, and no event has said so.
func (v View) HasGoneSilent(m *Machine) bool {
	return m.Node.SilentSince.IsZero() && v.health(m) == Silent
}

// healthProblem is for a machine that is ready.
func (v View) healthProblem(m *Machine) string {
	if v.health(m) != Silent {
		return ""
	}
	return fmt.Sprintf("%s; if it is gone for good, run pilotlight forget %s", v.silence(m), v.Address(m))
}

// Pulse is a sign of life that costs no TLS handshake. A node gets its pulses in an answer, and sends each
// once, at its time, in the clear. Nobody else can make one, and an old one proves nothing.
type Pulse struct {
	At    int64
	Proof string
}

// pulse covers all that would have the node do something else than wait.
func (v View) pulse(m *Machine, at int64) Pulse {
	b := v.Definitions.Bootstrap(m.Node.Gate)
	return Pulse{at, shortHash(fmt.Sprint(m.Node.Key, " ", m.Node.Turn, " ", at, " ", v.healthCheck(m).ID,
		b.NeedsMembers(), v.NextServer))}
}

// Pulses returns a node's next few pulses.
func (v View) Pulses(mac groups.MAC, key string, count int) (pulses []Pulse) {
	m, err := v.byKey(mac, key)
	for i := 1; i <= count && err == nil && m.Node.Agent != ""; i++ {
		pulses = append(pulses, v.pulse(&m, v.Now.Add(time.Duration(i)*PulseEvery).Unix()))
	}
	return pulses
}

// TakesPulse reports whether a pulse stands for a report from the record's node. If not, the node is to report.
func (v View) TakesPulse(record groups.MAC, p Pulse) bool {
	m := v.Records.Machine(record)
	if m == nil || !m.Node.Ready || m.Node.Stopped || m.Node.Unheard || !m.Node.SilentSince.IsZero() {
		return false
	}
	return v.Now.Sub(time.Unix(p.At, 0)).Abs() <= pulseWithin && sameSecret(p.Proof, v.pulse(m, p.At).Proof) &&
		v.urgency(m) == Idle
}

// noteSystem keeps what the node says of its system.
func (m *Machine) noteSystem(r Report) {
	node := &m.Node
	if r.BootID != node.BootID && !m.installed() { // it got its kernel from the network, at this boot too
		node.Origin.Boot = cmp.Or(m.Seen.System.Boot, node.Origin.Boot)
	}
	node.Agent, node.OS, node.Kernel, node.BootID = ShortRevision(r.Agent), r.OS, r.Kernel, r.BootID
}
