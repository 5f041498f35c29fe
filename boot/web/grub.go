package web

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

var (
	ipxeMAC = regexp.MustCompile(`\$\{(net[0-9X]+/)?mac(:\w+)?\}`)
	// ipxeSetting is one with a scope or a type, which GRUB cannot parse. Without
	// them it is a variable that is not set, or one of the operator's own.
	ipxeSetting = regexp.MustCompile(`\$\{(?:[\w.-]+/)?(\w+)(?::\w+)?\}`)
)

// grubToDisk starts the disk's own loader where it can, as some UEFI firmware answers
// an exit with its menu.
func grubToDisk(m machine) reply {
	config := "echo \"Pilotlight: this machine is installed, so it boots from its disk\"\n"
	if m.Plan == nil || m.Plan.Profile.DiskBoot != profiles.DiskExit {
		config += `if [ "$grub_platform" = efi ]; then
set loader=/EFI/BOOT/BOOTX64.EFI
if [ "$grub_cpu" = arm64 ]; then set loader=/EFI/BOOT/BOOTAA64.EFI; fi
if search --no-floppy --file --set=disk "$loader"; then set root="$disk"; chainloader "$loader"; boot; fi
fi
`
	}
	return reply{contentType: textType, body: []byte(config + "exit\n"), message: "sent to its disk"}
}

func (s *server) grub(m machine) (reply, error) {
	if m.onDisk {
		return grubToDisk(m), nil
	}
	return s.bootReply(m, inGRUB)
}

// toGRUB turns the variables of a profile into GRUB's.
func toGRUB(req ignition.Request, text string) string {
	text = strings.ReplaceAll(text, profiles.URLVariable, req.Server.BootURL)
	return ipxeSetting.ReplaceAllString(ipxeMAC.ReplaceAllLiteralString(text, "${net_default_mac}"), "$${$1}")
}

// grubFiles returns the kernel with its arguments, and the initrds, each after a
// space. locate says where GRUB finds an image.
func grubFiles(req ignition.Request, boot profiles.Boot, locate func(image string) string) (kernel, initrds string) {
	file := func(image string) string {
		return ` "` + strings.ReplaceAll(toGRUB(req, locate(image)), `"`, `\"`) + `"`
	}
	kernel = file(boot.Kernel)
	for _, arg := range slices.Concat(inlineArgs(boot.Kernel), boot.Args, hookArgs(req)) {
		kernel += " " + escapeOperators(toGRUB(req, arg))
	}
	for _, initrd := range boot.Initrd {
		initrds += file(initrd)
	}
	return kernel, initrds
}

// grub has an entry for a GRUB that knows linuxefi, and falls back to one for any other.
func (Composer) grub(req ignition.Request, boot profiles.Boot) ([]byte, error) {
	if boot.Kernel == "" {
		return nil, errNoKernel(req.Plan.Profile)
	}
	kernel, initrds := grubFiles(req, boot, profiles.Location)
	config := []byte("default=0\nfallback=1\ntimeout=1\n")
	for _, entry := range []struct{ firmware, suffix string }{{"EFI", "efi"}, {"BIOS", ""}} {
		config = fmt.Appendf(config, "menuentry \"Pilotlight (%s)\" {\necho \"Pilotlight: loading the system\"\nlinux%s%s\n", entry.firmware, entry.suffix, kernel)
		if initrds != "" {
			config = fmt.Appendf(config, "initrd%s%s\n", entry.suffix, initrds)
		}
		config = append(config, "}\n"...)
	}
	return config, nil
}

// inlineArgs returns the arguments that were written after the kernel's URL.
func inlineArgs(kernel string) []string {
	words := strings.Fields(kernel)
	return words[slices.Index(words, profiles.Location(kernel))+1:]
}

// escapeOperators keeps an argument such as a URL with an & in it whole. Quotes
// and variables are left alone: a profile that was written for GRUB relies on them.
func escapeOperators(arg string) string {
	var out strings.Builder
	var quote rune
	escaped := false
	for _, r := range arg {
		switch {
		case escaped:
			escaped = false
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		case strings.ContainsRune("&;|<>", r):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
