package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

// settingOf gives iPXE's setting for a label that the first script sends, or "".
var settingOf = map[string]string{"uuid": "uuid", "serial": "serial", "hostname": "hostname", "domain": "domain",
	"arch": "buildarch", "maker": "manufacturer", "model": "product"}

// fromFirmware reports whether a machine can match the group at its first request.
func fromFirmware(g *groups.Group) bool {
	addedLater := func(label string) bool { return label != "mac" && settingOf[label] == "" }
	return !slices.ContainsFunc(slices.Collect(maps.Keys(g.Labels())), addedLater)
}

type simulated struct {
	*sim.Machine
	mac    groups.MAC
	plans  []*lifecycle.Plan
	madeUp bool
	err    error
}

// onlyTakesInventory is true of a plan whose machines are never to be ready, so none is simulated.
func onlyTakesInventory(plan *lifecycle.Plan) bool {
	return plan != nil && plan.Profile.InventoryOnly()
}

// simulate returns a machine for each address that groups select, and makes up as many for
// each other group as its bootstrap needs.
func simulate(s *definitions.Snapshot, network *sim.Network) (machines []*simulated) {
	add := func(mac groups.MAC, own []*lifecycle.Plan, madeUp bool) {
		if len(own) > 0 && !slices.ContainsFunc(own, func(p *lifecycle.Plan) bool { return !onlyTakesInventory(p) }) {
			return
		}
		address, _ := net.ParseMAC(string(mac))
		m := &sim.Machine{Network: network, MAC: address, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}),
			Settings: map[string]string{"buildarch": "x86_64"}}
		for _, plan := range own {
			g := plan.Group
			if plan.Profile.Install != nil {
				m.Hardware = []string{plan.Disk().Example()}
			}
			for label, value := range g.Labels() {
				if name := settingOf[label]; name != "" {
					m.Settings[name] = value
				}
			}
			if !fromFirmware(g) {
				m.InstalledQuery = cmp.Or(m.InstalledQuery, g.Labels().Query())
			}
		}
		machines = append(machines, &simulated{Machine: m, mac: mac, plans: own, madeUp: madeUp})
	}
	for _, mac := range s.Index.Declared() {
		add(mac, s.Naming(mac), false)
	}
	serial := 0
	for _, id := range s.IDs(definitions.KindGroup) {
		plan := s.Plan(id)
		if plan == nil || plan.MAC != "" || !fromFirmware(plan.Group) {
			continue
		}
		count := 1
		if l := plan.Group.Labels(); plan.Bootstrap != nil && l["uuid"]+l["serial"]+l["hostname"] == "" {
			count = plan.Bootstrap.Members
		}
		for count > 0 {
			serial++
			mac := groups.MAC(fmt.Sprintf("02:00:00:%02x:%02x:%02x", serial>>16, serial>>8&0xff, serial&0xff))
			if !s.Index.Names(mac) {
				add(mac, []*lifecycle.Plan{plan}, true)
				count--
			}
		}
	}
	return machines
}
