package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

// ModifyPlan has the server key the digests. It leaves them unknown for a new bundle, so
// that a plan which only creates needs no server.
func (r *bundleResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.Plan.Raw.IsNull() {
		r.requireModes(ctx, req.Config, &resp.Diagnostics)
	}
	drafted := r.plan(ctx, req, resp)
	if drafted.digests == nil || req.State.Raw.IsNull() {
		return
	}
	config, state := read[bundle](ctx, req.Config, &resp.Diagnostics), read[bundle](ctx, req.State, &resp.Diagnostics)
	if config == nil || state == nil {
		return
	}
	ref := config.refs()[0]
	if drafted.hasSource && r.readsLate(ref, config.SourceTrigger, state.SourceTrigger, &resp.Diagnostics) {
		return
	}
	err := r.with(func(api *client.Client) error { return settleDigests(ctx, api, &resp.Plan, drafted, &resp.Diagnostics) })
	if isReadOnly(err) {
		resp.Diagnostics.AddWarning("Cannot compare the contents of "+ref.String(),
			"A read-only token may not test a guess at a bundle's contents, so the plan updates it. For an exact plan, use a token that may write.")
	} else if err != nil {
		resp.Diagnostics.AddError("Cannot plan "+ref.String(), err.Error())
	}
}

// settleDigests gives a plan the digests of a draft, if it is a bundle's and they are still unknown.
func settleDigests(ctx context.Context, api *client.Client, plan *tfsdk.Plan, d draft, diags *diag.Diagnostics) error {
	if d.digests == nil {
		return nil
	}
	var planned types.Map
	diags.Append(plan.GetAttribute(ctx, path.Root("digests"), &planned)...)
	if !planned.IsUnknown() {
		return nil
	}
	keyed, err := keyedDigests(ctx, api, d.digests)
	if err == nil {
		diags.Append(plan.SetAttribute(ctx, path.Root("digests"), keyed)...)
	}
	return err
}

// UpgradeState drops the plain digests of version 0, which a plan would show as drift.
// The refresh that follows puts keyed ones in their place.
func (r *bundleResource) UpgradeState(ctx context.Context) map[int64]resource.StateUpgrader {
	var current resource.SchemaResponse
	r.Schema(ctx, resource.SchemaRequest{}, &current)
	return map[int64]resource.StateUpgrader{0: {
		PriorSchema: &current.Schema,
		StateUpgrader: func(ctx context.Context, req resource.UpgradeStateRequest, resp *resource.UpgradeStateResponse) {
			resp.State.Raw = req.State.Raw
			resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("digests"), types.MapNull(types.StringType))...)
		},
	}}
}
