package redfish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

type system struct {
	resource
	UUID, Manufacturer string
	PowerState         schemas.PowerState
	Boot               struct {
		override
		Allowed []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
	}
	Settings                         struct{ SettingsObject link } `json:"@Redfish.Settings"`
	EthernetInterfaces, VirtualMedia link
	Links                            struct{ ManagedBy []link }
	Actions                          struct {
		Reset struct {
			action
			Allowed []schemas.ResetType `json:"ResetType@Redfish.AllowableValues"`
		} `json:"#ComputerSystem.Reset"`
	}
}

type override struct {
	Target  string `json:"BootSourceOverrideTarget,omitempty"`
	Enabled string `json:"BootSourceOverrideEnabled,omitempty"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

func (s *Session) system(ctx context.Context) (*system, error) {
	sys := new(system)
	return sys, s.get(ctx, s.systemPath, sys)
}

func (sys *system) isBy(vendor string) bool {
	return strings.Contains(strings.ToLower(sys.Manufacturer), vendor)
}

// Identity leaves out the NICs that cannot be read, as some BMCs list none while the machine is off.
func (s *Session) Identity(ctx context.Context) (bmc.Identity, error) {
	sys, err := s.system(ctx)
	if err != nil {
		return bmc.Identity{}, s.explain(err)
	}
	identity := bmc.Identity{UUID: bmc.ReadUUID(sys.UUID)}
	nics, _ := s.members(ctx, sys.EthernetInterfaces)
	for _, member := range nics[:min(len(nics), maxMembers)] {
		var nic struct {
			resource
			MACAddress, PermanentMACAddress string
		}
		if err := s.get(ctx, member.Path, &nic); err != nil && !isRefusal(err) {
			break
		}
		for _, text := range []string{nic.MACAddress, nic.PermanentMACAddress} {
			if mac, err := groups.ParseMAC(text); err == nil && !slices.Contains(identity.MACs, mac) {
				identity.MACs = append(identity.MACs, mac)
			}
		}
	}
	return identity, nil
}

func (s *Session) Power(ctx context.Context) (bmc.State, error) {
	sys, err := s.system(ctx)
	switch {
	case err != nil:
		return "", s.explain(err)
	case sys.PowerState == schemas.OffPowerState:
		return bmc.Off, nil
	case sys.PowerState == schemas.OnPowerState, sys.PowerState == schemas.PausedPowerState:
		return bmc.On, nil
	case sys.PowerState == "":
		return "", errors.New("it does not say whether the machine is on; reset it")
	}
	return bmc.Changing, nil
}

// SetPower never presses the button of a machine that is on: that only asks its system to shut down.
func (s *Session) SetPower(ctx context.Context, want bmc.State) error {
	sys, err := s.system(ctx)
	if err != nil {
		return s.explain(err)
	}
	types := []schemas.ResetType{schemas.ForceOffResetType}
	if want == bmc.On {
		types = []schemas.ResetType{schemas.OnResetType, schemas.ForceOnResetType}
	}
	if want == bmc.On && sys.PowerState == schemas.OffPowerState {
		types = append(types, schemas.PushPowerButtonResetType)
	}
	reset := sys.Actions.Reset
	for _, kind := range types {
		if len(reset.Allowed) == 0 || slices.Contains(reset.Allowed, kind) {
			to := cmp.Or(reset.Target, s.systemPath+"/Actions/ComputerSystem.Reset")
			return s.explain(s.post(ctx, to, struct{ ResetType schemas.ResetType }{kind}))
		}
	}
	return fmt.Errorf("it allows only the resets %v; update its firmware, or use its ipmi:// url", reset.Allowed)
}

func (s *Session) SetBoot(ctx context.Context, boot bmc.Boot) error {
	switch boot.Device {
	case bmc.Network:
		return s.override(ctx, "Pxe")
	case bmc.Disk:
		return s.override(ctx, "Hdd")
	case bmc.Media:
		return s.bootMedia(ctx, boot.Image)
	}
	return bmc.Finalf("there is no boot device %q", boot.Device)
}

// override sets the target of the next boot, and reads it back. It never changes between BIOS and UEFI.
func (s *Session) override(ctx context.Context, target string) error {
	sys, err := s.system(ctx)
	if err != nil {
		return s.explain(err)
	}
	homes := []*system{sys}
	// Some BMCs take the fields only in a settings object. Others have such an object, and it refuses them.
	if at, settings := sys.Settings.SettingsObject.Path, new(system); at != "" && s.get(ctx, at, settings) == nil &&
		settings.Boot.override != (override{}) {
		homes = []*system{settings, sys}
	}
	bodies := []override{{Target: target, Enabled: "Once"}, {target, "Once", cmp.Or(sys.Boot.Mode, homes[0].Boot.Mode)}}
	if sys.isBy("supermicro") { // which would go back to BIOS without the mode
		slices.Reverse(bodies)
	}
	for _, home := range homes {
		for _, body := range slices.Compact(bodies) {
			err = s.patch(ctx, home.resource, struct{ Boot override }{body})
			if err == nil {
				return s.checkOverride(ctx, target, home.Path)
			}
			if !isRefusal(err) || strings.Contains(err.Error(), "UnableToModifyDuringSystemPOST") {
				return s.explain(err)
			}
		}
	}
	return bmc.Finalf("it refuses the boot target %s, as %v; check that the firmware has that device", target, s.explain(err))
}

func (s *Session) checkOverride(ctx context.Context, target, home string) error {
	var found override
	for _, at := range slices.Compact([]string{home, s.systemPath}) {
		var sys system
		if err := s.get(ctx, at, &sys); err != nil {
			return s.explain(err)
		}
		if found = sys.Boot.override; found.Target == target && found.Enabled != "Disabled" {
			return nil
		}
	}
	return fmt.Errorf("it took the boot target %s, and still shows %s, %s; update its firmware",
		target, found.Target, found.Enabled)
}
