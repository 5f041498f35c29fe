package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Step is a kind of request that a machine makes as it boots.
type Step string

// The steps, in the order in which a machine takes them.
const (
	StepDHCP   Step = "dhcp"
	StepLoader Step = "loader"
	// StepHardware is a loader's report of what the machine is made of.
	StepHardware Step = "hardware"
	StepScript   Step = "script"
	// StepImage is a request for a kernel, or for another of the assets or images.
	StepImage  Step = "image"
	StepConfig Step = "config"
	// StepTemplate is a request for /generic, /cloud or /metadata.
	StepTemplate Step = "template"
	// StepIgnition is a request that only shows how Ignition is doing.
	StepIgnition Step = "ignition"
	StepGuard    Step = "guard"
	StepEnrol    Step = "enrol"
	// StepDownload is a node's request for a bundle's file that has a URL.
	StepDownload Step = "download"
)

// Sighting is one request that the server saw.
type Sighting struct {
	MAC groups.MAC
	// Guessed is true if the request named no machine. MAC is then the last to use Address, or empty.
	Guessed bool
	Step    Step
	// Path is what it asked the boot listener for. Fetched is true once it has had all of that.
	Path    string
	Fetched bool
	// Plan is what the machine was served, or nil if it was served nothing.
	Plan *Plan
	// Fetches and HTTPS are what a boot script sends it for: from this server, and by HTTPS.
	Fetches []profiles.Fetch
	HTTPS   string
	// Message says what it was answered. It is empty if there was no answer.
	Message string
	Problem string
	// Refusal is set if Problem only says that the request was refused, and why. Unmatched is true if no group matches.
	Refusal   Refusal
	Unmatched bool
	// Reached is how far the answer brings the machine, where Step and Plan do not say.
	Reached Milestone
	// Ignition is set if the request is Ignition's, and more will follow. IgnitionFailure is its hook's report.
	Ignition        IgnitionStage
	IgnitionFailure IgnitionFailure
	// FilesOnly is true if the config that it got has work only for the files stage.
	FilesOnly bool
	// Age is the time since the request, for a transfer that may have ended in a time-out.
	Age time.Duration

	Address    netip.Addr
	Firmware   string
	LacksHTTPS bool
	UUID       string
	Labels     groups.Labels
	Hardware   *hardware.Inventory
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

// See records a sighting.
func (w World) See(s Sighting) {
	if s.Guessed && (s.Fetched || s.Refusal != "") {
		if m := w.awaiting(s); m != nil {
			s.MAC = w.Address(m)
		}
	}
	if s.MAC == "" {
		return
	}
	m := w.machine(s.MAC)
	if s.Refusal != "" {
		w.seeRefusal(m, s)
		return
	}
	if s.Step == StepHardware {
		if m.noteHardware(s.Hardware) {
			w.put(m)
		}
		return
	}
	if s.Step == StepIgnition {
		w.seeIgnition(m, s)
		return
	}
	if !w.belongsToBoot(&m.Seen, s) {
		return
	}
	if s.Unmatched {
		s.Problem = w.unmatched(&m, s)
	}
	if s.Step == StepScript && s.Plan != nil && m.superseded(w.finalPlan(&m)) {
		m.Seen.Served, m.Seen.Profile, m.Seen.Reached = false, ServedProfile{}, ""
	}
	before, seen := m.Seen, &m.Seen
	s.Problem = cmp.Or(s.Problem, seen.httpsProblem(s))
	seen.identify(s)
	w.follow(&m, s)
	seen.reach(s.milestone(), w.Now)
	if !w.within(seen.At, newBootAfter) {
		seen.Since = w.Now
	}
	seen.At, seen.Step = w.Now, s.Step
	seen.Booting = seen.Booting || s.Message != ""
	w.noteServed(&m, s)
	w.noteOrigin(&m, s)
	seen.noteProblem(s, before.Served != seen.Served)
	regrouped := s.Plan != nil && s.Step == StepScript && !m.Group.covers(s.Plan.Group)
	if regrouped {
		m.Group = FormerGroup{ID: s.Plan.Group.ID, Selector: s.Plan.Group.Labels()}
	}

	news := regrouped || seen.differs(&before)
	if !news && before.Address == seen.Address && w.Now.Sub(before.At) < seenEvery {
		return
	}
	switch {
	case s.Problem != "" && s.Problem != before.Problem:
		w.emit(&m, "problem", "%s", s.Problem)
	case s.Message != "" && news:
		w.emit(&m, string(s.Step), "%s", s.Message)
	case m.Told.Stage != Discovered && w.stage(&m, w.finalPlan(&m)) == Discovered:
		w.emit(&m, "discovered", "asked to boot, and no group matches it")
	}
	w.put(m)
}

// belongsToBoot reports whether a request is at its place in the machine's boot, which is
// all that ties one with no MAC to the machine.
func (v View) belongsToBoot(seen *Seen, s Sighting) bool {
	switch {
	case s.Step == StepLoader:
		wentOn := seen.Step != StepDHCP && seen.Step != StepLoader && v.within(seen.At, s.Age)
		return seen.Reached != "" && !wentOn
	case s.Fetched && (s.Guessed || s.Step == StepImage):
		return seen.Awaited.has(s.Path) || seen.ProblemPath == s.Path
	case s.Step == StepImage:
		return seen.Reached == GotScript
	}
	return true
}

// identify keeps what the request says of the machine.
func (seen *Seen) identify(s Sighting) {
	seen.Address = cmp.Or(s.Address, seen.Address)
	seen.Firmware = cmp.Or(s.Firmware, seen.Firmware)
	seen.Hostname = cmp.Or(s.Labels["hostname"], seen.Hostname)
	seen.Serial = cmp.Or(s.Labels["serial"], seen.Serial)
	if s.Step == StepScript && s.Plan != nil {
		seen.Static = s.Labels[groups.MediaLabel] == groups.StaticMedia
	}
	if s.Reached == OfferedScript {
		seen.LacksHTTPS = s.LacksHTTPS
	}
	if s.Step != StepDHCP || seen.Labels["uuid"] == "" { // DHCP may have it in the other byte order
		seen.UUID = cmp.Or(s.Labels["uuid"], s.UUID, seen.UUID)
	}
	// The labels of the last Ignition config are those of the system that stays. Any other
	// request but the script's has only the few that a profile has put in its query.
	served := s.Step == StepConfig && s.Plan != nil
	lesser := seen.Labels != nil && (s.Step == StepTemplate || s.Step != StepScript && s.Unmatched && s.Problem != "")
	if s.Labels != nil && !s.Guessed && (served || !seen.Served && !lesser) {
		seen.Labels = s.Labels
	}
}

// noteServed follows what the machine has fetched of its profile.
func (w World) noteServed(m *Machine, s Sighting) {
	seen, complete := &m.Seen, false
	seen.Installing = seen.Installing || s.Plan != nil && s.Step != StepTemplate && s.Plan.Profile.Installs()
	switch {
	case s.Plan != nil && s.Step == StepScript:
		seen.HTTPS = s.HTTPS
		if !seen.Served && !s.Plan.Managed() && !seen.Installing {
			seen.Awaited = awaitedOf(s.Plan.Profile, s.Fetches)
			complete = !seen.Awaited.Any()
		}
	case s.Fetched && seen.Awaited.has(s.Path):
		seen.Awaited = seen.Awaited.without(s.Path)
		complete = !seen.Awaited.Any()
	case s.Plan == nil:
	case s.Step == StepConfig:
		complete = !seen.Awaited.Any() || s.Plan.Managed() || seen.Installing
	case s.Step == StepTemplate: // it boots by other means, and this is all that its profile has
		complete = s.Plan.Profile.Boot.Kernel+s.Plan.Profile.IPXEID+s.Plan.Profile.IgnitionID == ""
	}
	if !complete {
		return
	}
	seen.Served, seen.Awaited = true, Awaited{}
	if plan := w.finalPlan(m); plan != nil && (plan.Profile.ID != seen.Profile.ID || plan.Managed()) {
		seen.Profile = ServedProfile{}
		if !plan.Managed() {
			seen.Profile = ServedProfile{plan.Profile.ID, plan.Profile.Digest()}
		}
	}
}

// httpsProblem is for a boot script whose loader is known to lack HTTPS, or has come back for the script.
func (seen *Seen) httpsProblem(s Sighting) string {
	again := seen.Step == StepScript && seen.Reached == GotScript && seen.HTTPS == s.HTTPS && !seen.Served
	switch {
	case s.HTTPS == "":
	case seen.LacksHTTPS:
		return fmt.Sprintf("its iPXE has no HTTPS, so it cannot fetch %s; %s", s.HTTPS, profiles.CacheAdvice)
	case again:
		return "it keeps asking for its boot script; " + httpsCause(s.HTTPS)
	}
	return ""
}

func httpsCause(image string) string {
	return fmt.Sprintf("its loader may have no HTTPS, which %s needs: %s", image, profiles.CacheAdvice)
}

// noteProblem sets the problem, or clears one that the request has got past.
func (seen *Seen) noteProblem(s Sighting, finished bool) {
	var past bool
	switch isProblem := func(f profiles.Fetch) bool { return covers(f.Path, seen.ProblemPath) }; {
	case s.Problem != "":
		seen.Problem, seen.ProblemStep, seen.ProblemPath = s.Problem, s.Step, s.Path
		return
	case s.Fetched && s.Path == seen.ProblemPath, finished && seen.ProblemStep != StepDownload:
		past = true
	case seen.ProblemStep == StepImage: // a loader that lacks a file asks for its script again
		past = s.Plan != nil && (s.Step == StepConfig || s.Step == StepScript && !slices.ContainsFunc(s.Fetches, isProblem))
	case seen.ProblemStep == StepTemplate:
		past = s.Plan != nil && s.Step == StepScript
	default:
		past = s.Step == seen.ProblemStep || s.Step == StepScript && seen.ProblemStep == StepLoader
	}
	if past {
		seen.clearProblem()
	}
}

func (seen *Seen) clearProblem() { seen.Problem, seen.ProblemStep, seen.ProblemPath = "", "", "" }

// differs reports whether anything has changed that is worth a write.
func (seen *Seen) differs(before *Seen) bool {
	return before.Step != seen.Step || before.Problem != seen.Problem || before.Profile != seen.Profile ||
		before.Booting != seen.Booting || before.Served != seen.Served || before.Installing != seen.Installing ||
		before.LacksHTTPS != seen.LacksHTTPS || before.HTTPS != seen.HTTPS || before.UUID != seen.UUID ||
		before.Ignition.Stage != seen.Ignition.Stage || before.Ignition.Failure != seen.Ignition.Failure ||
		before.Installer != seen.Installer || before.System != seen.System || before.Static != seen.Static ||
		!before.ReachedAt.Equal(seen.ReachedAt) || !maps.Equal(before.Labels, seen.Labels) ||
		!slices.Equal(before.Awaited.paths(), seen.Awaited.paths())
}

// covers reports whether g need not replace the recorded group: it is the same, or a catch-all.
func (f FormerGroup) covers(g *groups.Group) bool {
	return len(g.Selector) == 0 || g.ID == f.ID && len(g.Selector) == len(f.Selector)
}
