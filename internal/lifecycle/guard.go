package lifecycle

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Survey is what the guard on a machine reports before its installer starts.
type Survey struct {
	// Labels and Profile are those with which the installer was served.
	Labels  groups.Labels
	Profile string
	// Disks tells its set of fixed disks from another, and Found describes the systems on them.
	// Each is empty if there is none.
	Disks, Found string
	From         Claimant
}

// Permit is the answer to a Survey.
type Permit struct {
	// Refusal is empty if the installer may start, and Attempt is then the one that it reports in.
	Refusal string
	Attempt int
}

// Guard decides whether an installer may start. A system is overwritten only under an
// operator's reprovision, or if this attempt's own unfinished install left it.
func (w World) Guard(s Survey) (Permit, error) {
	m := w.machine(s.Labels.MAC())
	plan := w.match(&m, s.Labels)
	if plan == nil || plan.Profile.ID != s.Profile || plan.Profile.Installer == "" ||
		w.FallbackProblem(m.MAC, plan) != "" {
		refusal := fmt.Sprintf("this machine's group no longer gives it the installer of profile %q", s.Profile)
		return Permit{Refusal: refusal}, nil
	}
	if err := w.checkRoom(&m); err != nil {
		return Permit{}, err
	}
	if m.Seen.Ignition != (IgnitionRun{}) && !m.provisioned() {
		m.Seen.Ignition = IgnitionRun{}
		w.put(m)
	}
	if m.Seen.ProblemStep == StepGuard && s.Disks != "" {
		m.Seen.clearProblem()
		w.put(m)
	}
	goAhead := Permit{Attempt: m.Attempt}
	switch {
	case m.provisioned() || m.Forgotten != "":
		return Permit{Refusal: "this machine is installed already; to install it again, " + w.reprovisionHint(&m)}, nil
	case m.reprovisioned() && !m.Seen.Installing: // it was booted in the attempt before
		m.Seen.Booting, m.Seen.Installing, m.Seen.Labels = true, true, s.Labels
		w.emit(&m, "installing", "the installer starts, as the machine was reprovisioned")
		w.put(m)
		return goAhead, nil
	case m.reprovisioned() || m.Install.Blank != "" && m.Install.Blank == s.Disks:
		return goAhead, nil
	case s.Disks == "": // a controller may be slow to show them
		refusal := "its guard finds no fixed disk, so it cannot tell what the installer would overwrite; " +
			"check the disks and their driver, or to install all the same, " + w.reprovisionHint(&m)
		w.See(Sighting{MAC: s.Labels.MAC(), Step: StepGuard, Problem: refusal})
		return Permit{Refusal: refusal}, nil
	case s.Found == "":
		// Blank lets a later try overwrite a system, so only the machine itself may set it.
		if w.proves(s.From, m.MAC) {
			m.Install.Blank, m.Install.Found, m.Seen.Installing = s.Disks, "", true
			w.emit(&m, "installing", "its disks have no system, so the installer starts")
			w.put(m)
		}
		return goAhead, nil
	case m.Install.Found == "":
		w.withdrawWaiver(&m)
		m.Install.Found, m.Install.Blank = s.Found, ""
		w.emit(&m, "problem", "%s", w.diskProblem(&m))
		w.put(m)
	}
	return Permit{Refusal: w.diskProblem(&m)}, nil
}

// reprovisioned reports whether an operator has allowed a system to be overwritten, and no
// install has used that up.
func (m *Machine) reprovisioned() bool { return m.Attempt > 1 && !m.Install.Void && !m.provisioned() }

func (v View) reprovisionHint(m *Machine) string {
	return "run pilotlight reprovision " + string(v.Address(m))
}

// Reprovisioned reports whether a machine may be served a config that wipes its disks.
func (v View) Reprovisioned(mac groups.MAC) bool {
	m := v.Record(mac)
	return m != nil && m.reprovisioned()
}

// diskProblem says why a system that may be on the machine is being kept, or returns "".
func (v View) diskProblem(m *Machine) string {
	const kept = "its disks have a system that this server has no record of (%s), " +
		"so the installer was stopped and it boots from its disk"
	const voided = "its reprovision was voided when the records were restored, as it may have been used since"
	var problem string
	switch {
	case m.Forgotten != "":
		problem = "a system on it reports with a key that is not on record, " +
			"so the records were lost or restored since it enrolled; it is left as it is"
	case m.provisioned():
		return ""
	case m.Install.Found != "" && m.Install.Void:
		problem = voided + "; " + fmt.Sprintf(kept, m.Install.Found)
	case m.Install.Found != "":
		problem = fmt.Sprintf(kept, m.Install.Found)
	case m.Install.Void && m.Install.Blank == "" && !m.Seen.Served:
		problem = voided
	default:
		return ""
	}
	return problem + "; to overwrite it, " + v.reprovisionHint(m)
}

// FallbackProblem says why a machine is refused an installer that matches it only because its own
// group is gone, or returns "".
func (v View) FallbackProblem(mac groups.MAC, plan *Plan) string {
	if plan == nil || plan.Profile.Installer == "" {
		return ""
	}
	m := v.Record(mac)
	if m == nil || m.Group.ID == "" || m.Group.ID == plan.Group.ID {
		return ""
	}
	selector := m.Group.Selector
	if selector.MAC() != "" {
		selector = selector.WithMAC(v.Address(m))
	}
	former := &groups.Group{Selector: selector}
	replacement := v.Definitions.Match(selector)
	if replacement != nil && len(replacement.Group.Selector) == len(selector) || !former.Outranks(plan.Group) {
		return ""
	}
	return fmt.Sprintf("its group %q is gone, and group %q would give it an installer; "+
		"restore its group, or to install it, %s", m.Group.ID, plan.Group.ID, v.reprovisionHint(m))
}

// GroupGone keeps a deleted group's machines from falling to an installer once they are no longer
// held. That includes a machine that it selected by address, and that has never asked to boot.
func (w World) GroupGone(g *groups.Group) {
	selector := g.Labels()
	next := w.Definitions.Match(selector)
	if next == nil || next.Profile.Installer == "" || !g.Outranks(next.Group) {
		return
	}
	for _, m := range w.selectedBy(selector) {
		if m.Group.ID == "" && !m.reprovisioned() && !m.provisioned() {
			m.Group = FormerGroup{ID: g.ID, Selector: selector}
			w.put(m)
		}
	}
}

func (v View) selectedBy(selector groups.Labels) (machines []Machine) {
	if mac := selector.MAC(); mac != "" {
		if v.Record(mac) == nil && v.Records.Machine(mac) != nil {
			return nil // its machine has gone on under another address
		}
		return []Machine{v.machine(mac)}
	}
	for m := range v.Records.All() {
		matches := len(selector) > 0
		for key, value := range selector {
			matches = matches && m.Seen.Labels[key] == value
		}
		if matches {
			machines = append(machines, *m)
		}
	}
	return machines
}
