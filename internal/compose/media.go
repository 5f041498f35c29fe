package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// MediaScript returns the script on boot media. It only finds a server, so that a stick keeps working while
// the definitions change. With no static address, it asks DHCP for one.
func MediaScript(static *addressing.Static, bootURLs []string) []byte {
	script, source := "#!ipxe\n:again\ndhcp || goto wait\n", groups.DHCPMedia
	if static != nil {
		script, source = staticScript(static), groups.StaticMedia
	}
	for _, url := range bootURLs {
		script += fmt.Sprintf("chain --autofree %s/boot.ipxe?%s=%s && exit 0 ||\nisset ${%s} && exit 1 ||\n",
			url, groups.MediaLabel, source, leaving)
	}
	return []byte(script + ":wait\necho Pilotlight: cannot reach " + bootURLs[0] + ", and will try again\nsleep 5\ngoto again\n")
}

func staticScript(static *addressing.Static) string {
	script := fmt.Sprintf(`#!ipxe
set i:int32 0
:find
isset ${net${i}/mac} || goto lost
iseq ${net${i}/mac} %s && goto found ||
inc i
goto find
:lost
echo Pilotlight: this image is for the machine that has %[1]s, and iPXE finds no such NIC here
sleep 10
exit 1
:found
set net${i}/ip %s
set net${i}/netmask %s
`, static.MAC, static.Address, static.Netmask())
	if static.Router.IsValid() {
		script += fmt.Sprintf("set net${i}/gateway %s\n", static.Router)
	}
	if len(static.DNS) > 0 {
		script += fmt.Sprintf("set net${i}/dns %s\n", static.DNS[0])
	}
	return script + ":again\nifopen net${i} || goto wait\n"
}

// StaticOf returns the address of a machine that has booted from media which has it, or nil. A loader says so
// itself. A profile's own URLs do not pass that on, so other requests go by the record, which may be nil.
func StaticOf(s *definitions.Snapshot, labels groups.Labels, record *lifecycle.Machine) *addressing.Static {
	if labels[groups.MediaLabel] == groups.StaticMedia || record != nil && record.Seen.Static {
		return s.Site.Static(labels.MAC())
	}
	return nil
}

// withStatic puts a static address in place of the arguments that ask for DHCP, unless the profile has one of
// its own. It names no interface, as the kernel has yet to name them: BOOTIF tells NetworkManager which.
func withStatic(args []string, static *addressing.Static) []string {
	if static == nil {
		return args
	}
	isIP := func(arg string) bool { return strings.HasPrefix(arg, "ip=") }
	args = slices.DeleteFunc(strings.Split(strings.Join(args, " "), " "), func(arg string) bool {
		return isIP(arg) && strings.Contains(arg, "dhcp")
	})
	if slices.ContainsFunc(args, isIP) {
		return args
	}
	var router string
	if static.Router.IsValid() {
		router = static.Router.String()
	}
	ip := fmt.Sprintf("ip=%s::%s:%s:::none", static.Address, router, static.Netmask())
	for _, server := range static.DNS[:min(2, len(static.DNS))] {
		ip += ":" + server.String()
	}
	return append(args, ip, "BOOTIF=01-"+strings.ReplaceAll(string(static.MAC), ":", "-"))
}
