package dhcp

import (
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// skipDiscovery is option 43 with discovery control (6) set to 8: fetch the
// named file, without a menu or a search for boot servers.
const skipDiscovery = "\x06\x01\x08\xff"

// replyTo makes what every reply has.
func replyTo(asked *dhcpv4.DHCPv4, kind dhcpv4.MessageType, server netip.Addr) *dhcpv4.DHCPv4 {
	reply := &dhcpv4.DHCPv4{
		OpCode:        dhcpv4.OpcodeBootReply,
		HWType:        asked.HWType,
		TransactionID: asked.TransactionID,
		Flags:         asked.Flags,
		GatewayIPAddr: asked.GatewayIPAddr,
		ClientHWAddr:  asked.ClientHWAddr,
		Options:       dhcpv4.OptionsFromList(dhcpv4.OptMessageType(kind), dhcpv4.OptServerIdentifier(server.AsSlice())),
	}
	if kind == dhcpv4.MessageTypeAck {
		reply.ClientIPAddr = asked.ClientIPAddr
	}
	for _, code := range []dhcpv4.OptionCode{
		dhcpv4.OptionClientIdentifier,        // RFC 6842
		dhcpv4.OptionClientMachineIdentifier, // RFC 4578
		dhcpv4.OptionRelayAgentInformation,   // RFC 3046
		dhcpv4.OptionSubnetSelection,         // RFC 3011
	} {
		if value := asked.GetOneOption(code); len(value) > 0 {
			reply.UpdateOption(dhcpv4.OptGeneric(code, value))
		}
	}
	return reply
}

func nameFile(reply *dhcpv4.DHCPv4, server netip.Addr, file string) {
	reply.ServerIPAddr, reply.BootFileName = server.AsSlice(), file
	reply.UpdateOption(dhcpv4.OptBootFileName(file + "\x00")) // old ROMs ignore the length, and read on to a NUL
}

// buildReply makes an OFFER or ACK that names a file and assigns no address.
func buildReply(req request, kind dhcpv4.MessageType, server netip.Addr, file string) *dhcpv4.DHCPv4 {
	reply, class := replyTo(req.packet, kind, server), classPXE
	if req.client.httpBoot {
		class = classHTTP
	}
	reply.UpdateOption(dhcpv4.OptClassIdentifier(class))
	nameFile(reply, server, file)
	if !addrOf(req.packet.ClientIPAddr).IsValid() {
		// Without the flag, a relay would unicast to the address offered: 0.0.0.0.
		reply.SetBroadcast()
	}
	// Some UEFI firmware drops an offer with option 43. Without it, all of
	// them follow up on port 4011.
	if req.client.Firmware == BIOS {
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte(skipDiscovery)))
	}
	return reply
}
