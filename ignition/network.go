package ignition

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
)

// addStatic gives the system its address, under systemd-networkd as on Flatcar, and under NetworkManager as on
// Fedora CoreOS. Both files rank low, so that the user's own for the same NIC can win.
func (f *fragment) addStatic(s *addressing.Static) {
	if s == nil {
		return
	}
	var router, mtu string
	if s.Router.IsValid() {
		router = s.Router.String()
	}
	if s.MTU != 0 {
		mtu = fmt.Sprint(s.MTU)
	}
	mac, address := string(s.MAC), s.WithBits().String()
	networkd := section("Match", "PermanentMACAddress", mac) + section("Link", "MTUBytes", mtu) +
		section("Network", "Address", address, "Gateway", router, "DNS", joined(s.DNS, " "), "NTP", joined(s.NTP, " "),
			"Domains", s.Domain)
	manager := section("connection", "id", "pilotlight", "type", "ethernet", "autoconnect-priority", "-10") +
		section("ethernet", "mac-address", mac, "mtu", mtu) +
		section("ipv4", "method", "manual", "address1", address, "gateway", router, "dns", joined(s.DNS, ";"),
			"dns-search", s.Domain)
	f.files = append(f.files,
		file{path: "/etc/systemd/network/90-pilotlight.network", mode: 0o644, contents: []byte(networkd)},
		file{path: "/etc/NetworkManager/system-connections/pilotlight.nmconnection", mode: 0o600, contents: []byte(manager)})
}

// section takes pairs of a key and a value, and leaves out those with no value.
func section(name string, pairs ...string) string {
	text := "[" + name + "]\n"
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			text += pairs[i] + "=" + pairs[i+1] + "\n"
		}
	}
	return text
}

func joined(addresses []netip.Addr, separator string) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return strings.Join(texts, separator)
}
