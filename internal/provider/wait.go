package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// defaultTimeout leaves time to walk to the rack, and for an installation.
const defaultTimeout = time.Hour

type wait struct {
	action
	*session
}

type waitModel struct {
	Machine types.String `tfsdk:"machine"`
	Stage   types.String `tfsdk:"stage"`
	Attempt types.Int64  `tfsdk:"attempt"`
	Timeout types.String `tfsdk:"timeout"`
	MAC     types.String `tfsdk:"mac"`
	Address types.String `tfsdk:"address"`
}

func isStage() check {
	return func(name string) error {
		_, err := lifecycle.ParseStage(name)
		return err
	}
}

func (*wait) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_wait"
}

func (*wait) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Blocks, when it is created, until one attempt of one machine has reached a stage. It only reads the server's record.",
		Attributes: map[string]schema.Attribute{
			"machine": machineAttribute(),
			"stage": schema.StringAttribute{Optional: true, Computed: true, Default: stringdefault.StaticString(string(lifecycle.Ready)),
				Validators: []validator.String{isStage()}, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
				Description: "The stage to wait for. By default `ready`."},
			"attempt": schema.Int64Attribute{Optional: true, Computed: true,
				PlanModifiers: []planmodifier.Int64{int64planmodifier.UseStateForUnknown(), int64planmodifier.RequiresReplace()},
				Description:   "The attempt that has to reach it. By default the one in progress. Give it a `pilotlight_reprovision`'s to wait again."},
			"timeout": schema.StringAttribute{Optional: true, Validators: []validator.String{isDuration()}, Description: "How long to wait. By default `1h`."},
			"mac":     resultAttribute("The machine's MAC address."),
			"address": resultAttribute("Its IP address when it reached the stage."),
		},
	}
}

func (w *wait) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[waitModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	err := w.with(func(api *client.Client) error {
		if err := w.awaitMove(ctx, m.Machine.ValueString()); err != nil {
			return err
		}
		status, err := api.Wait(ctx, client.Wait{
			Machine: m.Machine.ValueString(), For: lifecycle.Stage(m.Stage.ValueString()),
			Attempt: int(m.Attempt.ValueInt64()), Timeout: duration(m.Timeout, defaultTimeout),
			Progress: func(s lifecycle.MachineStatus) {
				tflog.Info(ctx, client.Name(s)+" is "+string(s.Stage), map[string]any{"waiting": s.Waiting, "problem": s.Problem})
			},
			Away: func(err error) { tflog.Warn(ctx, err.Error()) },
		})
		m.MAC, m.Address = types.StringValue(string(status.MAC)), types.StringValue(status.Address)
		if m.Attempt.IsUnknown() {
			m.Attempt = types.Int64Value(int64(status.Attempt))
		}
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError(m.Machine.ValueString()+" is not "+m.Stage.ValueString(), err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
