package web

import (
	"net/netip"

	"github.com/vishvananda/netlink"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// neighbour returns the hardware address to which this host sends an address's packets, or
// "" if that is on none of its links, or has different ones on several.
func neighbour(address netip.Addr) (hardware groups.MAC, _ error) {
	family := netlink.FAMILY_V4
	if address.Is6() {
		family = netlink.FAMILY_V6
	}
	const unresolved = netlink.NUD_FAILED | netlink.NUD_INCOMPLETE | netlink.NUD_NOARP
	// If a change interrupts the dump, its entries are correct but some may be missing.
	neighbours, err := netlink.NeighList(0, family)
	for _, n := range neighbours {
		if ip, _ := netip.AddrFromSlice(n.IP); ip.Unmap() != address || n.State&unresolved != 0 {
			continue
		}
		found := groups.MAC(n.HardwareAddr.String())
		if hardware != "" && found != hardware {
			return "", nil
		}
		hardware = found
	}
	if hardware != "" {
		return hardware, nil
	}
	return "", err
}
