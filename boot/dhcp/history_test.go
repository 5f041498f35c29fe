package dhcp

import (
	"net"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

func TestOldIPXEGetsOurLoaderOnce(t *testing.T) {
	old := ipxe(featureBzImage)
	type step struct {
		second int64
		packet *dhcpv4.DHCPv4
		want   Outcome
	}
	rom := step{0, bootPacket(discover, 0, old, xid(1)), OfferedLoader}
	for name, steps := range map[string][]step{
		"and again when it reboots": {rom,
			{5, bootPacket(discover, 0, capableIPXE(), xid(2)), OfferedScript},
			{30, bootPacket(discover, 0, old, xid(3)), OfferedLoader},
		},
		"even if our loader looks old too": {rom,
			{1, rom.packet, OfferedLoader},
			{2, bootPacket(dhcpReq, 0, old, xid(1)), OfferedLoader},
			{5, bootPacket(discover, 0, old, xid(2)), OfferedScript},
			{6, bootPacket(dhcpReq, 0, old, xid(2)), OfferedScript},
			{30, bootPacket(discover, 0, old, xid(3)), OfferedLoader},
		},
		"in each boot":     {rom, {600, bootPacket(discover, 0, old, xid(2)), OfferedLoader}},
		"for each machine": {rom, {1, bootPacket(discover, 0, old, xid(2), dhcpv4.WithHwAddr(net.HardwareAddr{2, 0, 0, 0, 0, 2})), OfferedLoader}},
		"and other firmware never gets the script": {rom, {1, bootPacket(discover, 0, xid(2)), OfferedLoader}},
	} {
		s := offline(t, testConfig())
		for i, step := range steps {
			at := on67()
			if step.packet.MessageType() == dhcpReq {
				at = on4011()
			}
			if got := ask(t, s, step.packet, at, step.second).sighting.Outcome; got != step.want {
				t.Errorf("%s, step %d: offered %s, want %s", name, i, got, step.want)
			}
		}
	}
}

func TestOffersThenSilence(t *testing.T) {
	for _, tc := range []struct {
		name     string
		arch     byte
		interval int64
		// followUps are where a REQUEST comes in after each offer.
		followUps []arrival
		want      string
	}{
		{"no lease", 0, 8, nil, "never asked for an address"},
		{"4011 is blocked", 7, 8, []arrival{on67()}, "port 4011"},
		{"quick repeats", 0, 1, nil, ""},
		{"separate boots", 0, 600, nil, ""},
		{"BIOS goes on to TFTP", 0, 8, []arrival{on67()}, ""},
		{"UEFI follows up", 7, 8, []arrival{on67(), on4011()}, ""},
	} {
		s := offline(t, testConfig())
		for i := range int64(stuckOffers) {
			d := ask(t, s, bootPacket(discover, tc.arch), on67(), i*tc.interval)
			want := ""
			if i == stuckOffers-1 {
				want = tc.want
			}
			if got := d.sighting.Problem; d.reply == nil || !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("%s, offer %d: problem %q, want %q and a reply", tc.name, i+1, got, want)
			}
			for _, at := range tc.followUps {
				ask(t, s, bootPacket(dhcpReq, tc.arch), at, i*tc.interval)
			}
		}
	}
}
