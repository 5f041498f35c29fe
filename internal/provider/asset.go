package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type asset struct {
	typeSuffix
	*session
}

type assetModel struct {
	image
	Name          types.String `tfsdk:"name"`
	Source        types.String `tfsdk:"source"`
	Path          types.String `tfsdk:"path"`
	Writer        types.String `tfsdk:"writer"`
	SourceTrigger types.String `tfsdk:"source_trigger"`
}

func (m *assetModel) ref() definitions.Ref {
	return definitions.Ref{Kind: "asset", ID: m.Name.ValueString()}
}

func (*asset) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A kernel or another image, served to anyone below `/assets/`. " +
			"It is uploaded from a local file, or the server downloads it.",
		Attributes: map[string]schema.Attribute{
			"name":   requiredText("Its path below `/assets/`. It may have slashes.", stringplanmodifier.RequiresReplace()),
			"source": optionalText("A local file, which must exist when the plan is made."),
			"url":    optionalText("Where the server downloads it, in place of `source`. It needs `sha256` or `sha512`."),
			"sha256": schema.StringAttribute{Optional: true, Computed: true,
				Description: "The SHA-256 of its contents, in lower case. A change of contents shows here."},
			"sha512":         optionalText("The SHA-512 of what `url` serves, in place of `sha256`."),
			"path":           computedText("What to write in a profile's `kernel` or `initrd`."),
			"writer":         writerAttribute(),
			"source_trigger": sourceTriggerAttribute(),
		},
	}
}

func (a *asset) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	config := read[assetModel](ctx, req.Config, &resp.Diagnostics)
	m := read[assetModel](ctx, req.Plan, &resp.Diagnostics)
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
		config.image.asset().Check(fault)
	case !config.SHA512.IsNull():
		fault("sha512", "is only for a url; remove it")
	case config.SHA256.IsNull() && a.readsLate(ctx, config.ref(), config.SourceTrigger, req.State, &resp.Diagnostics):
		m.SHA256 = types.StringUnknown()
	default:
		blob, err := assets.FileBlob(ctx, config.Source.ValueString(), nil)
		if err != nil {
			fault("source", "cannot be read: "+err.Error())
			break
		}
		m.SHA256 = types.StringValue(blob.Digest)
		if !config.SHA256.IsNull() && !config.SHA256.Equal(m.SHA256) {
			fault("sha256", "is not that of source, which is "+blob.Digest)
		}
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, m)...)
}

// readSource returns nil for an asset that the server downloads.
func (m *assetModel) readSource(ctx context.Context) (*assets.Blob, error) {
	if m.Source.IsNull() {
		return nil, nil
	}
	blob, err := assets.FileBlob(ctx, m.Source.ValueString(), nil)
	if err != nil {
		return nil, err
	}
	if !m.SHA256.IsUnknown() && blob.Digest != m.SHA256.ValueString() {
		return nil, errors.New("its source has changed since the plan was made; plan again")
	}
	m.SHA256 = types.StringValue(blob.Digest)
	return blob, nil
}

func (m *assetModel) put(ctx context.Context, api *client.Client, own ownership) (wire.OwnedAsset, error) {
	blob, err := m.readSource(ctx)
	if err != nil {
		return wire.OwnedAsset{}, err
	}
	current, err := api.Asset(ctx, m.Name.ValueString())
	if err != nil && !client.IsNotFound(err) {
		return current, err
	}
	uploaded := err == nil && current.File == ""
	victim := wire.Victim{Ref: m.ref(), Action: wire.Updated, Writer: current.Writer}
	if uploaded && current.SHA256 == m.SHA256.ValueString() {
		victim.Action = wire.Unchanged
	}
	w := client.AssetWrite{Name: m.Name.ValueString(), Over: current.SHA256,
		Owner: definitions.Owner{Writer: definitions.WriterTerraform, Instance: own.instance}}
	switch {
	case uploaded && current.Writer != definitions.WriterTerraform && !own.mayTake(victim):
		return current, errForeign(victim)
	case victim.Action == wire.Unchanged:
		return api.ClaimAsset(ctx, w)
	case blob != nil:
		return api.PutAsset(ctx, w, blob)
	}
	image := m.image.asset()
	if image.SHA512 != "" {
		image.SHA256 = "" // it is computed, not configured
	}
	if _, err := api.Pull(ctx, []assets.Image{image}, nil); err != nil {
		return current, err
	}
	return api.CopyImage(ctx, w, image)
}

func (a *asset) write(ctx context.Context, plan getter, state *tfsdk.State, own ownership, diags *diag.Diagnostics) {
	m := read[assetModel](ctx, plan, diags)
	if m == nil {
		return
	}
	a.save(ctx, state, m, diags, "Cannot write asset "+m.Name.String(), func(api *client.Client) error {
		written, err := m.put(ctx, api, own)
		if err != nil {
			return err
		}
		m.SHA256, m.Path = types.StringValue(written.SHA256), types.StringValue("/assets/"+m.Name.ValueString())
		a.mu.Lock()
		defer a.mu.Unlock()
		a.written[m.ref()] = true
		return nil
	})
}

func (a *asset) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	name := readAttribute[types.String](ctx, req.Config, "name", &resp.Diagnostics)
	instance := a.newInstance(func(api *client.Client) definitions.Owner {
		current, _ := api.Asset(ctx, name.ValueString())
		return current.Owner
	})
	a.write(ctx, req.Plan, &resp.State, ownership{instance: instance}, &resp.Diagnostics)
	setPrivate(ctx, resp.Private, instanceKey, instance, &resp.Diagnostics)
}

func (a *asset) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if old := read[assetModel](ctx, req.State, &resp.Diagnostics); old != nil {
		own := ownershipOf(ctx, []definitions.Ref{old.ref()}, req.Private, &resp.Diagnostics)
		own.takenFrom = definitions.Writer(old.Writer.ValueString())
		a.write(ctx, req.Plan, &resp.State, own, &resp.Diagnostics)
	}
}

func (a *asset) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := read[assetModel](ctx, req.State, &resp.Diagnostics)
	if m == nil {
		return
	}
	var current wire.OwnedAsset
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
		m.Writer = refreshOwner(ctx, resp.Private, current.Owner, &resp.Diagnostics)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (a *asset) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := read[assetModel](ctx, req.State, &resp.Diagnostics)
	if m == nil {
		return
	}
	own := ownershipOf(ctx, []definitions.Ref{m.ref()}, req.Private, &resp.Diagnostics)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.written[m.ref()] {
		return
	}
	err := a.with(func(api *client.Client) error {
		current, err := api.Asset(ctx, m.Name.ValueString())
		if err != nil {
			return err
		}
		if owner := own.lostTo(current.Owner); owner != "" {
			warnKept(m.ref(), owner, &resp.Diagnostics)
			return nil
		}
		return api.DeleteAsset(ctx, current.Name, current.SHA256)
	})
	if err != nil && !client.IsNotFound(err) {
		resp.Diagnostics.AddError("Cannot delete asset "+m.Name.String(), err.Error()+
			"\n\nIf its name has changed, give it lifecycle { create_before_destroy = true }, so that its profiles move first.")
	}
}

func (*asset) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("name"), req, resp)
	setPrivate(ctx, resp.Private, importedKey, true, &resp.Diagnostics)
}
