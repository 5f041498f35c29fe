package dhcp

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// leaseReply makes an OFFER, an ACK or a NAK. An ACK with no address answers an INFORM.
func leaseReply(x exchange, kind dhcpv4.MessageType, address netip.Addr, term time.Duration) *dhcpv4.DHCPv4 {
	reply, n := replyTo(x.packet, kind, x.at.local), x.who.Network
	if kind == dhcpv4.MessageTypeNak {
		reply.SetBroadcast() // for a relay, as the client may have no address that works
		return reply
	}
	if address.IsValid() {
		reply.YourIPAddr = address.AsSlice()
		reply.UpdateOption(dhcpv4.OptIPAddressLeaseTime(term))
	}
	add := func(code dhcpv4.OptionCode, addresses ...netip.Addr) {
		var value []byte
		for _, a := range addresses {
			value = append(value, a.AsSlice()...)
		}
		if value != nil {
			reply.UpdateOption(dhcpv4.OptGeneric(code, value))
		}
	}
	reply.UpdateOption(dhcpv4.OptSubnetMask(n.Mask()))
	add(dhcpv4.OptionRouter, n.Router)
	add(dhcpv4.OptionDomainNameServer, n.DNS...)
	add(dhcpv4.OptionNTPServers, n.NTP...)
	if n.Domain != "" {
		reply.UpdateOption(dhcpv4.OptDomainName(n.Domain))
	}
	if n.MTU != 0 {
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionInterfaceMTU, binary.BigEndian.AppendUint16(nil, uint16(n.MTU))))
	}
	return reply
}

// withBoot adds what a boot client would have had from ProxyDHCP. It leaves out the class PXEClient,
// which would send firmware on to port 4011.
func (s *Server) withBoot(x exchange, reply *dhcpv4.DHCPv4) *dhcpv4.DHCPv4 {
	if !x.boots {
		return reply
	}
	var seen Sighting
	if reply.MessageType() == dhcpv4.MessageTypeOffer {
		seen = s.answer(x.request, x.at, time.Now()).sighting
		s.observe(seen, portServer)
	} else {
		seen = s.answerAgain(x.request, x.at)
	}
	if seen.File == "" {
		return reply
	}
	nameFile(reply, cmp.Or(s.cfg.Advertise, x.at.local), seen.File)
	if x.client.httpBoot {
		reply.UpdateOption(dhcpv4.OptClassIdentifier(classHTTP))
	}
	return reply
}

// answerAgain repeats an offer's choice for its ACK, after which the client owes us no more DHCP.
func (s *Server) answerAgain(req request, at arrival) Sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	past, known := s.histories.Get(string(req.client.MAC))
	if past.offers = 0; known {
		s.histories.Add(string(req.client.MAC), past)
	}
	return choose(s.cfg, req, at, past.chainloaded(req))
}

func (s *Server) send(x exchange, reply *dhcpv4.DHCPv4) {
	kind, to := reply.MessageType(), destination(x.packet, x.at)
	if kind == dhcpv4.MessageTypeNak && x.onLink && to.Port() == portClient {
		to = netip.AddrPortFrom(broadcast(), portClient)
	}
	if err := x.sock.send(reply.ToBytes(), x.at.local, to, x.ifIndex); err != nil {
		s.refuseAddress(x, fmt.Errorf("the reply could not be sent to %s (%w); check this host's routes and firewall", to, err))
		return
	}
	s.cfg.Log.Debug("DHCP reply", "mac", x.who.MAC, "type", kind, "address", reply.YourIPAddr, "subnet", x.who.Network.ID)
	s.cfg.Leasing.Observe(kind)
}
