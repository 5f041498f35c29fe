// Package profiles says how machines boot: the Profile and its rules.
package profiles

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// DiskBoot is how an installed machine that asks to boot from the network is
// sent to its disk.
type DiskBoot string

const (
	// DiskExit leaves iPXE, so that the firmware tries its next boot device.
	DiskExit DiskBoot = "exit"
	// DiskSanboot has the loader find the system itself, as it does by default.
	DiskSanboot DiskBoot = "sanboot"
	// DiskNoOffer leaves the firmware's DHCP request unanswered.
	DiskNoOffer DiskBoot = "no-offer"
)

// URLVariable stands for the boot server's URL anywhere in a Boot.
const URLVariable = "${pilotlight_url}"

// Profile is a kernel to boot and the configs that go with it.
type Profile struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	Boot Boot   `json:"boot,omitzero"`
	// Images are downloaded once, and served from the cache. Boot names one as
	// ${images.NAME}.
	Images map[string]assets.Image `json:"images,omitempty"`
	// SecureBoot has UEFI machines boot through shim and GRUB, in place of iPXE.
	SecureBoot bool   `json:"secure_boot,omitempty"`
	IgnitionID string `json:"ignition_id,omitempty"`
	// IgnitionUnchecked serves a raw config that upstream Ignition would
	// reject, such as one with Flatcar's oem:// sources.
	IgnitionUnchecked bool   `json:"ignition_unchecked,omitempty"`
	GenericID         string `json:"generic_id,omitempty"`
	CloudID           string `json:"cloud_id,omitempty"`
	// IPXEID names a script of the profile's own, served in place of the one
	// that Boot would give.
	IPXEID  string   `json:"ipxe_id,omitempty"`
	Bundles []string `json:"bundles,omitempty"`
	// Metadata has defaults for that of its groups.
	Metadata groups.Metadata `json:"metadata,omitempty"`
	Install  *Install        `json:"install,omitempty"`
	// Installer names the unit that writes the disk, on a profile that installs without Install.
	Installer string   `json:"installer,omitempty"`
	DiskBoot  DiskBoot `json:"disk_boot,omitempty"`
}

// Digest is the same for two profiles that differ only in their names.
func (p *Profile) Digest() string {
	unnamed := *p
	unnamed.ID, unnamed.Name = "", ""
	data, _ := json.Marshal(unnamed) // it came from JSON or YAML
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// Boot is what the loader starts. Each of its strings is a template.
type Boot struct {
	Kernel string `json:"kernel,omitempty"`
	// Initrd entries are a URL, optionally after iPXE's "--name NAME".
	Initrd []string `json:"initrd,omitempty"`
	Args   []string `json:"args,omitempty"`
}

var serviceName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.-]{0,99}(@[A-Za-z0-9:_.-]{1,100})?\.service$`)

// CheckUnit says what is wrong with the name of a unit that Pilotlight is to
// watch or start, or returns "".
func CheckUnit(name string) string {
	switch {
	case !serviceName.MatchString(name):
		return fmt.Sprintf("%q is not the name of a systemd service; write it like example.service", name)
	case strings.HasPrefix(name, "pilotlight-"):
		return "names that begin with pilotlight- are reserved; rename the unit"
	}
	return ""
}

// Check calls fault for everything that is wrong with the profile taken alone.
func (p *Profile) Check(fault func(field, message string)) {
	p.Boot.check(fault)
	p.checkImages(fault)
	if p.SecureBoot {
		p.checkSecureBoot(fault)
	}
	if p.Install != nil {
		p.checkInstall(fault)
	}
	if p.Installer != "" {
		if message := CheckUnit(p.Installer); message != "" {
			fault("installer", message)
		}
	}
	switch p.DiskBoot {
	case "", DiskExit, DiskSanboot, DiskNoOffer:
	default:
		fault("disk_boot", fmt.Sprintf("%q is not a way to the disk; write exit, sanboot or no-offer", p.DiskBoot))
	}
}

func (b *Boot) check(fault func(field, message string)) {
	if _, location := splitImage(b.Kernel); location == "" && len(b.Kernel)+len(b.Initrd)+len(b.Args) > 0 {
		fault("boot.kernel", "is missing; give a URL, or a path that begins with /assets/")
	}
	checkLine := func(field, text string) {
		if strings.ContainsFunc(text, unicode.IsControl) {
			fault(field, "contains a line break or another control character; write it on one line")
			return
		}
		for word := range strings.FieldsSeq(text) {
			if word == "||" || word == "&&" || word == ";" || word[0] == '#' {
				fault(field, fmt.Sprintf("contains %q, which iPXE would read as the end of the command; remove it", word))
			} else if strings.HasSuffix(word, `\`) {
				fault(field, fmt.Sprintf("contains %q, whose backslash could join two lines of the iPXE script; remove it", word))
			}
		}
	}
	checkLine("boot.kernel", b.Kernel)
	for i, initrd := range b.Initrd {
		field := fmt.Sprintf("boot.initrd[%d]", i)
		checkLine(field, initrd)
		if name, location := splitImage(initrd); location == "" {
			fault(field, "has no URL; give one, or remove the entry")
		} else if !strings.Contains(initrd+" ", name+" ") { // the name is a word of its own in KernelArgs
			checkLine(field, "initrd="+name)
		}
	}
	for i, arg := range b.Args {
		checkLine(fmt.Sprintf("boot.args[%d]", i), arg)
	}
}

// KernelArgs returns the kernel's arguments. Under UEFI an older kernel finds
// its initrd only by name, so each is named unless the profile does that itself.
func (b *Boot) KernelArgs() []string {
	args := slices.Clone(b.Args)
	if !b.arguments().has("initrd") {
		for _, initrd := range b.Initrd {
			name, _ := splitImage(initrd)
			args = append(args, "initrd="+name)
		}
	}
	return args
}

// Location returns the URL of a kernel or an initrd, without iPXE's options.
func Location(image string) string {
	_, location := splitImage(image)
	return location
}

// OwnPath returns the path of a kernel or an initrd that the boot listener serves
// from the assets or the image cache.
func OwnPath(image string) (string, bool) {
	own := "/" + strings.TrimPrefix(strings.TrimPrefix(Location(image), URLVariable), "/")
	return own, strings.HasPrefix(own, "/assets/") || strings.HasPrefix(own, "/images/")
}

// splitImage returns the name by which iPXE knows an image, and its location.
func splitImage(image string) (name, location string) {
	words := strings.Fields(image)
	for i := 0; i < len(words) && location == ""; i++ {
		switch word := words[i]; {
		case (word == "--name" || word == "-n") && i+1 < len(words):
			i++
			name = words[i]
		case word == "--timeout" || word == "-t":
			i++
		case strings.HasPrefix(word, "--name="):
			name = strings.TrimPrefix(word, "--name=")
		case !strings.HasPrefix(word, "-"):
			location = word
		}
	}
	if name == "" {
		file, _, _ := strings.Cut(location, "?")
		name = path.Base(file)
	}
	return name, location
}
