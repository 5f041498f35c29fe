package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type bootstrap struct {
	named
	Members        types.Int64       `tfsdk:"members"`
	Runs           types.String      `tfsdk:"runs"`
	Unit           types.String      `tfsdk:"unit"`
	Command        types.String      `tfsdk:"command"`
	After          []string          `tfsdk:"after"`
	Ready          types.String      `tfsdk:"ready"`
	Join           types.String      `tfsdk:"join"`
	Health         types.String      `tfsdk:"health"`
	Drain          types.String      `tfsdk:"drain"`
	MinReady       types.Int64       `tfsdk:"min_ready"`
	Outputs        map[string]recipe `tfsdk:"outputs"`
	ResetOnDestroy types.Bool        `tfsdk:"reset_on_destroy"`
}

type recipe struct {
	Path    types.String `tfsdk:"path"`
	Command types.String `tfsdk:"command"`
	MaxAge  types.String `tfsdk:"max_age"`
}

type bootstrapResource struct {
	definition[bootstrap, *bootstrap]
}

func newBootstrap(s *session) *bootstrapResource {
	return &bootstrapResource{definition[bootstrap, *bootstrap]{
		session: s, kind: definitions.KindBootstrap,
		description: "What runs once enough machines have confirmed their files. Creating it does not wait for that.",
		attributes: map[string]schema.Attribute{
			"members": schema.Int64Attribute{Required: true, Description: "How many machines must have confirmed."},
			"runs":    optionalText("`once` (the default) runs it on one member, and `each` on every member."),
			"unit":    optionalText("The systemd service to start."),
			"command": optionalText("Bash to run, in place of `unit`."),
			"after":   optionalList("The bootstraps that must be ready first."),
			"ready":   optionalText("Bash that each member repeats until it passes."),
			"join":    optionalText("Bash that every other member runs after the success, one at a time."),
			"health":  optionalText("Bash that each ready member repeats for as long as it lives."),
			"drain":   optionalText("Bash that a member runs before a rollout reprovisions it."),
			"min_ready": schema.Int64Attribute{Optional: true,
				Description: "Once it has been ready, it satisfies `after` while this many members are ready and up."},
			"outputs": schema.MapNestedAttribute{Optional: true,
				Description: "What it makes for operators and other machines, by name. Their values are never in this resource.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"path":    optionalText("A file on the member."),
					"command": optionalText("Bash that prints the output, in place of `path`."),
					"max_age": optionalText("If it is older than this when someone needs it, it is made anew."),
				}}},
			"reset_on_destroy": optionalBool("On destroy, forget that the bootstrap has run and reprovision the members that " +
				"the plan names, so that the next apply builds a new cluster. An installer then overwrites their disks."),
		},
	}}
}

func (b *bootstrap) refs() []definitions.Ref {
	return []definitions.Ref{b.ref(definitions.KindBootstrap)}
}

func (b *bootstrap) draft(fault func(field, message string)) draft {
	o := &definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{
		ID: b.Name.ValueString(), Members: int(b.Members.ValueInt64()), Runs: lifecycle.Runs(b.Runs.ValueString()),
		Unit: b.Unit.ValueString(), Command: b.Command.ValueString(), After: b.After, Ready: b.Ready.ValueString(),
		Join: b.Join.ValueString(), MinReady: int(b.MinReady.ValueInt64()), Outputs: map[string]lifecycle.Recipe{},
		Health: b.Health.ValueString(), Drain: b.Drain.ValueString(),
	}}
	for name, r := range b.Outputs {
		o.Outputs[name] = lifecycle.Recipe{
			Path: r.Path.ValueString(), Command: r.Command.ValueString(), MaxAge: r.MaxAge.ValueString(),
		}
	}
	o.Check(fault)
	return draft{objects: []definitions.Object{o}}
}

func (b *bootstrap) refresh(_ context.Context, _ reader, object definitions.Object) error {
	o := object.(*definitions.Bootstrap)
	b.Members = types.Int64Value(int64(o.Members))
	refreshText(&b.Runs, o.Runs)
	refreshText(&b.Unit, o.Unit)
	refreshText(&b.Command, o.Command)
	refreshList(&b.After, o.After)
	refreshText(&b.Ready, o.Ready)
	refreshText(&b.Join, o.Join)
	refreshText(&b.Health, o.Health)
	refreshText(&b.Drain, o.Drain)
	if b.MinReady.ValueInt64() != int64(o.MinReady) {
		b.MinReady = types.Int64Value(int64(o.MinReady))
	}
	if len(b.Outputs)+len(o.Outputs) == 0 { // null and empty stay distinct
		return nil
	}
	had := b.Outputs
	b.Outputs = map[string]recipe{}
	for name, from := range o.Outputs {
		r := had[name]
		refreshText(&r.Path, from.Path)
		refreshText(&r.Command, from.Command)
		refreshText(&r.MaxAge, from.MaxAge)
		b.Outputs[name] = r
	}
	return nil
}

