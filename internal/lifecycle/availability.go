package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// This file decides whether a rollout may take one more machine down. A machine counts as up only on evidence.

// Reasons for which a machine does not count as up, and that end by themselves.
const (
	inTurn     = "has its turn"
	unheard    = "has yet to report"
	notChecked = "has yet to pass its health command"
)

// whyDown says why a machine does not count as up, or returns "". It must have reported since the time.
func (v View) whyDown(m *Machine, since time.Time) string {
	node := &m.Node
	heard, _ := v.Records.LastReport(m)
	switch {
	case node.Stopped:
		return "has a stopped agent"
	case v.health(m) == Silent:
		return "is silent"
	case m.Roll.Ticket != "":
		return inTurn
	case !node.Ready || node.Lapsed:
		return "is not ready"
	case node.Unhealthy.Message != "":
		return "is failing"
	case node.Agent == "" && v.overdue(m):
		return "is not reporting"
	case !v.within(heard, SilentAfter) || heard.Before(since):
		return unheard
	case v.awaitsVerdict(m):
		return notChecked
	}
	return ""
}

// knownDown reports whether a machine that reports is not serving.
func (m *Machine) knownDown() bool { return !m.Node.Ready || m.Node.Unhealthy.Message != "" }

// hasComeUp reports whether the machine is missed when it is down. One that is still on its first way up is not.
func (m *Machine) hasComeUp() bool { return m.Node.Passed || m.Attempt > 1 }

// freshSince returns the time since which each member must have reported. So a machine that lost its power
// a moment ago holds a small rollout, long before it is silent.
func (v View) freshSince(r Rollout) time.Time {
	if !v.isSmall(r) {
		return time.Time{}
	}
	if v.Now.Sub(r.Changed).Abs() < recentWithin { // it may be by another replica's clock
		return r.Changed
	}
	return v.Now.Add(-recentWithin)
}

// Obstacle says why a machine may not be taken down. Passing is true if that ends by itself.
type Obstacle struct {
	Why     string
	Passing bool
}

// pool counts some machines, apart from the one that is to be taken.
type pool struct {
	up, down int
	// reasons has one for each of the first few that are down, and lasting counts those that need an operator.
	reasons []string
	lasting int
}

func (p *pool) add(name func() string, why string) {
	p.down++
	if why != inTurn && why != unheard && why != notChecked {
		p.lasting++
	}
	if len(p.reasons) < 8 {
		p.reasons = append(p.reasons, name()+" "+why)
	}
}

func (p pool) exceeds(r Rollout) Obstacle {
	if p.down < r.MaxUnavailable {
		return Obstacle{}
	}
	why := fmt.Sprintf("%s, and max-unavailable is %d", listOf(p.reasons, p.down), r.MaxUnavailable)
	return Obstacle{why, p.lasting < r.MaxUnavailable}
}

// floor is how many of a bootstrap's members must stay up. A cluster must outlive the reprovision of a member.
func (v View) floor(b *Bootstrap, reprovision bool) int {
	if reprovision && v.Records.Gate(b.ID).runs(b) == RunsOnce {
		return max(b.MinReady, 1)
	}
	return b.MinReady
}

// obstacle counts the rollout's members, and then those of the machine's bootstrap, which may have other profiles.
func (v View) obstacle(r Rollout, m *Machine) Obstacle {
	binding, b := v.Records.Binding(r.Key()), v.Definitions.Bootstrap(m.Node.Gate)
	own := crowd{"", slices.Values(binding.Members), func(other *Machine, up bool) bool {
		return binding.hasMember(other.MAC) && (other.provisioned() || other.Attempt > 1) && (up || v.inScope(other, r.Scope))
	}}
	if o := v.count(r, own, m).exceeds(r); o.Why != "" || b == nil {
		return o
	}
	roster := func(yield func(groups.MAC) bool) {
		v.rosterRecords(b.ID)(func(other *Machine) bool { return yield(other.MAC) })
	}
	isMember := func(other *Machine, _ bool) bool { return other.hasComeUp() && v.belongs(other, b.ID) }
	p := v.count(r, crowd{b.ID, roster, isMember}, m)
	for p.up+p.down+1 < b.Members {
		p.add(func() string { return fmt.Sprintf("one of the %d members of bootstrap %q", b.Members, b.ID) }, "is missing")
	}
	if o := p.exceeds(r); o.Why != "" {
		return o
	}
	// To change the files of a member that is down takes nothing away, and may be what brings it back.
	if floor := v.floor(b, r.Reprovision); p.up < floor && (r.Reprovision || !m.knownDown()) {
		why := fmt.Sprintf("bootstrap %q must keep %d members up, and would have %d%s",
			b.ID, floor, p.up, prefixed(": ", listOf(p.reasons, p.down)))
		return Obstacle{why, p.up+p.down-p.lasting >= floor}
	}
	return Obstacle{}
}

func (v View) inScope(m *Machine, s Scope) bool {
	if s.Profile == "" {
		return v.belongs(m, s.Bootstrap)
	}
	plan := v.finalPlan(m)
	return plan != nil && plan.Profile.ID == s.Profile
}

// nameOf returns "group (MAC)", or only the MAC.
func (v View) nameOf(m *Machine) string {
	group := m.Node.Group
	if plan := v.finalPlan(m); plan != nil {
		group = plan.Group.ID
	}
	return Name(group, v.Address(m))
}

// Name returns a machine's name for messages: "group (MAC)", or only the MAC.
func Name(group string, mac groups.MAC) string {
	if group == "" {
		return string(mac)
	}
	return fmt.Sprintf("%s (%s)", group, mac)
}

// Urgency says how soon a ready node is to report again.
type Urgency int

const (
	Idle Urgency = iota
	// Watched is a node that a rollout needs to know is up.
	Watched
	// Soon is one whose turn, or whose first verdict, someone may be waiting for.
	Soon
)

func (v View) urgency(m *Machine) (u Urgency) {
	if m.Roll.Ticket != "" || v.awaitsVerdict(m) {
		return Soon
	}
	for r := range v.Records.Rollouts() {
		if r.State != RolloutRunning {
			continue
		}
		b := v.Records.Binding(r.Key())
		if slices.Contains(r.Next, m.MAC) {
			return Soon
		}
		counted := b.hasMember(m.MAC) || slices.Contains(b.Gates, m.Node.Gate)
		if counted && (b.Small || m.Node.Agent == "") { // which sends no pulses
			u = Watched
		}
	}
	return u
}
