// Package doctor looks for what would keep a server, with given flags on this host,
// from booting machines. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Level is how much a finding matters.
type Level string

// A Fault keeps machines from booting, and a Warning may.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// Finding is the result of one check. Unless it is OK, its message ends in the remedy.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// Options say what to examine.
type Options struct {
	server.Config
	// Probe names the interfaces on which to ask for DHCP offers, for ProbeFor.
	Probe    []string
	ProbeFor time.Duration
}

type exam struct {
	Options
	findings []Finding

	// One of these has the definitions: the running server, or else the data directory.
	api      *client.Client
	snapshot *definitions.Snapshot
	bmcs     []*bmc.BMC
	subnets  []*addressing.Network
	loaders  *tftp.Loaders
	profiles map[string]*profiles.Profile
	images   []assets.ImageStatus
	replicas []wire.Replica
	machines []lifecycle.MachineStatus
	declared int // the machines that a directory names, if no server is running
}

func (e *exam) note(level Level, subject, format string, args ...any) {
	e.findings = append(e.findings, Finding{level, subject, fmt.Sprintf(format, args...)})
}

// Examine runs every check.
func Examine(ctx context.Context, options Options) []Finding {
	e := &exam{Options: options}
	e.Log = slog.New(slog.DiscardHandler)
	if err := e.Check(); err != nil {
		e.note(Fault, "flags", "%v", err)
		return e.findings
	}
	e.readDefinitions(ctx)
	e.checkInterfaces()
	e.checkLoaders()
	e.checkPorts()
	e.checkDescriptors()
	e.checkImages()
	e.checkURLs(ctx)
	e.checkClaims()
	e.checkSubnets()
	e.checkBMCs(ctx)
	e.checkMedia()
	for _, name := range e.Probe {
		e.probe(ctx, name)
	}
	return e.findings
}

func (e *exam) profileIDs() []string { return slices.Sorted(maps.Keys(e.profiles)) }

func (e *exam) secureBoot() bool {
	return slices.ContainsFunc(e.profileIDs(), func(id string) bool { return e.profiles[id].SecureBoot })
}

func (e *exam) checkDescriptors() {
	limit, machines := cmp.Or(e.Descriptors, descriptors.Limit()), max(len(e.machines), e.declared)
	if needed := descriptors.Needed(machines); limit < needed {
		e.note(Warning, "descriptors", "the limit of %d open files lets %d machines download at once, and the rest must "+
			"try again; %d machines need %d, so raise LimitNOFILE in the unit, or ulimit -Hn",
			limit, descriptors.Share(limit).Downloads, machines, needed)
	}
}

func (e *exam) checkLoaders() {
	if len(e.Interfaces)+len(e.LoaderPaths) == 0 {
		return
	}
	var err error
	if e.loaders, err = tftp.FindLoaders(e.LoaderPaths); err != nil {
		e.note(Fault, "loaders", "%v", err)
		return
	}
	hasShim := false
	for _, kind := range []struct{ firmware, file string }{
		{"bios", "undionly.kpxe"}, {"uefi", "ipxe.efi"}, {"uefi-arm64", "ipxe-arm64.efi"},
	} {
		if name, found := e.loaders.Name(kind.firmware); found {
			e.note(OK, "loaders", "%s gets %s", kind.firmware, name)
		} else {
			e.note(Warning, "loaders", "there is no iPXE for %s firmware; "+
				"if you have such machines, put %s in a folder of --loader-path", kind.firmware, kind.file)
		}
		if chain, found := e.loaders.SecureBoot(kind.firmware); found {
			hasShim = true
			e.note(OK, "loaders", "%s under Secure Boot gets %s and %s", kind.firmware, chain.Shim, chain.Loader)
		}
	}
	if e.secureBoot() && !hasShim {
		e.note(Fault, "loaders", "a profile has secure_boot, and there is no signed shim and GRUB; "+
			"install shim-signed and grub-efi-amd64-signed, "+
			"or put your distribution's shimx64.efi and grubx64.efi in a folder of --loader-path")
	}
}

func (e *exam) checkImages() {
	before, folders := len(e.findings), catalog.AssetFolders(e.AssetsPath, e.StatePath)
	for _, id := range e.profileIDs() {
		for _, f := range compose.MissingAssets(folders, e.profiles[id].FixedFetches()) {
			level := Fault
			if f.Host != "" {
				level = Warning
			}
			e.note(level, "assets", "profile %q cannot boot: %s", id, f.Missing())
		}
	}
	for _, image := range e.images {
		if image.State == assets.ImageFailed {
			e.note(Fault, "assets", "%s", image.Problem)
		} else if (assets.Image{SHA256: image.Digest}).IsPlaceholder() {
			e.note(Warning, "assets", "%s has a placeholder for its digest; "+
				"run pilotlight assets pull SYSTEM CHANNEL --pin FILE, with its profile's file", image.URL)
		} else if image.State != assets.ImageReady {
			e.note(Warning, "assets", "%s is not in the cache, so the first machine will wait for it; "+
				"run pilotlight assets pull while the Internet is reachable", image.URL)
		}
	}
	if len(e.findings) == before && len(e.profiles) > 0 {
		e.note(OK, "assets", "all that the profiles name is there")
	}
}
