package dhcp

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/bpf"
)

// openSockets opens ports 67 and 4011 so that a DHCP server on this host loses
// nothing, whichever of us starts first.
//
// Of two sockets that share a port, only one gets each unicast, and those are
// the other server's renewals. So ours is bound to the broadcast address, where
// no unicast matches, and relays are heard through a raw socket, which is given
// copies.
func openSockets(log *slog.Logger) ([]socket, error) {
	shared, err := listenShared(portServer)
	if err != nil {
		return nil, err
	}
	pxe, err := listenPXE()
	if err != nil {
		return nil, errors.Join(err, shared.in.Close())
	}
	tap, err := listenTap(shared)
	if err != nil {
		log.Warn("machines behind DHCP relays will not be heard: run as root, or grant CAP_NET_RAW", "error", err)
		return []socket{shared, pxe}, nil
	}
	return []socket{shared, pxe, tap}, nil
}

// listenPXE does not share its port, so that a second boot server is an error.
func listenPXE() (socket, error) {
	return listenUDP(net.ListenConfig{}, netip.AddrPortFrom(netip.IPv4Unspecified(), portPXE), portPXE)
}

// openLeasingSockets shares port 67 with a server that is bound to another interface, as libvirt's is.
func openLeasingSockets(*slog.Logger) ([]socket, error) {
	all, err := listenUDP(net.ListenConfig{Control: reuseAddress},
		netip.AddrPortFrom(netip.IPv4Unspecified(), portServer), portServer)
	if err != nil {
		return nil, err
	}
	pxe, err := listenPXE()
	if err != nil {
		return nil, errors.Join(err, all.in.Close())
	}
	return []socket{all, pxe}, nil
}

func reuseAddress(_, _ string, conn syscall.RawConn) error {
	var optErr error
	err := conn.Control(func(fd uintptr) {
		optErr = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	})
	return errors.Join(err, optErr)
}

// listenTap opens a raw socket that sees what is sent to port 67.
func listenTap(replies socket) (socket, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadMemShift{Off: 0},          // the IP header's length
		bpf.LoadIndirect{Off: 2, Size: 2}, // the UDP destination port after it
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: portServer, SkipFalse: 1},
		bpf.RetConstant{Val: maxDatagram},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return socket{}, fmt.Errorf("assemble packet filter: %w", err)
	}
	conn, err := net.ListenPacket("ip4:17", "0.0.0.0")
	if err != nil {
		return socket{}, fmt.Errorf("open raw socket: %w", err)
	}
	packets, err := withPacketInfo(conn)
	if err != nil {
		return socket{}, err
	}
	if err := packets.SetBPF(filter); err != nil {
		return socket{}, errors.Join(fmt.Errorf("attach packet filter: %w", err), packets.Close())
	}
	return socket{port: portServer, in: packets, out: replies.out}, nil
}

// listenShared receives only broadcasts, so that another DHCP server or client on this host loses nothing.
func listenShared(port uint16) (socket, error) {
	return listenUDP(net.ListenConfig{Control: reuseAddress}, netip.AddrPortFrom(broadcast(), port), port)
}
