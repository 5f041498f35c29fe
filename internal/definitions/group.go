package definitions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// KindGroup is the kind of a Group.
const KindGroup Kind = "group"

// Group is a group as an Object.
type Group struct {
	groups.Group
	Meta
}

func (g *Group) Ref() Ref      { return Ref{KindGroup, g.ID} }
func (g *Group) SetRef(r Ref)  { g.ID = r.ID }
func (g *Group) Fields() any   { return &g.Group }
func (g *Group) Shown() Object { return new(*g) }

func (g *Group) Summary() string {
	summary := cmp.Or(groups.Labels(g.Selector).String(), "any machine") + " boots " + g.Profile
	if g.Bootstrap != "" {
		summary += ", and waits at " + g.Bootstrap
	}
	return summary
}

// link gives the group a plan, or else a reason why its machines are held.
func (g *Group) link(l *linker) {
	g.linkAddress(l)
	g.linkBMC(l)
	plan := g.plan(l)
	if hold := cmp.Or(l.dangling[g.Ref()], l.dangling[Ref{KindProfile, g.Profile}]); hold != "" {
		l.holds[g.ID] = hold
	} else if plan != nil {
		l.addPlan(plan)
		l.addNeeds(plan)
	}
}

// plan returns nil if the group cannot be served.
func (g *Group) plan(l *linker) *lifecycle.Plan {
	ref := g.Ref()
	if g.Profile == "" {
		fault := Fault{Ref: ref, Field: "profile",
			Message: "is missing, so its machines get only /metadata; name the profile that they boot"}
		l.dangling[ref], fault.Warning = fault.String(), true
		l.faults = append(l.faults, fault)
		return nil
	}
	l.needBundles(ref, g.Bundles)
	hasBootstrap := g.Bootstrap == "" || l.need(ref, "bootstrap", Ref{KindBootstrap, g.Bootstrap})
	if !l.need(ref, "profile", Ref{KindProfile, g.Profile}) || !hasBootstrap {
		return nil
	}
	plan := &lifecycle.Plan{
		Group: &g.Group, Profile: l.Profiles[g.Profile], Bootstrap: l.Bootstraps[g.Bootstrap], MAC: g.Labels().MAC(),
	}
	installs := plan.Profile.Install != nil && !plan.Profile.InventoryOnly()
	switch {
	case g.Disk != hardware.Selector{} && !installs:
		l.fault(ref, "disk", fmt.Sprintf("has no effect, as profile %q has no install that writes a disk; "+
			"give it one, or remove this", g.Profile))
		return nil
	case installs && plan.Profile.IgnitionID == "" && !plan.Managed():
		l.fault(ref, "profile", fmt.Sprintf("%q has no config for the system that it installs; give it an ignition_id",
			g.Profile))
		return nil
	case g.TPM.NamesFile():
		l.fault(ref, "tpm.ca", "has no certificate, and only a data directory can name a file; give the file's text")
		return nil
	case installs && g.TPM.Diskless:
		l.fault(ref, "tpm.diskless", fmt.Sprintf("cannot go with profile %q, which installs to a disk; remove it", g.Profile))
		return nil
	case !plan.Managed():
	case plan.Profile.ConfiguresInstaller():
		l.fault(ref, "profile", fmt.Sprintf("%q configures the installer, whose files are gone once it reboots; "+
			"give the bundles and the bootstrap to the group of the installed system", g.Profile))
		return nil
	case plan.Profile.InventoryOnly():
		l.fault(ref, "profile", fmt.Sprintf("%q only takes inventory, so it has no system for bundles or a bootstrap; "+
			"remove those, or name another profile", g.Profile))
		return nil
	case plan.MAC == "" && plan.Identity() == "" && g.Policy() != groups.ReleaseAlways:
		l.fault(ref, "release", fmt.Sprintf("%s needs a mac, serial or uuid selector, to know whose secrets these are; "+
			"add one, or write release: always if the bundles contain no secret", g.Policy()))
		return nil
	}
	plan.Manifest = l.manifest(slices.Concat(plan.Profile.Bundles, g.Bundles))
	if plan.Manifest == nil {
		return nil
	}
	joins := plan.Bootstrap != nil && plan.Bootstrap.Join != "" && len(plan.Bootstrap.Outputs) > 0
	if g.Policy() == groups.ReleaseAlways && (joins || len(plan.Manifest.Outputs()) > 0) {
		l.faults = append(l.faults, Fault{Ref: ref, Field: "release", Warning: true,
			Message: "is always, so anyone who can reach the server can have the outputs that its machines get; " +
				"remove it, or if they have no disk, write release: tpm with tpm.diskless"})
	}
	return plan
}
