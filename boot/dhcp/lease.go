package dhcp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// maxExchanges bounds those that wait for a probe or for the disk. Past it a request is dropped, and sent again.
	maxExchanges = 4096
	// maxConflicts is how many addresses are tried for one request.
	maxConflicts = 4
	// unrecordedLease is the term of a reservation that could not be stored.
	unrecordedLease = 5 * time.Minute
)

// Leasing turns a Server into a DHCP server for the subnets that are defined.
type Leasing struct {
	Store *store.Store
	// Site is the same for all replicas, and tells their probes from another installation's.
	Site []byte
	// Observe is called with the type of each reply that is about an address.
	Observe func(dhcpv4.MessageType)
}

// exchange is a request from a client in one of the subnets.
type exchange struct {
	request
	// boots is true if the client also asks what to boot.
	boots bool
	who   addressing.Client
	at    arrival
	// onLink is false for a client beyond a relay.
	onLink  bool
	link    link
	sock    socket
	ifIndex int
}

// networksOf returns the subnets that a client may be in, by RFC 3527, RFC 3011 and RFC 2131 in that order.
func networksOf(site *addressing.Site, packet *dhcpv4.DHCPv4, l link, sentTo netip.Addr) (found []*addressing.Network) {
	var selected []byte
	if relayed := packet.RelayAgentInfo(); relayed != nil {
		selected = relayed.Get(dhcpv4.LinkSelectionSubOption)
	}
	clues := []netip.Addr{addrOf(selected), addrOf(packet.GetOneOption(dhcpv4.OptionSubnetSelection)),
		addrOf(packet.GatewayIPAddr)}
	if !clues[2].IsValid() { // only a relay may speak for another link
		clues = nil
	}
	if sentTo != broadcast() { // a renewal passes its relay by
		clues = append(clues, addrOf(packet.ClientIPAddr))
	}
	if i := slices.IndexFunc(clues, netip.Addr.IsValid); i >= 0 {
		l.addresses = []netip.Prefix{netip.PrefixFrom(clues[i], 32)}
	}
	for _, own := range l.addresses {
		if n := site.NetworkOf(own.Addr()); n != nil {
			found = append(found, n)
		}
	}
	return found
}

// networkFor chooses among a link's subnets the one that has the client's reservation, else the address that
// it names, else the first that has a pool.
func networkFor(all []*addressing.Network, reserved, named netip.Addr) *addressing.Network {
	for _, suits := range []func(*addressing.Network) bool{
		func(n *addressing.Network) bool { return n.Prefix.Contains(reserved) },
		func(n *addressing.Network) bool { return n.Prefix.Contains(named) },
		func(n *addressing.Network) bool { return n.Pool.Size() > 0 },
	} {
		if i := slices.IndexFunc(all, suits); i >= 0 {
			return all[i]
		}
	}
	return all[0]
}

// named returns the address that the client uses or asks for, if any.
func (x exchange) named() netip.Addr {
	if own := addrOf(x.packet.ClientIPAddr); own.IsValid() {
		return own
	}
	return addrOf(x.packet.RequestedIPAddress())
}

// lease reports whether it has taken the request. If not, the address is another server's business.
func (s *Server) lease(ctx context.Context, x exchange, sentTo netip.Addr) (taken bool) {
	packet, ledger := x.packet, s.cfg.Leasing.Store
	if packet.OpCode != dhcpv4.OpcodeBootRequest || len(packet.ClientHWAddr) != 6 || !x.at.local.IsValid() {
		return false
	}
	x.who.MAC = groups.MAC(packet.ClientHWAddr.String())
	writable := ledger.Health().Err == nil
	var answer func()
	ledger.Read(func(v store.View) {
		networks := networksOf(v.Snapshot.Site, packet, x.link, sentTo)
		if networks == nil || !v.InService() {
			return
		}
		n := networkFor(networks, v.Snapshot.Site.Reservation(x.who.MAC), x.named())
		x.onLink, x.at.local = x.link.isIn(n.Prefix), x.link.addressFor(n.Prefix.Addr(), sentTo)
		x.who.Network, x.who.PoolOpen = n, writable && s.rivals.objection(v, n, x.link) == ""
		answer, taken = s.plan(ctx, x, v.Addressing())
	})
	if answer != nil {
		s.exchanges.TryGo(func() error {
			defer s.survive()
			answer()
			return nil
		})
	}
	return taken
}

