package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

type bootstrap struct {
	named
	Members        types.Int64  `tfsdk:"members"`
	Runs           types.String `tfsdk:"runs"`
	Unit           types.String `tfsdk:"unit"`
	Command        types.String `tfsdk:"command"`
	After          []string     `tfsdk:"after"`
	Ready          types.String `tfsdk:"ready"`
	ResetOnDestroy types.Bool   `tfsdk:"reset_on_destroy"`
}

type bootstrapResource struct {
	definition[bootstrap, *bootstrap]
}

func newBootstrap(s *session) *bootstrapResource {
	return &bootstrapResource{definition[bootstrap, *bootstrap]{
		session: s, kind: store.KindBootstrap,
		description: "What runs once enough machines have confirmed their files. Creating it does not wait for that.",
		attributes: map[string]schema.Attribute{
			"members": schema.Int64Attribute{Required: true, Description: "How many machines must have confirmed."},
			"runs":    optionalText("`once` (the default) runs it on one member, and `each` on every member."),
			"unit":    optionalText("The systemd service to start."),
			"command": optionalText("Bash to run, in place of `unit`."),
			"after":   optionalList("The bootstraps that must be ready first."),
			"ready":   optionalText("Bash that each member repeats until it passes."),
			"reset_on_destroy": schema.BoolAttribute{Optional: true,
				Description: "On destroy, forget that the bootstrap has run and reprovision its members, so that the next apply builds the cluster afresh. An installer then overwrites their disks."},
		},
	}}
}

func (b *bootstrap) refs() []store.Ref { return []store.Ref{b.ref(store.KindBootstrap)} }

func (b *bootstrap) draft(fault func(field, message string)) draft {
	o := &wire.Bootstrap{Bootstrap: lifecycle.Bootstrap{
		ID: b.Name.ValueString(), Members: int(b.Members.ValueInt64()), Runs: lifecycle.Runs(b.Runs.ValueString()),
		Unit: b.Unit.ValueString(), Command: b.Command.ValueString(), After: b.After, Ready: b.Ready.ValueString(),
	}}
	o.Check(fault)
	return draft{objects: []wire.Object{o}}
}

func (b *bootstrap) refresh(_ context.Context, _ reader, object wire.Object) error {
	o := object.(*wire.Bootstrap)
	b.Members = types.Int64Value(int64(o.Members))
	refreshText(&b.Runs, o.Runs)
	refreshText(&b.Unit, o.Unit)
	refreshText(&b.Command, o.Command)
	refreshList(&b.After, o.After)
	refreshText(&b.Ready, o.Ready)
	return nil
}

// Create says so if an earlier cluster's record will keep this one from running.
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
				"It succeeded on %s at %s, and its members keep their records. To build the cluster afresh, run: pilotlight bootstrap reset --reprovision %s",
				success.MAC, success.At.Format(time.RFC3339), status.ID))
		}
		return err
	})
}

// Delete resets before it deletes: once the definition is gone, a destroy that
// was cut short would not come back to it.
func (r *bootstrapResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	b := read[bootstrap](ctx, req.State, &resp.Diagnostics)
	if b == nil {
		return
	}
	var reset func(*client.Client) error
	if b.ResetOnDestroy.ValueBool() {
		reset = func(api *client.Client) error {
			if _, err := api.Reset(ctx, b.Name.ValueString(), true); !client.IsNotFound(err) {
				return err
			}
			return nil
		}
	}
	h := holdingOf(ctx, b.refs(), req.Private, &resp.Diagnostics)
	reportDelete(h.refs[0], r.delete(ctx, h, reset, &resp.Diagnostics), &resp.Diagnostics)
}
