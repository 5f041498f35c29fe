package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type rollout struct {
	action
	typeSuffix
	*session
}

type rolloutModel struct {
	Bootstrap      types.String `tfsdk:"bootstrap"`
	Profile        types.String `tfsdk:"profile"`
	Triggers       types.Map    `tfsdk:"triggers"`
	MaxUnavailable types.Int64  `tfsdk:"max_unavailable"`
	Reprovision    types.Bool   `tfsdk:"reprovision"`
	ProbeTimeout   types.String `tfsdk:"probe_timeout"`
	Timeout        types.String `tfsdk:"timeout"`
	Machines       types.List   `tfsdk:"machines"`
}

func (*rollout) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	scope := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, Description: description,
			PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()}}
	}
	resp.Schema = schema.Schema{
		Description: "Rolls out to the machines that are behind, when it is created and whenever its triggers change. " +
			"It waits for those machines, and for no other.",
		Attributes: map[string]schema.Attribute{
			"bootstrap": scope("The bootstrap whose members it takes."),
			"profile":   scope("The profile whose machines it takes, in place of `bootstrap`."),
			"triggers": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				PlanModifiers: []planmodifier.Map{mapplanmodifier.RequiresReplace()},
				Description:   "Any values, such as a bundle's `digests`. They also make it come after what they are from."},
			"max_unavailable": schema.Int64Attribute{Optional: true,
				Description: "How many machines may be down at once, those that are down already included. By default 1."},
			"reprovision": schema.BoolAttribute{Optional: true,
				PlanModifiers: []planmodifier.Bool{boolplanmodifier.RequiresReplace()},
				Description:   "Take the machines that are outdated instead. An installer then overwrites their disks."},
			"probe_timeout": optionalText("How long a machine has to pass its probe, before it gets its old files back. "+
				"By default `2m`.", check(isDuration)),
			"timeout": optionalText("How long to wait. By default `1h`. The rollout goes on after that.", check(isDuration)),
			"machines": schema.ListAttribute{Computed: true, ElementType: types.StringType,
				PlanModifiers: []planmodifier.List{listplanmodifier.UseStateForUnknown()},
				Description:   "The MAC addresses of the machines that it has updated."},
		},
	}
}

func (m *rolloutModel) options() lifecycle.RolloutOptions {
	return lifecycle.RolloutOptions{
		Scope:          lifecycle.Scope{Bootstrap: m.Bootstrap.ValueString(), Profile: m.Profile.ValueString()},
		MaxUnavailable: int(m.MaxUnavailable.ValueInt64()), Reprovision: m.Reprovision.ValueBool(),
		ProbeSeconds: int(duration(m.ProbeTimeout, 0).Seconds()),
	}
}

// startsSame reports whether going from the other to this one starts no rollout.
func (m *rolloutModel) startsSame(other *rolloutModel) bool {
	return other != nil && m.Bootstrap.Equal(other.Bootstrap) && m.Profile.Equal(other.Profile) &&
		m.Triggers.Equal(other.Triggers) && m.Reprovision.Equal(other.Reprovision)
}

func (*rollout) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest,
	resp *resource.ValidateConfigResponse) {
	m := read[rolloutModel](ctx, req.Config, &resp.Diagnostics)
	if m == nil {
		return
	}
	probe := duration(m.ProbeTimeout, time.Second)
	switch {
	case m.Bootstrap.IsNull() == m.Profile.IsNull() && !m.Bootstrap.IsUnknown() && !m.Profile.IsUnknown():
		resp.Diagnostics.AddError("Invalid rollout", "Give it a bootstrap or a profile, but not both.")
	case !m.MaxUnavailable.IsNull() && !m.MaxUnavailable.IsUnknown() && m.MaxUnavailable.ValueInt64() < 1:
		resp.Diagnostics.AddError("Invalid rollout", "max_unavailable must be at least 1.")
	case probe < time.Second || probe > 24*time.Hour:
		resp.Diagnostics.AddError("Invalid rollout", "probe_timeout must be from 1s to 24h.")
	}
}

// ModifyPlan warns that "will be created" may mean here that disks will be overwritten. Which ones is not
// known until the apply has written the profiles, so it names all that may be.
func (r *rollout) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	m := read[rolloutModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil || !m.Reprovision.ValueBool() {
		return
	}
	// A replacement is planned a second time, without its state, but Terraform drops the warnings of that plan.
	if !req.State.Raw.IsNull() && m.startsSame(read[rolloutModel](ctx, req.State, &resp.Diagnostics)) {
		return
	}
	scope, names := m.options().Scope, ""
	_ = r.with(func(api *client.Client) error { // a plan that only creates needs no server
		machines, err := api.Machines(ctx, client.MachineFilter{Bootstrap: scope.Bootstrap})
		for _, s := range machines {
			if s.Stage.Reached(lifecycle.Bootstrapped) && (scope.Bootstrap != "" || s.Profile == scope.Profile) {
				names += "\n  - " + client.Name(s)
			}
		}
		return err
	})
	resp.Diagnostics.AddWarning("Outdated machines will be reprovisioned", fmt.Sprintf("Each machine of %s that is "+
		"outdated after this apply is drained and rebooted, or power-cycled if it has a BMC, "+
		"and an installer overwrites its disk.%s", scope, names))
}

func (r *rollout) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[rolloutModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	// With this key, the apply after one that was killed or timed out waits for the same rollout.
	key := fmt.Sprintf("terraform/%x", sha256.Sum256(fmt.Append(nil, m.Triggers, m.Reprovision.ValueBool())))
	options := m.options()
	r.save(ctx, &resp.State, m, &resp.Diagnostics, "Cannot roll out to "+options.String(), func(api *client.Client) error {
		status, err := api.StartRollout(ctx, wire.StartRollout{RolloutOptions: options, Key: key})
		if err != nil {
			return err
		}
		status, err = api.AwaitRollout(ctx, status, client.RolloutWait{
			Timeout:  duration(m.Timeout, client.DefaultRolloutTimeout),
			Progress: func(s lifecycle.RolloutStatus) { tflog.Info(ctx, "the rollout "+s.Summary) },
			OnOutage: func(err error) { tflog.Warn(ctx, err.Error()) },
		})
		updated := []string{}
		for _, machine := range status.Machines {
			if machine.Progress == lifecycle.Updated {
				updated = append(updated, string(machine.MAC))
			}
		}
		machines, diags := types.ListValueFrom(ctx, types.StringType, updated)
		m.Machines = machines
		resp.Diagnostics.Append(diags...)
		return err
	})
}
