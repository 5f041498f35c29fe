package provider

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

type install struct {
	OS            types.String `tfsdk:"os"`
	Image         types.String `tfsdk:"image"`
	Disk          diskSelector `tfsdk:"disk"`
	InventoryOnly types.Bool   `tfsdk:"inventory_only"`
}

func installAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{Optional: true,
		Description: "Install a system to disk. `kernel` boots its installer, and `butane` is the installed system's config.",
		Attributes: map[string]schema.Attribute{
			"os":             requiredText("`flatcar` or `fedora-coreos`."),
			"image":          optionalText("The one of `images` to write. Fedora CoreOS needs none."),
			"disk":           diskAttribute("The disk to erase. Without it, a machine must have only one."),
			"inventory_only": optionalBool("Have the live system report its hardware, and write nothing."),
		}}
}

func (i *install) draft(fault func(field, message string)) *profiles.Install {
	if i == nil {
		return nil
	}
	return &profiles.Install{OS: profiles.OS(i.OS.ValueString()), Image: i.Image.ValueString(),
		Disk: i.Disk.draft("install.disk", fault), InventoryOnly: i.InventoryOnly.ValueBool()}
}

func (i *install) refreshed(server *profiles.Install) *install {
	if server == nil {
		return nil
	}
	if i == nil {
		i = new(install)
	}
	refreshText(&i.OS, server.OS)
	refreshText(&i.Image, server.Image)
	i.Disk.refresh(server.Disk)
	if i.InventoryOnly.ValueBool() != server.InventoryOnly {
		i.InventoryOnly = types.BoolValue(server.InventoryOnly)
	}
	return i
}

// diskSelector is a map, because Terraform silently drops a misspelt attribute of an object, and what
// is left of a selector may match another disk.
type diskSelector map[string]string

func diskAttribute(description string) schema.Attribute {
	return schema.MapAttribute{Optional: true, ElementType: types.StringType,
		Description: description + " Its keys are `" + strings.Join(diskKeys(), "`, `") + "`."}
}

func diskFields(s *hardware.Selector, rotational *string) map[string]*string {
	return map[string]*string{"min_size": &s.MinSize, "max_size": &s.MaxSize, "rotational": rotational,
		"transport": &s.Transport, "model": &s.Model, "serial": &s.Serial, "wwn": &s.WWN, "path": &s.Path,
		"pick": (*string)(&s.Pick)}
}

func diskKeys() []string { return slices.Sorted(maps.Keys(diskFields(new(hardware.Selector), nil))) }

func (d diskSelector) draft(at string, fault func(field, message string)) (s hardware.Selector) {
	var rotational string
	fields := diskFields(&s, &rotational)
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if fields[key] == nil {
			fault(at, fmt.Sprintf("has no key %q; %s", key, unknownKeyRemedy(key, diskKeys())))
			continue
		}
		*fields[key] = d[key]
	}
	if rotational == "true" || rotational == "false" {
		s.Rotational = new(rotational == "true")
	} else if rotational != "" {
		fault(at+".rotational", fmt.Sprintf("is %q; write true or false", rotational))
	}
	return s
}

func (d *diskSelector) refresh(server hardware.Selector) {
	if d.draft("", func(string, string) {}).String() == server.String() {
		return
	}
	var rotational string
	if server.Rotational != nil {
		rotational = strconv.FormatBool(*server.Rotational)
	}
	*d = diskSelector{}
	for key, value := range diskFields(&server, &rotational) {
		if *value != "" {
			(*d)[key] = *value
		}
	}
	if len(*d) == 0 {
		*d = nil
	}
}
