package lifecycle

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Claimant is a host that says it is a machine, and what the server can see of it.
type Claimant struct {
	Address netip.Addr
	// Hardware is the address of its NIC. It is empty unless it is on one of the server's links.
	Hardware groups.MAC
	// Trusted is true if --boot-network names its network.
	Trusted bool
}

func (v View) proves(c Claimant, mac groups.MAC) bool {
	if c.Trusted || c.Hardware == "" {
		return c.Trusted
	}
	m := v.machine(mac)
	return slices.Contains(v.addresses(v.Address(&m)), c.Hardware)
}

// BootNetworkFor returns the network to suggest for --boot-network, as the server cannot
// know the mask of one that it is not on.
func BootNetworkFor(address netip.Addr) netip.Prefix {
	bits := 24
	if address.Is6() {
		bits = 64
	}
	return netip.PrefixFrom(address.WithZone(""), bits).Masked()
}

// lackOfEvidence says why an asker is not accepted as the machine, and what to do if it is.
func lackOfEvidence(a Asker, mac groups.MAC) string {
	if a.Hardware != "" {
		return fmt.Sprintf("%s asked for its sealed config from the hardware address %s, which is not this machine's, "+
			"and is held; if that is another of its NICs, add it to the group's aliases, or run pilotlight approve %s",
			a.Address, a.Hardware, mac)
	}
	return fmt.Sprintf("%s asked for its sealed config from none of the server's links, so nothing shows that it is "+
		"this machine, and it is held; if it is, run pilotlight approve %s, "+
		"or to trust its network, serve with --boot-network %s", a.Address, mac, BootNetworkFor(a.Address))
}
