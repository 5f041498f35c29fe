package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// netX is the NIC that is booting, which need not be net0.
const labelsQuery = "uuid=${uuid}&mac=${netX/mac:hexhyp}&domain=${domain:uristring}&hostname=${hostname:uristring}&serial=${serial:uristring}&arch=${buildarch:uristring}"

// strangerRoute answers only a machine that there is nothing to boot for. A script
// needs it because iPXE does not show it the status of a request that failed.
const strangerRoute = "/stranger.ipxe"

// firstScript is the same for every machine. It keeps trying, so a machine that
// is held, or was powered on before its group was written, boots when it can.
func (s *server) firstScript() []byte {
	leave := "chain --autofree " + strangerRoute[1:] + "?" + labelsQuery + " && exit 1 ||\n"
	if s.WaitForGroup {
		leave = ""
	}
	for _, peer := range s.Store.Peers() {
		leave += "chain --autofree " + peer.BootURL + "/ipxe?" + labelsQuery + " && exit 0 ||\n"
	}
	return []byte("#!ipxe\n:again\nchain --autofree ipxe?" + labelsQuery + " && exit 0 ||\n" + leave +
		"echo Pilotlight: cannot boot ${netX/mac} yet, and will try again. To see why, run: pilotlight machines ${netX/mac}\n" +
		"sleep 5\nimgfree\ngoto again\n")
}

func (s *server) stranger(c echo.Context) error {
	m, err := s.identify(originOf(c))
	if err != nil {
		return err
	}
	// Without a kernel, or with only metadata, a group leaves booting to the disk.
	bootless := m.Group != nil && m.Group.Profile == "" || m.Plan != nil && m.Plan.Profile.Boot.Kernel == "" && m.Plan.Profile.IPXEID == ""
	if !bootless && m.Selection != (definitions.Selection{}) {
		return failf(http.StatusNotFound, "a group matches this machine")
	}
	return send(c, textType, []byte("#!ipxe\necho Pilotlight: nothing to boot for ${netX/mac}, so it goes on to its next boot device\n"))
}

func (s *server) script(m machine) (reply, error) {
	if m.onDisk {
		var way profiles.DiskBoot
		if m.Plan != nil {
			way = m.Plan.Profile.DiskBoot
		}
		return reply{contentType: textType, body: diskScript(way), message: "sent to its disk"}, nil
	}
	return s.bootReply(m, inIPXE)
}

// language is that of a loader.
type language int

const (
	inIPXE language = iota
	inGRUB
	inSignedGRUB
)

// bootScript is what a loader is sent, and the assets that it will then ask for.
type bootScript struct {
	body   []byte
	assets []string
}

// scriptKey is all that a script depends on, unless it has a template or a label in
// it. An edit makes a new Profile, so nothing stale is found.
type scriptKey struct {
	profile *profiles.Profile
	bootURL string
	language
}

func (s *server) compose(m machine, in language) (bootScript, error) {
	profile := m.Plan.Profile
	key := scriptKey{profile, s.BootURL(m.local), in}
	if script, found := s.scripts.Peek(key); found && m.labels.MAC() != "" {
		return script, nil
	}
	composer, req := s.composer(m), s.request(m)
	boot, err := composer.bootOf(req)
	if err != nil {
		return bootScript{}, err
	}
	script := bootScript{assets: boot.Assets()}
	write := [...]func(ignition.Request, profiles.Boot) ([]byte, error){inIPXE: composer.script, inGRUB: composer.grub, inSignedGRUB: composer.signedGRUB}[in]
	if script.body, err = write(req, boot); err == nil && profile.IPXEID == "" && !profile.InstallsFromArgs() && !strings.Contains(bootText(profile.Boot), "{{") {
		s.scripts.Add(key, script)
	}
	return script, err
}

func bootText(boot profiles.Boot) string {
	return strings.Join(slices.Concat([]string{boot.Kernel}, boot.Initrd, boot.Args), " ")
}

