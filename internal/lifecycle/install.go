package lifecycle

import (
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// maxUndeclared bounds the lasting records that a group with no mac selector lets anyone create.
const maxUndeclared = 50000

// OnDisk reports whether a machine must be sent to its disk instead of being
// given the plan, which may be nil. An enrolment shows a finished system as
// surely as the installer's own report does, and so does the guard's finding.
func (v View) OnDisk(mac groups.MAC, plan *Plan) bool {
	m := v.Record(mac)
	switch {
	case m == nil:
		return false
	case m.installed():
		return true
	case plan == nil:
		return m.Install.Found != ""
	}
	return plan.Profile.Installs() && (m.enrolled() || m.Install.Found != "" || m.Forgotten != "")
}

// Installed records an installer's report, which is a success if failure is empty.
func (w World) Installed(mac groups.MAC, attempt int, failure Failure) error {
	m := w.machine(mac)
	switch {
	case attempt != m.Attempt:
		return refuse("this installer belongs to attempt %d, and %s is in attempt %d", attempt, mac, m.Attempt)
	case m.installed() || failure.Message != "" && failure == m.Install.Failure:
		return nil
	}
	// The installer's group may have been edited or removed while it worked, and
	// its report must count all the same. But some installer must have been served.
	if !m.Seen.Installing && !w.couldInstall(&m) {
		return refuse("%s was given no installer in this attempt", mac)
	}
	if err := w.checkRoom(&m); err != nil {
		return err
	}
	m.Install.Failure = failure
	if failure.Message != "" {
		w.emit(&m, "problem", "%s", failure)
	} else {
		m.Install.At, m.Target.Written = w.Now, m.Target.Path != ""
		if plan := w.installerPlan(&m); plan != nil { // a sighting may have been lost
			m.Seen.Installer = m.Seen.Installer.or(w.Definitions.Origin(plan))
		}
		w.emit(&m, "installed", "the installer succeeded; it boots from its disk until it is reprovisioned")
	}
	w.put(m)
	return nil
}

// couldInstall makes up for a sighting that was lost in a crash or a flood.
func (v View) couldInstall(m *Machine) bool {
	plans := append(v.Definitions.Naming(v.Address(m)), v.match(m, m.Seen.Labels))
	return slices.ContainsFunc(plans, func(p *Plan) bool { return p != nil && p.Profile.Installs() })
}

func (v View) checkRoom(m *Machine) error {
	if m.Lasting() || v.namedAs(m) != "" || v.Records.Undeclared() < maxUndeclared {
		return nil
	}
	return refuse("the limit of %d machines that no group names is reached; give %s a group with a mac selector",
		maxUndeclared, m.MAC)
}
