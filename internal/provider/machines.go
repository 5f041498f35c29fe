package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// machine omits the time of the last report, which would change in every plan.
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
	Outdated  types.Bool   `tfsdk:"outdated"`
	Health    types.String `tfsdk:"health"`
	OS        types.String `tfsdk:"os"`
	Installed types.Bool   `tfsdk:"installed"`
	Address   types.String `tfsdk:"address"`
	Firmware  types.String `tfsdk:"firmware"`
	UUID      types.String `tfsdk:"uuid"`
	Disk      types.String `tfsdk:"disk"`
	TPM       types.String `tfsdk:"tpm_ek"`
	Hardware  *inventory   `tfsdk:"hardware"`
}

// machinesOf returns machines with keyed revisions, because a plain revision is derived from their secrets.
func machinesOf(ctx context.Context, api *client.Client, all ...lifecycle.MachineStatus) ([]machine, error) {
	revisions := make([]string, len(all))
	for i, s := range all {
		revisions[i] = s.Revision
	}
	key, err := keyer(ctx, api, revisions)
	machines := make([]machine, len(all))
	for i, s := range all {
		machines[i] = machine{
			MAC: textOrNull(s.MAC), Stage: textOrNull(s.Stage), Attempt: types.Int64Value(int64(s.Attempt)),
			Problem: textOrNull(s.Problem), Waiting: textOrNull(s.Waiting),
			Group: textOrNull(s.Group), Profile: textOrNull(s.Profile), Bootstrap: textOrNull(s.Bootstrap),
			Revision: textOrNull(key(s.Revision)), Behind: types.BoolValue(s.Behind), Installed: types.BoolValue(s.Installed),
			Outdated: types.BoolValue(s.Outdated), Health: textOrNull(s.Health), OS: textOrNull(s.OS),
			Address: textOrNull(s.Address), Firmware: textOrNull(s.Firmware), UUID: textOrNull(s.UUID),
			Disk: textOrNull(s.Disk), Hardware: inventoryOf(s.Hardware),
		}
		if s.TPM != nil {
			machines[i].TPM = textOrNull(s.TPM.Pin)
		}
	}
	return machines, err
}

func machineAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"mac":       computedText("Its MAC address."),
		"stage":     computedText("How far its current attempt has come."),
		"attempt":   schema.Int64Attribute{Computed: true, Description: "The number of that attempt."},
		"problem":   computedText("What is wrong, if anything, and the remedy."),
		"waiting":   computedText("What has to happen for it to advance."),
		"group":     computedText("The group that matches it."),
		"profile":   computedText("That group's profile."),
		"bootstrap": computedText("The gate that it waits at, or has passed."),
		"revision":  computedText("The keyed digest of all that it must have on disk."),
		"behind":    schema.BoolAttribute{Computed: true, Description: "Whether it lacks a change to its bundles."},
		"outdated":  schema.BoolAttribute{Computed: true, Description: "Whether its kernel, images or config have changed."},
		"health":    computedText("`up`, `silent`, `failing` or `unknown`."),
		"os":        computedText("The system and version that it reports."),
		"installed": schema.BoolAttribute{Computed: true, Description: "Whether an installer has reported success."},
		"tpm_ek":    computedText("Under `release = \"tpm\"`, the hash of the TPM that it is pinned to."),
		"address":   computedText("The IP address that it last used."),
		"firmware":  computedText("The kind of firmware that asked to boot."),
		"uuid":      computedText("Its SMBIOS UUID."),
		"disk":      computedText("The path of the disk that its profile's `install` has last chosen."),
		"hardware":  inventoryAttribute(),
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
	attributes["machine"] = requiredText(machineDescription)
	resp.Schema = schema.Schema{Description: "One machine as it is now. It does not wait.", Attributes: attributes}
}

func (s *machineSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	m := read[oneMachine](ctx, req.Config, &resp.Diagnostics)
	if m == nil {
		return
	}
	summary := "Cannot read machine " + m.Machine.String()
	s.save(ctx, &resp.State, m, &resp.Diagnostics, summary, func(api *client.Client) error {
		status, err := api.Machine(ctx, m.Machine.ValueString())
		if err != nil {
			return err
		}
		one, err := machinesOf(ctx, api, status)
		m.machine = one[0]
		return err
	})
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
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"stage":     optionalText("Only those at this stage, such as `discovered`.", check(isStage)),
		"group":     optionalText("Only those of this group."),
		"bootstrap": optionalText("Only the members of this bootstrap."),
		"machines": schema.ListNestedAttribute{Computed: true, Description: "The machines, in order of MAC address.",
			NestedObject: schema.NestedAttributeObject{Attributes: machineAttributes()}},
	}, Description: "The machines that a group names or that have asked to boot."}
}

func (s *machinesSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	m := read[someMachines](ctx, req.Config, &resp.Diagnostics)
	if m == nil {
		return
	}
	s.save(ctx, &resp.State, m, &resp.Diagnostics, "Cannot list the machines", func(api *client.Client) error {
		all, err := api.Machines(ctx, client.MachineFilter{
			Stage: m.Stage.ValueString(), Group: m.Group.ValueString(), Bootstrap: m.Bootstrap.ValueString()})
		if err == nil {
			m.Machines, err = machinesOf(ctx, api, all...)
		}
		return err
	})
}
