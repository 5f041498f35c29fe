package doctor

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// checkClaims looks for machines whose hardware addresses the server cannot see.
func (e *exam) checkClaims() {
	known := slices.Clone(e.BootNetworks)
	links, _ := net.InterfaceAddrs() // checkInterfaces says what is wrong
	for _, link := range links {
		if network, err := netip.ParsePrefix(link.String()); err == nil {
			known = append(known, network)
		}
	}
	if flags := missingNetworks(e.machines, known); flags != nil {
		e.note(Warning, "claims", "machines boot from beyond this host's links, so under release: once "+
			"each is held for your approval; to trust their networks, serve with %s", strings.Join(flags, " "))
	}
}

// missingNetworks returns the flags that would cover the machines which are in none of the known networks.
func missingNetworks(machines []lifecycle.MachineStatus, known []netip.Prefix) (flags []string) {
	for _, m := range machines {
		if m.Revision == "" || m.TPM != nil && m.TPM.Pin != "" { // it has nothing to claim
			continue
		}
		for _, text := range append([]string{m.Address}, m.Asking...) {
			address, err := netip.ParseAddr(text)
			covers := func(network netip.Prefix) bool { return network.Contains(address.WithZone("")) }
			if err == nil && !slices.ContainsFunc(known, covers) {
				flags = append(flags, "--boot-network "+lifecycle.BootNetworkFor(address).String())
			}
		}
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}
