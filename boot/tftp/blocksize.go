package tftp

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

const (
	// ethernetMTU caps blocks even on a jumbo link: the path beyond may not be jumbo.
	ethernetMTU = 1500
	// headersLen covers IPv4, UDP and TFTP. The library's own cap forgets the
	// last, so its full blocks fragment, and boot ROMs lose fragments.
	headersLen = 20 + 8 + 4
	// minBlockSize is the least that the library can be set to.
	minBlockSize = 513
)

func blockSize(mtu int) int {
	return max(min(mtu, ethernetMTU)-headersLen, minBlockSize)
}

// smallestMTU looks at the interfaces that a listener on addr receives from. The block
// size is set per listener, so one on 0.0.0.0 must suit them all.
func smallestMTU(addr netip.Addr) (int, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, fmt.Errorf("list interfaces: %w", err)
	}
	mtu := ethernetMTU
	for _, iface := range interfaces {
		if iface.MTU <= 0 || iface.MTU >= mtu {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return 0, fmt.Errorf("list addresses of %s: %w", iface.Name, err)
		}
		if slices.ContainsFunc(addrs, func(a net.Addr) bool {
			own, err := netip.ParsePrefix(a.String())
			return err == nil && own.Addr().Is4() && (addr.IsUnspecified() || own.Addr() == addr)
		}) {
			mtu = iface.MTU
		}
	}
	return mtu, nil
}
