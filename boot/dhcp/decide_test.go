package dhcp

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

func TestWhichMessagesAreAnswered(t *testing.T) {
	const none = dhcpv4.MessageTypeNone
	for _, tc := range []struct {
		asked dhcpv4.MessageType
		at    arrival
		want  dhcpv4.MessageType
	}{
		{discover, on67(), dhcpv4.MessageTypeOffer},
		{dhcpReq, on67(), none},
		{dhcpv4.MessageTypeInform, on67(), none},
		{discover, on4011(), dhcpv4.MessageTypeOffer},
		{dhcpReq, on4011(), dhcpv4.MessageTypeAck},
		{dhcpv4.MessageTypeInform, on4011(), dhcpv4.MessageTypeAck},
		{dhcpv4.MessageTypeRelease, on4011(), none},
	} {
		got := none
		if d := ask(t, offline(t, testConfig()), bootPacket(tc.asked, 7), tc.at, 0); d.reply != nil {
			got = d.reply.MessageType()
		}
		if got != tc.want {
			t.Errorf("%s on port %d got %s, want %s", tc.asked, tc.at.port, got, tc.want)
		}
	}
}

func TestWhatIsOffered(t *testing.T) {
	for _, tc := range []struct {
		name   string
		arch   byte
		change dhcpv4.Modifier
		want   string
	}{
		{"vendor BIOS ROM", 0, xid(1), "bios.loader"},
		{"architecture 9", 9, xid(1), "uefi.loader"},
		{"arm64 HTTP Boot", 19, option(60, classHTTP), "http://10.77.0.2:8080/loaders/uefi-arm64.loader"},
		{"capable iPXE", 0, capableIPXE(), scriptURL},
		{"iPXE without HTTP", 0, ipxe(featureBzImage, featureMenu), "bios.loader"},
		{"iPXE without bzImage", 0, ipxe(featureHTTP, featureMenu), "bios.loader"},
		{"iPXE without EFI", 7, ipxe(featureHTTP, featureBzImage, featureMenu), "uefi.loader"},
		{"iPXE from before menus", 0, ipxe(featureHTTP, featureBzImage), "bios.loader"},
		{"iPXE with broken features", 0, option(175, "\x13\x09"), "bios.loader"},
	} {
		for kind, at := range map[dhcpv4.MessageType]arrival{discover: on67(), dhcpReq: on4011()} {
			d := ask(t, offline(t, testConfig()), bootPacket(kind, tc.arch, tc.change), at, 0)
			if d.reply == nil || d.reply.BootFileName != tc.want {
				t.Errorf("%s on port %d: %+v, want %s", tc.name, at.port, d.sighting, tc.want)
			}
		}
	}
}

func TestBIOSIsToldToSkipDiscovery(t *testing.T) {
	d := ask(t, offline(t, testConfig()), bootPacket(discover, 0), on67(), 0)
	if got := string(d.reply.Options[43]); got != "\x06\x01\x08\xff" {
		t.Errorf("option 43 = %q", got)
	}
}

func TestDestination(t *testing.T) {
	relayed, addressed := dhcpv4.WithGatewayIP(net.IPv4(10, 88, 0, 1)), dhcpv4.WithClientIP(net.IPv4(10, 77, 0, 50))
	for _, tc := range []struct {
		name      string
		change    dhcpv4.Modifier
		at        arrival
		want      string
		broadcast bool
	}{
		{"no address", xid(1), on67(), "255.255.255.255:68", true},
		{"has an address", addressed, on(portServer, "10.77.0.50:68"), "10.77.0.50:68", false},
		{"relayed: to giaddr, not the sender", relayed, on(portServer, "10.77.0.1:67"), "10.88.0.1:67", true},
		{"4011 from 4011", addressed, on4011(), "10.77.0.50:4011", false},
		{"4011 with giaddr left in", relayed, on(portPXE, "10.88.0.9:68"), "10.88.0.9:68", true},
		{"4011 without an address", xid(1), on(portPXE, "0.0.0.0:68"), "255.255.255.255:68", true},
	} {
		d := ask(t, offline(t, testConfig()), bootPacket(discover, 7, tc.change), tc.at, 0)
		if d.to.String() != tc.want || d.reply.IsBroadcast() != tc.broadcast {
			t.Errorf("%s: to %s with broadcast flag %t, want %s, %t", tc.name, d.to, d.reply.IsBroadcast(), tc.want, tc.broadcast)
		}
	}
}

func TestRelayGetsItsFieldsBack(t *testing.T) {
	const circuit = "\x01\x02p7"
	packet := bootPacket(discover, 7, dhcpv4.WithGatewayIP(net.IPv4(10, 88, 0, 1)), option(82, circuit))
	d := ask(t, offline(t, testConfig()), packet, on(portServer, "10.77.0.1:67"), 0)
	if !d.reply.GatewayIPAddr.Equal(packet.GatewayIPAddr) || string(d.reply.Options[82]) != circuit {
		t.Errorf("reply %s, sighting %+v", d.reply.Summary(), d.sighting)
	}
}

func TestAdvertisedAddressReplacesOurs(t *testing.T) {
	cfg := testConfig()
	cfg.Advertise = netip.MustParseAddr("192.0.2.7")
	reply := ask(t, offline(t, cfg), bootPacket(discover, 0, capableIPXE()), on67(), 0).reply
	if addrOf(reply.ServerIPAddr) != cfg.Advertise || addrOf(reply.ServerIdentifier()) != cfg.Advertise ||
		reply.BootFileName != "http://192.0.2.7:8080/boot.ipxe" {
		t.Error(reply.Summary())
	}
}

