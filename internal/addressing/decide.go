package addressing

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// quarantine is how long an address that is in use without a lease is left alone.
const quarantine = 10 * time.Minute

// View has the inputs of every decision.
type View struct {
	*Site
	Book *Book
	Now  time.Time
}

// Client is who asks, and where.
type Client struct {
	MAC     groups.MAC
	Network *Network
	// PoolOpen is true if it may have an address of the pool that it does not hold already.
	PoolOpen bool
}

// ErrNotServed means that the client has no reservation, and that no pool is open to it.
var ErrNotServed = errors.New("it has no reservation, and no pool is open")

func (v View) reservation(c Client) netip.Addr {
	if a := v.Reservation(c.MAC); c.Network.Prefix.Contains(a) {
		return a
	}
	return netip.Addr{}
}

// IsReserved reports whether the address is the client's reservation.
func (v View) IsReserved(c Client, a netip.Addr) bool { return a.IsValid() && a == v.reservation(c) }

// Holds reports whether the client has a lease of the address that is in force.
func (v View) Holds(mac groups.MAC, a netip.Addr) bool {
	l, _ := v.Book.Get(a)
	return l.MAC == mac && l.InForce(v.Now)
}

// free reports whether the address is no other machine's.
func (v View) free(mac groups.MAC, a netip.Addr) bool {
	l, _ := v.Book.Get(a)
	owner := v.ReservedFor(a)
	return (owner == "" || owner == mac) && (l.MAC == mac || !l.InForce(v.Now))
}

// mayHave is the one rule for offers and for leases. A machine keeps the address that it holds until it has a
// reservation to move to, so a group or a pool that is removed by mistake takes no machine off the network.
func (v View) mayHave(c Client, a netip.Addr) bool {
	reserved := v.reservation(c)
	switch {
	case !c.Network.Hosts().Contains(a) || a == c.Network.Router || !v.free(c.MAC, a):
		return false
	case reserved.IsValid() && v.free(c.MAC, reserved):
		return a == reserved
	}
	// One that holds an address gets no second, so a request that was held up cannot end the lease that it is using.
	keeps := func(l Lease) bool { return l.InForce(v.Now) && v.free(c.MAC, l.Address) }
	return v.Holds(c.MAC, a) || !reserved.IsValid() && c.PoolOpen && c.Network.Pool.Contains(a) &&
		!slices.ContainsFunc(v.Book.of(c.MAC, c.Network), keeps)
}

// Vacated returns the records that a DISCOVER changes. It shows that the client has let go of any address that
// is now reserved for another, which so need not wait for the lease to run out.
func (v View) Vacated(c Client) (ended []Lease) {
	for _, l := range v.Book.of(c.MAC, c.Network) {
		if l.InForce(v.Now) && !v.free(c.MAC, l.Address) {
			ended = append(ended, v.Released(l))
		}
	}
	return ended
}

// Offer chooses the client's reservation, else its earlier lease, else the address that it asks for, else the one
// that has been unused the longest. It gives out none that is taken, such as one on offer to another client.
func (v View) Offer(c Client, asked netip.Addr, taken func(netip.Addr) bool) (netip.Addr, error) {
	reserved := v.reservation(c)
	candidates := []netip.Addr{reserved}
	for _, l := range v.Book.of(c.MAC, c.Network) {
		candidates = append(candidates, l.Address)
	}
	for _, a := range append(candidates, asked) {
		if v.mayHave(c, a) && (a == reserved || v.Holds(c.MAC, a) || !taken(a)) {
			return a, nil
		}
	}
	if reserved.IsValid() {
		return netip.Addr{}, v.blocked(c.MAC, reserved)
	}
	if !c.PoolOpen || c.Network.Pool.Size() == 0 {
		return netip.Addr{}, ErrNotServed
	}
	return v.longestUnused(c, taken)
}

