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
	typeSuffix
	*session
}

type waitModel struct {
	Machine   types.String `tfsdk:"machine"`
	Stage     types.String `tfsdk:"stage"`
	Attempt   types.Int64  `tfsdk:"attempt"`
	Healthy   types.Bool   `tfsdk:"healthy"`
	Timeout   types.String `tfsdk:"timeout"`
	MAC       types.String `tfsdk:"mac"`
	Address   types.String `tfsdk:"address"`
	Bootstrap types.String `tfsdk:"bootstrap"`
}

func isStage(name string) error {
	_, err := lifecycle.ParseStage(name)
	return err
}

func (*wait) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Waits, when it is created, until one attempt of one machine has reached a stage. It changes nothing.",
		Attributes: map[string]schema.Attribute{
			"machine": machineAttribute(),
			"stage": schema.StringAttribute{Optional: true, Computed: true,
				Default: stringdefault.StaticString(string(lifecycle.Ready)), Validators: []validator.String{check(isStage)},
				PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
				Description:   "The stage to wait for. By default `ready`."},
			"attempt": schema.Int64Attribute{Optional: true, Computed: true,
				PlanModifiers: []planmodifier.Int64{int64planmodifier.UseStateForUnknown(), int64planmodifier.RequiresReplace()},
				Description: "The attempt that must reach the stage. By default the one in progress. " +
					"To wait again, set it to the `attempt` of a `pilotlight_reprovision`."},
			"healthy":   optionalBool("Also wait until the machine is `up`."),
			"timeout":   optionalText("How long to wait. By default `1h`.", check(isDuration)),
			"mac":       resultAttribute("The machine's MAC address."),
			"address":   resultAttribute("Its IP address when it reached the stage."),
			"bootstrap": resultAttribute("Its bootstrap, or `\"\"`. It is unknown until the wait has ended."),
		},
	}
}

func (w *wait) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[waitModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	machine, stage := m.Machine.ValueString(), m.Stage.ValueString()
	w.save(ctx, &resp.State, m, &resp.Diagnostics, machine+" is not "+stage, func(api *client.Client) error {
		if err := w.awaitBatch(ctx, machine); err != nil {
			return err
		}
		status, err := api.Wait(ctx, client.Wait{
			Machine: machine, For: lifecycle.Stage(stage), Healthy: m.Healthy.ValueBool(),
			Attempt: int(m.Attempt.ValueInt64()), Timeout: duration(m.Timeout, defaultTimeout),
			Progress: func(s lifecycle.MachineStatus) {
				tflog.Info(ctx, client.Name(s)+" is "+string(s.Stage), map[string]any{"waiting": s.Waiting, "problem": s.Problem})
			},
			OnOutage: func(err error) { tflog.Warn(ctx, err.Error()) },
		})
		m.MAC, m.Address = types.StringValue(string(status.MAC)), types.StringValue(status.Address)
		m.Bootstrap = types.StringValue(status.Bootstrap)
		if m.Attempt.IsUnknown() {
			m.Attempt = types.Int64Value(int64(status.Attempt))
		}
		return err
	})
}
