// Package dhcp is a ProxyDHCP server: it tells machines what to boot, on ports
// 67 and 4011, and leaves their addresses to the site's own DHCP server. With
// Leasing, it hands out the addresses of the defined subnets itself.
//
// Firmware is offered an iPXE loader, by TFTP or by UEFI HTTP Boot. Once iPXE
// runs it asks again, and is offered the boot script. Under Secure Boot it is
// offered shim, and asks no more.
//
// It departs from the PXE specification in two ways, both for real firmware:
// it offers no boot menu, and it sends UEFI clients no option 43.
package dhcp

import (
	"log/slog"
	"net"
	"net/netip"
)

// Firmware is a kind of machine, as far as the choice of a loader goes. It is
// empty for an architecture that cannot be booted.
type Firmware string

const (
	BIOS      Firmware = "bios"
	UEFI      Firmware = "uefi" // x86-64
	UEFIARM64 Firmware = "uefi-arm64"
)

// Client is what a booting machine says about itself. None of it is verified.
type Client struct {
	MAC net.HardwareAddr
	// UUID is the system UUID as iPXE's ${uuid} prints it. It is empty when
	// the machine sent none, or only filler.
	UUID string
	// SwappedUUID is the same bytes read in network order, as some firmware sends them.
	SwappedUUID string
	Firmware    Firmware
	// Board names a board whose boot ROM claims to be a PC's BIOS. Firmware is then empty.
	Board string
	// LacksHTTPS is true for an iPXE that lists its features, and not that one.
	LacksHTTPS bool
	// Arch is the IANA processor architecture type, or -1 if none was sent.
	Arch int
	// httpBoot is set when the firmware asks for a URL instead of a TFTP file.
	httpBoot bool
	// ipxe is set when the request came from iPXE, ours or a ROM's.
	ipxe bool
}

// Outcome is how a request was answered.
type Outcome string

const (
	OfferedLoader Outcome = "loader"
	OfferedScript Outcome = "script"
	NotAdmitted   Outcome = "not-admitted"
	NoOffer       Outcome = "no-offer"
)

// Sighting is one request from a boot client. A single boot makes several, as
// clients repeat themselves and UEFI asks on both ports.
type Sighting struct {
	Client Client
	link   string
	// Address is the client's own, if it has one yet: on port 4011 it does.
	Address netip.Addr
	Outcome Outcome
	// File is the loader's name or the URL that was offered.
	File string
	// Problem is a sentence with a cause and a remedy. NoOffer always has one,
	// and so does an offer to a client that has ignored several before it.
	Problem string
}

// Config describes a Server. Its functions are called on the reply's path, from
// several goroutines, and must not block.
type Config struct {
	// Interfaces names the links to answer on. One that is absent or has no
	// address yet is served as soon as it is ready.
	Interfaces []string
	// Loopback opens, in place of ports 67 and 4011 on Interfaces, one free port on
	// 127.0.0.1 that answers as 4011 does. It needs no privilege, and reaches no network.
	Loopback bool
	// Advertise is the IPv4 address that clients are sent to. By default it is
	// our address on the link where they asked.
	Advertise netip.Addr
	// BootURL returns the boot HTTP server's base URL, for a client that knows
	// us by the given address. Clients are sent to /boot.ipxe and
	// /loaders/NAME below it.
	BootURL func(server netip.Addr) string
	// Loader names the loader for a kind of firmware, if there is one.
	Loader func(Firmware) (name string, ok bool)
	// SecureBoot, if set, reports whether a UEFI client must be given shim, which
	// Shim then returns if it and the loader that it starts are there.
	SecureBoot func(Client) bool
	Shim       func(Firmware) (Shim, bool)
	// Admit reports whether to answer a client. Nil admits all.
	Admit func(Client) bool
	// Observe, if set, is called with each request that asks what to boot.
	Observe func(Sighting)
	// Leased, if set, is called with the address that a boot client takes, from us or from the site's server.
	Leased func(Client, netip.Addr)
	// Leasing is nil unless the server also hands out addresses.
	Leasing *Leasing
	// Log defaults to discarding.
	Log *slog.Logger
}