// Create warns if an earlier cluster's record will keep this bootstrap from running.
func (r *bootstrapResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.definition.Create(ctx, req, resp)
	b := read[bootstrap](ctx, req.Config, &resp.Diagnostics)
	if b == nil {
		return
	}
	_ = r.with(func(api *client.Client) error { // an error now would taint what has been made
		status, err := api.Bootstrap(ctx, b.Name.ValueString())
		if success := status.Success; success.MAC != "" {
			resp.Diagnostics.AddWarning(fmt.Sprintf("Bootstrap %q has already run", status.ID), fmt.Sprintf(
				"It succeeded on %s at %s, and its members keep their records. "+
					"To build a new cluster, run: pilotlight bootstrap reset --reprovision %s",
				success.MAC, success.At.Format(time.RFC3339), status.ID))
		}
		return err
	})
}

// ModifyPlan names the machines that a destroy will reprovision, and saves them for the apply. By then
// their groups are gone, so the server could not distinguish them from machines that left earlier.
func (r *bootstrapResource) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	if !req.Plan.Raw.IsNull() {
		r.plan(ctx, req, resp)
		return
	}
	if req.State.Raw.IsNull() {
		return
	}
	b := read[bootstrap](ctx, req.State, &resp.Diagnostics)
	if b == nil || !b.ResetOnDestroy.ValueBool() {
		return
	}
	err := r.with(func(api *client.Client) error {
		status, err := api.Bootstrap(ctx, b.Name.ValueString())
		if err == nil {
			setPrivate(ctx, resp.Private, seenKey, status.Basis, &resp.Diagnostics)
			resp.Diagnostics.AddWarning(fmt.Sprintf("Bootstrap %q will be reset", status.ID), describeReset(status))
		}
		return err
	})
	if err != nil && !client.IsNotFound(err) {
		resp.Diagnostics.AddError("Cannot read the members of "+b.refs()[0].String(), err.Error())
	}
}

func describeReset(status lifecycle.BootstrapStatus) string {
	var taken, left []string
	for _, m := range status.Members {
		name := fmt.Sprintf("%s (%s)", m.Group, m.MAC)
		if m.Holds != "" {
			name += fmt.Sprintf(", which holds the grant of bootstrap %q", m.Holds)
		}
		if m.Left {
			left = append(left, name)
		} else {
			taken = append(taken, name)
		}
	}
	text := "No group names it, so no machine will be reprovisioned."
	if taken != nil {
		text = "These machines will be reprovisioned, and an installer will overwrite their disks: " +
			strings.Join(taken, "; ") + "."
	}
	if left != nil {
		text += "\n\nThese have left it, and are not touched: " + strings.Join(left, "; ") + "."
	}
	return text
}

func resetAsPlanned(ctx context.Context, api *client.Client, id string, seen *lifecycle.GateBasis) error {
	if _, err := api.Bootstrap(ctx, id); client.IsNotFound(err) {
		return nil
	}
	if seen == nil {
		return errors.New("reset_on_destroy is set, and the plan did not name the machines, as that of a replacement " +
			"does not; destroy it, or first apply with reset_on_destroy = false")
	}
	_, err := api.Reset(ctx, id, wire.Reset{Reprovision: true, Seen: seen})
	return err
}

// Delete resets the bootstrap first. Once the definition is gone, an interrupted destroy would not retry the reset.
func (r *bootstrapResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	b := read[bootstrap](ctx, req.State, &resp.Diagnostics)
	if b == nil {
		return
	}
	var reset apiCall
	if b.ResetOnDestroy.ValueBool() {
		reset = func(api *client.Client) error {
			seen := getPrivate[*lifecycle.GateBasis](ctx, req.Private, seenKey, &resp.Diagnostics)
			return resetAsPlanned(ctx, api, b.Name.ValueString(), seen)
		}
	}
	r.delete(ctx, ownershipOf(ctx, b.refs(), req.Private, &resp.Diagnostics), reset, &resp.Diagnostics)
}
