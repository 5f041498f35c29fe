package addressing

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Site is the subnets and the reservations that are defined. Its zero value has none.
type Site struct {
	// Networks are in the order of their addresses, and do not overlap.
	Networks []*Network

	byMAC     map[groups.MAC]netip.Addr
	byAddress map[netip.Addr]groups.MAC
}

func (s *Site) place(a netip.Addr) (int, bool) {
	return slices.BinarySearchFunc(s.Networks, a, func(n *Network, a netip.Addr) int {
		if n.Prefix.Contains(a) {
			return 0
		}
		return n.Prefix.Addr().Compare(a)
	})
}

// Add adds a network, unless it overlaps another, which it then returns.
func (s *Site) Add(n *Network) (overlapped *Network) {
	i, _ := s.place(n.Prefix.Addr())
	if i < len(s.Networks) && s.Networks[i].Prefix.Overlaps(n.Prefix) {
		return s.Networks[i]
	}
	s.Networks = slices.Insert(s.Networks, i, n)
	return nil
}

// NetworkOf returns the network that has the address, or nil.
func (s *Site) NetworkOf(a netip.Addr) *Network {
	if i, found := s.place(a); found {
		return s.Networks[i]
	}
	return nil
}

// Reserve keeps an address for a NIC.
func (s *Site) Reserve(mac groups.MAC, a netip.Addr) {
	if s.byMAC == nil {
		s.byMAC, s.byAddress = map[groups.MAC]netip.Addr{}, map[netip.Addr]groups.MAC{}
	}
	s.byMAC[mac], s.byAddress[a] = a, mac
}

// Reservation returns the address that is kept for a NIC, or the zero Addr.
func (s *Site) Reservation(mac groups.MAC) netip.Addr { return s.byMAC[mac] }

// ReservedFor returns the NIC for which an address is kept, or "".
func (s *Site) ReservedFor(a netip.Addr) groups.MAC { return s.byAddress[a] }

// Static is all that a machine needs to use its reserved address without DHCP.
type Static struct {
	*Network
	MAC     groups.MAC
	Address netip.Addr
}

// Static returns nil unless the NIC has a reservation in one of the networks.
func (s *Site) Static(mac groups.MAC) *Static {
	if n := s.NetworkOf(s.byMAC[mac]); n != nil {
		return &Static{n, mac, s.byMAC[mac]}
	}
	return nil
}

// Netmask returns the mask as an address.
func (s *Static) Netmask() netip.Addr { return netip.AddrFrom4([4]byte(s.Mask())) }

// WithBits returns the address as in 10.77.0.11/24.
func (s *Static) WithBits() netip.Prefix { return netip.PrefixFrom(s.Address, s.Prefix.Bits()) }

// Reservations returns each address that is kept, with its NIC.
func (s *Site) Reservations() iter.Seq2[netip.Addr, groups.MAC] { return maps.All(s.byAddress) }