// plan returns what to do once the store's lock is free.
func (s *Server) plan(ctx context.Context, x exchange, v addressing.View) (answer func(), taken bool) {
	if slices.Contains(x.packet.UserClass(), probeClass) {
		return s.planProbe(x), true
	}
	chosen := addrOf(x.packet.ServerIdentifier())
	ours := !chosen.IsValid() || x.link.isIn(netip.PrefixFrom(chosen, 32))
	switch x.packet.MessageType() {
	case dhcpv4.MessageTypeDiscover:
		address, err := s.offers.make(v, x)
		vacated, served := v.Vacated(x.who), !errors.Is(err, addressing.ErrNotServed)
		if !served && vacated == nil {
			return nil, false
		}
		return func() {
			if s.vacate(ctx, x, vacated); served {
				s.offer(ctx, x, address, err)
			}
		}, served
	case dhcpv4.MessageTypeRequest:
		if !ours {
			s.offers.withdraw(x.who.MAC, x.named())
			s.rivals.noteChosen(x.who.Network, chosen, v.Now)
		} else if v.Judge(x.who, x.claim(), x.named()) != addressing.Silent {
			return func() { s.acknowledge(ctx, x) }, true
		}
	case dhcpv4.MessageTypeDecline, dhcpv4.MessageTypeRelease:
		if l, _ := v.Book.Get(x.named()); ours && v.Holds(x.who.MAC, l.Address) && (l.Server == chosen || !chosen.IsValid()) {
			return func() { s.takeBack(ctx, x, l) }, true
		}
	case dhcpv4.MessageTypeInform:
		if x.who.PoolOpen && x.who.Network.Pool.Size() > 0 || v.IsReserved(x.who, x.named()) {
			return func() { s.send(x, leaseReply(x, dhcpv4.MessageTypeAck, netip.Addr{}, 0)) }, true
		}
	case dhcpv4.MessageTypeNone, dhcpv4.MessageTypeOffer, dhcpv4.MessageTypeAck, dhcpv4.MessageTypeNak:
	}
	return nil, false
}

func (x exchange) claim() addressing.Claim {
	switch {
	case addrOf(x.packet.ClientIPAddr).IsValid():
		return addressing.Renewing
	case addrOf(x.packet.ServerIdentifier()).IsValid():
		return addressing.Selecting
	}
	return addressing.Rebooting
}

// offer first makes sure that nothing answers at an address which the client does not hold.
func (s *Server) offer(ctx context.Context, x exchange, address netip.Addr, err error) {
	ledger := s.cfg.Leasing.Store
	for try := 0; err == nil && try < maxConflicts; try++ {
		var holds, reserved bool
		ledger.Read(func(v store.View) {
			holds, reserved = v.Addressing().Holds(x.who.MAC, address), v.Addressing().IsReserved(x.who, address)
		})
		conflict := ""
		if !holds {
			conflict = s.prober.inUse(ctx, x, address)
		}
		switch {
		case conflict == "":
			s.send(x, s.withBoot(x, leaseReply(x, dhcpv4.MessageTypeOffer, address, x.who.Network.Lease)))
			return
		case reserved:
			err = fmt.Errorf("%s, the address of %s, is in use: %s; free it, or give the group another",
				address, x.who.MAC, conflict)
		case ledger.Update(ctx, func(tx *store.Tx) error {
			if l, _ := tx.Addressing().Book.Get(address); !l.InForce(tx.Now) { // another replica may just have leased it
				quarantine(tx, address, conflict)
			}
			return nil
		}) != nil:
			return
		default:
			ledger.Read(func(v store.View) { address, err = s.offers.make(v.Addressing(), x) })
		}
	}
	if err != nil {
		s.refuseAddress(x, err)
	}
}

