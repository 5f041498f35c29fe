package groups

import (
	"encoding/hex"
	"fmt"
	"net"
	"strings"
)

// MAC is a hardware address in its one canonical spelling, 52:54:00:a1:9c:ae. It is what
// names a machine. An EUI-64 has 8 bytes, and an InfiniBand address has 20.
type MAC string

var toColons = strings.NewReplacer("-", ":", ".", ":")

// ParseMAC reads an address as people and firmware spell it: in either case,
// with colons, dashes, dots or nothing between the digits, and with or without
// PXELINUX's "01-" prefix.
func ParseMAC(text string) (MAC, error) {
	if address, err := net.ParseMAC(text); err == nil {
		return MAC(address.String()), nil
	}
	parts := strings.Split(toColons.Replace(strings.TrimSpace(text)), ":")
	if len(parts) == 7 && parts[0] == "01" {
		parts = parts[1:]
	}
	for i, part := range parts {
		if len(parts) == 6 && len(part) == 1 {
			parts[i] = "0" + part // BSD's arp prints octets unpadded
		} else if len(part)*len(parts) != 12 {
			return "", notAMAC(text)
		}
	}
	raw, err := hex.DecodeString(strings.Join(parts, ""))
	if err != nil || 6%len(parts) != 0 { // 192.168.100.200 has twelve digits too
		return "", notAMAC(text)
	}
	return MAC(net.HardwareAddr(raw).String()), nil
}

func notAMAC(text string) error {
	return fmt.Errorf("%.64q is not a MAC address; write six pairs of hex digits, like 52:54:00:a1:9c:ae", text)
}
