package definitions

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

// KindBMC is the kind of a BMC.
const KindBMC Kind = "bmc"

// BMC is a baseboard management controller as an Object. A reply has nothing of its password, and so
// its ETag does not change with that.
type BMC struct {
	bmc.BMC
	Meta
}

func (b *BMC) Ref() Ref     { return Ref{KindBMC, b.ID} }
func (b *BMC) SetRef(r Ref) { b.ID = r.ID }
func (b *BMC) Fields() any  { return &b.BMC }

func (b *BMC) Shown() Object {
	shown := *b
	shown.Password = ""
	return &shown
}

func (b *BMC) Summary() string { return fmt.Sprintf("%s, boots from %s", b.URL, b.BootDevice()) }

func (b *BMC) link(l *linker) {
	if other, taken := l.endpoints[b.Endpoint()]; taken {
		l.fault(b.Ref(), "url", fmt.Sprintf("is also that of bmc %q; correct one, or if that BMC has several systems, "+
			"give each its path", other))
	}
	l.endpoints[b.Endpoint()] = b.ID
}

// linkBMC gives the BMC to the machine, which may have several groups.
func (g *Group) linkBMC(l *linker) {
	if g.BMC == "" || !l.need(g.Ref(), "bmc", Ref{KindBMC, g.BMC}) {
		return
	}
	mac := g.Labels().MAC()
	switch had, owner := l.bmcs[mac], l.powered[g.BMC]; {
	case owner != "" && owner != mac:
		l.fault(g.Ref(), "bmc", fmt.Sprintf("%q is also the BMC of %s; give each machine its own", g.BMC, owner))
	case had != "" && had != g.BMC:
		l.fault(g.Ref(), "bmc", fmt.Sprintf("differs from %q, which another group gives %s; keep one", had, mac))
	default:
		l.bmcs[mac], l.powered[g.BMC] = g.BMC, mac
	}
}

// BMC returns the one that has the id, with its password, or nil.
func (s *Snapshot) BMC(id string) *bmc.BMC {
	if b, ok := s.Get(Ref{KindBMC, id}).(*BMC); ok {
		return &b.BMC
	}
	return nil
}

// BMCOf returns the BMC of the machine that groups select by the address, or nil.
func (s *Snapshot) BMCOf(mac groups.MAC) *bmc.BMC { return s.BMC(s.bmcs[mac]) }

// PoweredBy returns the machine whose group names a BMC, or "".
func (s *Snapshot) PoweredBy(id string) groups.MAC { return s.powered[id] }
