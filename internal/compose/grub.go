package compose

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// GRUBMachineFolder is followed by MAC/ARCH/UUID/SERIAL, because GRUB cannot escape a query.
const GRUBMachineFolder = "grub/machine/"

// FirstGRUBConfig is the same for every machine, and retries as FirstScript does.
const FirstGRUBConfig = `smbios --type 1 --get-uuid 8 --set uuid
smbios --type 1 --get-string 7 --set serial
set buildarch="$grub_cpu"
while true; do
source "/` + GRUBMachineFolder + `${net_default_mac}/${grub_cpu}/${uuid}/${serial}"
echo "Pilotlight: cannot boot ${net_default_mac} yet, and will try again. ` +
	`To see why, run: pilotlight machines ${net_default_mac}"
sleep 5
done
`

// StrangerGRUBConfig is served to a machine that no group matches.
const StrangerGRUBConfig = `echo "Pilotlight: nothing to boot for ${net_default_mac}, ` +
	"so it goes on to its next boot device\"\nexit 1\n"

var (
	ipxeMAC = regexp.MustCompile(`\$\{(net[0-9X]+/)?mac(:\w+)?\}`)
	// ipxeSetting matches a variable with its scope and type, which GRUB cannot parse.
	// Without them, GRUB reads it as an unset variable, or as one of the operator's own.
	ipxeSetting = regexp.MustCompile(`\$\{(?:[\w.-]+/)?(\w+)(?::\w+)?\}`)
)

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
	for _, arg := range slices.Concat(boot.InlineArgs(), boot.Args, ownArgs(req, boot)) {
		kernel += " " + escapeOperators(toGRUB(req, arg))
	}
	for _, initrd := range boot.Initrd {
		initrds += file(initrd)
	}
	return kernel, initrds
}

const grubLoading = "echo \"Pilotlight: loading the system\"\n"

// grubMenu has an entry for a GRUB that knows linuxefi, and a fallback entry for any other.
func grubMenu(req ignition.Request, boot profiles.Boot) []byte {
	kernel, initrds := grubFiles(req, boot, profiles.Location)
	entry := func(firmware, suffix string) string {
		commands := grubLoading + "linux" + suffix + kernel + "\n"
		if initrds != "" {
			commands += "initrd" + suffix + initrds + "\n"
		}
		return `menuentry "Pilotlight (` + firmware + ")\" {\n" + commands + "}\n"
	}
	return []byte("default=0\nfallback=1\ntimeout=1\n" + entry("EFI", "efi") + entry("BIOS", ""))
}

// signedGRUBConfig tries HTTP first, because an initrd takes minutes by TFTP.
func signedGRUBConfig(req ignition.Request, boot profiles.Boot) ([]byte, error) {
	devices := []string{""}
	if host, plain := strings.CutPrefix(req.Server.BootURL, "http://"); plain {
		devices = []string{"(http," + host + ")", ""}
	}
	config, foreign := grubLoading, ""
	for _, device := range devices {
		kernel, initrds := grubFiles(req, boot, func(image string) string {
			file, own := profiles.OwnPath(strings.Replace(image, req.Server.BootURL, "", 1))
			if !own {
				foreign = profiles.Location(image)
			}
			file, _, _ = strings.Cut(file, "?")
			if device == "" {
				file, _ = url.PathUnescape(file) // a path that HTTP would refuse is not found by TFTP either
			}
			return device + file
		})
		if initrds == "" {
			config += "if linux" + kernel + "; then boot; fi\n"
		} else {
			config += "if linux" + kernel + "; then if initrd" + initrds + "; then boot; fi; fi\n"
		}
	}
	if foreign != "" {
		return nil, fmt.Errorf("it runs GRUB, which cannot fetch %s; in profile %q, "+
			"give a path below /assets/, or list the URL under images", foreign, req.Plan.Profile.ID)
	}
	return []byte(config), nil
}

// escapeOperators keeps GRUB from splitting an argument, such as a URL with an &. Quotes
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
