package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

// settingOf names iPXE's setting for each label that the first script sends.
func settingOf(label string) string {
	return map[string]string{"uuid": "uuid", "serial": "serial", "hostname": "hostname", "domain": "domain", "arch": "buildarch"}[label]
}

// fromFirmware reports whether a machine can match the group at its first request.
func fromFirmware(g *groups.Group) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(g.Labels())), func(label string) bool { return label != "mac" && settingOf(label) == "" })
}

type actor struct {
	*sim.Machine
	madeUp bool
	err    error
}

// cast returns a machine for each address that groups select, and makes up as many for
// each other group as its bootstrap needs.
func cast(s *definitions.Snapshot, network *sim.Network) (actors []*actor) {
	add := func(mac groups.MAC, own []*groups.Group, madeUp bool) {
		address, _ := net.ParseMAC(string(mac))
		m := &sim.Machine{Network: network, MAC: address, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Settings: map[string]string{"buildarch": "x86_64"}}
		for _, g := range own {
			for label, value := range g.Labels() {
				if name := settingOf(label); name != "" {
					m.Settings[name] = value
				}
			}
			if !fromFirmware(g) {
				m.InstalledQuery = cmp.Or(m.InstalledQuery, g.Labels().Query())
			}
		}
		actors = append(actors, &actor{Machine: m, madeUp: madeUp})
	}
	for _, mac := range s.Index.Declared() {
		add(mac, s.Index.Naming(mac), false)
	}
	serial := 0
	for _, id := range s.GroupIDs() {
		plan := s.Plan(id)
		if plan == nil || plan.MAC != "" || !fromFirmware(plan.Group) {
			continue
		}
		count := 1
		if plan.Bootstrap != nil && plan.Group.Labels()["uuid"]+plan.Group.Labels()["serial"]+plan.Group.Labels()["hostname"] == "" {
			count = plan.Bootstrap.Members
		}
		for count > 0 {
			serial++
			if mac := groups.MAC(fmt.Sprintf("02:00:00:%02x:%02x:%02x", serial>>16, serial>>8&0xff, serial&0xff)); s.Index.Naming(mac) == nil {
				add(mac, []*groups.Group{plan.Group}, true)
				count--
			}
		}
	}
	return actors
}
