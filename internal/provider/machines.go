package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// machine leaves out the time of the last report, which would change each plan.
type machine struct {
	MAC       types.String `tfsdk:"mac"`
	Stage     types.String `tfsdk:"stage"`
	Attempt   types.Int64  `tfsdk:"attempt"`
	Problem   types.String `tfsdk:"problem"`
	Waiting   types.String `tfsdk:"waiting"`
	Group     types.String `tfsdk:"group"`
	Profile   types.String `tfsdk:"profile"`
	Bootstrap types.String `tfsdk:"bootstrap"`
	Revision  types.String `tfsdk:"revision"`
	Behind    types.Bool   `tfsdk:"behind"`
	Installed types.Bool   `tfsdk:"installed"`
	Address   types.String `tfsdk:"address"`
	Firmware  types.String `tfsdk:"firmware"`
	UUID      types.String `tfsdk:"uuid"`
}

func machineOf(s lifecycle.MachineStatus) machine {
	return machine{
		MAC: textOrNull(string(s.MAC)), Stage: textOrNull(string(s.Stage)), Attempt: types.Int64Value(int64(s.Attempt)),
		Problem: textOrNull(s.Problem), Waiting: textOrNull(s.Waiting), Group: textOrNull(s.Group), Profile: textOrNull(s.Profile),
		Bootstrap: textOrNull(s.Bootstrap), Revision: textOrNull(s.Revision), Behind: types.BoolValue(s.Behind),
		Installed: types.BoolValue(s.Installed), Address: textOrNull(s.Address), Firmware: textOrNull(s.Firmware), UUID: textOrNull(s.UUID),
	}
}

// machinesOf keys the revisions, each of which is a digest of the digests of a machine's secrets.
func machinesOf(ctx context.Context, api *client.Client, all ...lifecycle.MachineStatus) ([]machine, error) {
	revisions := make([]string, len(all))
	for i, status := range all {
		revisions[i] = status.Revision
	}
	key, err := keyer(ctx, api, revisions)
	machines := make([]machine, len(all))
	for i, status := range all {
		status.Revision = key(status.Revision)
		machines[i] = machineOf(status)
	}
	return machines, err
}

func machineAttributes() map[string]schema.Attribute {
	text := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Computed: true, Description: description}
	}
	return map[string]schema.Attribute{
		"mac":       text("Its MAC address."),
		"stage":     text("How far its current attempt has come."),
		"attempt":   schema.Int64Attribute{Computed: true, Description: "The number of that attempt."},
		"problem":   text("What is wrong, if anything, and the remedy."),
		"waiting":   text("What has to happen for it to advance."),
		"group":     text("The group that matches it."),
		"profile":   text("That group's profile."),
		"bootstrap": text("The gate that it waits at, or has passed."),
		"revision":  text("The keyed digest of all that it must have on disk."),
		"behind":    schema.BoolAttribute{Computed: true, Description: "Whether its bundles have changed since it was bootstrapped."},
		"installed": schema.BoolAttribute{Computed: true, Description: "Whether an installer has reported success."},
		"address":   text("The IP address that it last used."),
		"firmware":  text("The kind of firmware that asked to boot."),
		"uuid":      text("Its SMBIOS UUID."),
	}
}

type machineSource struct{ *session }

type oneMachine struct {
	Machine types.String `tfsdk:"machine"`
	machine
}

func (*machineSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = typeName + "_machine"
}

func (*machineSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	attributes := machineAttributes()
	attributes["machine"] = schema.StringAttribute{Required: true, Description: machineAttribute().Description}
	resp.Schema = schema.Schema{Description: "One machine as it is now. It does not wait.", Attributes: attributes}
}

func (s *machineSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	m := read[oneMachine](ctx, req.Config, &resp.Diagnostics)
	if m == nil {
		return
	}
	err := s.with(func(api *client.Client) error {
		status, err := api.Machine(ctx, m.Machine.ValueString())
		if err != nil {
			return err
		}
		one, err := machinesOf(ctx, api, status)
		m.machine = one[0]
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError("Cannot read machine "+m.Machine.String(), err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

type machinesSource struct{ *session }

type someMachines struct {
	Stage     types.String `tfsdk:"stage"`
	Group     types.String `tfsdk:"group"`
	Bootstrap types.String `tfsdk:"bootstrap"`
	Machines  []machine    `tfsdk:"machines"`
}

func (*machinesSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = typeName + "_machines"
}

func (*machinesSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{Description: "The machines that a group names or that have asked to boot.", Attributes: map[string]schema.Attribute{
		"stage":     schema.StringAttribute{Optional: true, Validators: []validator.String{isStage()}, Description: "Only those at this stage, such as `discovered`."},
		"group":     schema.StringAttribute{Optional: true, Description: "Only those of this group."},
		"bootstrap": schema.StringAttribute{Optional: true, Description: "Only the members of this bootstrap."},
		"machines": schema.ListNestedAttribute{Computed: true, Description: "The machines, in order of MAC address.",
			NestedObject: schema.NestedAttributeObject{Attributes: machineAttributes()}},
	}}
}

func (s *machinesSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	m := read[someMachines](ctx, req.Config, &resp.Diagnostics)
	if m == nil {
		return
	}
	err := s.with(func(api *client.Client) error {
		all, err := api.Machines(ctx, client.MachineFilter{Stage: m.Stage.ValueString(), Group: m.Group.ValueString(), Bootstrap: m.Bootstrap.ValueString()})
		if err == nil {
			m.Machines, err = machinesOf(ctx, api, all...)
		}
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError("Cannot list the machines", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
