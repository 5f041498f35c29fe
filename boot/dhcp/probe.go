package dhcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// probeClass is the user class of Probe's requests, for which a Server keeps no address.
const probeClass = "pilotlight-probe"

// Offer is one server's answer to a Probe.
type Offer struct {
	Server netip.Addr
	// Address is the lease. A ProxyDHCP server offers none.
	Address    netip.Addr
	NextServer netip.Addr
	File       string
}

func probeID(site []byte) []byte { return append([]byte("\x00"+probeClass), site...) }

// Probe asks on an interface as BIOS and UEFI firmware would, and returns the offers
// that come until ctx ends. It accepts none of them. It asks with the interface's own
// hardware address, and needs what Listen needs. Servers whose Leasing has the site do not answer.
func Probe(ctx context.Context, name string, site []byte) (offers []Offer, err error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, errors.New("there is no such interface; ip link lists them")
	}
	sock, err := listenShared(portClient)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, sock.in.Close()) }()
	var asked []*dhcpv4.DHCPv4
	for arch, class := range map[byte]string{0: ":Arch:00000:UNDI:002001", 7: ":Arch:00007:UNDI:003000"} {
		packet, err := dhcpv4.NewDiscovery(link.HardwareAddr, dhcpv4.WithBroadcast(true),
			dhcpv4.WithOption(dhcpv4.OptClassIdentifier(classPXE+class)), dhcpv4.WithUserClass(probeClass, false),
			dhcpv4.WithGeneric(dhcpv4.OptionClientSystemArchitectureType, []byte{0, arch}),
			dhcpv4.WithGeneric(dhcpv4.OptionClientMachineIdentifier, make([]byte, 17)),
			dhcpv4.WithGeneric(dhcpv4.OptionClientIdentifier, probeID(site)),
			dhcpv4.WithRequestedOptions(dhcpv4.OptionBootfileName))
		if err != nil {
			return nil, err
		}
		asked = append(asked, packet)
	}
	servers := netip.AddrPortFrom(broadcast(), portServer)
	for buf := make([]byte, maxDatagram); ctx.Err() == nil; {
		for _, packet := range asked {
			if err := sock.send(packet.ToBytes(), netip.Addr{}, servers, link.Index); err != nil {
				return nil, err
			}
		}
		if err := sock.in.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
			return nil, err
		}
		for {
			d, err := sock.read(buf)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return nil, err
			}
			if offer, ok := offerIn(d, asked); ok && !slices.Contains(offers, offer) {
				offers = append(offers, offer)
			}
		}
	}
	return offers, nil
}

func offerIn(d datagram, asked []*dhcpv4.DHCPv4) (Offer, bool) {
	reply, err := dhcpv4.FromBytes(d.payload)
	if err != nil || reply.MessageType() != dhcpv4.MessageTypeOffer ||
		!slices.ContainsFunc(asked, func(p *dhcpv4.DHCPv4) bool { return p.TransactionID == reply.TransactionID }) {
		return Offer{}, false
	}
	return Offer{
		Server: cmp.Or(addrOf(reply.ServerIdentifier()), d.source.Addr()), Address: addrOf(reply.YourIPAddr),
		NextServer: addrOf(reply.ServerIPAddr),
		File:       cmp.Or(reply.BootFileName, strings.TrimRight(reply.BootFileNameOption(), "\x00")),
	}, true
}
