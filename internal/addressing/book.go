package addressing

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Lease is the stored record of one address. It outlives its term, so that a machine gets its address again.
type Lease struct {
	Address netip.Addr `json:"address"`
	// MAC is the client. Its own id is not used, as firmware, iPXE and the system each send another.
	// It is empty for an address that is in quarantine.
	MAC     groups.MAC `json:"mac,omitempty"`
	Expires time.Time  `json:"expires"`
	// Released is true if the client has given it up, or an operator has said so.
	Released bool   `json:"released,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// Server is the identifier under which it was last granted.
	Server netip.Addr `json:"server,omitzero"`
	// Conflict says how an address in quarantine was found to be in use.
	Conflict string `json:"conflict,omitempty"`
}

// clockMargin keeps an address from a second machine while clocks disagree on whether its lease has ended.
const clockMargin = time.Minute

// InForce reports whether someone may still be using the address.
func (l Lease) InForce(now time.Time) bool {
	return !l.Released && now.Before(l.Expires.Add(clockMargin))
}

// Book is the leases, with their indexes.
type Book struct {
	byAddress map[netip.Addr]Lease
	byMAC     map[groups.MAC][]netip.Addr
	servers   map[netip.Addr]int
}

// NewBook returns a book with no leases.
func NewBook() *Book {
	return &Book{map[netip.Addr]Lease{}, map[groups.MAC][]netip.Addr{}, map[netip.Addr]int{}}
}

// Get returns the record of an address.
func (b *Book) Get(a netip.Addr) (Lease, bool) {
	l, found := b.byAddress[a]
	return l, found
}

// All returns every record, in no order.
func (b *Book) All() iter.Seq[Lease] { return maps.Values(b.byAddress) }

// HasServer reports whether a lease was granted under the identifier, which is then a replica's.
func (b *Book) HasServer(server netip.Addr) bool { return b.servers[server] > 0 }

// Set stores the record of an address, or deletes it if l is nil.
func (b *Book) Set(a netip.Addr, l *Lease) {
	if old, found := b.byAddress[a]; found {
		delete(b.byAddress, a)
		b.servers[old.Server]--
		b.byMAC[old.MAC] = slices.DeleteFunc(b.byMAC[old.MAC], func(other netip.Addr) bool { return other == a })
		if len(b.byMAC[old.MAC]) == 0 {
			delete(b.byMAC, old.MAC)
		}
	}
	if l == nil {
		return
	}
	b.byAddress[a] = *l
	b.servers[l.Server]++
	if l.MAC != "" {
		b.byMAC[l.MAC] = append(b.byMAC[l.MAC], a)
	}
}

// of returns a client's records in a network, the latest first.
func (b *Book) of(mac groups.MAC, n *Network) (leases []Lease) {
	for _, a := range b.byMAC[mac] {
		if n.Prefix.Contains(a) {
			leases = append(leases, b.byAddress[a])
		}
	}
	slices.SortFunc(leases, func(a, b Lease) int { return b.Expires.Compare(a.Expires) })
	return leases
}