// bootReply answers a loader.
func (s *server) bootReply(m machine, in language) (reply, error) {
	if err := m.planned(); err != nil {
		return reply{}, err
	}
	script, err := s.compose(m, in)
	// Ignition gives up after two minutes, where a loader keeps asking.
	if err == nil && m.Plan.Profile.ConfiguresInstaller() && !m.reprovisioned {
		config, _ := s.composer(m).Config(s.request(m)) // its own request may have other labels, and says what is wrong
		err = m.mayWipe(config)
	}
	if err == nil {
		err = s.wantImages(m.Plan)
	}
	if err != nil {
		return reply{}, err
	}
	profile := m.Plan.Profile
	r := reply{contentType: textType, body: script.body, plan: m.Plan, message: `got the boot script of profile "` + profile.ID + `", as group "` + m.Group.ID + `"`}
	if missing := s.missingAssets(script.assets); len(missing) > 0 {
		r.plan = nil
		r.problem = fmt.Sprintf("profile %q boots /assets/%s, which is not there; put it in the folder that --assets-path names (the file itself, not a link to one outside)",
			profile.ID, strings.Join(missing, " and /assets/"))
	}
	return r, nil
}

// Script returns what /ipxe serves to a machine that is not installed.
func (c Composer) Script(req ignition.Request) ([]byte, error) {
	boot, err := c.bootOf(req)
	if err != nil {
		return nil, err
	}
	return c.script(req, boot)
}

func (c Composer) script(req ignition.Request, boot profiles.Boot) ([]byte, error) {
	profile := req.Plan.Profile
	if profile.IPXEID != "" {
		body, faults := c.ownScript(c.with(req, definitions.KindIPXE, profile.IPXEID), boot)
		return body, templateError(definitions.KindIPXE, profile.IPXEID, faults)
	}
	if boot.Kernel == "" {
		return nil, errNoKernel(profile)
	}
	return []byte("#!ipxe\n" + bootCommands(req, boot) + "\n"), nil
}

func errNoKernel(profile *profiles.Profile) error {
	return failf(http.StatusNotFound, "profile %q has no boot.kernel; give it one", profile.ID)
}

// hookArgs have the live system of an installer report to us.
func hookArgs(req ignition.Request) []string {
	if !req.Plan.Profile.InstallsFromArgs() {
		return nil
	}
	return []string{"ignition.firstboot", "ignition.platform.id=metal", "ignition.config.url=" + req.Server.BootURL + liveRoute + "?" + req.Labels.Query()}
}

func bootCommands(req ignition.Request, boot profiles.Boot) string {
	if boot.Kernel == "" {
		return ""
	}
	words := append([]string{"kernel", boot.Kernel}, boot.KernelArgs()...)
	commands := strings.Join(append(words, hookArgs(req)...), " ")
	for _, initrd := range boot.Initrd {
		commands += "\ninitrd " + initrd
	}
	return strings.ReplaceAll(commands, profiles.URLVariable, req.Server.BootURL) + "\nboot"
}

func (c Composer) ownScript(req ignition.Request, boot profiles.Boot) ([]byte, []ignition.Fault) {
	req.BootCommands = bootCommands(req, boot)
	out, faults := c.Renderer.Script(req)
	script := strings.ReplaceAll(req.Plan.Profile.Expand(string(out)), profiles.URLVariable, req.Server.BootURL)
	switch {
	case faults != nil:
		return nil, faults
	case !strings.HasPrefix(script, "#!ipxe"):
		return nil, []ignition.Fault{{Line: 1, Message: "is not an iPXE script; begin it with #!ipxe"}}
	case req.Plan.Profile.Installer != "" && (req.Plan.Profile.InstallsFromArgs() || strings.Contains(script, "coreos.inst.ignition_url=")) &&
		!strings.Contains(script, liveRoute+"?") && !strings.Contains(script, "ignition.config.url="):
		return nil, []ignition.Fault{{Message: "boots an installer that could not report, so the machine would be installed at every boot; " +
			"put the kernel and its arguments in the profile's boot, and write {{boot_commands}} here"}}
	}
	return []byte(script), nil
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