func quarantine(tx *store.Tx, address netip.Addr, conflict string) {
	tx.PutLeases(tx.Addressing().Quarantined(address, conflict))
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "address-conflict",
		Message: fmt.Sprintf("%s is in use without a lease, as %s; it is left alone for ten minutes", address, conflict)})
}

func (s *Server) refuseAddress(x exchange, why error) {
	if s.rivals.noteRefusal(x.who.Network, why.Error()) {
		s.cfg.Log.Warn("a DHCP client was offered no address", "mac", x.who.MAC, "reason", why)
	}
	if s.cfg.Observe != nil && x.boots && (s.cfg.Admit == nil || s.cfg.Admit(x.client)) {
		s.cfg.Observe(refuse(Sighting{Client: x.client, link: x.at.link}, why))
	}
}

// acknowledge sends an ACK only once its lease is durable. If nothing can be stored, a reservation is
// still served, for a short term: no replica would give that address to another machine.
func (s *Server) acknowledge(ctx context.Context, x exchange) {
	ledger, address, term := s.cfg.Leasing.Store, x.named(), x.who.Network.Lease
	var verdict addressing.Verdict
	err := ledger.Update(ctx, func(tx *store.Tx) error {
		v := tx.Addressing()
		if verdict = v.Judge(x.who, x.claim(), address); verdict == addressing.Granted {
			tx.PutLeases(v.Grant(x.who, addressing.Lease{Address: address, Hostname: hostnameOf(x.packet), Server: x.at.local})...)
		}
		return nil
	})
	if err != nil {
		verdict, term = addressing.Silent, min(term, unrecordedLease)
		ledger.Read(func(v store.View) {
			if v.Addressing().IsReserved(x.who, address) {
				verdict = v.Addressing().Judge(x.who, x.claim(), address)
			}
		})
	}
	switch verdict {
	case addressing.Granted:
		s.send(x, s.withBoot(x, leaseReply(x, dhcpv4.MessageTypeAck, address, term)))
		s.offers.withdraw(x.who.MAC, netip.Addr{})
		if x.boots && s.cfg.Leased != nil {
			s.cfg.Leased(x.client, address)
		}
	case addressing.Refused:
		s.send(x, leaseReply(x, dhcpv4.MessageTypeNak, netip.Addr{}, 0))
	case addressing.Silent:
	}
}

// hostnameOf is only for show.
func hostnameOf(packet *dhcpv4.DHCPv4) string {
	if name := packet.HostName(); len(name) <= 64 && groups.IsPlain(name) {
		return name
	}
	return ""
}

// takeBack ends a lease only as it was when the holder spoke, as that may have been granted it again since.
func (s *Server) takeBack(ctx context.Context, x exchange, seen addressing.Lease) {
	_ = s.cfg.Leasing.Store.Update(ctx, func(tx *store.Tx) error { // or else the lease runs out
		switch l, _ := tx.Addressing().Book.Get(seen.Address); {
		case l.MAC != seen.MAC || !l.Expires.Equal(seen.Expires):
		case x.packet.MessageType() == dhcpv4.MessageTypeDecline:
			quarantine(tx, l.Address, fmt.Sprintf("%s has declined it", l.MAC))
		default:
			tx.PutLeases(tx.Addressing().Released(l))
		}
		return nil
	})
}

func (s *Server) vacate(ctx context.Context, x exchange, vacated []addressing.Lease) {
	if vacated != nil {
		_ = s.cfg.Leasing.Store.Update(ctx, func(tx *store.Tx) error { // or else the leases run out
			tx.PutLeases(tx.Addressing().Vacated(x.who)...)
			return nil
		})
	}
}
