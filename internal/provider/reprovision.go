package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type reprovision struct {
	action
	typeSuffix
	*session
}

type reprovisionModel struct {
	Machine types.String `tfsdk:"machine"`
	Key     types.String `tfsdk:"key"`
	Power   types.Bool   `tfsdk:"power"`
	Attempt types.Int64  `tfsdk:"attempt"`
	MAC     types.String `tfsdk:"mac"`
}

func (*reprovision) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Starts a machine's next attempt, when it is created and whenever its key changes. " +
			"At its next network boot the machine is provisioned again, and an installer overwrites its disk.",
		Attributes: map[string]schema.Attribute{
			"machine": machineAttribute(),
			"key": requiredText("Any text, such as a date or a version. Each key works only once for a machine: "+
				"if it has ever begun an attempt, it does nothing, and the apply says so.", stringplanmodifier.RequiresReplace()),
			"power": optionalBool("Also have its BMC power-cycle it, and wait until it is on again."),
			"attempt": schema.Int64Attribute{Computed: true,
				PlanModifiers: []planmodifier.Int64{int64planmodifier.UseStateForUnknown()},
				Description:   "The attempt that it began, or the current one if its key did nothing."},
			"mac": resultAttribute("The machine's MAC address."),
		},
	}
}

// ModifyPlan warns that "will be created" means here that a disk will be overwritten.
func (*reprovision) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	// A replacement is planned a second time, without its state, but Terraform drops the warnings of that plan.
	if req.Plan.Raw.IsNull() || req.Plan.Raw.Equal(req.State.Raw) {
		return
	}
	m := read[reprovisionModel](ctx, req.Plan, &resp.Diagnostics)
	if m != nil && !m.Machine.IsUnknown() && !onlyPower(ctx, req, m) {
		resp.Diagnostics.AddWarning(m.Machine.ValueString()+" will be reprovisioned",
			"At its next network boot an installer will overwrite its disk, and its secrets are released again. "+
				"Nothing happens if this key has been used for the machine before.")
	}
}

// onlyPower reports whether a plan changes no more than power, which does nothing until the next key.
func onlyPower(ctx context.Context, req planRequest, planned *reprovisionModel) bool {
	var old reprovisionModel
	return !req.State.Raw.IsNull() && !req.State.Get(ctx, &old).HasError() &&
		old.Key.Equal(planned.Key) && old.Machine.Equal(planned.Machine)
}

func (r *reprovision) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[reprovisionModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	machine := m.Machine.ValueString()
	r.save(ctx, &resp.State, m, &resp.Diagnostics, "Cannot reprovision "+machine, func(api *client.Client) error {
		if err := r.awaitBatch(ctx, machine); err != nil {
			return err
		}
		before, err := api.Machine(ctx, machine)
		if err != nil && !client.IsNotFound(err) {
			return err
		}
		status, err := api.Reprovision(ctx, machine, wire.Reprovision{Key: terraformKey(m.Key), Power: m.Power.ValueBool()})
		if err == nil && status.Attempt == before.Attempt {
			resp.Diagnostics.AddWarning(machine+" was not reprovisioned", fmt.Sprintf(
				"This key has already begun one of its attempts, so it stays in attempt %d. To reprovision it, change the key.",
				status.Attempt))
		}
		if err == nil && m.Power.ValueBool() && status.Power != nil && status.Power.Step.Active() {
			if _, err := api.AwaitPower(ctx, status); err != nil { // not an error, as the attempt has begun
				resp.Diagnostics.AddWarning(machine+" was reprovisioned, and not power-cycled", err.Error())
			}
		}
		m.MAC, m.Attempt = types.StringValue(string(status.MAC)), types.Int64Value(int64(status.Attempt))
		return err
	})
}
