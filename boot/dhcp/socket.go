package dhcp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/net/ipv4"
)

// receiveBuffer fits the requests of a few racks that power on together.
const receiveBuffer = 1 << 20

// socket is one source of requests.
type socket struct {
	// port is the service that it carries: portServer or portPXE.
	port uint16
	in   *ipv4.PacketConn
	// out sends the replies. It is in, unless that is the raw socket.
	out *ipv4.PacketConn
}

// datagram is a request as it was received.
type datagram struct {
	payload []byte
	source  netip.AddrPort
	sentTo  netip.Addr
	ifIndex int
}

// listenUDP opens a socket for the service that is known by port.
func listenUDP(lc net.ListenConfig, address netip.AddrPort, port uint16) (socket, error) {
	conn, err := lc.ListenPacket(context.Background(), "udp4", address.String())
	if err != nil {
		return socket{}, explainBind(address.Port(), err)
	}
	packets, err := withPacketInfo(conn)
	return socket{port: port, in: packets, out: packets}, err
}

// withPacketInfo makes conn report each packet's interface and destination. It
// closes conn on failure.
func withPacketInfo(conn net.PacketConn) (*ipv4.PacketConn, error) {
	if sized, ok := conn.(interface{ SetReadBuffer(int) error }); ok {
		_ = sized.SetReadBuffer(receiveBuffer) // With less, a storm only costs retransmissions.
	}
	packets := ipv4.NewPacketConn(conn)
	if err := packets.SetControlMessage(ipv4.FlagInterface|ipv4.FlagDst, true); err != nil {
		return nil, errors.Join(fmt.Errorf("ask for packet info on %s: %w", conn.LocalAddr(), err), conn.Close())
	}
	return packets, nil
}

func explainBind(port uint16, err error) error {
	var remedy string
	switch {
	case errors.Is(err, os.ErrPermission):
		remedy = "; run as root, or grant CAP_NET_BIND_SERVICE (and CAP_NET_RAW, to hear relays)"
	case errors.Is(err, syscall.EADDRINUSE) && port == portServer:
		remedy = "; another DHCP server has the port and does not share it (`ss -ulpn sport = :67` names it): " +
			"stop it or let it share, which for dnsmasq is the option bind-interfaces"
	case errors.Is(err, syscall.EADDRINUSE) && port == portClient:
		remedy = "; this host's DHCP client does not share the port: probe from another host"
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = fmt.Sprintf("; another boot server is running (`ss -ulpn sport = :%d` names it): stop it", port)
	}
	return fmt.Errorf("ProxyDHCP cannot use UDP port %d: %w%s", port, err, remedy)
}

// read waits for the next request. The payload lives in buf.
func (s socket) read(buf []byte) (datagram, error) {
	for {
		n, info, from, err := s.in.ReadFrom(buf)
		if err != nil {
			return datagram{}, err
		}
		if info == nil {
			continue
		}
		d := datagram{payload: buf[:n], sentTo: addrOf(info.Dst), ifIndex: info.IfIndex}
		switch from := from.(type) {
		case *net.UDPAddr:
			d.source = netip.AddrPortFrom(from.AddrPort().Addr().Unmap(), from.AddrPort().Port())
			return d, nil
		case *net.IPAddr:
			// Broadcasts reach the tap too, but the UDP socket answers those.
			if sourcePort, payload, ok := splitUDP(d.payload); ok && d.sentTo != broadcast() {
				d.source, d.payload = netip.AddrPortFrom(addrOf(from.IP), sourcePort), payload
				return d, nil
			}
		}
	}
}

// splitUDP takes the header off a tapped datagram for port 67. The checksum is
// not verified: with offloading, virtual links deliver it unfinished.
func splitUDP(segment []byte) (sourcePort uint16, payload []byte, ok bool) {
	const headerLen = 8
	if len(segment) < headerLen || binary.BigEndian.Uint16(segment[2:]) != portServer {
		return 0, nil, false
	}
	length := int(binary.BigEndian.Uint16(segment[4:]))
	if length < headerLen || length > len(segment) {
		return 0, nil, false
	}
	return binary.BigEndian.Uint16(segment), segment[headerLen:length], true
}

// send writes a reply. A broadcast has no route, so it is pinned to the
// request's interface; anything else goes where the routing table says.
func (s socket) send(payload []byte, from netip.Addr, to netip.AddrPort, ifIndex int) error {
	info := &ipv4.ControlMessage{Src: from.AsSlice()}
	if to.Addr() == broadcast() {
		info.IfIndex = ifIndex
	}
	_, err := s.out.WriteTo(payload, info, net.UDPAddrFromAddrPort(to))
	return err
}
