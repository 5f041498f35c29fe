package compose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// leaving is an iPXE setting. It tells FirstScript that the script which failed has left the network on purpose.
const leaving = "pilotlight-leaving"

// efiLoader is a way into an installed system, with @ for the architecture: x64 or aa64.
type efiLoader struct {
	path string
	// beside is a folder that must be on the same partition.
	beside string
}

// efiLoaders returns the loaders to look for on every disk, in order. The generic one comes last.
// A USB stick may have it too, and a shim that is started by that name puts its system first in the
// firmware's boot order, after which the machine no longer asks the network.
func efiLoaders(plan *lifecycle.Plan) []efiLoader {
	const generic = "/EFI/BOOT/BOOT@.EFI"
	flatcar := []efiLoader{{generic, "/flatcar"}}
	coreOS := []efiLoader{{path: "/EFI/fedora/shim@.efi"}, {path: "/EFI/redhat/shim@.efi"}, {path: "/EFI/centos/shim@.efi"}}
	if plan != nil && plan.Profile.InstallsCoreOS() { // another disk may still have the other system
		return slices.Concat(coreOS, flatcar, []efiLoader{{path: generic}})
	}
	return slices.Concat(flatcar, coreOS, []efiLoader{{path: generic}})
}

// DiskScript returns the boot script of an installed machine, whose plan may be nil. By default the loader
// looks for the system itself, as firmware may try only its first disk, or wait for minutes on its other NICs.
// Under UEFI it leaves with an error, because firmware answers a success with its menu.
func DiskScript(plan *lifecycle.Plan, loader Loader, fromMedia bool) ([]byte, error) {
	const notice = "Pilotlight: this machine is installed, so it boots from its disk"
	var way profiles.DiskBoot
	if plan != nil {
		way = plan.Profile.DiskBoot
	}
	var ipxe, grub string
	switch way {
	case profiles.DiskExit:
	case "", profiles.DiskSanboot, profiles.DiskNoOffer:
		ipxe, grub = ipxeSearch(efiLoaders(plan), fromMedia), grubSearch(efiLoaders(plan))
	default:
		return nil, fmt.Errorf("unknown disk_boot %q", way)
	}
	if loader != IPXE {
		return []byte(`echo "` + notice + "\"\n" + grub + "exit 1\n"), nil
	}
	return []byte("#!ipxe\necho " + notice + "\n" + ipxe +
		"iseq ${platform} efi || exit 0\nset " + leaving + " yes\nexit 1\n"), nil
}

// biosDisks is how many disks are tried under BIOS, where iPXE cannot search.
const biosDisks = 8

func ipxeSearch(loaders []efiLoader, fromMedia bool) string {
	script, first := "iseq ${platform} efi && goto efi ||\n", 0
	if fromMedia { // which would start again: it may be the first disk, and it has the generic loader
		first, loaders = 1, loaders[:len(loaders)-1]
	}
	for disk := range biosDisks {
		script += fmt.Sprintf("sanboot --no-describe --drive %#x ||\n", 0x80+(first+disk)%biosDisks)
	}
	script += "exit 0\n:efi\niseq ${buildarch} arm64 && set efiarch aa64 || set efiarch x64\n"
	spell := strings.NewReplacer("/", `\`, "@", "${efiarch}")
	for _, l := range loaders {
		script += "sanboot --no-describe --drive 0 --filename " + spell.Replace(l.path)
		if l.beside != "" {
			script += " --extra " + spell.Replace(l.beside)
		}
		script += " ||\n"
	}
	return script
}

func grubSearch(loaders []efiLoader) string {
	config := "if [ \"$grub_platform\" = efi ]; then\nset efiarch=x64\n" +
		"if [ \"$grub_cpu\" = arm64 ]; then set efiarch=aa64; fi\n"
	for _, l := range loaders {
		path := strings.Replace(l.path, "@", "${efiarch}", 1)
		sought := path
		if l.beside != "" {
			sought = l.beside + "/vmlinuz-a" // GRUB searches only for files
		}
		config += fmt.Sprintf("if search --no-floppy --file --set=disk %q; then set root=\"$disk\"; chainloader %q; boot; fi\n",
			sought, path)
	}
	return config + "fi\n"
}