func TestLimitOfAFilesName(t *testing.T) {
	for length, outcome := range map[int]bool{127: true, 128: false} {
		cfg := testConfig()
		cfg.Loader = func(Firmware) (string, bool) { return strings.Repeat("x", length), true }
		if offered := ask(t, offline(t, cfg), bootPacket(discover, 0), on67(), 0).reply != nil; offered != outcome {
			t.Errorf("a name of %d bytes is offered: %t", length, offered)
		}
	}
}

func TestSilenceIsExplained(t *testing.T) {
	noLoader, longName, closed := testConfig(), testConfig(), testConfig()
	noLoader.Loader = func(Firmware) (string, bool) { return "", false }
	longName.Loader = func(Firmware) (string, bool) { return strings.Repeat("x", maxFileLen+1), true }
	closed.Admit = func(Client) bool { return false }
	for _, tc := range []struct {
		name    string
		cfg     Config
		packet  *dhcpv4.DHCPv4
		at      arrival
		outcome Outcome
		problem string
	}{
		{"not admitted", closed, bootPacket(discover, 7), on67(), NotAdmitted, ""},
		{"not admitted on 4011", closed, bootPacket(dhcpReq, 7, capableIPXE()), on4011(), NotAdmitted, ""},
		{"unknown architecture", testConfig(), bootPacket(discover, 6), on67(), NoOffer, "architecture 6"},
		{"no architecture", testConfig(), bootPacket(discover, 0, without(93)), on67(), NoOffer, "did not name its architecture"},
		{"a Pi by its UUID", testConfig(), bootPacket(discover, 0, option(97, "\x00RPi5123456789abc")), on67(), NoOffer, "Raspberry Pi"},
		{"a Pi by its MAC", testConfig(), bootPacket(discover, 0, dhcpv4.WithHwAddr([]byte("\xb8\x27\xebabc"))), on67(), NoOffer, "arm64 UEFI"},
		{"no loader", noLoader, bootPacket(discover, 11), on67(), NoOffer, "--loader-path"},
		{"long name", longName, bootPacket(discover, 0), on67(), NoOffer, "128 bytes"},
		{"no address", testConfig(), bootPacket(discover, 0), arrival{port: portServer, link: "eth0"}, NoOffer, "eth0 has no IPv4"},
	} {
		d := ask(t, offline(t, tc.cfg), tc.packet, tc.at, 0)
		if seen := d.sighting; d.reply != nil || seen.File != "" || seen.Outcome != tc.outcome || !strings.Contains(seen.Problem, tc.problem) {
			t.Errorf("%s: %+v, want %s with %q", tc.name, seen, tc.outcome, tc.problem)
		}
	}
}

func TestAddressFor(t *testing.T) {
	l := link{addresses: []netip.Prefix{
		netip.MustParsePrefix("169.254.1.1/16"), netip.MustParsePrefix("10.1.0.2/24"), netip.MustParsePrefix("10.2.0.2/24"),
	}}
	for _, tc := range []struct{ sender, sentTo, want string }{
		{"0.0.0.0", "255.255.255.255", "10.1.0.2"},
		{"10.2.0.9", "255.255.255.255", "10.2.0.2"},
		{"10.1.0.9", "10.2.0.2", "10.2.0.2"},
	} {
		if got := l.addressFor(netip.MustParseAddr(tc.sender), netip.MustParseAddr(tc.sentTo)); got.String() != tc.want {
			t.Errorf("from %s to %s: %s, want %s", tc.sender, tc.sentTo, got, tc.want)
		}
	}
}

func TestSecureBootIsOfferedShim(t *testing.T) {
	cfg := testConfig()
	cfg.SecureBoot = func(Client) bool { return true }
	cfg.Shim = func(f Firmware) (Shim, bool) { return Shim{Name: "shim"}, f == UEFI }
	for name, c := range map[string]struct {
		packet        *dhcpv4.DHCPv4
		file, problem string
	}{
		"UEFI":           {bootPacket(discover, 7), "shim", ""},
		"a NIC's iPXE":   {bootPacket(discover, 7, capableIPXE()), "shim", ""},
		"BIOS":           {bootPacket(discover, 0), "bios.loader", ""},
		"without a shim": {bootPacket(discover, 11), "", "--loader-path"},
		"HTTP Boot":      {bootPacket(discover, 16, option(60, "HTTPClient")), "", "boot by PXE"},
	} {
		if got := ask(t, offline(t, cfg), c.packet, on67(), 0).sighting; got.File != c.file || !strings.Contains(got.Problem, c.problem) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestASignedIPXEIsNotOfferedItsShimAgain(t *testing.T) {
	cfg := testConfig()
	cfg.SecureBoot = func(Client) bool { return true }
	cfg.Shim = func(Firmware) (Shim, bool) { return Shim{Name: "shim", StartsIPXE: true}, true }
	for end, packet := range map[string]*dhcpv4.DHCPv4{
		"shim":          bootPacket(discover, 7),
		"/loaders/shim": bootPacket(discover, 16, option(60, "HTTPClient")),
		"/boot.ipxe":    bootPacket(discover, 7, capableIPXE()),
	} {
		if got := ask(t, offline(t, cfg), packet, on67(), 0).sighting; !strings.HasSuffix(got.File, end) {
			t.Errorf("want %s, got %+v", end, got)
		}
	}
}
