package dhcp

import (
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// onLoopback serves port 4011's role on an ephemeral port, and returns a client.
func onLoopback(t *testing.T, cfg Config) (s *Server, client net.PacketConn, address string) {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	loopback := slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })
	cfg.Interfaces = []string{interfaces[loopback].Name}
	s, err = listen(cfg, func(*slog.Logger) ([]socket, error) {
		sock, err := listenUDP(net.ListenConfig{}, netip.MustParseAddrPort("127.0.0.1:0"), portPXE)
		return []socket{sock}, err
	})
	if err != nil {
		t.Fatal(err)
	}
	if client, err = net.ListenPacket("udp4", "127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Close(), s.Close() })
	return s, client, s.sockets[0].in.LocalAddr().String()
}

func TestListenerSurvivesBadInput(t *testing.T) {
	sightings := make(chan Sighting, 1)
	cfg := testConfig()
	cfg.Observe = func(s Sighting) { sightings <- s }
	cfg.Admit = func(c Client) bool {
		if c.Firmware == UEFIARM64 {
			panic("a caller's bug")
		}
		return true
	}
	s, client, address := onLoopback(t, cfg)
	start(t, s)

	good := bootPacket(dhcpReq, 7, xid(9))
	for _, bad := range [][]byte{{}, {1}, good.ToBytes()[:245], make([]byte, 2*maxDatagram), bootPacket(dhcpReq, 11).ToBytes()} {
		send(t, client, bad, address)
	}
	send(t, client, good.ToBytes(), address)

	reply, from := receive(t, client)
	if from != address || reply.TransactionID != good.TransactionID || reply.ServerIPAddr.String() != "127.0.0.1" {
		t.Errorf("from %s: %s", from, reply.Summary())
	}
	if seen := <-sightings; seen.Outcome != OfferedLoader || seen.File != "uefi.loader" || seen.link != s.cfg.Interfaces[0] {
		t.Errorf("sighting = %+v", seen)
	}
}

func TestCloseEndsServe(t *testing.T) {
	s, _, _ := onLoopback(t, testConfig())
	done := make(chan error)
	go func() { done <- s.Serve(t.Context()) }()
	for _, err := range []error{s.Close(), <-done, s.Close()} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestBadConfigIsRefusedAtStart(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"no interface": func(c *Config) { c.Interfaces = nil },
		"required":     func(c *Config) { c.Loader = nil },
		"not an IPv4":  func(c *Config) { c.Advertise = netip.IPv6Loopback() },
		"DHCP carries 127": func(c *Config) {
			c.Advertise = netip.MustParseAddr(serverIP)
			c.BootURL = func(netip.Addr) string { return "http://" + strings.Repeat("x", 100) }
		},
	} {
		cfg := testConfig()
		change(&cfg)
		_, err := listen(cfg, func(*slog.Logger) ([]socket, error) { return nil, nil })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestBindErrorsNameTheRemedy(t *testing.T) {
	_, _, address := onLoopback(t, testConfig())
	_, taken := listenUDP(net.ListenConfig{}, netip.MustParseAddrPort(address), portPXE)
	for want, err := range map[string]error{
		"another boot server":  taken,
		"bind-interfaces":      explainBind(portServer, syscall.EADDRINUSE),
		"CAP_NET_BIND_SERVICE": explainBind(portServer, syscall.EACCES),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}
