package dhcp

import (
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// skipDiscovery is option 43 with discovery control (6) set to 8: fetch the
// named file, without a menu or a search for boot servers.
const skipDiscovery = "\x06\x01\x08\xff"

// buildReply makes an OFFER or ACK that names a file and assigns no address.
func buildReply(req request, kind dhcpv4.MessageType, server netip.Addr, file string) *dhcpv4.DHCPv4 {
	asked := req.packet
	class := classPXE
	if req.client.httpBoot {
		class = classHTTP
	}
	reply := &dhcpv4.DHCPv4{
		OpCode:        dhcpv4.OpcodeBootReply,
		HWType:        asked.HWType,
		TransactionID: asked.TransactionID,
		Flags:         asked.Flags,
		ServerIPAddr:  server.AsSlice(),
		GatewayIPAddr: asked.GatewayIPAddr,
		ClientHWAddr:  asked.ClientHWAddr,
		BootFileName:  file,
		Options: dhcpv4.OptionsFromList(
			dhcpv4.OptMessageType(kind),
			dhcpv4.OptServerIdentifier(server.AsSlice()),
			dhcpv4.OptClassIdentifier(class),
			// Old ROMs ignore the option's length and read on to a NUL.
			dhcpv4.OptBootFileName(file+"\x00"),
		),
	}
	if kind == dhcpv4.MessageTypeAck {
		reply.ClientIPAddr = asked.ClientIPAddr
	}
	if !addrOf(asked.ClientIPAddr).IsValid() {
		// Without the flag, a relay would unicast to the address offered: 0.0.0.0.
		reply.SetBroadcast()
	}
	for _, code := range []dhcpv4.OptionCode{
		dhcpv4.OptionClientIdentifier,        // RFC 6842
		dhcpv4.OptionClientMachineIdentifier, // RFC 4578
		dhcpv4.OptionRelayAgentInformation,   // RFC 3046
	} {
		if value := asked.GetOneOption(code); len(value) > 0 {
			reply.UpdateOption(dhcpv4.OptGeneric(code, value))
		}
	}
	// Some UEFI firmware drops an offer with option 43. Without it, all of
	// them follow up on port 4011.
	if req.client.Firmware == BIOS {
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte(skipDiscovery)))
	}
	return reply
}