func (v View) blocked(mac groups.MAC, a netip.Addr) error {
	l, _ := v.Book.Get(a)
	until := l.Expires.UTC().Format(time.RFC3339)
	if l.MAC == "" {
		return fmt.Errorf("%s, the address of %s, is in quarantine until %s, as %s; "+
			"find what else has it, and then run: pilotlight leases --release %[1]s", a, mac, until, l.Conflict)
	}
	return fmt.Errorf("%s, the address of %s, is leased to %s until %s; "+
		"if that machine is off or gone, run: pilotlight leases --release %[1]s", a, mac, l.MAC, until)
}

// longestUnused begins at a place that follows from the MAC. So replicas offer one client the same address,
// and two clients seldom the same.
func (v View) longestUnused(c Client, taken func(netip.Addr) bool) (netip.Addr, error) {
	pool := c.Network.Pool
	size := pool.Size()
	start := int(crc32.ChecksumIEEE([]byte(c.MAC)) % uint32(size))
	var oldest Lease
	for i := range size {
		a := pool.at((start + i) % size)
		l, used := v.Book.Get(a)
		switch {
		case l.InForce(v.Now) || v.ReservedFor(a) != "" || taken(a):
		case !used:
			return a, nil
		case !oldest.Address.IsValid() || l.Expires.Before(oldest.Expires):
			oldest = l
		}
	}
	if !oldest.Address.IsValid() {
		return netip.Addr{}, fmt.Errorf("the pool of subnet %q has no free address; "+
			"widen it, or shorten its lease; pilotlight leases lists who has them", c.Network.ID)
	}
	return oldest.Address, nil
}

// Claim is the state of a client that requests an address, from RFC 2131 section 4.3.2.
type Claim int

const (
	// Selecting takes our offer.
	Selecting Claim = iota
	// Rebooting asks for the address that it had.
	Rebooting
	// Renewing is using the address.
	Renewing
)

// Verdict is the answer to a request.
type Verdict int

// Silent leaves the client to the server that knows it.
const (
	Silent Verdict = iota
	Refused
	Granted
)

// Judge decides a request. A machine that is using a free address of the pool keeps it, as after a restore.
// One that only remembers it is sent back for an offer, before which the address is tried.
func (v View) Judge(c Client, claim Claim, a netip.Addr) Verdict {
	l, _ := v.Book.Get(a)
	soleServer := c.PoolOpen && c.Network.Pool.Size() > 0 && !c.Network.BesideOtherServer
	expected := claim == Selecting || v.IsReserved(c, a) || v.Holds(c.MAC, a) ||
		claim == Renewing && (soleServer || l.MAC == c.MAC)
	switch {
	case expected && v.mayHave(c, a):
		return Granted
	case claim == Selecting || soleServer || v.reservation(c).IsValid() || l.MAC == c.MAC,
		c.Network.Prefix.Contains(a) && !v.free(c.MAC, a):
		return Refused
	}
	return Silent
}

// Grant returns the records that a granted lease changes. The client's others in the network end with it.
func (v View) Grant(c Client, lease Lease) []Lease {
	lease.MAC, lease.Expires = c.MAC, v.Now.Add(c.Network.Lease)
	var ended []Lease
	for _, old := range v.Book.of(c.MAC, c.Network) {
		switch {
		case !old.InForce(v.Now):
		case old.Address != lease.Address:
			ended = append(ended, v.Released(old))
		case old.Expires.After(lease.Expires): // the client may never hear of the shorter term
			lease.Expires = old.Expires
		}
	}
	return append(ended, lease)
}

// Released returns a record whose address is free.
func (v View) Released(l Lease) Lease {
	l.Released, l.Expires = true, v.Now
	return l
}

// Quarantined returns the record of an address that is in use without a lease.
func (v View) Quarantined(a netip.Addr, conflict string) Lease {
	return Lease{Address: a, Expires: v.Now.Add(quarantine), Conflict: conflict}
}

// Obsolete returns the addresses whose records have ended, and that could not be given out again.
func (v View) Obsolete() (addresses []netip.Addr) {
	for l := range v.Book.All() {
		n := v.NetworkOf(l.Address)
		if !l.InForce(v.Now) && v.ReservedFor(l.Address) == "" && (n == nil || !n.Pool.Contains(l.Address)) {
			addresses = append(addresses, l.Address)
		}
	}
	return addresses
}
