package dhcp

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// linkMaxAge bounds both the kernel queries that a boot storm causes and the
// time until a new interface or address is noticed.
const linkMaxAge = time.Second

// link is a served interface and its IPv4 addresses, the primary first.
type link struct {
	name      string
	addresses []netip.Prefix
	running   bool
}

// isIn reports whether we have an address on the link that is in the network.
func (l link) isIn(network netip.Prefix) bool {
	return slices.ContainsFunc(l.addresses, func(own netip.Prefix) bool { return network.Contains(own.Addr()) })
}

// addressFor picks our address for a request: the one that it was sent to, else
// one in the sender's subnet, else the primary, preferably not link-local.
func (l link) addressFor(sender, sentTo netip.Addr) netip.Addr {
	for _, suits := range []func(netip.Prefix) bool{
		func(p netip.Prefix) bool { return p.Addr() == sentTo },
		func(p netip.Prefix) bool { return p.Contains(sender) },
		func(p netip.Prefix) bool { return !p.Addr().IsLinkLocalUnicast() },
		netip.Prefix.IsValid,
	} {
		if i := slices.IndexFunc(l.addresses, suits); i >= 0 {
			return l.addresses[i].Addr()
		}
	}
	return netip.Addr{}
}

// linkTable follows the named interfaces as they come, go and are renumbered.
type linkTable struct {
	names []string

	mu      sync.Mutex
	read    time.Time
	byIndex map[int]link
}

// current returns the served interfaces by index. The map is never modified.
func (t *linkTable) current(now time.Time) (map[int]link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.read) >= linkMaxAge {
		links, err := readLinks(t.names)
		if err != nil {
			return nil, err
		}
		t.byIndex, t.read = links, now
	}
	return t.byIndex, nil
}

func readLinks(names []string) (map[int]link, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list interfaces: %w", err)
	}
	links := make(map[int]link, len(names))
	for _, iface := range interfaces {
		if !slices.Contains(names, iface.Name) {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list addresses of %s: %w", iface.Name, err)
		}
		found := link{name: iface.Name, running: iface.Flags&net.FlagRunning != 0}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().Is4() {
				found.addresses = append(found.addresses, prefix)
			}
		}
		links[iface.Index] = found
	}
	return links, nil
}
