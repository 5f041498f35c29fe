package dhcp

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

func TestArchitecture(t *testing.T) {
	for _, tc := range []struct {
		name, option, class string
		want                Firmware
	}{
		{"BIOS", "\x00\x00", classPXE, BIOS},
		{"7", "\x00\x07", classPXE, UEFI},
		{"9", "\x00\x09", classPXE, UEFI},
		{"arm64", "\x00\x0b", classPXE, UEFIARM64},
		{"x86-64 HTTP", "\x00\x10", classHTTP, UEFI},
		{"arm64 HTTP", "\x00\x13", classHTTP, UEFIARM64},
		{"arm64 U-Boot", "\x00\x16", classPXE, UEFIARM64},
		{"32-bit U-Boot", "\x00\x15", classPXE, ""},
		{"32-bit UEFI", "\x00\x06", classPXE, ""},
		{"first known of a list", "\x00\x06\x00\x07", classPXE, UEFI},
		{"option beats class", "\x00\x06", "PXEClient:Arch:00000:UNDI:002001", ""},
		{"class alone", "", "PXEClient:Arch:00007:UNDI:003000", UEFI},
		{"neither", "\x00", classPXE, ""},
	} {
		if got := firmwareOf(architecture([]byte(tc.option), tc.class)); got != tc.want {
			t.Errorf("%s: firmware = %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestUnusableUUIDsAreEmpty(t *testing.T) {
	for name, option := range map[string]string{
		"absent":      "",
		"short":       "\x00\x01\x02",
		"other type":  "\x010123456789abcdef",
		"all 0":       strings.Repeat("\x00", 17),
		"all F":       "\x00" + strings.Repeat("\xff", 16),
		"placeholder": "\x00\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06\x00\x07\x00\x08\x00\x09",
	} {
		if got := formatUUID([]byte(option), binary.LittleEndian); got != "" {
			t.Errorf("%s: UUID = %q", name, got)
		}
	}
}

func TestClassifyDrops(t *testing.T) {
	whole := bootPacket(discover, 0).ToBytes()
	for name, payload := range map[string][]byte{
		"empty":         nil,
		"cut short":     whole[:245],
		"no cookie":     make([]byte, 300),
		"a reply":       bootPacket(discover, 0, func(p *dhcpv4.DHCPv4) { p.OpCode = dhcpv4.OpcodeBootReply }).ToBytes(),
		"a running OS":  bootPacket(discover, 0, option(60, "udhcp 1.35.0")).ToBytes(),
		"without class": bootPacket(discover, 0, without(60)).ToBytes(),
		"without MAC":   bootPacket(discover, 0, dhcpv4.WithHwAddr(nil)).ToBytes(),
	} {
		if _, err := classify(payload); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestClientOutlivesTheReadBuffer(t *testing.T) {
	buf := bootPacket(discover, 0).ToBytes()
	req, err := classify(buf)
	if err != nil {
		t.Fatal(err)
	}
	clear(buf)
	if got := req.client.MAC.String(); got != "52:54:00:00:00:01" {
		t.Errorf("MAC = %s", got)
	}
}

func FuzzSplitUDP(f *testing.F) {
	f.Add([]byte("\x00\x43\x00\x43\x00\x0a\x00\x00hi, and padding"))
	f.Add([]byte("\x00\x43\x00\x43\x00\x07\x00\x00"))
	f.Add([]byte("\x00\x43\x00\x43\xff\xff\x00\x00"))
	f.Fuzz(func(t *testing.T, segment []byte) {
		if _, payload, ok := splitUDP(segment); ok && !bytes.HasPrefix(segment[8:], payload) {
			t.Errorf("payload %q is not in %q", payload, segment)
		}
	})
}
