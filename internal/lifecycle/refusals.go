package lifecycle

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// This file shows on a machine the requests that it was refused.

// maxRefused is how many different refusals a record keeps.
const maxRefused = 8

// Refusal says how much a refused request matters. It is empty for a request that was answered.
type Refusal string

const (
	// Optional is a request for what installers and scripts look for, and do without.
	Optional Refusal = "optional"
	// Unexpected is a problem only while the machine is on its way.
	Unexpected Refusal = "unexpected"
	// Fatal is a request whose client cannot go on, as a loader and Ignition cannot.
	Fatal Refusal = "fatal"
)

// Booting reports whether the machine has made a request of its boot lately.
func (v View) Booting(mac groups.MAC) bool {
	m := v.Record(mac)
	return m != nil && v.within(m.Seen.At, newBootAfter)
}

func (w World) seeRefusal(m Machine, s Sighting) {
	if w.Record(s.MAC) == nil && w.Definitions.Primary(s.MAC) == "" {
		return
	}
	seen, itsOwn := &m.Seen, !s.Guessed || w.Booting(s.MAC)
	onItsWay := !w.stage(&m, w.finalPlan(&m)).Reached(Installed)
	matters := seen.Awaited.has(s.Path) && s.Refusal != Optional || slices.Contains(seen.Awaited.paths(), s.Path) ||
		itsOwn && !m.enrolled() && (s.Refusal == Fatal || s.Refusal == Unexpected && onItsWay)
	// An earlier problem is the likelier cause, and a second must not take turns with it.
	isProblem := matters && (seen.Problem == "" || seen.ProblemStep == StepDHCP || seen.ProblemStep == StepLoader)
	repeated := slices.Contains(seen.Refused, s.Problem)
	crowded := len(seen.Refused) == maxRefused && w.within(seen.RefusedAt, seenEvery)
	if !isProblem && (repeated || crowded) {
		return
	}
	if !repeated {
		seen.Refused, seen.RefusedAt = last(maxRefused, append(slices.Clone(seen.Refused), s.Problem)), w.Now
	}
	if !s.Guessed && !m.enrolled() {
		seen.At, seen.Address = w.Now, s.Address
	}
	kind := "refused"
	if isProblem {
		kind = "problem"
		seen.Problem, seen.ProblemStep, seen.ProblemPath = s.Problem, s.Step, s.Path
	}
	w.emit(&m, kind, "%s", s.Problem)
	w.put(m)
}

// unmatched says why no group matches the request of a machine that has one, or returns "".
func (v View) unmatched(m *Machine, s Sighting) string {
	named := v.Definitions.Naming(v.Address(m))
	plan := v.finalPlan(m)
	switch {
	case len(named) > 0:
		plan = named[0]
	case plan == nil || s.Step == StepScript || s.Step == StepDHCP: // its labels have changed, and it is a stranger now
		return ""
	}
	if s.Step == StepDHCP {
		return fmt.Sprintf("it was made no offer: group %q selects {%s}, and its firmware gives the uuid %s; "+
			"correct the selector", plan.Group.ID, plan.Group.Labels(), s.UUID)
	}
	return fmt.Sprintf("no group matches its request for %s with {%s}, though group %q selects {%s}; "+
		"correct the selector, or the query in its profile", s.Path, s.Labels, plan.Group.ID, plan.Group.Labels())
}

// Caller is a system that calls the TLS listener as the machine, and is turned away.
type Caller struct {
	At      time.Time  `json:"at"`
	Address netip.Addr `json:"address"`
	Why     Rejection  `json:"why"`
}

// Rejection is the reason why a Caller cannot report.
type Rejection string

const (
	// UnknownKey is a key that is not on record.
	UnknownKey Rejection = "unknown-key"
	// RetiredKey is the key of an earlier attempt or boot.
	RetiredKey Rejection = "retired-key"
	// OtherAuthority is a caller that ended its handshake, because it does not trust our certificate.
	OtherAuthority Rejection = "other-authority"
)

// NewCaller returns the Caller to record for a machine, and false if there is nothing new. The key is
// empty for a failed handshake. Anyone can be a Caller, so it permits nothing and forbids nothing.
func (v View) NewCaller(mac groups.MAC, key string, from netip.Addr) (Caller, bool) {
	m, caller := v.machine(mac), Caller{At: v.Now, Address: from, Why: UnknownKey}
	if key == "" {
		caller.Why = OtherAuthority
	} else if slices.Contains(m.Node.Retired, hashKey(key)) {
		caller.Why = RetiredKey
	}
	switch {
	case v.Record(mac) == nil && v.Definitions.Primary(mac) == "":
		return caller, false
	case m.enrolled() && !m.Node.Unheard && !v.silent(&m): // the system on record is alive
		return caller, false
	}
	return caller, !v.within(m.Seen.Caller.At, seenEvery)
}

// SeeCaller records what NewCaller returns.
func (w World) SeeCaller(mac groups.MAC, key string, from netip.Addr) {
	if caller, isNew := w.NewCaller(mac, key, from); isNew {
		m := w.machine(mac)
		was := w.callerProblem(&m)
		m.Seen.Caller = caller
		if problem := w.callerProblem(&m); problem != "" && was == "" {
			w.emit(&m, "problem", "%s", problem)
		}
		w.put(m)
	}
}

// calling returns why a system that still calls is turned away, or "".
func (v View) calling(m *Machine) Rejection {
	c := m.Seen.Caller
	if !v.within(c.At, newBootAfter) || m.Seen.ReachedAt.After(c.At) || v.lastHeard(m).After(c.At) {
		return ""
	}
	return c.Why
}

func (v View) callerProblem(m *Machine) string {
	from := m.Seen.Caller.Address
	switch v.calling(m) {
	case OtherAuthority:
		return fmt.Sprintf("%s ends its TLS handshake, as it trusts another authority than this server's; "+
			"restore the ca.crt and ca.key that it was booted under, or %s", from, v.reprovisionHint(m))
	case UnknownKey:
		if m.Forgotten == "" { // diskProblem says more
			return fmt.Sprintf("a system at %s reports as this machine with a key that is not on record, and gets 401; "+
				"if the records were lost or restored since it enrolled, serve with --boot-network %s, "+
				"so that it is believed and left as it is", from, BootNetworkFor(from))
		}
	case RetiredKey:
	}
	return ""
}

// twinProblem names the other machines that take this one's group, because they have the UUID that it selects.
func (v View) twinProblem(m *Machine, plan *Plan) string {
	if plan == nil || plan.MAC != "" || m.Seen.UUID == "" || !strings.Contains(plan.Group.Labels().String(), m.Seen.UUID) {
		return ""
	}
	var twins []groups.MAC
	for other := range v.Records.WithUUID(m.Seen.UUID) {
		if other.MAC != m.MAC && v.finalPlan(other) == plan {
			twins = append(twins, v.Address(other))
		}
		if len(twins) > 1 { // enough to show it, however large the batch
			break
		}
	}
	if twins == nil {
		return ""
	}
	return fmt.Sprintf("it has the same UUID as %s, so they all take group %q; select each by its mac, "+
		"or if they are one machine's NICs, select one and list the others in aliases", list(twins), plan.Group.ID)
}
