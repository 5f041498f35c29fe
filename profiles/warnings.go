package profiles

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// This file reads a Boot, after its templates have run, as the loader, the kernel and the installer will.

// Warn is called with a field of the profile, and with what cannot work in it.
type Warn func(field, message string)

// maxCommandLine is what Linux keeps on x86-64 and arm64.
const maxCommandLine = 2047

var (
	ipxeVariable = regexp.MustCompile(`\$\{([^}:]*)(?::([^}]*))?\}`)
	ipxeTypes    = []string{"string", "uristring", "ipv4", "ipv6", "int8", "int16", "int32", "uint8", "uint16", "uint32",
		"hex", "hexhyp", "hexraw", "base64", "uuid", "guid", "busdevfn", "dnssl"}

	configArgs    = []string{"ignition.config.url", "flatcar.config.url", "coreos.config.url"}
	firstBootArgs = []string{"ignition.firstboot", "flatcar.first_boot", "coreos.first_boot"}
	urlArgs       = append([]string{"coreos.live.rootfs_url", "coreos.inst.ignition_url", "coreos.inst.image_url"},
		configArgs...)
	// documentedArgs are those of Ignition, Flatcar, Fedora CoreOS and coreos-installer that a typo would disable.
	documentedArgs = slices.Concat(urlArgs, firstBootArgs, []string{"ignition.platform.id", "flatcar.autologin",
		"coreos.autologin", "flatcar.oem.id", "coreos.oem.id", installDevice, "coreos.inst.stream",
		"coreos.inst.platform_id", "coreos.inst.save_partlabel", "coreos.inst.save_partindex", "coreos.inst.insecure",
		"coreos.inst.insecure_ignition", "coreos.inst.skip_reboot", "coreos.inst.secure_ipl"})
)

const installDevice = "coreos.inst.install_dev"

// Warnings reports what is allowed, and is likely to leave a machine stuck or with nothing configured.
func (b *Boot) Warnings(warn Warn) {
	args := b.arguments()
	b.warnOfLoader(args, warn)
	warnOfSpelling(args, warn)
	b.warnOfSystem(args, func(message string) { warn("boot.args", message) })
}

// NamesConfig reports whether an argument gives Ignition or coreos-installer a config.
func (b *Boot) NamesConfig() bool {
	args := b.arguments()
	return args.has(configArgs...) || args.has("coreos.inst.ignition_url") || args.hasPrefix("ignition.config.data") ||
		slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "/ignition?") })
}

// HTTPSImage returns the first of the kernel and the initrds that the loader must fetch by HTTPS, or "".
func (b *Boot) HTTPSImage() string {
	for _, image := range append([]string{b.Kernel}, b.Initrd...) {
		if location := Location(image); strings.HasPrefix(strings.ToLower(location), "https://") {
			return location
		}
	}
	return ""
}

// CacheAdvice is the remedy for an HTTPSImage.
const CacheAdvice = "list it under the profile's images, and the image cache will serve it by HTTP"

