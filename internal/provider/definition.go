package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// model is the attributes of one kind of definition. Its methods need them all to be known.
type model[M any] interface {
	*M
	// refs names what the resource owns on the server, its own object first.
	refs() []definitions.Ref
	// draft checks a configuration, and returns what it asks for.
	draft(fault func(field, message string)) draft
	// refresh changes only those attributes whose meaning differs from the server's.
	refresh(ctx context.Context, from reader, object definitions.Object) error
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

// definition is the resource for one kind of definition. Every change is an update in place, never a replacement.
type definition[M any, P model[M]] struct {
	*session
	kind        definitions.Kind
	description string
	attributes  map[string]schema.Attribute
	// computed has the unknown value of each attribute that is derived from the configuration.
	// It is planned until the whole configuration is known.
	computed map[string]attr.Value
	version  int64 // of the state's schema
}

func (d *definition[M, P]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_" + string(d.kind)
}

func (d *definition[M, P]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	d.attributes["name"] = requiredText(fmt.Sprintf("The %s's id on the server.", d.kind))
	d.attributes["id"] = computedText("The same as `name`.")
	d.attributes["writer"] = writerAttribute()
	resp.Schema = schema.Schema{Version: d.version, Description: d.description, Attributes: d.attributes}
}

func (d *definition[M, P]) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	refuseNullElements(req.Config.Raw, &resp.Diagnostics)
	name := readAttribute[types.String](ctx, req.Config, "name", &resp.Diagnostics)
	for _, b := range d.blocksOf(definitions.Ref{Kind: d.kind, ID: name.ValueString()}) {
		for _, message := range b.unknownAttributes(d.attributes) {
			resp.Diagnostics.AddError("Unknown attribute", message)
		}
	}
}

// draftOf reads the configuration, because the plan lacks write-only values.
func (d *definition[M, P]) draftOf(ctx context.Context, config getter, diags *diag.Diagnostics) (P, draft) {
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

// ModifyPlan validates the definition before anything is applied.
func (d *definition[M, P]) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	d.plan(ctx, req, resp)
}

// plan returns an empty draft unless the configuration is known and valid.
func (d *definition[M, P]) plan(ctx context.Context, req planRequest, resp *planResponse) (drafted draft) {
	if req.Plan.Raw.IsNull() {
		return draft{}
	}
	name := readAttribute[types.String](ctx, req.Config, "name", &resp.Diagnostics)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("id"), name)...)
	if req.Config.Raw.IsFullyKnown() {
		_, drafted = d.draftOf(ctx, req.Config, &resp.Diagnostics)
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
	name := readAttribute[types.String](ctx, req.Config, "name", &resp.Diagnostics)
	instance := d.newInstance(func(api *client.Client) definitions.Owner {
		o, _ := api.Get(ctx, definitions.Ref{Kind: d.kind, ID: name.ValueString()})
		return o.About().Owner
	})
	d.put(ctx, req.Config, req.Plan, &resp.State, ownership{instance: instance}, &resp.Diagnostics)
	setPrivate(ctx, resp.Private, instanceKey, instance, &resp.Diagnostics)
}

func (d *definition[M, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if old := P(read[M](ctx, req.State, &resp.Diagnostics)); old != nil {
		own := ownershipOf(ctx, old.refs(), req.Private, &resp.Diagnostics)
		own.takenFrom = definitions.Writer(old.common().Writer.ValueString())
		d.put(ctx, req.Config, req.Plan, &resp.State, own, &resp.Diagnostics)
	}
}

func (d *definition[M, P]) put(
	ctx context.Context, config getter, plan tfsdk.Plan, state *tfsdk.State, old ownership, diags *diag.Diagnostics,
) {
	m, draft := d.draftOf(ctx, config, diags)
	if diags.HasError() {
		return
	}
	ref := m.refs()[0]
	var applied wire.Applied
	err := d.with(func(api *client.Client) (err error) {
		if err = fillDigests(ctx, api, &plan, draft, diags); err == nil {
			applied, err = d.write(ctx, api, draft, m.refs(), old, diags)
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
	updated := func(c wire.Change) bool { return c.Ref == ref && c.Action == wire.Updated }
	if !slices.Contains(old.refs, ref) && slices.ContainsFunc(applied.Changes, updated) {
		diags.AddWarning("Took over "+ref.String(), "This replaced another definition of that name that Terraform wrote. "+
			"That is expected after an apply was killed. Otherwise, check that no other configuration uses the name.")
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
		if err != nil {
			gone = client.IsNotFound(err)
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
		d.delete(ctx, ownershipOf(ctx, m.refs(), req.Private, &resp.Diagnostics), nil, &resp.Diagnostics)
	}
}

func (*definition[M, P]) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), req.ID)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), req.ID)...)
	setPrivate(ctx, resp.Private, importedKey, true, &resp.Diagnostics)
}
