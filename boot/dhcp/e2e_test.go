//go:build e2e && linux

package dhcp

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/sys/unix"
)

const everyServer = "255.255.255.255:67"

func serveOn(t *testing.T, interfaces ...string) <-chan Sighting {
	t.Helper()
	sightings := make(chan Sighting, 1024)
	cfg := testConfig()
	cfg.Interfaces, cfg.Observe = interfaces, func(s Sighting) { sightings <- s }
	s, err := Listen(cfg)
	if err != nil {
		t.Fatal(err)
	}
	start(t, s)
	return sightings
}

// siteServer binds port 67 as dnsmasq does with bind-interfaces.
func siteServer(t *testing.T) net.PacketConn {
	t.Helper()
	lc := net.ListenConfig{Control: func(network, address string, conn syscall.RawConn) error {
		var optErr error
		err := conn.Control(func(fd uintptr) { optErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return errors.Join(err, optErr, reuseAddress(network, address, conn))
	}}
	conn, err := lc.ListenPacket(t.Context(), "udp4", "0.0.0.0:67")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestEachInterfaceGetsItsOwnAnswer(t *testing.T) {
	isolated(t, func() {
		links := []struct{ name, subnet string }{{"lan1", "10.1.0"}, {"lan2", "10.2.0"}}
		clients := []net.PacketConn{}
		for _, l := range links {
			clients = append(clients, cable(t, l.name, l.subnet).listen(t, "0.0.0.0:68"))
		}
		outsider := cable(t, "wan", "10.3.0").listen(t, "0.0.0.0:68")
		sightings := serveOn(t, "lan1", "lan2")

		// Each socket's packets are handled in order, so an answer to the
		// outsider, a second answer or one on the wrong link would come first.
		for round := range byte(3) {
			for i, l := range links {
				for kind, to := range map[dhcpv4.MessageType]string{discover: everyServer, dhcpReq: l.subnet + ".2:4011"} {
					packet := bootPacket(kind, 7, xid(round<<4|byte(i)<<2|byte(kind)))
					send(t, outsider, packet.ToBytes(), to)
					send(t, clients[i], packet.ToBytes(), to)
					reply, from := receive(t, clients[i])
					if us := l.subnet + ".2"; reply.TransactionID != packet.TransactionID || reply.ServerIPAddr.String() != us || !strings.HasPrefix(from, us+":") {
						t.Fatalf("on %s, from %s: %s", l.name, from, reply.Summary())
					}
					if seen := <-sightings; seen.link != l.name {
						t.Fatalf("sighting on %s, want %s", seen.link, l.name)
					}
				}
			}
		}
	})
}

func TestSiteServerStartedFirstKeepsItsTraffic(t *testing.T) {
	isolated(t, func() {
		far, site := cable(t, "lan", "10.1.0"), siteServer(t)
		serveOn(t, "lan")
		checkSharing(t, far, site)
	})
}

func TestSiteServerStartedLaterKeepsItsTraffic(t *testing.T) {
	isolated(t, func() {
		far := cable(t, "lan", "10.1.0")
		serveOn(t, "lan")
		checkSharing(t, far, siteServer(t))
	})
}

func checkSharing(t *testing.T, far neighbour, site net.PacketConn) {
	t.Helper()
	expect := func(conn net.PacketConn, id byte) {
		t.Helper()
		if got, _ := receive(t, conn); got.TransactionID[3] != id {
			t.Fatalf("want exchange %d, got %s", id, got.Summary())
		}
	}
	// Shared ports split traffic by source, so each renewal has its own.
	for id := range byte(40) {
		send(t, far.listen(t, "0.0.0.0:0"), bootPacket(dhcpReq, 0, without(60), xid(id)).ToBytes(), "10.1.0.2:67")
		expect(site, id)
	}

	client := far.listen(t, "0.0.0.0:68")
	send(t, client, bootPacket(discover, 0, xid(100)).ToBytes(), everyServer)
	expect(site, 100)
	expect(client, 100)

	relay := far.listen(t, "10.1.0.9:67")
	send(t, relay, bootPacket(discover, 0, xid(101), dhcpv4.WithGatewayIP(net.IPv4(10, 1, 0, 9))).ToBytes(), "10.1.0.2:67")
	expect(site, 101)
	expect(relay, 101)
}

func TestRelayFromAnotherSubnet(t *testing.T) {
	isolated(t, func() {
		router := cable(t, "lan", "10.1.0")
		router.do(t, func() error { return ip("address add 10.88.0.1/24 dev far") })
		if err := ip("route add 10.88.0.0/24 via 10.1.0.9"); err != nil {
			t.Fatal(err)
		}
		serveOn(t, "lan")

		giaddr := router.listen(t, "10.88.0.1:67")
		packet := bootPacket(discover, 7, dhcpv4.WithGatewayIP(net.IPv4(10, 88, 0, 1)))
		send(t, router.listen(t, "10.1.0.9:67"), packet.ToBytes(), "10.1.0.2:67")
		if reply, from := receive(t, giaddr); from != "10.1.0.2:67" || !reply.IsBroadcast() || reply.BootFileName != "uefi.loader" {
			t.Errorf("from %s: %s", from, reply.Summary())
		}
	})
}

func TestInterfaceThatComesUpLater(t *testing.T) {
	isolated(t, func() {
		sightings := serveOn(t, "late")
		client := cable(t, "late", "10.1.0").listen(t, "0.0.0.0:68")
		retransmit := time.NewTicker(100 * time.Millisecond)
		defer retransmit.Stop()
		for len(sightings) == 0 {
			send(t, client, bootPacket(discover, 0).ToBytes(), everyServer)
			<-retransmit.C
		}
		if reply, _ := receive(t, client); reply.ServerIPAddr.String() != "10.1.0.2" {
			t.Error(reply.Summary())
		}
	})
}

func TestPortsThatCannotBeShared(t *testing.T) {
	isolated(t, func() {
		exclusive, err := net.ListenPacket("udp4", "0.0.0.0:67")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Listen(testConfig()); err == nil || !strings.Contains(err.Error(), "another DHCP server") {
			t.Errorf("beside a server that does not share: %v", err)
		}
		if err := exclusive.Close(); err != nil {
			t.Fatal(err)
		}
		serveOn(t, "lan")
		if _, err := Listen(testConfig()); err == nil || !strings.Contains(err.Error(), "another boot server") {
			t.Errorf("beside a second copy: %v", err)
		}
	})
}
