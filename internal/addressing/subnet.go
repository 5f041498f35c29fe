// Package addressing has the subnets, the reservations and the leases, and decides which machine gets
// which address. It does no I/O, and has no clock.
package addressing

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxPool bounds the search for a free address.
	MaxPool = 1 << 16
	// maxServers keeps a reply within the 576 bytes that every client takes.
	maxServers = 4

	defaultLease = 12 * time.Hour
	leastLease   = 10 * time.Second
	longestLease = 365 * 24 * time.Hour
)

// Subnet is an IPv4 network, as the operator wrote it.
type Subnet struct {
	ID   string `json:"id,omitempty"`
	CIDR string `json:"cidr"`
	// Pool is FIRST-LAST. Without it, only reservations are served.
	Pool   string   `json:"pool,omitempty"`
	Router string   `json:"router,omitempty"`
	DNS    []string `json:"dns,omitempty"`
	NTP    []string `json:"ntp,omitempty"`
	Domain string   `json:"domain,omitempty"`
	MTU    int      `json:"mtu,omitempty"`
	Lease  string   `json:"lease,omitempty"`
	// BesideOtherServer has the pool served even though another DHCP server answers in the subnet.
	BesideOtherServer bool `json:"beside_other_server,omitempty"`
}

// Network is a Subnet that has been read. It never changes.
type Network struct {
	ID                string
	Prefix            netip.Prefix
	Pool              Range
	Router            netip.Addr
	DNS, NTP          []netip.Addr
	Domain            string
	MTU               int
	Lease             time.Duration
	BesideOtherServer bool
}

// Range is the addresses from First to Last. The zero Range has none.
type Range struct{ First, Last netip.Addr }

// Size returns how many addresses it has.
func (r Range) Size() int {
	if !r.First.IsValid() {
		return 0
	}
	return int(number(r.Last)-number(r.First)) + 1
}

// Contains reports whether it has the address.
func (r Range) Contains(a netip.Addr) bool {
	return r.First.IsValid() && r.First.Compare(a) <= 0 && a.Compare(r.Last) <= 0
}

func (r Range) at(offset int) netip.Addr { return address(number(r.First) + uint32(offset)) }

func number(a netip.Addr) uint32 {
	bytes := a.As4()
	return binary.BigEndian.Uint32(bytes[:])
}

func address(n uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
}

// Mask returns the netmask.
func (n *Network) Mask() net.IPMask { return net.CIDRMask(n.Prefix.Bits(), 32) }

// Hosts returns the addresses that a machine may have, which leaves out the network's own and its broadcast address.
func (n *Network) Hosts() Range {
	first := number(n.Prefix.Addr())
	return Range{address(first + 1), address(first | ^binary.BigEndian.Uint32(n.Mask()) - 1)}
}

var domainName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,98}[A-Za-z0-9])?$`)

// Check calls fault for everything that is wrong with the subnet taken alone.
func (s *Subnet) Check(fault func(field, message string)) { s.read(fault) }

// Network returns a subnet that has passed Check.
func (s *Subnet) Network() *Network { return s.read(func(string, string) {}) }

func (s *Subnet) read(fault func(field, message string)) *Network {
	n := &Network{ID: s.ID, MTU: s.MTU, BesideOtherServer: s.BesideOtherServer,
		Domain: strings.TrimSuffix(strings.TrimSpace(s.Domain), ".")}
	n.DNS, n.NTP, n.Lease = readServers("dns", s.DNS, fault), readServers("ntp", s.NTP, fault), readLease(s.Lease, fault)
	if s.Domain != "" && !domainName.MatchString(n.Domain) {
		fault("domain", fmt.Sprintf("%.64q is not a domain of up to 100 characters; write one like rack1.example.com", s.Domain))
	}
	if s.MTU != 0 && (s.MTU < 576 || s.MTU > 65535) {
		fault("mtu", "is not from 576 to 65535; write one like 1500 or 9000")
	}
	prefix, err := netip.ParsePrefix(strings.ReplaceAll(s.CIDR, " ", ""))
	if err != nil || !isUnicast(prefix.Addr()) || prefix.Bits() < 8 || prefix.Bits() > 30 {
		fault("cidr", fmt.Sprintf("%.64q is not an IPv4 network from /8 to /30; write it like 10.77.0.0/24", s.CIDR))
		return n
	}
	n.Prefix = prefix.Masked()
	if s.Router != "" {
		if n.Router, _ = netip.ParseAddr(strings.TrimSpace(s.Router)); !n.Hosts().Contains(n.Router) {
			fault("router", fmt.Sprintf("%.64q is not the address of a host in %s; correct it", s.Router, n.Prefix))
		}
	}
	if s.Pool != "" {
		n.readPool(s.Pool, fault)
	}
	return n
}

func isUnicast(a netip.Addr) bool { return a.Is4() && a.IsGlobalUnicast() }

var betweenEnds = regexp.MustCompile(`\s*(?:[\p{Pd},]|\.\.|\bto\b)\s*|\s+`)

// readPool also reads 10.77.0.100-200.
func (n *Network) readPool(text string, fault func(field, message string)) {
	var pool Range
	if ends := betweenEnds.Split(strings.TrimSpace(text), -1); len(ends) == 2 {
		if !strings.Contains(ends[1], ".") {
			ends[1] = ends[0][:strings.LastIndex(ends[0], ".")+1] + ends[1]
		}
		pool.First, _ = netip.ParseAddr(ends[0])
		pool.Last, _ = netip.ParseAddr(ends[1])
	}
	switch hosts := n.Hosts(); {
	case !pool.First.Is4() || !pool.Last.Is4() || pool.Last.Less(pool.First):
		fault("pool", fmt.Sprintf("%.64q is not a first and a last address; write it like 10.77.0.100-10.77.0.200", text))
	case !hosts.Contains(pool.First) || !hosts.Contains(pool.Last):
		fault("pool", fmt.Sprintf("goes outside the hosts of %s; keep it from %s to %s", n.Prefix, hosts.First, hosts.Last))
	case pool.Contains(n.Router):
		fault("pool", fmt.Sprintf("contains the router, %s; leave that out", n.Router))
	case pool.Size() > MaxPool:
		fault("pool", fmt.Sprintf("has %d addresses, and the limit is %d; make it smaller", pool.Size(), MaxPool))
	default:
		n.Pool = pool
	}
}

func readServers(field string, texts []string, fault func(field, message string)) (servers []netip.Addr) {
	if len(texts) > maxServers {
		fault(field, fmt.Sprintf("has %d servers, and the limit is %d; keep the nearest", len(texts), maxServers))
		return nil
	}
	for i, text := range texts {
		server, _ := netip.ParseAddr(strings.TrimSpace(text))
		if !server.Is4() || server.IsUnspecified() || server.IsLoopback() {
			fault(fmt.Sprintf("%s[%d]", field, i), fmt.Sprintf("%.64q is not a server's IPv4 address, "+
				"and DHCP cannot carry a name; write one like 10.77.0.1", text))
		}
		servers = append(servers, server)
	}
	return servers
}

func readLease(text string, fault func(field, message string)) time.Duration {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	lease, _ := time.ParseDuration(cmp.Or(text, defaultLease.String()))
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		lease = time.Duration(days) * 24 * time.Hour
	}
	if lease < leastLease || lease > longestLease {
		fault("lease", fmt.Sprintf("%.64q is not a length of time from 10s to 365d; write it like 30m, 12h or 7d", text))
	}
	return lease.Truncate(time.Second)
}
