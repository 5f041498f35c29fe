package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// model is the attributes of one kind of definition, all of them known.
type model[M any] interface {
	*M
	// refs names what the resource owns on the server, its own object first.
	refs() []definitions.Ref
	// draft checks a configuration, and returns what it asks for.
	draft(fault func(field, message string)) draft
	// refresh changes only those attributes whose meaning differs from the server's.
	refresh(ctx context.Context, from reader, object wire.Object) error
	common() *named
}

// named is the attributes that every definition has.
type named struct {
	ID     types.String `tfsdk:"id"`
	Name   types.String `tfsdk:"name"`
	Writer types.String `tfsdk:"writer"`
}

func (n *named) common() *named { return n }

func (n named) ref(kind definitions.Kind) definitions.Ref {
	return definitions.Ref{Kind: kind, ID: n.Name.ValueString()}
}

// definition is the resource of one kind of definition. No change replaces it.
type definition[M any, P model[M]] struct {
	*session
	kind        definitions.Kind
	description string
	attributes  map[string]schema.Attribute
	// computed are the attributes that follow from the configuration, as they are
	// planned while some of that is unknown.
	computed map[string]attr.Value
	// version is that of the state's schema.
	version int64
}

func (d *definition[M, P]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_" + string(d.kind)
}

func (d *definition[M, P]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	d.attributes["name"] = schema.StringAttribute{Required: true, Description: fmt.Sprintf("The %s's id on the server.", d.kind)}
	d.attributes["id"] = schema.StringAttribute{Computed: true, Description: "The same as `name`."}
	d.attributes["writer"] = writerAttribute()
	resp.Schema = schema.Schema{Version: d.version, Description: d.description, Attributes: d.attributes}
}

func (d *definition[M, P]) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	refuseNullElements(req.Config.Raw, &resp.Diagnostics)
	var name types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("name"), &name)...)
	for _, b := range d.blocksOf(definitions.Ref{Kind: d.kind, ID: name.ValueString()}) {
		for _, message := range b.unknownAttributes(d.attributes) {
			resp.Diagnostics.AddError("Unknown attribute", message)
		}
	}
}

// getter is a configuration, a plan or a state.
type getter interface {
	Get(ctx context.Context, target any) diag.Diagnostics
}

// read returns nil if it adds an error.
func read[M any](ctx context.Context, from getter, diags *diag.Diagnostics) *M {
	m := new(M)
	if diags.Append(from.Get(ctx, m)...); diags.HasError() {
		return nil
	}
	return m
}

// drafted reads the configuration, as only that holds write-only values.
func (d *definition[M, P]) drafted(ctx context.Context, config getter, diags *diag.Diagnostics) (P, draft) {
	m := P(read[M](ctx, config, diags))
	if m == nil {
		return nil, draft{}
	}
	ref := m.refs()[0]
	fault := func(field, message string) {
		diags.AddError("Invalid "+string(d.kind), definitions.Fault{Ref: ref, Field: field, Message: message}.String())
	}
	if message := ref.CheckID(); message != "" {
		fault("name", message)
	}
	return m, m.draft(fault)
}

// ModifyPlan finds a definition's own faults before anything is applied.
func (d *definition[M, P]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	d.plan(ctx, req, resp)
}

// plan returns an empty draft unless the configuration is known and valid.
func (d *definition[M, P]) plan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) (drafted draft) {
	if req.Plan.Raw.IsNull() {
		return draft{}
	}
	var name types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("name"), &name)...)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("id"), name)...)
	if req.Config.Raw.IsFullyKnown() {
		_, drafted = d.drafted(ctx, req.Config, &resp.Diagnostics)
	}
	for name, unknown := range d.computed {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root(name), cmp.Or(drafted.computed[name], unknown))...)
	}
	if resp.Diagnostics.HasError() {
		return draft{}
	}
	return drafted
}

