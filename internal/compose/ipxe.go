package compose

import (
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// labelsQuery uses netX, the NIC that is booting, which need not be net0.
const labelsQuery = "uuid=${uuid}&mac=${netX/mac:hexhyp}&domain=${domain:uristring}" +
	"&hostname=${hostname:uristring}&serial=${serial:uristring}&arch=${buildarch:uristring}" +
	"&maker=${manufacturer:uristring}&model=${product:uristring}"

// StrangerRoute answers only a machine that has nothing to boot. FirstScript needs it
// because iPXE does not show a script the status of a request that failed.
const StrangerRoute = "/stranger.ipxe"

// StrangerScript is what StrangerRoute serves.
const StrangerScript = "#!ipxe\n" +
	"echo Pilotlight: nothing to boot for ${netX/mac}, so it goes on to its next boot device\n"

// FirstScript returns /boot.ipxe, which is the same for every machine. It retries, here and at the other replicas'
// boot URLs, so a machine that is held, or was powered on before its group was written, boots when it can.
// media is the value of groups.MediaLabel in its request, which it passes on.
func FirstScript(waitForGroup bool, peerURLs []string, media string) []byte {
	query := labelsQuery
	if media == groups.StaticMedia || media == groups.DHCPMedia { // whoever booted it from that wants it here
		query, waitForGroup = query+"&"+groups.MediaLabel+"="+media, true
	}
	ask := func(url string) string {
		return "chain --autofree " + url + "?" + query + " && exit 0 ||\nisset ${" + leaving + "} && exit 1 ||\n"
	}
	script := "#!ipxe\nclear " + leaving + "\n" + hardware.LoaderScript + ":again\n" + ask("ipxe")
	if !waitForGroup {
		script += "chain --autofree " + StrangerRoute[1:] + "?" + labelsQuery + " && exit 1 ||\n"
	}
	for _, url := range peerURLs {
		script += ask(url + "/ipxe")
	}
	return []byte(script + "echo Pilotlight: cannot boot ${netX/mac} yet, and will try again. " +
		"To see why, run: pilotlight machines ${netX/mac}\nsleep 5\nimgfree\ngoto again\n")
}

// shimCommands have a signed iPXE start the kernel through its distribution's shim. iPXE fetches that only
// if the firmware does not trust the kernel.
const shimCommands = "\niseq ${platform}-${buildarch} efi-x86_64 && shim /loaders/shimx64.efi ||" +
	"\niseq ${platform}-${buildarch} efi-arm64 && shim /loaders/shimaa64.efi ||"

func bootCommands(req ignition.Request, boot profiles.Boot) string {
	if boot.Kernel == "" {
		return ""
	}
	args := withStatic(boot.KernelArgs(), req.Static)
	commands := strings.Join(slices.Concat([]string{"kernel", boot.Kernel}, args, ownArgs(req, boot)), " ")
	for _, initrd := range boot.Initrd {
		commands += "\ninitrd " + initrd
	}
	if req.Plan.Profile.SecureBoot {
		commands += shimCommands
	}
	return strings.ReplaceAll(commands, profiles.URLVariable, req.Server.BootURL) + "\nboot"
}

// customScript runs the template that the profile's ipxe_id names.
func (c Composer) customScript(req ignition.Request, boot profiles.Boot) ([]byte, []ignition.Fault) {
	profile := req.Plan.Profile
	req.BootCommands = bootCommands(req, boot)
	out, faults := c.Renderer.Script(req)
	if faults != nil {
		return nil, faults
	}
	script := strings.ReplaceAll(profile.Expand(string(out)), profiles.URLVariable, req.Server.BootURL)
	if !strings.HasPrefix(script, "#!ipxe") {
		return nil, []ignition.Fault{{Line: 1, Message: "is not an iPXE script; begin it with #!ipxe"}}
	}
	installsFromArgs := profile.InstallsOwnConfig() || strings.Contains(script, "coreos.inst.ignition_url=")
	reports := strings.Contains(script, LiveRoute+"?") || strings.Contains(script, "ignition.config.url=")
	if profile.Installs() && installsFromArgs && !reports {
		return nil, []ignition.Fault{{Message: "boots an installer that could not report, " +
			"so the machine would be installed at every boot; " +
			"put the kernel and its arguments in the profile's boot, and write {{boot_commands}} here"}}
	}
	return []byte(script), nil
}
