package provider

import (
	"context"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

// ModifyPlan asks the server for the keyed digests. It leaves them unknown for a new bundle,
// so that a plan which only creates needs no server.
func (r *bundleResource) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	if !req.Plan.Raw.IsNull() {
		r.requireModes(ctx, req.Config, &resp.Diagnostics)
	}
	drafted := r.plan(ctx, req, resp)
	if drafted.digests == nil || req.State.Raw.IsNull() {
		return
	}
	config := read[bundle](ctx, req.Config, &resp.Diagnostics)
	if config == nil {
		return
	}
	ref := config.refs()[0]
	if drafted.hasSource && r.readsLate(ctx, ref, config.SourceTrigger, req.State, &resp.Diagnostics) {
		return
	}
	err := r.with(func(api *client.Client) error { return fillDigests(ctx, api, &resp.Plan, drafted, &resp.Diagnostics) })
	if client.HasStatus(err, http.StatusForbidden) {
		resp.Diagnostics.AddWarning("Cannot compare the contents of "+ref.String(), "A read-only token may not "+
			"test a guess at a bundle's contents, so the plan updates it. For an exact plan, use a token that may write.")
	} else if err != nil {
		resp.Diagnostics.AddError("Cannot plan "+ref.String(), err.Error())
	}
}

// fillDigests gives a plan the digests of a draft, if it is a bundle's and they are still unknown.
func fillDigests(ctx context.Context, api *client.Client, plan *tfsdk.Plan, d draft, diags *diag.Diagnostics) error {
	if d.digests == nil || !readAttribute[types.Map](ctx, plan, "digests", diags).IsUnknown() {
		return nil
	}
	keyed, err := keyedDigests(ctx, api, d.digests)
	if err == nil {
		diags.Append(plan.SetAttribute(ctx, path.Root("digests"), keyed)...)
	}
	return err
}

// UpgradeState drops the plain digests of version 0, which a plan would show as drift.
// The refresh that follows replaces them with keyed ones.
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
