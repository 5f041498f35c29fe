package sim

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// Segment is the wire on which machines ask for offers. They share one socket, as
// answers to a machine with no address are broadcast.
type Segment struct {
	conn    *net.UDPConn
	server  netip.AddrPort
	waiting sync.Map // by transaction, a channel for its offer
}

// NewSegment sends requests to a server, or to the broadcast address, until conn is closed.
func NewSegment(conn *net.UDPConn, server netip.AddrPort) *Segment {
	s := &Segment{conn: conn, server: server}
	_ = conn.SetReadBuffer(4 << 20) // with less, a storm costs retransmissions
	go func() {
		for buf := make([]byte, 1500); ; {
			n, err := conn.Read(buf)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if reply, err := dhcpv4.FromBytes(buf[:n]); err == nil && reply.MessageType() == dhcpv4.MessageTypeOffer {
				if asker, found := s.waiting.LoadAndDelete(reply.TransactionID); found {
					asker.(chan *dhcpv4.DHCPv4) <- reply
				}
			}
		}
	}()
	return s
}

type offer struct {
	server netip.Addr
	file   string
}

// AwaitOffer asks as a BIOS ROM does, and goes no further.
func (m *Machine) AwaitOffer(ctx context.Context) error {
	_, err := m.discover(ctx, false)
	return err
}

// discover asks as a BIOS ROM does, or as the iPXE that it loaded.
func (m *Machine) discover(ctx context.Context, asIPXE bool) (offer, error) {
	options := []dhcpv4.Modifier{
		dhcpv4.WithBroadcast(true), dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000:UNDI:002001")),
		dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, 0}),
	}
	if asIPXE { // with HTTP, bzImage and menus
		options = append(options, dhcpv4.WithUserClass("iPXE", false),
			dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, []byte{0x13, 1, 1, 0x18, 1, 1, 0x27, 1, 1}))
	}
	packet, err := dhcpv4.NewDiscovery(m.MAC, options...)
	if err != nil {
		return offer{}, err
	}
	s, answered, start := m.Network.DHCP, make(chan *dhcpv4.DHCPv4, 1), time.Now()
	s.waiting.Store(packet.TransactionID, answered)
	defer s.waiting.Delete(packet.TransactionID)
	for wait := time.Second; wait <= 4*time.Second; wait *= 2 {
		if _, err := s.conn.WriteToUDPAddrPort(packet.ToBytes(), s.server); err != nil {
			return offer{}, err
		}
		select {
		case <-ctx.Done():
			return offer{}, ctx.Err()
		case <-time.After(wait):
		case reply := <-answered:
			m.SlowestOffer = max(m.SlowestOffer, time.Since(start))
			// The request to the site's server, which a ProxyDHCP server overhears.
			packet.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest))
			packet.UpdateOption(dhcpv4.OptRequestedIPAddress(m.Address.AsSlice()))
			_, err := s.conn.WriteToUDPAddrPort(packet.ToBytes(), s.server)
			server, _ := netip.AddrFromSlice(reply.ServerIPAddr.To4())
			return offer{server, strings.TrimRight(reply.BootFileName, "\x00")}, err
		}
	}
	return offer{}, errNoOffer
}

var errNoOffer = errors.New("it is made no boot offer")
