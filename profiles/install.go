package profiles

import (
	"fmt"
	"regexp"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

// OS is a system that Pilotlight can install by itself.
type OS string

// The systems.
const (
	Flatcar      OS = "flatcar"
	FedoraCoreOS OS = "fedora-coreos"
)

const (
	// InstallUnit runs flatcar-install, and CoreOSInstaller is in Fedora CoreOS's live image.
	InstallUnit     = "pilotlight-install.service"
	CoreOSInstaller = "coreos-installer.service"
)

// Install has a profile's Boot start a live system that writes a disk, under a config that Pilotlight makes.
// The profile's own Ignition config is then the installed system's.
type Install struct {
	OS OS `json:"os"`
	// Image names the one of the profile's Images that is written. Fedora CoreOS has its own in its root file system.
	Image string            `json:"image,omitempty"`
	Disk  hardware.Selector `json:"disk,omitzero"`
	// InventoryOnly has the live system report its hardware, and write nothing.
	InventoryOnly bool `json:"inventory_only,omitempty"`
}

// Mode tells a live system of one kind from another's. It is "" for a nil Install.
func (i *Install) Mode() string {
	switch {
	case i == nil:
		return ""
	case i.InventoryOnly:
		return "inventory"
	}
	return string(i.OS)
}

// Installs reports whether the profile boots an installer, or what is guarded like one.
func (p *Profile) Installs() bool { return p.Installer != "" || p.Install != nil }

// InventoryOnly reports whether the profile's live system never writes a disk.
func (p *Profile) InventoryOnly() bool { return p.Install != nil && p.Install.InventoryOnly }

// InstallsOwnConfig reports whether the profile's Ignition config is the installed system's, so that
// the live system gets one from Pilotlight. That is so under Install, and if kernel arguments drive the installer.
func (p *Profile) InstallsOwnConfig() bool {
	if p.Installer == "" {
		return p.Install != nil
	}
	args := p.Boot.arguments()
	return args.has("coreos.inst.ignition_url") && !args.has("ignition.config.url")
}

// ConfiguresInstaller reports whether the profile's Ignition config is that of
// a live system which writes the disk.
func (p *Profile) ConfiguresInstaller() bool { return p.Installer != "" && !p.InstallsOwnConfig() }

// InstallsCoreOS reports whether the system is known to be Fedora CoreOS, or one of its family.
func (p *Profile) InstallsCoreOS() bool {
	return p.InstallsOwnConfig() && (p.Install == nil || p.Install.OS == FedoraCoreOS)
}

// diskImages has the names of the files that each system's installer can write, and an example.
var diskImages = map[OS]struct {
	name    *regexp.Regexp
	example string
}{
	Flatcar:      {regexp.MustCompile(`\.bin(\.bz2)?$`), "flatcar_production_image.bin.bz2"},
	FedoraCoreOS: {regexp.MustCompile(`\.raw(\.(xz|gz|zst))?$`), "fedora-coreos-VERSION-metal.x86_64.raw.xz"},
}

func (p *Profile) checkInstall(fault func(field, message string)) {
	i := p.Install
	disk, known := diskImages[i.OS]
	image, listed := p.Images[i.Image]
	switch {
	case !known:
		fault("install.os", fmt.Sprintf("%q is not a system that install knows; write flatcar or fedora-coreos, "+
			"or for another system, use installer", i.OS))
	case i.InventoryOnly && (i.Image != "" || i.Disk != hardware.Selector{} || p.IgnitionID != "" || len(p.Bundles) > 0):
		fault("install.inventory_only",
			"installs nothing, so it goes with no image, disk, ignition_id or bundles; remove those")
	case i.Image == "" && i.OS == Flatcar && !i.InventoryOnly:
		fault("install.image", "is missing; list "+disk.example+" under images, and give its name here")
	case i.Image != "" && !listed:
		fault("install.image", fmt.Sprintf("there is no image %q; add it to images, with its url and its sha256 or sha512",
			i.Image))
	case i.Image != "" && !disk.name.MatchString(image.Path()):
		fault("install.image", fmt.Sprintf("%s is not named like a disk image of %s, such as %s; correct it",
			image, i.OS, disk.example))
	}
	i.Disk.Check(func(field, message string) { fault("install.disk."+field, message) })
	if p.Installer != "" {
		fault("installer", "cannot go with install, which has its own; keep one")
	}
	if p.Boot.Kernel == "" {
		fault("boot.kernel", "is missing; install needs the kernel and the initrd of its system's network boot")
	}
	p.Boot.checkInstallArgs(fault)
}

// checkInstallArgs refuses the arguments that would give the live system another config or another disk.
func (b *Boot) checkInstallArgs(fault func(field, message string)) {
	args := b.arguments()
	for _, name := range append([]string{installDevice, "coreos.inst.ignition_url", "coreos.inst.image_url",
		"coreos.inst.stream"}, configArgs...) {
		if args.has(name) {
			fault("boot.args", "have "+name+", which would take the place of what install sets; remove it")
		}
	}
}

// CheckBoot calls fault for all that is wrong with the profile's Boot once its templates have run.
func (p *Profile) CheckBoot(rendered Boot, fault func(field, message string)) {
	(&Profile{Boot: rendered}).Check(fault)
	if p.Install != nil {
		rendered.checkInstallArgs(fault)
	}
}
