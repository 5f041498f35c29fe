package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type asset struct{ *session }

type assetModel struct {
	Name   types.String `tfsdk:"name"`
	Source types.String `tfsdk:"source"`
	URL    types.String `tfsdk:"url"`
	SHA256 types.String `tfsdk:"sha256"`
	SHA512 types.String `tfsdk:"sha512"`
	Path   types.String `tfsdk:"path"`
}

func (*asset) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_asset"
}

func (*asset) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A kernel or another image, served to anyone below `/assets/`. It is uploaded from a local file, or the server downloads it.",
		Attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{Required: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
				Description: "Its path below `/assets/`. It may hold slashes."},
			"source": optionalText("A local file, which must exist when the plan is made."),
			"url":    optionalText("Where the server downloads it, in place of `source`. It needs `sha256` or `sha512`."),
			"sha256": schema.StringAttribute{Optional: true, Computed: true, Description: "The SHA-256 of its contents, in lower case. A change of contents shows here."},
			"sha512": optionalText("The SHA-512 of what `url` serves, in place of `sha256`."),
			"path":   schema.StringAttribute{Computed: true, Description: "What to write in a profile's `kernel` or `initrd`."},
		},
	}
}

func (m *assetModel) image() assets.Image {
	image := assets.Image{URL: m.URL.ValueString(), SHA512: m.SHA512.ValueString()}
	if image.SHA512 == "" {
		image.SHA256 = m.SHA256.ValueString()
	}
	return image
}

func (*asset) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	config, m := read[assetModel](ctx, req.Config, &resp.Diagnostics), read[assetModel](ctx, req.Plan, &resp.Diagnostics)
	if config == nil || m == nil || !req.Config.Raw.IsFullyKnown() {
		return
	}
	fault := func(field, message string) {
		resp.Diagnostics.AddAttributeError(path.Root(field), "Invalid asset", field+" "+message)
	}
	m.Path = types.StringValue("/assets/" + m.Name.ValueString())
	switch {
	case config.Source.IsNull() == config.URL.IsNull():
		fault("source", "or else url must be given, and not both")
	case !config.SHA256.IsNull() && !assets.IsDigest(config.SHA256.ValueString()):
		fault("sha256", "must be 64 hex digits in lower case")
	case config.Source.IsNull():
		assets.Image{URL: config.URL.ValueString(), SHA256: config.SHA256.ValueString(), SHA512: config.SHA512.ValueString()}.Check(fault)
	case !config.SHA512.IsNull():
		fault("sha512", "is only for a url; remove it")
	default:
		if blob, err := assets.FileBlob(config.Source.ValueString(), nil); err != nil {
			fault("source", "cannot be read: "+err.Error())
		} else if m.SHA256 = types.StringValue(blob.Digest); !config.SHA256.IsNull() && !config.SHA256.Equal(m.SHA256) {
			fault("sha256", "is not that of source, which is "+blob.Digest)
		}
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, m)...)
}

func (m *assetModel) put(ctx context.Context, api *client.Client) (wire.Asset, error) {
	name := m.Name.ValueString()
	if current, err := api.Asset(ctx, name); err == nil && current.File == "" && current.SHA256 == m.SHA256.ValueString() {
		return current, nil
	}
	if m.Source.IsNull() {
		if _, err := api.Pull(ctx, []assets.Image{m.image()}, nil); err != nil {
			return wire.Asset{}, err
		}
		return api.CopyImage(ctx, name, m.image())
	}
	blob, err := assets.FileBlob(m.Source.ValueString(), nil)
	if err != nil {
		return wire.Asset{}, err
	}
	if !m.SHA256.IsUnknown() && blob.Digest != m.SHA256.ValueString() {
		return wire.Asset{}, errors.New("its source has changed since the plan was made; plan again")
	}
	return api.PutAsset(ctx, name, blob)
}

func (a *asset) write(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, diagnostics *diag.Diagnostics) {
	m := read[assetModel](ctx, plan, diagnostics)
	if m == nil {
		return
	}
	err := a.with(func(api *client.Client) error {
		written, err := m.put(ctx, api)
		m.SHA256, m.Path = types.StringValue(written.SHA256), types.StringValue("/assets/"+m.Name.ValueString())
		return err
	})
	if err != nil {
		diagnostics.AddError("Cannot write asset "+m.Name.String(), err.Error())
		return
	}
	diagnostics.Append(state.Set(ctx, m)...)
}

func (a *asset) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	a.write(ctx, req.Plan, &resp.State, &resp.Diagnostics)
}

func (a *asset) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	a.write(ctx, req.Plan, &resp.State, &resp.Diagnostics)
}

func (a *asset) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := read[assetModel](ctx, req.State, &resp.Diagnostics)
	if m == nil {
		return
	}
	var current wire.Asset
	err := a.with(func(api *client.Client) (err error) {
		current, err = api.Asset(ctx, m.Name.ValueString())
		return err
	})
	switch {
	case client.IsNotFound(err):
		resp.State.RemoveResource(ctx)
	case err != nil:
		resp.Diagnostics.AddError("Cannot read asset "+m.Name.String(), err.Error())
	default:
		if current.SHA256 != m.SHA256.ValueString() {
			m.SHA512 = types.StringNull() // so that the drift shows in the plan
		}
		m.SHA256, m.Path = types.StringValue(current.SHA256), types.StringValue("/assets/"+current.Name)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (a *asset) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if m := read[assetModel](ctx, req.State, &resp.Diagnostics); m != nil {
		if err := a.with(func(api *client.Client) error { return api.DeleteAsset(ctx, m.Name.ValueString()) }); err != nil {
			resp.Diagnostics.AddError("Cannot delete asset "+m.Name.String(), err.Error()+
				"\n\nIf its name has changed, give it lifecycle { create_before_destroy = true }, so that its profiles move first.")
		}
	}
}

func (*asset) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("name"), req, resp)
}
