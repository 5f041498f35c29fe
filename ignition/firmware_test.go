package ignition

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheNextBootIsTheNetworksEntry(t *testing.T) {
	const (
		disk  = "Boot0009* Fedora\tHD(1,GPT,5d2b,0x1000,0x20000)/File(\\EFI\\fedora\\shimx64.efi)\n"
		other = "Boot0001* UEFI PXEv4 (MAC:525400000002)\tPciRoot(0x0)/Pci(0x2,0x0)/MAC(525400000002,1)/IPv4(0.0.0.0,0,DHCP)\n"
		six   = "Boot0002* UEFI PXEv6\tPciRoot(0x0)/Pci(0x3,0x0)/MAC(5254000000AB,1)/IPv6([::],0,Static)\n"
		own   = "Boot000A* UEFI PXEv4\tPciRoot(0x0)/Pci(0x3,0x0)/MAC(5254000000ab,1)/IPv4(0.0.0.0,0,DHCP)\n"
	)
	for name, c := range map[string]struct{ list, want string }{
		"its own NIC, by IPv4":   {"BootOrder: 0009,0001,0002,000A\n" + disk + other + six + own, "000A"},
		"an entry that is off":   {"BootOrder: 000A,0001\n" + other + strings.Replace(own, "*", " ", 1), "0001"},
		"a vendor's own path":    {"BootOrder: 0009,0003\n" + disk + "Boot0003* PXE Device 1: Embedded NIC 1\tVenHw(3a191845)\n", "0003"},
		"no entry for a network": {"BootOrder: 0009\n" + disk, ""},
		"no order":               {own, ""},
	} {
		cmd := exec.Command("bash", "-uc", string(embedded("bin/firmware.sh"))+"network_entry 52:54:00:00:00:ab")
		cmd.Stdin = strings.NewReader("BootCurrent: 0009\n" + c.list)
		if out, err := cmd.CombinedOutput(); strings.TrimSpace(string(out)) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: it chose %q (%v), want %q", name, out, err, c.want)
		}
	}
}
