package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

type manager struct {
	resource
	FirmwareVersion, Model string
	VirtualMedia           link
	Actions                struct{ Oem map[string]json.RawMessage }
}

type slot struct {
	resource
	MediaTypes []string
	Image      string
	Inserted   bool
	Actions    struct {
		Insert action `json:"#VirtualMedia.InsertMedia"`
		Eject  action `json:"#VirtualMedia.EjectMedia"`
	}
}

// insertion has only Image unless the BMC asks for more, as some refuse the rest.
type insertion struct {
	Image                string
	Inserted             bool   `json:",omitempty"`
	WriteProtected       bool   `json:",omitempty"`
	TransferProtocolType string `json:",omitempty"`
	TransferMethod       string `json:",omitempty"`
}

func (s *Session) bootMedia(ctx context.Context, image string) error {
	sys, err := s.system(ctx)
	var boss manager
	if err == nil && len(sys.Links.ManagedBy) > 0 {
		err = s.get(ctx, sys.Links.ManagedBy[0].Path, &boss)
	}
	if err != nil {
		return s.explain(err)
	}
	if err := s.insert(ctx, image, sys.VirtualMedia, boss.VirtualMedia); err != nil {
		return err
	}
	target := cmp.Or(s.definition.Target(), mediaTarget(sys, &boss))
	if target == bmc.TargetDell {
		return s.bootDellCD(ctx, &boss)
	}
	return s.override(ctx, target)
}

// iDRAC9 is the BMC of Dell's 14th to 16th generations. Its versions 6 and 7 take a virtual CD for a CD.
var iDRAC9, takesCD = regexp.MustCompile(`^1[456]G`), regexp.MustCompile(`^[67]\.`)

func mediaTarget(sys *system, boss *manager) string {
	switch {
	case sys.isBy("dell") && (!iDRAC9.MatchString(boss.Model) || !takesCD.MatchString(boss.FirmwareVersion)):
		return bmc.TargetDell
	case sys.isBy("supermicro") && slices.Contains(sys.Boot.Allowed, bmc.TargetUSBCD):
		return bmc.TargetUSBCD
	}
	return bmc.TargetCD
}

// insert tries each slot for a CD, as one may be unable to fetch anything.
func (s *Session) insert(ctx context.Context, image string, collections ...link) error {
	failure := bmc.Finalf("it has no virtual CD; check its licence, or boot from the network")
	for _, collection := range collections {
		members, err := s.members(ctx, collection)
		if err != nil && !isRefusal(err) {
			return s.explain(err)
		}
		for _, member := range members[:min(len(members), maxMembers)] {
			var cd slot
			if err := s.get(ctx, member.Path, &cd); err != nil {
				return s.explain(err)
			}
			if !slices.Contains(cd.MediaTypes, "CD") && !slices.Contains(cd.MediaTypes, "DVD") {
				continue
			}
			if err = s.eject(ctx, &cd); err == nil {
				err = s.fill(ctx, &cd, image)
			}
			if err == nil {
				return nil
			}
			failure = fmt.Errorf("it cannot insert %s, as %w; check that it can reach that URL", image, s.explain(err))
		}
	}
	return failure
}

// awaitSlot reads a slot until it is as it should be.
func (s *Session) awaitSlot(ctx context.Context, cd *slot, inserted bool) error {
	at := cd.Path
	return s.timing.Until(ctx, func() error {
		*cd = slot{}
		if err := s.get(ctx, at, cd); err != nil || cd.Inserted == inserted {
			return err
		}
		return errors.New("its virtual CD does not change")
	})
}

// eject does not believe a slot that says it is empty, and so that one's refusal is no error.
func (s *Session) eject(ctx context.Context, cd *slot) (err error) {
	if to := cd.Actions.Eject.Target; to != "" {
		err = s.post(ctx, to, struct{}{})
	} else {
		err = s.patch(ctx, cd.resource, json.RawMessage(`{"Image":null,"Inserted":false}`))
	}
	if err != nil && cd.Inserted {
		return err
	}
	return s.awaitSlot(ctx, cd, false)
}

func (s *Session) fill(ctx context.Context, cd *slot, image string) (err error) {
	if to := cd.Actions.Insert.Target; to == "" {
		err = s.patch(ctx, cd.resource, insertion{Image: image, Inserted: true})
	} else {
		for body, sent := (insertion{Image: image}), (insertion{}); body != sent; body = body.withNamedIn(err) {
			sent, err = body, s.post(ctx, to, body)
		}
	}
	if err != nil {
		return err
	}
	return s.awaitSlot(ctx, cd, true)
}

// withNamedIn adds the fields that a refusal names.
func (i insertion) withNamedIn(err error) insertion {
	names := func(field string) bool { return isRefusal(err) && strings.Contains(err.Error(), field) }
	i.Inserted, i.WriteProtected = i.Inserted || names("Inserted"), i.WriteProtected || names("WriteProtected")
	if scheme, _, _ := strings.Cut(i.Image, ":"); names("TransferProtocolType") {
		i.TransferProtocolType = strings.ToUpper(scheme)
	}
	if names("TransferMethod") {
		i.TransferMethod = "Stream"
	}
	return i
}

const dellBootOnce = `<SystemConfiguration><Component FQDD="iDRAC.Embedded.1">` +
	`<Attribute Name="ServerBoot.1#BootOnce">Enabled</Attribute>` +
	`<Attribute Name="ServerBoot.1#FirstBootDevice">` + bmc.TargetDell + `</Attribute>` +
	`</Component></SystemConfiguration>`

// bootDellCD imports two of an iDRAC's own settings, as its target Cd is the drive in the chassis.
func (s *Session) bootDellCD(ctx context.Context, boss *manager) error {
	var request struct {
		ShareParameters struct{ Target string }
		ImportBuffer    string
	}
	request.ShareParameters.Target, request.ImportBuffer = "IDRAC", dellBootOnce
	for name, raw := range boss.Actions.Oem {
		var found action
		if strings.HasSuffix(name, ".ImportSystemConfiguration") && json.Unmarshal(raw, &found) == nil {
			return s.explain(s.post(ctx, found.Target, request))
		}
	}
	return bmc.Finalf("it cannot import Dell's setting for a virtual CD; give it media_target: Cd")
}
