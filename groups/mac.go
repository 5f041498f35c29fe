package groups

import (
	"encoding/hex"
	"fmt"
	"net"
	"strings"
)

// MAC is an Ethernet address in its one canonical spelling, 52:54:00:a1:9c:ae.
// It is what names a machine.
type MAC string

// ParseMAC reads an address as people and firmware spell it: in either case,
// with colons, dashes, dots or nothing between the digits, and with or without
// PXELINUX's "01-" prefix.
func ParseMAC(text string) (MAC, error) {
	if mac, ok := parseUsual(text); ok {
		return mac, nil
	}
	parts := strings.Split(strings.Map(func(r rune) rune {
		if r == '-' || r == '.' {
			return ':'
		}
		return r
	}, strings.TrimSpace(text)), ":")
	if len(parts) == 7 && parts[0] == "01" {
		parts = parts[1:]
	}
	if 6%len(parts) != 0 { // 192.168.100.200 has twelve digits too
		return "", notAMAC(text)
	}
	digits := make([]byte, 0, 12)
	for _, part := range parts {
		if len(parts) == 6 && len(part) == 1 {
			digits = append(digits, '0') // BSD's arp prints octets unpadded
		} else if len(part)*len(parts) != 12 {
			return "", notAMAC(text)
		}
		digits = append(digits, part...)
	}
	var raw [6]byte
	if len(digits) != 12 {
		return "", notAMAC(text)
	}
	if _, err := hex.Decode(raw[:], digits); err != nil {
		return "", notAMAC(text)
	}
	return MAC(net.HardwareAddr(raw[:]).String()), nil
}

func notAMAC(text string) error {
	return fmt.Errorf("%.64q is not a MAC address; write six pairs of hex digits, like 52:54:00:a1:9c:ae", text)
}

// parseUsual is a short cut for what iPXE sends: six pairs in lower case.
func parseUsual(text string) (MAC, bool) {
	var out [17]byte
	if len(text) != len(out) {
		return "", false
	}
	copy(out[:], text)
	for i, c := range out {
		switch {
		case i%3 == 2 && (c == '-' || c == ':'):
			out[i] = ':'
		case i%3 == 2 || (c < '0' || c > '9') && (c < 'a' || c > 'f'):
			return "", false
		}
	}
	return MAC(out[:]), true
}
