package dhcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/insomniacslk/dhcp/dhcpv4"
)

type captured struct {
	payload []byte
	at      arrival
}

// readCapture returns what was sent to ports 67 and 4011.
func readCapture(t testing.TB, name string) []captured {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name+".pcap"))
	if err != nil {
		t.Fatal(err)
	}
	reader, err := pcapgo.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	var packets []captured
	for {
		frame, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return packets
		} else if err != nil {
			t.Fatal(err)
		}
		decoded := gopacket.NewPacket(frame, reader.LinkType(), gopacket.Default)
		ip, isIPv4 := decoded.NetworkLayer().(*layers.IPv4)
		udp, isUDP := decoded.TransportLayer().(*layers.UDP)
		if isIPv4 && isUDP && (udp.DstPort == portServer || udp.DstPort == portPXE) {
			packets = append(packets, captured{udp.Payload, on(uint16(udp.DstPort), fmt.Sprintf("%s:%d", ip.SrcIP, udp.SrcPort))})
		}
	}
}

func TestCapturedBoots(t *testing.T) {
	const everyone = "255.255.255.255:68"
	for _, tc := range []struct {
		capture  string
		firmware Firmware
		uuid     string
		replies  []string
	}{
		{"bios", BIOS, "00112233-4455-6677-8899-525400000001", []string{
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.156:68",
		}},
		{"bios-chainload", BIOS, "00112233-4455-6677-8899-525400050032", []string{
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.144:68",
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.144:68",
		}},
		{"uefi", UEFI, "00112233-4455-6677-8899-525400000002", []string{
			"OFFER PXEClient uefi.loader to " + everyone,
			"ACK PXEClient uefi.loader to 10.77.0.157:4011",
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.157:68",
		}},
		{"uefi-http", UEFI, "00112233-4455-6677-8899-525400000004", []string{
			"OFFER HTTPClient http://10.77.0.2:8080/loaders/uefi.loader to " + everyone,
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.159:68",
		}},
		{"arm64", UEFIARM64, "00112233-4455-6677-8899-525400050009", []string{
			"OFFER PXEClient uefi-arm64.loader to " + everyone,
			"ACK PXEClient uefi-arm64.loader to 10.77.0.103:4011",
			"OFFER PXEClient " + scriptURL + " to " + everyone,
			"ACK PXEClient " + scriptURL + " to 10.77.0.103:68",
		}},
	} {
		t.Run(tc.capture, func(t *testing.T) {
			s := offline(t, testConfig())
			var replies []string
			for _, packet := range readCapture(t, tc.capture) {
				req, err := classify(packet.payload)
				if errors.Is(err, errNotBootClient) {
					continue
				} else if err != nil {
					t.Fatal(err)
				}
				if req.client.Firmware != tc.firmware || req.client.UUID != tc.uuid {
					t.Errorf("client = %+v, want %s with UUID %s", req.client, tc.firmware, tc.uuid)
				}
				if d := s.answer(req, packet.at, time.Unix(0, 0)); d.reply != nil {
					checkReply(t, req, d)
					replies = append(replies, fmt.Sprintf("%s %s %s to %s", d.reply.MessageType(), d.reply.ClassIdentifier(), d.reply.BootFileName, d.to))
				}
			}
			if diff := cmp.Diff(tc.replies, replies); diff != "" {
				t.Errorf("replies (-want +got):\n%s", diff)
			}
		})
	}
}

// checkReply checks a reply, as a client would parse it, against the rules for every reply.
func checkReply(t *testing.T, req request, d decision) {
	t.Helper()
	reply, err := dhcpv4.FromBytes(d.reply.ToBytes())
	if err != nil {
		t.Fatal(err)
	}
	server, asked := netip.MustParseAddr(serverIP), req.packet
	for rule, kept := range map[string]bool{
		"is a reply":                 reply.OpCode == dhcpv4.OpcodeBootReply,
		"keeps the xid":              reply.TransactionID == asked.TransactionID,
		"keeps the MAC":              bytes.Equal(reply.ClientHWAddr, asked.ClientHWAddr),
		"assigns no address":         reply.YourIPAddr.IsUnspecified() && !reply.Options.Has(dhcpv4.OptionIPAddressLeaseTime),
		"names us twice":             addrOf(reply.ServerIPAddr) == server && addrOf(reply.ServerIdentifier()) == server,
		"has the file in the header": reply.BootFileName != "" && reply.BootFileName == d.sighting.File,
		"ends option 67 with a NUL":  string(reply.Options[67]) == d.sighting.File+"\x00",
		"echoes the UUID":            bytes.Equal(reply.Options[97], asked.Options[97]),
		"has no empty UUID":          reply.Options.Has(dhcpv4.OptionClientMachineIdentifier) == (len(asked.Options[97]) > 0),
		"has option 43 only on BIOS": (len(reply.Options[43]) > 0) == (req.client.Firmware == BIOS),
		"has a destination":          d.to.IsValid(),
	} {
		if !kept {
			t.Errorf("want a packet that %s, got %s", rule, reply.Summary())
		}
	}
}

func FuzzRequest(f *testing.F) {
	for _, name := range []string{"bios", "uefi", "uefi-http", "arm64"} {
		for _, packet := range readCapture(f, name) {
			f.Add(packet.payload)
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		req, err := classify(payload)
		if err != nil {
			return
		}
		for _, at := range []arrival{on67(), on4011()} {
			d := decide(testConfig(), req, at, false)
			if d.reply != nil {
				checkReply(t, req, d)
			} else if d.sighting.Outcome == NoOffer && d.sighting.Problem == "" {
				t.Error("refused without a reason")
			}
		}
	})
}
