package lifecycle

import (
	"fmt"
	"reflect"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

// Survey is what the guard on a machine reports before its installer starts.
type Survey struct {
	// Labels, Profile and Mode, which is that of the profile's Install, are those with which the installer was served.
	Labels        groups.Labels
	Profile, Mode string
	// Disks tells its set of fixed disks from another, and Found describes the systems on them.
	// Each is empty if there is none.
	Disks, Found string
	Hardware     *hardware.Inventory
	From         Claimant
}

// Permit is the answer to a Survey.
type Permit struct {
	// Refusal is empty if the installer may start, and Attempt is then the one that it reports in.
	Refusal string
	Attempt int
	// Disk is the one to write, under a profile's Install.
	Disk hardware.Disk
	// Reboot is true if a refused machine would now be given something else to boot.
	Reboot bool
}

// Guard decides whether an installer may start, and on which disk.
func (w World) Guard(s Survey) (Permit, error) {
	m := w.machine(s.Labels.MAC())
	plan := w.match(&m, s.Labels)
	served := plan != nil && w.FallbackProblem(m.MAC, plan) == ""
	if !served || plan.Profile.ID != s.Profile || !plan.Profile.Installs() || plan.Profile.Install.Mode() != s.Mode {
		refusal := fmt.Sprintf("this machine's group no longer gives it the installer of profile %q", s.Profile)
		return Permit{Refusal: refusal, Reboot: served && s.Mode != ""}, nil
	}
	if err := w.checkRoom(&m); err != nil {
		return Permit{}, err
	}
	before, proven, choice := m, w.proves(s.From, m.MAC), chooseDisk(&m, plan, s.Hardware)
	if !m.provisioned() {
		m.Seen.Ignition = IgnitionRun{}
	}
	if !m.provisioned() && proven {
		m.noteHardware(s.Hardware)
	}
	if m.Seen.ProblemStep == StepGuard && (s.Disks != "" || m.reprovisioned()) && choice.held == "" {
		m.Seen.clearProblem()
	}
	refusal, problem := w.permit(&m, plan, s, choice.held)
	if refusal == "" && proven {
		if m.Target.Path != choice.target.Path && choice.target.Path != "" {
			w.emit(&m, "disk", "%s matches %s", plan.Disk(), choice.disk)
		}
		m.Target = choice.target
	}
	if !reflect.DeepEqual(m, before) {
		w.put(m)
	}
	if problem {
		w.See(Sighting{MAC: s.Labels.MAC(), Step: StepGuard, Problem: refusal})
	}
	if refusal != "" {
		return Permit{Refusal: refusal}, nil
	}
	return Permit{Attempt: m.Attempt, Disk: choice.disk}, nil
}

// permit returns why the installer may not start, and whether that is to become the machine's problem. A system is
// overwritten only under an operator's reprovision, or if this attempt's own unfinished install left it.
func (w World) permit(m *Machine, plan *Plan, s Survey, noDisk string) (refusal string, problem bool) {
	mayOverwrite := m.reprovisioned() || m.Install.Blank != "" && m.Install.Blank == s.Disks
	switch {
	case m.provisioned() || m.Forgotten != "":
		return "this machine is installed already; to install it again, " + w.reprovisionHint(m), false
	case s.Found != "" && !mayOverwrite:
		if m.Install.Found == "" {
			w.withdrawWaiver(m)
			m.Install.Found, m.Install.Blank = s.Found, ""
			w.emit(m, "problem", "%s", w.diskProblem(m))
		}
		return w.diskProblem(m), false
	case plan.Profile.InventoryOnly():
		return "its profile only takes its inventory, and it waits for a group of its own", false
	case noDisk != "":
		return noDisk, true
	case m.reprovisioned() && !m.Seen.Installing: // it was booted in the attempt before
		m.Seen.Booting, m.Seen.Installing, m.Seen.Labels = true, true, s.Labels
		w.emit(m, "installing", "the installer starts, as the machine was reprovisioned")
	case mayOverwrite:
	case s.Disks == "": // a controller may be slow to show them
		return "its guard finds no fixed disk, so it cannot tell what the installer would overwrite; " +
			"check the disks and their driver, or to install all the same, " + w.reprovisionHint(m), true
	case w.proves(s.From, m.MAC): // Blank lets a later try overwrite a system, so only the machine itself may set it
		m.Install.Blank, m.Install.Found, m.Seen.Installing = s.Disks, "", true
		w.emit(m, "installing", "its disks have no system, so the installer starts")
	}
	return "", false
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
	if plan == nil || !plan.Profile.Installs() {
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
	if next == nil || !next.Profile.Installs() || !g.Outranks(next.Group) {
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
