package lifecycle

import (
	"slices"
	"time"
)

// Milestone is how far a machine has come in one boot from the network.
type Milestone string

// The milestones. A boot may leave some out.
const (
	OfferedLoader Milestone = "offered-loader"
	GotLoader     Milestone = "got-loader"
	GotGRUB       Milestone = "got-grub"
	OfferedScript Milestone = "offered-script"
	GotScript     Milestone = "got-script"
	GotKernel     Milestone = "got-kernel"
	GotConfig     Milestone = "got-config"
)

const (
	// newBootAfter is the silence that ends a boot. A machine that fails and starts
	// again sooner is in a loop, which stalls where it gets furthest.
	newBootAfter = 15 * time.Minute
	// installWithin and returnWithin allow for a slow disk, and for a long self-test.
	installWithin, returnWithin = 30 * time.Minute, 15 * time.Minute
	tlsPort                     = "that the port of --tls-address is open to it"
)

// stall describes a machine that gets no further than a milestone.
type stall struct {
	Milestone
	after         time.Duration
	where, causes string
}

func stalls() []stall {
	return []stall{ // in the order of a boot
		{OfferedLoader, time.Minute, "it was offered a loader and has not asked for it",
			"check that the site's DHCP server gives it an address and names no boot file of its own, " +
				"and that UDP ports 69 and 4011 are open to it"},
		{GotLoader, time.Minute, "it got its loader and has not asked for its boot script",
			"if Secure Boot is on, give its profile secure_boot: true; if not, iPXE may not drive its NIC, " +
				"so try snponly.efi or a newer iPXE in --loader-path"},
		{GotGRUB, time.Minute, "it got GRUB and has not asked for its GRUB config",
			"a signed GRUB asks the next-server that the site's DHCP server names, so have that name this server"},
		{OfferedScript, time.Minute, "its iPXE was offered the boot script and has not asked for it",
			"check that it has an address and a route to --advertise-address or --address, " +
				"and that the boot HTTP port is open to it"},
		{GotScript, 3 * time.Minute, "it got its boot script and has not asked for its Ignition config",
			"it has fetched no kernel from this server, so look on its console for a URL that fails"},
		{GotKernel, 5 * time.Minute, "it got its kernel and has not asked for its Ignition config",
			"check that boot.args name the config's URL and a first boot, " +
				"that the kernel suits its architecture and has a driver for its NIC, and that it has the memory for the initrd"},
		{GotConfig, 5 * time.Minute, "it got its Ignition config and has not enrolled",
			"check " + tlsPort + ", and look on its console for an error from Ignition"},
	}
}

func (m Milestone) place() int {
	return slices.IndexFunc(stalls(), func(s stall) bool { return s.Milestone == m })
}

func (m Milestone) stall() stall {
	if place := m.place(); place >= 0 {
		return stalls()[place]
	}
	return stall{where: "it has asked to boot, and has not been given its boot script"}
}

// stall describes where the machine is, in the terms of its own profile.
func (seen *Seen) stall() stall {
	s, missing := seen.Reached.stall(), seen.Awaited.paths()
	got := map[Milestone]string{GotScript: "boot script", GotKernel: "kernel", GotConfig: "Ignition config"}[seen.Reached]
	if got != "" && len(missing) > 0 && (missing[0] != ignitionRoute || seen.Reached == GotConfig) {
		if seen.Awaited.Kernel != "" {
			got = "boot script"
		}
		s.where = "it got its " + got + " and has not fetched " + list(missing)
		s.causes = "look on its console for a URL that fails, and check that boot.args name its config's URL, " +
			"and that its kernel has a driver for its NIC"
	}
	if seen.HTTPS != "" && (seen.Reached == GotScript || seen.Reached == GotKernel) {
		s.causes = httpsCause(seen.HTTPS) + "; or else " + s.causes
	}
	return s
}

// reach must be called before At is set.
func (s *Seen) reach(m Milestone, now time.Time) {
	if m != "" && (m.place() > s.Reached.place() || now.Sub(s.At) > newBootAfter) {
		s.Reached, s.ReachedAt = m, now
	}
}

// stalled says where a machine has stopped and the likely causes, or returns "".
func (v View) stalled(m *Machine, plan *Plan) string {
	s, since := m.Seen.stall(), m.Seen.ReachedAt
	const afterSecrets = "look on its console for an error from Ignition about a unit or a link, " +
		"or else check the booted system's network and journalctl -u pilotlight-agent"
	switch now := v.stage(m, plan); {
	case now == Installed && plan != nil && plan.Managed() && m.Seen.Ignition.Stage == Written:
		s = stall{after: GotConfig.stall().after, where: "it booted from its disk and has not enrolled", causes: afterSecrets}
		since = m.Seen.Ignition.At
	case now == Installed && plan != nil && len(m.Claim.Askers) == 0:
		s = stall{after: returnWithin, where: "it was installed and has not enrolled",
			causes: "check that it has rebooted and finds its disk (see disk_boot), and " + tlsPort}
		since = m.Install.At
	case now == Expected:
		s, since = v.neverAsked(m)
	case now != Booting || s.after == 0 || v.awaitsApproval(m, plan) || m.inventoried(plan):
		return ""
	case plan != nil && plan.Profile.InventoryOnly() && s.Milestone == GotConfig:
		s.where, s.causes = "it has not reported its hardware",
			"check "+tlsPort+", and if it is behind a router, that serve has its --boot-network"
	case m.Seen.Installing && s.Milestone == GotConfig:
		s = stall{after: installWithin, where: "its installer has not reported",
			causes: "check that the profile's installer names the unit that writes the disk, and " + tlsPort}
	case m.Claim.Ticket != "" || plan.asksTPM() && m.Seen.Ignition.Stage == Written:
		s.where, s.causes = "it got its sealed config and has not enrolled", afterSecrets
	}
	if since.IsZero() || v.Now.Sub(since) < s.after {
		return ""
	}
	return "stalled since " + since.UTC().Format(time.RFC3339) + ": " + s.where + "; " + s.causes
}
