package web

import (
	"errors"
	"fmt"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// firstScript is the same for every machine. netX is the NIC that is booting,
// which need not be net0. It never gives up, so a machine that was powered on
// before its group was written boots once it is.
const firstScript = `#!ipxe
:again
chain --autofree ipxe?uuid=${uuid}&mac=${netX/mac:hexhyp}&domain=${domain:uristring}&hostname=${hostname:uristring}&serial=${serial:uristring}&arch=${buildarch:uristring} && exit 0 ||
echo Pilotlight: cannot boot ${netX/mac} yet, and will try again. To see why, run: pilotlight machines ${netX/mac}
sleep 5
imgfree
goto again
`

func (s *server) firstScript(c echo.Context) error { return send(c, textType, []byte(firstScript)) }

func (s *server) script(c echo.Context, m machine) (reply, error) {
	if m.onDisk {
		var way profiles.DiskBoot
		if m.plan != nil {
			way = m.plan.Profile.DiskBoot
		}
		return reply{contentType: textType, body: diskScript(way), message: "sent to its disk"}, nil
	}
	if m.plan == nil {
		return reply{}, errNoGroup
	}
	profile := m.plan.Profile
	body, err := BootScript(profile, m.labels, s.BootURL(local(c)))
	if err != nil {
		return reply{}, err
	}
	r := reply{contentType: textType, body: body, plan: m.plan,
		message: fmt.Sprintf("got the boot script of profile %q, as group %q", profile.ID, m.plan.Group.ID)}
	if missing := MissingAssets(s.AssetFolders, profile); len(missing) > 0 {
		r.plan = nil
		r.problem = fmt.Sprintf("profile %q boots /assets/%s, which is not there; put it in the folder that --assets-path names",
			profile.ID, strings.Join(missing, " and /assets/"))
	}
	return r, nil
}

// BootScript returns the iPXE script that boots a machine with a profile.
func BootScript(profile *profiles.Profile, labels groups.Labels, bootURL string) ([]byte, error) {
	switch {
	case profile.Boot.Kernel == "":
		return nil, fmt.Errorf("profile %q has no boot.kernel; give it one", profile.ID)
	case profile.Installer != "" && labels.MAC() == "":
		return nil, errors.New("the query has no mac, so there is no telling whether this machine is installed already; boot through /boot.ipxe")
	}
	words := append([]string{"#!ipxe\nkernel", profile.Boot.Kernel}, profile.Boot.KernelArgs()...)
	if profile.InstallsFromArgs() {
		words = append(words, "ignition.firstboot", "ignition.platform.id=metal",
			"ignition.config.url="+bootURL+liveRoute+"?"+labels.Query())
	}
	script := strings.Join(words, " ")
	for _, initrd := range profile.Boot.Initrd {
		script += "\ninitrd " + initrd
	}
	return []byte(strings.ReplaceAll(script, profiles.URLVariable, bootURL) + "\nboot\n"), nil
}

// diskScript leaves iPXE on BIOS. UEFI firmware tends to take that for a reason
// to show its menu, so there iPXE boots the disk itself.
func diskScript(way profiles.DiskBoot) []byte {
	const begin, sanboot = "#!ipxe\necho Pilotlight: this machine is installed, so it boots from its disk\n", "sanboot --no-describe --drive 0x80 ||\n"
	switch way {
	case profiles.DiskExit:
		return []byte(begin + "exit 0\n")
	case profiles.DiskSanboot:
		return []byte(begin + sanboot + "exit 0\n")
	}
	return []byte(begin + "iseq ${platform} efi && " + sanboot + "exit 0\n")
}
