package compose

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// LiveRoute serves the config of a live system whose profile InstallsOwnConfig.
const LiveRoute = "/installer.ign"

// Loader is a boot loader that runs scripts in a language of its own.
type Loader int

// The loaders. SignedGRUB runs under Secure Boot, where it can load no module and may lack HTTP.
const (
	IPXE Loader = iota
	GRUB
	SignedGRUB
)

// Script is what a loader is sent.
type Script struct {
	Body []byte
	// Fetches are what the machine will then ask this server for, and HTTPS is an image that it needs HTTPS for.
	// Both are empty if the script has a choice of kernels.
	Fetches []profiles.Fetch
	HTTPS   string
	// Static is true if the script depends only on the profile, the loader, the boot URL and Plan.Managed.
	Static bool
}

// Script returns the boot script of a machine that is not installed.
func (c Composer) Script(req ignition.Request, loader Loader) (Script, error) {
	profile := req.Plan.Profile
	if profile.Installs() && req.Labels.MAC() == "" {
		return Script{}, errors.New("the query has no mac, so there is no telling whether this machine " +
			"is installed already; boot through /boot.ipxe")
	}
	if req.Labels[groups.MediaLabel] == groups.StaticMedia && req.Static == nil {
		return Script{}, errors.New("its boot media has a static address, and its group has none in a subnet; " +
			"restore the group's address, or make its media again")
	}
	boot, faults := c.renderBoot(req)
	if faults != nil {
		return Script{}, &ignition.Error{Template: fmt.Sprintf("profile %q", profile.ID), Faults: faults}
	}
	body, err := c.scriptBody(req, boot, loader)
	static := profile.IPXEID == "" && !profile.InstallsOwnConfig() && !strings.Contains(bootText(profile.Boot), "{{") &&
		req.Static == nil
	if profile.IPXEID != "" && loader == IPXE {
		boot = profiles.Boot{}
		if boots := bootsOf(string(body)); len(boots) == 1 {
			boot = boots[0]
		}
	}
	if message, certain := profile.IdleInstaller(&boot); certain && err == nil && boot.Kernel != "" {
		err = fmt.Errorf("profile %q: boot.args: %s", profile.ID, message)
	}
	https := boot.HTTPSImage()
	if strings.HasPrefix(https, req.Server.BootURL+"/") { // it has just fetched its script from there
		https = ""
	}
	return Script{body, boot.Fetches(req.Server.BootURL), https, static}, err
}

func (c Composer) scriptBody(req ignition.Request, boot profiles.Boot, loader Loader) ([]byte, error) {
	if ref := templateOf(req.Plan.Profile, definitions.KindIPXE); loader == IPXE && ref.ID != "" {
		body, faults := c.customScript(c.withTemplate(req, ref), boot)
		return body, templateError(ref, faults)
	}
	if boot.Kernel == "" {
		return nil, NotDefinedError(fmt.Sprintf("profile %q has no boot.kernel; give it one", req.Plan.Profile.ID))
	}
	switch loader {
	case IPXE:
		return []byte("#!ipxe\n" + bootCommands(req, boot) + "\n"), nil
	case GRUB:
		return grubMenu(req, boot), nil
	case SignedGRUB:
		return signedGRUBConfig(req, boot)
	}
	return nil, fmt.Errorf("unknown loader %d", loader)
}

// renderBoot runs the templates in the profile's Boot, and drops the entries that come out empty.
func (c Composer) renderBoot(req ignition.Request) (profiles.Boot, []ignition.Fault) {
	var faults []ignition.Fault
	templated := false
	render := func(field, text string) string {
		text = req.Plan.Profile.Expand(text)
		if !strings.Contains(text, "{{") {
			return text
		}
		templated = true
		part := c.withTemplate(req, definitions.Ref{Kind: definitions.KindIPXE})
		part.Template = text
		out, failed := c.Renderer.Script(part)
		for _, f := range failed {
			f.Line, f.Field, f.Message = 0, field, strings.TrimPrefix(f.Field+": "+f.Message, ": ")
			faults = append(faults, f)
		}
		return strings.TrimSpace(string(out))
	}
	renderAll := func(field string, texts []string) (out []string) {
		for i, text := range texts {
			out = append(out, render(fmt.Sprintf("%s[%d]", field, i), text))
		}
		return slices.DeleteFunc(out, func(text string) bool { return text == "" })
	}
	boot := req.Plan.Profile.Boot
	boot.Kernel = render("boot.kernel", boot.Kernel)
	boot.Initrd = renderAll("boot.initrd", boot.Initrd)
	boot.Args = renderAll("boot.args", boot.Args)
	if templated && faults == nil { // metadata may contain what a profile may not
		req.Plan.Profile.CheckBoot(boot, func(field, message string) {
			faults = append(faults, ignition.Fault{Field: field, Message: "once its template has run, " + message})
		})
	}
	return boot, faults
}

func bootText(boot profiles.Boot) string {
	return strings.Join(slices.Concat([]string{boot.Kernel}, boot.Initrd, boot.Args), " ")
}

// maxArgs leaves room, within the 2,048 bytes that a kernel keeps, for the hook and for what loaders fill in.
const maxArgs = 1100

// ownArgs returns the kernel arguments that we add to a profile's. A machine with no agent and no
// installer gets none, and neither does one whose arguments the hook's would cut short.
func ownArgs(req ignition.Request, boot profiles.Boot) []string {
	args := liveArgs(req)
	followed := req.Plan.Managed() || req.Plan.Profile.Installs()
	if followed && len(bootText(boot))+len(strings.Join(args, " ")) <= maxArgs {
		args = append(args, hookArgs...)
	}
	return args
}

var hookArgs = ignition.HookArgs()

// liveArgs returns the kernel arguments that make an installer's live system report to the server.
func liveArgs(req ignition.Request) []string {
	if !req.Plan.Profile.InstallsOwnConfig() {
		return nil
	}
	configURL := req.Server.BootURL + LiveRoute + "?" + req.Labels.Query()
	if !req.Plan.Profile.InstallsCoreOS() {
		return []string{"flatcar.first_boot=1", "ignition.config.url=" + configURL}
	}
	return []string{"ignition.firstboot", "ignition.platform.id=metal", "ignition.config.url=" + configURL}
}
