package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// movedFrom converts the state of one of the Matchbox provider's resources. Terraform and
// OpenTofu spell that provider's address differently, so only the resource's type is compared.
func movedFrom[Old, New any](source string, convert func(Old) New) []resource.StateMover {
	move := func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		if req.SourceTypeName != source || req.SourceRawState == nil {
			return
		}
		var old Old
		if err := json.Unmarshal(req.SourceRawState.JSON, &old); err != nil {
			resp.Diagnostics.AddError("Cannot move "+source, "Its state is not as Matchbox's provider writes it: "+err.Error())
			return
		}
		resp.Diagnostics.Append(resp.TargetState.Set(ctx, convert(old))...)
	}
	return []resource.StateMover{{StateMover: move}}
}

func nameOf(name string) named {
	return named{types.StringValue(name), types.StringValue(name), writerValue(definitions.WriterTerraform)}
}

// unlessEmpty returns nil for an empty value, which is how Matchbox's provider stores an unset one.
func unlessEmpty[T []string | map[string]string](values T) T {
	if len(values) == 0 {
		return nil
	}
	return values
}

type matchboxGroup struct {
	Name, Profile string
	Selector      map[string]string
	Metadata      groups.Metadata
}

func (*groupResource) MoveState(ctx context.Context) []resource.StateMover {
	return movedFrom("matchbox_group", func(old matchboxGroup) group {
		return group{
			named: nameOf(old.Name), Profile: types.StringValue(old.Profile), Selector: unlessEmpty(old.Selector),
			Metadata: metadataValue(ctx, old.Metadata), MAC: textOrNull((&groups.Group{Selector: old.Selector}).Labels().MAC()),
		}
	})
}

type matchboxProfile struct {
	Name, Kernel  string
	Initrd, Args  []string
	RawIgnition   string `json:"raw_ignition"`
	Butane        string `json:"container_linux_config"`
	GenericConfig string `json:"generic_config"`
}

func (*profileResource) MoveState(context.Context) []resource.StateMover {
	return movedFrom("matchbox_profile", func(old matchboxProfile) profile {
		return profile{
			named: nameOf(old.Name), Kernel: textOrNull(old.Kernel), Butane: textOrNull(old.Butane),
			Initrd: unlessEmpty(old.Initrd), Args: unlessEmpty(old.Args),
			RawIgnition: textOrNull(old.RawIgnition), GenericConfig: textOrNull(old.GenericConfig),
		}
	})
}
