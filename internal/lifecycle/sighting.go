package lifecycle

import (
	"cmp"
	"maps"
	"net/netip"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Step is a kind of request that a machine makes as it boots.
type Step string

// The steps, in the order in which a machine takes them.
const (
	StepDHCP   Step = "dhcp"
	StepLoader Step = "loader"
	StepScript Step = "script"
	// StepImage is a request for a kernel, or for another of the assets or images.
	StepImage  Step = "image"
	StepConfig Step = "config"
	// StepTemplate is a request for /generic, /cloud or /metadata.
	StepTemplate Step = "template"
	StepGuard    Step = "guard"
	StepEnrol    Step = "enrol"
	// StepDownload is a node's request for a bundle's file that has a URL.
	StepDownload Step = "download"
)

// Sighting is one request that the server saw.
type Sighting struct {
	MAC  groups.MAC
	Step Step
	// Plan is what the machine was served, or nil if it was served nothing.
	Plan *Plan
	// Message says what it was answered. It is empty if there was no answer.
	Message string
	Problem string
	// Reached is how far the answer brings the machine, where Step and Plan do not say.
	Reached Milestone

	Address  netip.Addr
	Firmware string
	UUID     string
	Labels   groups.Labels
}

func (s Sighting) milestone() Milestone {
	switch {
	case s.Plan != nil && s.Step == StepScript:
		return GotScript
	case s.Plan != nil && s.Step == StepConfig:
		return GotConfig
	}
	return s.Reached
}

// seenEvery is how often a request that changes nothing is recorded.
const seenEvery = 30 * time.Second

// See records a sighting. It never moves a machine backwards.
func (w World) See(s Sighting) {
	m := w.machine(s.MAC)
	before := m.Seen
	// These requests carry no MAC, only an address, so they count only at their place in a boot.
	if s.Step == StepLoader && before.Reached == "" || s.Step == StepImage && before.Reached != GotScript {
		return
	}
	seen := &m.Seen
	seen.reach(s.milestone(), w.Now)
	seen.At, seen.Step = w.Now, s.Step
	seen.Address = cmp.Or(s.Address, seen.Address)
	seen.Firmware = cmp.Or(s.Firmware, seen.Firmware)
	seen.UUID = cmp.Or(s.UUID, s.Labels["uuid"], seen.UUID)
	seen.Booting = seen.Booting || s.Message != ""
	// The labels of the last config are those of the system that stays.
	if s.Labels != nil && (!seen.Served || s.Step == StepConfig && s.Plan != nil) {
		seen.Labels = s.Labels
	}
	if s.Plan != nil {
		seen.Installing = seen.Installing || s.Plan.Profile.Installer != ""
		seen.Served = seen.Served || s.Step == StepConfig || s.Plan.Profile.IgnitionID == ""
	}
	regrouped := s.Plan != nil && s.Step == StepScript && !m.Group.covers(s.Plan.Group)
	if regrouped {
		m.Group = FormerGroup{ID: s.Plan.Group.ID, Selector: s.Plan.Group.Labels()}
	}
	if s.Problem != "" {
		seen.Problem, seen.ProblemStep = s.Problem, s.Step
	} else if s.Step == seen.ProblemStep || seen.ProblemStep == StepLoader && s.Step == StepScript {
		seen.Problem, seen.ProblemStep = "", ""
	}

	news := regrouped || before.Step != seen.Step || before.Problem != seen.Problem ||
		before.Booting != seen.Booting || before.Served != seen.Served || before.Installing != seen.Installing ||
		!before.ReachedAt.Equal(seen.ReachedAt) || !maps.Equal(before.Labels, seen.Labels)
	if !news && before.Address == seen.Address && w.Now.Sub(before.At) < seenEvery {
		return
	}
	switch {
	case s.Problem != "" && s.Problem != before.Problem:
		w.emit(&m, "problem", "%s", s.Problem)
	case s.Message != "" && news:
		w.emit(&m, string(s.Step), "%s", s.Message)
	case before.At.IsZero():
		w.emit(&m, "discovered", "asked to boot, and no group matches it")
	}
	w.put(m)
}

// covers reports whether g need not replace the recorded group: it is the same, or a catch-all.
func (f FormerGroup) covers(g *groups.Group) bool {
	return len(g.Selector) == 0 || g.ID == f.ID && len(g.Selector) == len(f.Selector)
}