func (b *Boot) warnOfLoader(args arguments, warn Warn) {
	if image := b.HTTPSImage(); image != "" {
		warn("boot", image+" needs HTTPS, which many builds of iPXE lack, and GRUB too; "+CacheAdvice)
	}
	check := func(field, text string) {
		for _, match := range ipxeVariable.FindAllStringSubmatch(text, -1) {
			switch {
			case match[0] != URLVariable && strings.HasPrefix(strings.ToLower(match[1]), "pilot"):
				warn(field, fmt.Sprintf("has %s, which iPXE will leave empty; did you mean %s?", match[0], URLVariable))
			case match[2] != "" && !slices.Contains(ipxeTypes, match[2]):
				warn(field, fmt.Sprintf("has %s, which iPXE will leave empty, as it has no type %q; "+
					"write one such as hexhyp or uristring", match[0], match[2]))
			}
		}
	}
	b.eachImage(check)
	check("boot.args", strings.Join(b.Args, " "))

	var names []string
	for _, initrd := range b.Initrd {
		name, _ := splitImage(initrd)
		names = append(names, name)
	}
	for _, arg := range args {
		name, found := strings.CutPrefix(arg, "initrd=")
		name = strings.TrimLeft(name, `/\`)
		if found && name != "initrd.magic" && !slices.Contains(names, name) && !strings.Contains(name, "${") {
			warn("boot.args", fmt.Sprintf("has %s, and no initrd has that name, so under UEFI a kernel may find none; "+
				"remove the argument, and each initrd is named for you", arg))
		}
	}
}

func warnOfSpelling(args arguments, warn Warn) {
	line := strings.Join(args, " ")
	switch {
	case len(line) > maxCommandLine:
		warn("boot.args", fmt.Sprintf("are %d bytes long, and the kernel keeps %d; move some into the config",
			len(line), maxCommandLine))
	case strings.ContainsAny(line, "“”‘’–—"):
		warn("boot.args", `have a curly quote or a long dash, which the kernel reads as a letter; write " or -`)
	case strings.Count(line, `"`)%2 == 1:
		warn("boot.args", "have a quote that is never closed, so all after it is one argument; close it")
	}
	for _, arg := range args {
		name, value, _ := strings.Cut(strings.Trim(arg, `"`), "=")
		meant := spelling.Nearest(name, documentedArgs)
		switch {
		case name == "":
			warn("boot.args", "have a space before =, which makes two arguments; remove it")
		case meant != "" && !slices.Contains(documentedArgs, name):
			warn("boot.args", fmt.Sprintf("have %s, which nothing reads; did you mean %s?", name, meant))
		case slices.Contains(urlArgs, name) && !strings.ContainsAny(value, ":$") && value != "skip":
			warn("boot.args", fmt.Sprintf("give %s no whole URL; begin it with %s, right after the =", name, URLVariable))
		}
	}
}

func (b *Boot) warnOfSystem(args arguments, warn func(message string)) {
	kernel, initrds := path.Base(Location(b.Kernel)), strings.Join(b.Initrd, " ")
	flatcar := strings.HasPrefix(kernel, "flatcar_")
	fedora := strings.Contains(kernel, "live-kernel") || !flatcar && args.hasPrefix("coreos.live.")
	switch {
	case !args.has(configArgs...):
	case !args.isOn(firstBootArgs...):
		warn("name a config and no first boot, so Ignition will not run; add flatcar.first_boot=1, " +
			"or for Fedora CoreOS ignition.firstboot and ignition.platform.id=metal")
	case flatcar && !args.has("flatcar.first_boot", "coreos.first_boot"):
		warn("lack flatcar.first_boot=1, without which Flatcar does not run Ignition; add it")
	case fedora && (!args.has("ignition.firstboot") || !args.has("ignition.config.url")):
		warn("are Flatcar's, which Fedora CoreOS does not read; " +
			"write ignition.firstboot, ignition.platform.id=metal and ignition.config.url")
	case !args.has("flatcar.first_boot", "coreos.first_boot") && args.value("ignition.platform.id") == "":
		warn("lack ignition.platform.id=metal, without which Ignition fails on Fedora CoreOS; add it")
	}
	bareInitramfs := len(b.Initrd) == 1 && strings.Contains(initrds, "live-initramfs")
	switch {
	case (flatcar || fedora) && len(b.Initrd) == 0:
		warn("go with no initrd, and this kernel has no system without one; list it in boot.initrd")
	case bareInitramfs && !args.has("coreos.live.rootfs_url"):
		warn("lack coreos.live.rootfs_url, so Fedora CoreOS has no root file system; " +
			"add it, or list the rootfs image as a second initrd")
	}
	if args.has("talos.config") && args.value("talos.platform") == "" {
		warn("lack talos.platform=metal, without which Talos does not start; add it")
	}
}

// IdleInstaller says why coreos-installer would be booted and never run, or returns "". It is certain
// if the profile names that unit as its installer, since the machine then waits for its report.
func (p *Profile) IdleInstaller(b *Boot) (message string, certain bool) {
	args := b.arguments()
	// An installer's own config may give the unit a file of settings in place of arguments.
	certain = p.Installer == CoreOSInstaller && !args.has(configArgs...)
	if args.value(installDevice) != "" || !certain && !args.has("coreos.inst.ignition_url", "coreos.inst.image_url") {
		return "", false
	}
	return "lack " + installDevice + ", and coreos-installer.service runs only with that; " +
		"add it, with the disk to write, as in " + installDevice + "=/dev/sda", certain
}
