package dhcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// The vendor classes of boot clients. A reply must repeat the class or it is ignored.
const (
	classPXE  = "PXEClient"
	classHTTP = "HTTPClient"
)

// The sub-options of option 175 by which iPXE lists what it was built with,
// from its include/ipxe/features.h.
const (
	featureHTTP    = 0x13
	featureHTTPS   = 0x14
	featureBzImage = 0x18
	featureEFI     = 0x24
	featureMenu    = 0x27
)

const (
	noArch = -1
	// archUBoot is U-Boot on arm64, which runs EFI programs. It may send a vendor class of its own.
	archUBoot = 22
)

// errNotBootClient marks ordinary DHCP traffic. Its request has only the packet.
var errNotBootClient = errors.New("not from a boot client")

// request is a boot client's packet and what it tells us.
type request struct {
	packet *dhcpv4.DHCPv4
	client Client
	// runsScript is set for an iPXE that has all that the boot script needs.
	runsScript bool
}

// classify parses a datagram. The result shares no memory with it.
func classify(datagram []byte) (request, error) {
	packet, err := dhcpv4.FromBytes(datagram)
	if err != nil {
		return request{}, fmt.Errorf("parse DHCP packet: %w", err)
	}
	class := packet.ClassIdentifier()
	httpBoot := strings.HasPrefix(class, classHTTP)
	arch := architecture(packet.GetOneOption(dhcpv4.OptionClientSystemArchitectureType), class)
	boots := httpBoot || strings.HasPrefix(class, classPXE) || strings.HasPrefix(class, "U-Boot") && arch == archUBoot
	if packet.OpCode != dhcpv4.OpcodeBootRequest || !boots || slices.Contains(packet.UserClass(), probeClass) {
		return request{packet: packet}, errNotBootClient
	}
	if len(packet.ClientHWAddr) != 6 {
		return request{}, fmt.Errorf("hardware address of %d bytes is not Ethernet's", len(packet.ClientHWAddr))
	}

	features := packet.GetOneOption(dhcpv4.OptionEtherboot)
	id := packet.GetOneOption(dhcpv4.OptionClientMachineIdentifier)
	client := Client{
		MAC:         packet.ClientHWAddr,
		UUID:        formatUUID(id, binary.LittleEndian),
		SwappedUUID: formatUUID(id, binary.BigEndian),
		Firmware:    firmwareOf(arch),
		Arch:        arch,
		LacksHTTPS:  len(features) > 0 && !hasFeature(features, featureHTTPS),
		httpBoot:    httpBoot,
		// A build may have its own user class, but it still lists its features.
		ipxe: len(features) > 0 || slices.Contains(packet.UserClass(), "iPXE"),
	}
	if client.Firmware == BIOS && !client.ipxe && isRaspberryPi(client.MAC, id) {
		client.Firmware, client.Board = "", raspberryPi
	}
	return request{packet: packet, client: client, runsScript: canRunScript(features, client.Firmware)}, nil
}

const raspberryPi = "raspberry-pi"

// raspberryPiPrefixes begin the MAC addresses of Raspberry Pi's boards.
var raspberryPiPrefixes = []string{"b8:27:eb", "dc:a6:32", "e4:5f:01", "28:cd:c1", "d8:3a:dd", "2c:cf:67", "88:a2:9e"}

// isRaspberryPi also reads option 97, which begins "RPi4" or "RPi5" unless the board is older or set otherwise.
func isRaspberryPi(mac net.HardwareAddr, id []byte) bool {
	return bytes.HasPrefix(id, []byte("\x00RPi")) || slices.Contains(raspberryPiPrefixes, mac[:3].String())
}

// architecture reads option 93, which may list several types. The vendor class
// is only a fallback: iPXE often sends a bare "PXEClient".
func architecture(option []byte, class string) int {
	for rest := option; len(rest) >= 2; rest = rest[2:] {
		if arch := int(binary.BigEndian.Uint16(rest)); firmwareOf(arch) != "" {
			return arch
		}
	}
	if len(option) >= 2 {
		return int(binary.BigEndian.Uint16(option))
	}
	_, rest, _ := strings.Cut(class, ":Arch:")
	digits, _, _ := strings.Cut(rest, ":")
	if arch, err := strconv.ParseUint(digits, 10, 16); err == nil {
		return int(arch)
	}
	return noArch
}

func firmwareOf(arch int) Firmware {
	switch arch {
	case 0:
		return BIOS
	case 7, 9, 16: // RFC 4578 and its erratum disagree on 7 and 9, so x86-64 boards send either.
		return UEFI
	case 11, 19, archUBoot, 24: // 24 is U-Boot by HTTP.
		return UEFIARM64
	}
	return ""
}

// canRunScript judges an iPXE by its features, as distributions' builds all
// claim version 1.0.0 and a ROM's user class is the same as our loader's.
// Commands are not listed, so menus are the evidence: a build with menus is
// recent enough to have the flow control that a script with retries needs.
func canRunScript(option []byte, firmware Firmware) bool {
	kernel := uint8(featureEFI)
	if firmware == BIOS {
		kernel = featureBzImage
	}
	return hasFeature(option, featureHTTP) && hasFeature(option, kernel) && hasFeature(option, featureMenu)
}

func hasFeature(option []byte, code uint8) bool {
	features := dhcpv4.Options{}
	return features.FromBytes(option) == nil && len(features[code]) > 0 && features[code][0] != 0
}

// formatUUID reads option 97: a zero, then a UUID. Its first three fields are
// little-endian in SMBIOS, and iPXE swaps them before it prints them.
func formatUUID(option []byte, order binary.ByteOrder) string {
	if len(option) != 17 || option[0] != 0 {
		return ""
	}
	id := option[1:]
	text := fmt.Sprintf("%08x-%04x-%04x-%x-%x",
		order.Uint32(id), order.Uint16(id[4:]), order.Uint16(id[6:]), id[8:10], id[10:])
	labels, _ := groups.ParseLabels("uuid=" + text) // which drops a filler, and cannot fail on hex digits
	return labels["uuid"]
}

// addrOf converts an IPv4 address, and gives the zero Addr for 0.0.0.0, which
// is how DHCP says "none".
func addrOf(ip net.IP) netip.Addr {
	addr, ok := netip.AddrFromSlice(ip.To4())
	if !ok || addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}