func (d *definition[M, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var name types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("name"), &name)...)
	instance := d.newInstance(func(api *client.Client) definitions.Owner {
		o, _ := api.Get(ctx, definitions.Ref{Kind: d.kind, ID: name.ValueString()})
		return o.About().Owner
	})
	d.put(ctx, req.Config, req.Plan, &resp.State, holding{instance: instance}, &resp.Diagnostics)
	remember(ctx, resp.Private, instanceKey, instance, &resp.Diagnostics)
}

func (d *definition[M, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if old := P(read[M](ctx, req.State, &resp.Diagnostics)); old != nil {
		h := holdingOf(ctx, old.refs(), req.Private, &resp.Diagnostics)
		h.rival = definitions.Writer(old.common().Writer.ValueString())
		d.put(ctx, req.Config, req.Plan, &resp.State, h, &resp.Diagnostics)
	}
}

func (d *definition[M, P]) put(ctx context.Context, config getter, plan tfsdk.Plan, state *tfsdk.State, old holding, diags *diag.Diagnostics) {
	m, draft := d.drafted(ctx, config, diags)
	if diags.HasError() {
		return
	}
	ref := m.refs()[0]
	var applied wire.Applied
	err := d.with(func(api *client.Client) (err error) {
		if err = settleDigests(ctx, api, &plan, draft, diags); err == nil {
			applied, err = d.write(ctx, draft, m.refs(), old, diags)
		}
		return err
	})
	if err != nil {
		diags.AddError("Cannot write "+ref.String(), err.Error())
		return
	}
	state.Raw = plan.Raw
	for _, warning := range applied.Warnings {
		// A bootstrap is always short of members here, as its groups come after it.
		if warning.Kind != definitions.KindBootstrap {
			diags.AddWarning("Check "+warning.Ref.String(), warning.String())
		}
	}
	if !slices.Contains(old.refs, ref) && slices.ContainsFunc(applied.Changes, func(c wire.Change) bool { return c.Ref == ref && c.Action == wire.Updated }) {
		diags.AddWarning("Took over "+ref.String(), "Terraform had written another definition of that name, which this one has replaced. "+
			"That is to be expected after an apply was killed. Otherwise, check that no other configuration uses the name.")
	}
}

func (d *definition[M, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := P(read[M](ctx, req.State, &resp.Diagnostics))
	if m == nil {
		return
	}
	ref, gone := m.refs()[0], false
	err := d.with(func(api *client.Client) error {
		from := reader{api, req.State.Raw}
		object, err := from.get(ctx, ref)
		if gone = client.IsNotFound(err); err != nil {
			return err
		}
		m.common().Writer = refreshOwner(ctx, resp.Private, object.About().Owner, &resp.Diagnostics)
		return m.refresh(ctx, from, object)
	})
	switch {
	case gone:
		resp.State.RemoveResource(ctx)
	case err != nil:
		resp.Diagnostics.AddError("Cannot read "+ref.String(), err.Error())
	default:
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (d *definition[M, P]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m := P(read[M](ctx, req.State, &resp.Diagnostics)); m != nil {
		h := holdingOf(ctx, m.refs(), req.Private, &resp.Diagnostics)
		reportDelete(h.refs[0], d.delete(ctx, h, nil, &resp.Diagnostics), &resp.Diagnostics)
	}
}

func reportDelete(ref definitions.Ref, err error, diags *diag.Diagnostics) {
	if err == nil {
		return
	}
	detail := err.Error()
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Status == http.StatusConflict && len(problem.Errors) > 0 {
		detail += "\n\nTerraform destroys a resource before it updates those that used it. " +
			"To take one out of use and remove it, do that in two applies, or give it lifecycle { create_before_destroy = true } beforehand."
	}
	diags.AddError("Cannot delete "+ref.String(), detail)
}

func (d *definition[M, P]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), req.ID)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), req.ID)...)
	remember(ctx, resp.Private, importedKey, true, &resp.Diagnostics)
}
