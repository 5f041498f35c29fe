package dhcp

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const (
	serverIP  = "10.77.0.2"
	scriptURL = "http://10.77.0.2:8080/boot.ipxe"
	discover  = dhcpv4.MessageTypeDiscover
	dhcpReq   = dhcpv4.MessageTypeRequest
)

func testConfig() Config {
	return Config{
		Interfaces: []string{"absent0"},
		BootURL:    func(server netip.Addr) string { return fmt.Sprintf("http://%s:8080", server) },
		Loader:     func(f Firmware) (string, bool) { return string(f) + ".loader", true },
	}
}

// offline makes a server without sockets.
func offline(t testing.TB, cfg Config) *Server {
	t.Helper()
	s, err := listen(cfg, func(*slog.Logger) ([]socket, error) { return nil, nil })
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// bootPacket is a request from a PXE ROM of the given architecture.
func bootPacket(kind dhcpv4.MessageType, arch byte, changes ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	p := &dhcpv4.DHCPv4{
		OpCode:        dhcpv4.OpcodeBootRequest,
		HWType:        1,
		TransactionID: dhcpv4.TransactionID{1, 2, 3, 4},
		ClientHWAddr:  net.HardwareAddr{0x52, 0x54, 0, 0, 0, 1},
		Options: dhcpv4.OptionsFromList(
			dhcpv4.OptMessageType(kind),
			dhcpv4.OptClassIdentifier(classPXE),
			dhcpv4.OptGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, arch}),
		),
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

func option(code uint8, value string) dhcpv4.Modifier {
	return func(p *dhcpv4.DHCPv4) { p.Options[code] = []byte(value) }
}

func without(code uint8) dhcpv4.Modifier {
	return func(p *dhcpv4.DHCPv4) { delete(p.Options, code) }
}

func xid(n byte) dhcpv4.Modifier { return dhcpv4.WithTransactionID(dhcpv4.TransactionID{0, 0, 0, n}) }

func ipxe(features ...byte) dhcpv4.Modifier {
	return func(p *dhcpv4.DHCPv4) {
		p.Options[77] = []byte("iPXE")
		for _, feature := range features {
			p.Options[175] = append(p.Options[175], feature, 1, 1)
		}
	}
}

func capableIPXE() dhcpv4.Modifier {
	return ipxe(featureHTTP, featureBzImage, featureEFI, featureMenu)
}

func on(port uint16, source string) arrival {
	return arrival{port: port, source: netip.MustParseAddrPort(source), link: "eth0", local: netip.MustParseAddr(serverIP)}
}

func on67() arrival   { return on(portServer, "0.0.0.0:68") }
func on4011() arrival { return on(portPXE, "10.77.0.50:4011") }

// ask sends a packet through the wire format both ways, some seconds into a test.
func ask(t testing.TB, s *Server, packet *dhcpv4.DHCPv4, at arrival, seconds int64) decision {
	t.Helper()
	req, err := classify(packet.ToBytes())
	if err != nil {
		t.Fatal(err)
	}
	d := s.answer(req, at, time.Unix(seconds, 0))
	if d.reply != nil {
		if d.reply, err = dhcpv4.FromBytes(d.reply.ToBytes()); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

// start serves until the test ends, and checks that the server then stops.
func start(t *testing.T, s *Server) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- s.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
}

func send(t *testing.T, conn net.PacketConn, payload []byte, to string) {
	t.Helper()
	if _, err := conn.WriteTo(payload, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to))); err != nil {
		t.Fatal(err)
	}
}

// receive waits for a packet. Its deadline only keeps a failure from hanging.
func receive(t *testing.T, conn net.PacketConn) (*dhcpv4.DHCPv4, string) {
	t.Helper()
	if err := conn.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	buf := make([]byte, maxDatagram)
	n, from, err := conn.ReadFrom(buf)
	if err != nil {
		t.Fatal(err)
	}
	packet, err := dhcpv4.FromBytes(buf[:n])
	if err != nil {
		t.Fatal(err)
	}
	return packet, from.String()
}
