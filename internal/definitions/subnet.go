package definitions

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
)

// KindSubnet is the kind of a Subnet.
const KindSubnet Kind = "subnet"

// Subnet is a subnet as an Object.
type Subnet struct {
	addressing.Subnet
	Meta
}

func (s *Subnet) Ref() Ref      { return Ref{KindSubnet, s.ID} }
func (s *Subnet) SetRef(r Ref)  { s.ID = r.ID }
func (s *Subnet) Fields() any   { return &s.Subnet }
func (s *Subnet) Shown() Object { return new(*s) }

func (s *Subnet) Summary() string {
	if s.Pool == "" {
		return s.CIDR + ", only reservations"
	}
	return s.CIDR + ", with the pool " + s.Pool
}

func (s *Subnet) link(l *linker) {
	if other := l.Site.Add(s.Network()); other != nil {
		l.fault(s.Ref(), "cidr", fmt.Sprintf("overlaps %s, which is subnet %q; change or remove one", other.Prefix, other.ID))
	}
}

// linkAddress reserves a group's address. One in no subnet is only a warning, as no reference makes Terraform
// write the subnet first.
func (g *Group) linkAddress(l *linker) {
	address, bits := g.IP()
	if !address.IsValid() {
		return
	}
	mac, n := g.Labels().MAC(), l.Site.NetworkOf(address)
	switch had, owner := l.Site.Reservation(mac), l.Site.ReservedFor(address); {
	case owner != "" && owner != mac:
		l.fault(g.Ref(), "address", fmt.Sprintf("%s is also the address of %s; give each machine its own", address, owner))
		return
	case had.IsValid() && had != address:
		l.fault(g.Ref(), "address", fmt.Sprintf("differs from %s, which another group gives %s; keep one", had, mac))
		return
	case n == nil:
		l.faults = append(l.faults, Fault{Ref: g.Ref(), Field: "address", Warning: true,
			Message: "is in no subnet, so it has no effect; define the subnet, or correct the address"})
	case !n.Hosts().Contains(address) || address == n.Router:
		l.fault(g.Ref(), "address", fmt.Sprintf("%s is the router, the first or the last of subnet %q; choose another",
			address, n.ID))
	case bits != 0 && bits != n.Prefix.Bits():
		l.fault(g.Ref(), "address", fmt.Sprintf("has /%d, and subnet %q is %s; correct one", bits, n.ID, n.Prefix))
	}
	l.Site.Reserve(mac, address)
}
