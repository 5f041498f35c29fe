package provider

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

type reprovision struct {
	action
	*session
}

type reprovisionModel struct {
	Machine types.String `tfsdk:"machine"`
	Key     types.String `tfsdk:"key"`
	Attempt types.Int64  `tfsdk:"attempt"`
	MAC     types.String `tfsdk:"mac"`
}

func (*reprovision) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_reprovision"
}

func (*reprovision) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Starts a machine's next attempt, when it is created and whenever its key changes. At its next network boot the machine is provisioned afresh, and an installer overwrites its disk.",
		Attributes: map[string]schema.Attribute{
			"machine": machineAttribute(),
			"key": schema.StringAttribute{Required: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
				Description: "Any text, such as a date or a version. A key fires once for each machine, for good: if it has begun any attempt, it does nothing, and the apply says so."},
			"attempt": schema.Int64Attribute{Computed: true, PlanModifiers: []planmodifier.Int64{int64planmodifier.UseStateForUnknown()},
				Description: "The attempt that it began, or the current one if its key did nothing."},
			"mac": resultAttribute("The machine's MAC address."),
		},
	}
}

// ModifyPlan says what a harmless-looking "will be created" means here.
func (*reprovision) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() || !req.State.Raw.IsNull() { // a replacement is planned again, without its state
		return
	}
	if m := read[reprovisionModel](ctx, req.Plan, &resp.Diagnostics); m != nil && !m.Machine.IsUnknown() {
		resp.Diagnostics.AddWarning(m.Machine.ValueString()+" will be reprovisioned",
			"At its next network boot an installer will overwrite its disk, and its secrets are released again. "+
				"Nothing happens if this key has been used for the machine before.")
	}
}

func (r *reprovision) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[reprovisionModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	err := r.with(func(api *client.Client) error {
		if err := r.awaitMove(ctx, m.Machine.ValueString()); err != nil {
			return err
		}
		key := fmt.Sprintf("terraform/%x", sha256.Sum256([]byte(m.Key.ValueString())))
		before, err := api.Machine(ctx, m.Machine.ValueString())
		if err != nil && !client.IsNotFound(err) {
			return err
		}
		status, err := api.Reprovision(ctx, m.Machine.ValueString(), key)
		if err == nil && status.Attempt == before.Attempt {
			resp.Diagnostics.AddWarning(m.Machine.ValueString()+" was not reprovisioned", fmt.Sprintf(
				"This key has already begun one of its attempts, so it stays in attempt %d. To reprovision it, change the key.", status.Attempt))
		}
		m.MAC, m.Attempt = types.StringValue(string(status.MAC)), types.Int64Value(int64(status.Attempt))
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError("Cannot reprovision "+m.Machine.ValueString(), err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
