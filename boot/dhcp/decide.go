package dhcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const (
	portServer = 67
	portClient = 68
	portPXE    = 4011

	scriptPath, loadersPath = "/boot.ipxe", "/loaders/"

	// maxFileLen is what fits in the header's file field before its NUL. Some
	// firmware reads only that field, so a longer name cannot be offered.
	maxFileLen = 127
)

// arrival is where a request came in.
type arrival struct {
	// port is the service that was asked: portServer or portPXE.
	port   uint16
	source netip.AddrPort
	// link is the interface's name, and local our address there, if any.
	link  string
	local netip.Addr
}

// decision is the answer to a request: a reply and where it goes, or none.
type decision struct {
	sighting Sighting
	reply    *dhcpv4.DHCPv4
	to       netip.AddrPort
}

// replyType returns the kind of reply that a request gets, if any. A REQUEST on
// port 67 is for an address, so it is the site server's alone.
func replyType(asked dhcpv4.MessageType, port uint16) (dhcpv4.MessageType, bool) {
	switch {
	case asked == dhcpv4.MessageTypeDiscover:
		return dhcpv4.MessageTypeOffer, true
	case port == portPXE && (asked == dhcpv4.MessageTypeRequest || asked == dhcpv4.MessageTypeInform):
		return dhcpv4.MessageTypeAck, true
	}
	return dhcpv4.MessageTypeNone, false
}

// decide answers a request, and returns the zero decision for one that does not
// ask what to boot. chainloaded says that the client is running our loader.
func decide(cfg Config, req request, at arrival, chainloaded bool) decision {
	kind, due := replyType(req.packet.MessageType(), at.port)
	if !due {
		return decision{}
	}
	seen := choose(cfg, req, at, chainloaded)
	if seen.File == "" {
		return decision{sighting: seen}
	}
	return decision{seen, buildReply(req, kind, cmp.Or(cfg.Advertise, at.local), seen.File), destination(req.packet, at)}
}

// choose decides which file a client is to boot, if any.
func choose(cfg Config, req request, at arrival, chainloaded bool) Sighting {
	seen := Sighting{Client: req.client, link: at.link, Address: addrOf(req.packet.ClientIPAddr)}
	if cfg.Admit != nil && !cfg.Admit(req.client) {
		seen.Outcome = NotAdmitted
		return seen
	}
	if !at.local.IsValid() {
		return refuse(seen, fmt.Errorf("interface %s has no IPv4 address to answer from: give it one", at.link))
	}
	server := cmp.Or(cfg.Advertise, at.local)

	var err error
	switch {
	case req.client.Board == raspberryPi:
		err = errors.New("it is a Raspberry Pi, whose boot ROM claims to be a PC's BIOS and cannot run x86 code: " +
			"put UEFI firmware or U-Boot on its SD card, and set that to boot from the network as arm64 UEFI")
	case req.client.Firmware == "":
		err = unknownArchitecture(req.client.Arch)
	case needsShim(cfg, req):
		seen.Outcome = OfferedLoader
		seen.File, err = shimFile(cfg, req.client, server)
	case req.runsScript || chainloaded:
		seen.Outcome = OfferedScript
		seen.File, err = bootURL(cfg, server, scriptPath)
	default:
		seen.Outcome = OfferedLoader
		seen.File, err = loaderFile(cfg, req.client, server)
	}
	if err != nil {
		return refuse(seen, err)
	}
	return seen
}

func refuse(seen Sighting, why error) Sighting {
	seen.Outcome, seen.File, seen.Problem = NoOffer, "", why.Error()
	return seen
}

func unknownArchitecture(arch int) error {
	const remedy = "set the machine to boot as BIOS, x86-64 UEFI or arm64 UEFI"
	if arch == noArch {
		return fmt.Errorf("the firmware did not name its architecture (DHCP option 93): update it, or %s", remedy)
	}
	return fmt.Errorf("architecture %d (DHCP option 93) is not supported: %s", arch, remedy)
}

func loaderFile(cfg Config, client Client, server netip.Addr) (string, error) {
	name, ok := cfg.Loader(client.Firmware)
	if !ok {
		return "", fmt.Errorf("there is no iPXE loader for %s firmware: "+
			"install one, or name its folder with --loader-path", client.Firmware)
	}
	if client.httpBoot {
		return bootURL(cfg, server, loadersPath+name)
	}
	return name, checkFileLen(name)
}

// Shim is the signed loader that firmware starts under Secure Boot. It starts GRUB, or else iPXE.
type Shim struct {
	Name       string
	StartsIPXE bool
}

func needsShim(cfg Config, req request) bool {
	if req.client.Firmware == BIOS || cfg.SecureBoot == nil || !cfg.SecureBoot(req.client) {
		return false
	}
	shim, _ := cfg.Shim(req.client.Firmware)
	return !shim.StartsIPXE || !req.runsScript
}

func shimFile(cfg Config, client Client, server netip.Addr) (string, error) {
	shim, ok := cfg.Shim(client.Firmware)
	switch {
	case !ok:
		return "", fmt.Errorf("its profile has secure_boot, and there is no signed shim and GRUB for %s firmware: "+
			"install them, or give --loader-path their folder, or that of a signed iPXE and its shim", client.Firmware)
	case client.httpBoot && shim.StartsIPXE:
		return bootURL(cfg, server, loadersPath+shim.Name)
	case client.httpBoot:
		return "", errors.New("its profile has secure_boot, whose GRUB finds its config by TFTP: " +
			"set the machine to boot by PXE, not by HTTP Boot")
	}
	return shim.Name, nil
}

func bootURL(cfg Config, server netip.Addr, path string) (string, error) {
	url := strings.TrimSuffix(cfg.BootURL(server), "/") + path
	return url, checkFileLen(url)
}

func checkFileLen(file string) error {
	if len(file) > maxFileLen {
		return fmt.Errorf("boot file %q is %d bytes long and DHCP carries %d: "+
			"use a shorter name or address", file, len(file), maxFileLen)
	}
	return nil
}

// destination follows RFC 2131 section 4.1 on port 67. A client without
// an address is always answered by broadcast, which every client takes.
func destination(packet *dhcpv4.DHCPv4, at arrival) netip.AddrPort {
	if at.port == portPXE && !at.source.Addr().IsUnspecified() {
		// EDK2 asks from port 4011 and iPXE from 68, and each listens only there.
		return at.source
	}
	if relay := addrOf(packet.GatewayIPAddr); relay.IsValid() {
		return netip.AddrPortFrom(relay, portServer)
	}
	if client := addrOf(packet.ClientIPAddr); client.IsValid() {
		return netip.AddrPortFrom(client, portClient)
	}
	return netip.AddrPortFrom(broadcast(), portClient)
}

func broadcast() netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, 255}) }
