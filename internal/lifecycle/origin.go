package lifecycle

import (
	"cmp"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Origin has digests of what a plan gives its machines when they boot. An empty one is not known.
type Origin struct {
	// Boot covers the kernel, the images and the arguments, and Config the templates and their metadata.
	Boot   string `json:"boot,omitempty"`
	Config string `json:"config,omitempty"`
}

func (o Origin) or(other Origin) Origin {
	return Origin{cmp.Or(o.Boot, other.Boot), cmp.Or(o.Config, other.Config)}
}

// noteOrigin keeps the origin of a boot script or a config that the machine was served.
func (w World) noteOrigin(m *Machine, s Sighting) {
	if s.Plan == nil || s.Step != StepScript && s.Step != StepConfig {
		return
	}
	served, profile := w.Definitions.Origin(s.Plan), s.Plan.Profile
	if s.Step == StepScript {
		served.Config = ""
	} else {
		served.Boot = ""
	}
	if profile.Installs() && !m.provisioned() {
		m.Seen.Installer = served.or(m.Seen.Installer)
	}
	if !profile.ConfiguresInstaller() && !m.installed() || s.Step == StepConfig && !profile.Installs() {
		m.Seen.System = served.or(m.Seen.System)
	}
}

// installerPlan returns the plan that would install the machine, or nil.
func (v View) installerPlan(m *Machine) *Plan {
	mac := v.Address(m)
	installs := func(p *Plan) bool { return p != nil && p.Profile.Installs() }
	named := v.Definitions.Naming(mac)
	if i := slices.IndexFunc(named, installs); i >= 0 {
		return named[i]
	}
	if plan := v.Definitions.Match(groups.Labels{}.WithMAC(mac)); installs(plan) {
		return plan
	}
	return nil
}

// origins returns those that a new attempt would have: of its installer, and of its system.
func (v View) origins(m *Machine, plan *Plan) (installer, system Origin) {
	if p := v.installerPlan(m); p != nil {
		installer = v.Definitions.Origin(p)
	}
	return installer, v.Definitions.Origin(plan)
}

// outdated returns what has changed since the machine was provisioned: "boot", "config", both or neither.
func (v View) outdated(m *Machine, plan *Plan) (what []string) {
	had := m.Node.Origin
	if plan != nil && !m.enrolled() && !plan.Managed() && (m.installed() || m.Seen.Served && !m.Seen.Installing) {
		had = m.Seen.System
	} else if plan == nil || !m.enrolled() {
		return nil
	}
	if had == (Origin{}) && m.Seen.Installer == (Origin{}) {
		return nil
	}
	installer, system := v.origins(m, plan)
	differs := func(was, is string) bool { return was != "" && is != "" && was != is }
	if differs(m.Seen.Installer.Boot, installer.Boot) || differs(had.Boot, system.Boot) {
		what = append(what, "boot")
	}
	if differs(m.Seen.Installer.Config, installer.Config) || differs(had.Config, system.Config) {
		what = append(what, "config")
	}
	return what
}

func (m *Machine) behind(plan *Plan) bool {
	return plan != nil && plan.Managed() && m.Node.Passed && m.Node.Confirmed != plan.Manifest.Revision()
}
