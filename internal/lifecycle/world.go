package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// View has the inputs of every query and decision.
type View struct {
	Definitions Definitions
	Records     Reader
	Now         time.Time
	// Listening is when this server could last have missed a report: at its start, or in an outage.
	Listening time.Time
	Host
}

// Host is what decisions need to know of the server that makes them.
type Host struct {
	// Agent is the digest of the agent that it gives to nodes.
	Agent string
	// NextServer is the URL of its TLS listener at the address that it is moving to, if it is.
	NextServer string
	// Listens reports whether a node can still report at a URL. If it is nil, every node can.
	Listens func(url string) bool
}

// World is a View that a decision may change.
type World struct {
	View
	Changes Writer
	// Actor names the operator's token in the events of an operator's action.
	Actor string
}

// ErrRefused is wrapped by the error of a request that the records do not allow. Nothing has changed.
var ErrRefused = errors.New("refused")

type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrRefused }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// emit changes m, which the caller must put afterwards.
func (w World) emit(m *Machine, kind, format string, args ...any) {
	w.Changes.Emit(w.eventOf(m, kind, fmt.Sprintf(format, args...)))
}

func (w World) eventOf(m *Machine, kind, message string) Event {
	e := Event{
		Time: w.Now, Kind: kind, Machine: m.MAC, Attempt: m.Attempt, Bootstrap: m.Node.Gate,
		Message: message, Actor: w.Actor,
	}
	if now := w.stage(m, w.finalPlan(m)); now != m.Told.Stage {
		e.Stage = now
		m.Told = Told{Stage: now}
	}
	return e
}

// nodePlan returns the plan of an enrolled machine, or nil if its group is gone.
// It follows a renamed group, but never falls to a catch-all or an installer.
func (v View) nodePlan(m *Machine) *Plan {
	plan := v.match(m, m.Node.Labels)
	if plan == nil || plan.Group.ID != m.Node.Group && (!m.owns(plan) || !plan.Managed()) ||
		v.bindingProblem(m, plan) != "" {
		return nil
	}
	return plan
}

// finalPlan returns the plan under which the machine ends up, as far as is known.
// Before it enrols, that is only for display.
func (v View) finalPlan(m *Machine) *Plan {
	if m.enrolled() {
		return v.nodePlan(m)
	}
	seen := v.match(m, m.Seen.labels())
	if seen != nil && seen.Managed() {
		return seen
	}
	named := v.Definitions.Naming(v.Address(m))
	for _, plan := range named {
		if plan.Managed() {
			return plan
		}
	}
	// Until it has sent its labels, a group that names it may yet win.
	if len(named) > 0 && (seen == nil || m.Seen.Labels == nil && seen.MAC == "" && !seen.Group.Outranks(named[0].Group)) {
		return named[0]
	}
	return seen
}

// labels returns those that the machine has sent, or else those that DHCP has shown.
func (seen *Seen) labels() groups.Labels {
	if seen.Labels != nil || seen.Firmware == "" {
		return seen.Labels
	}
	return FirmwareLabels(seen.Firmware, seen.UUID)
}

// FirmwareLabels returns those of a machine's labels that DHCP shows beside its MAC, spelt as iPXE will spell them.
func FirmwareLabels(firmware, uuid string) groups.Labels {
	arch := map[string]string{"bios": "i386", "uefi": "x86_64", "uefi-arm64": "arm64"}[firmware]
	return groups.Labels{"uuid": uuid, "arch": arch}
}

// hold says why a machine that has no plan is held by the definitions, or returns "".
func (v View) hold(m *Machine) string {
	return v.Definitions.Held(m.Seen.labels().WithMAC(v.Address(m)))
}

// entitled reports whether the way in which a node enrolled is good enough for
// its plan's secrets. An edit can make a group stricter at any time.
func entitled(m *Machine, plan *Plan) bool {
	switch plan.Group.Policy() {
	case groups.ReleaseAlways:
		return true
	case groups.ReleaseOnce:
		return m.Node.Release == groups.ReleaseOnce || m.Node.Release == groups.ReleaseApproved ||
			m.Node.Release == groups.ReleaseTPM
	case groups.ReleaseTPM:
		return m.hasProved(plan)
	case groups.ReleaseApproved:
		return m.Node.Release == groups.ReleaseApproved
	}
	return false
}
