package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/boot/media"
	"github.com/pilotlight-boot/pilotlight/boot/tftp"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

var errPinned = errors.New("only the server knows its trusted certificate, so it was not sent the password; " +
	"start the server, and run this again")

// checkBMCs has a running server ask them, as that has the passwords and the pinned certificates.
func (e *exam) checkBMCs(ctx context.Context) {
	var ids []string
	for _, b := range e.bmcs {
		ids = append(ids, b.ID)
	}
	var readings []wire.BMCReading
	if e.api != nil {
		readings = e.api.ReadBMCs(ctx, ids)
	} else {
		readings = wire.ReadBMCs(ids, func(id string) wire.BMCReading { return e.readBMC(ctx, id) })
	}
	for _, r := range readings {
		switch {
		case strings.Contains(r.Problem, errPinned.Error()):
			e.note(Warning, "bmcs", "%s", r.Problem)
		case r.Problem != "":
			e.note(Fault, "bmcs", "%s", r.Problem)
		case r.Machine == "":
			e.note(Warning, "bmcs", "%q answers, and no group names it; give its machine's group bmc: %[1]s", r.BMC)
		case r.Doubt != "":
			e.note(Warning, "bmcs", "it will not cut the power yet: %s", r.Doubt)
		default:
			e.note(OK, "bmcs", "%q says that %s is %s", r.BMC, r.Machine, r.State)
		}
	}
}

func (e *exam) readBMC(ctx context.Context, id string) wire.BMCReading {
	used := statedir.Folders{State: e.StatePath, Keys: cmp.Or(e.KeyPath, e.StatePath)}.Inspect().Used()
	b := e.snapshot.BMC(id)
	r := effects.ReadBMC(ctx, b, cmp.Or(e.BMCTiming, bmc.DefaultTiming()), func(shown string) (string, error) {
		if used {
			return "", bmc.Finalf("%w", errPinned)
		}
		return shown, nil
	})
	r.Machine = e.snapshot.PoweredBy(id)
	for _, nic := range r.MACs {
		if owner := e.snapshot.Primary(nic); owner != "" && r.Machine != "" && owner != r.Machine {
			r.Problem = fmt.Sprintf("BMC %q has a NIC of %s, and the group of %s names it; correct one", id, owner, r.Machine)
		}
	}
	return r
}

// checkMedia is for the BMCs that boot from it.
func (e *exam) checkMedia() {
	if !slices.ContainsFunc(e.bmcs, func(b *bmc.BMC) bool { return b.BootDevice() == bmc.Media }) {
		return
	}
	loaders, err := tftp.FindLoaders(e.LoaderPaths)
	var template *media.Template
	if err == nil {
		template, err = media.NewTemplate(loaders)
	}
	if err != nil {
		e.note(Fault, "media", "%v", err)
		return
	}
	for _, firmware := range []string{"bios", "uefi"} {
		if why := template.Lacks[firmware]; why != "" {
			e.note(Warning, "media", "it does not boot under %s, as %s", firmware, why)
		} else {
			e.note(OK, "media", "it boots under %s", firmware)
		}
	}
}
