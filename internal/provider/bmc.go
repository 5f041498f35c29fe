package provider

import (
	"context"
	"net/http"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type controller struct {
	named
	URL             types.String `tfsdk:"url"`
	Username        types.String `tfsdk:"username"`
	Password        types.String `tfsdk:"password"`
	PasswordSource  types.String `tfsdk:"password_source"`
	PasswordChanges types.Int64  `tfsdk:"password_changes"`
	Fingerprint     types.String `tfsdk:"fingerprint"`
	CA              types.String `tfsdk:"ca"`
	Boot            types.String `tfsdk:"boot"`
	Firmware        types.String `tfsdk:"firmware"`
	MediaTarget     types.String `tfsdk:"media_target"`
	Identity        types.String `tfsdk:"identity"`
}

type bmcResource struct {
	definition[controller, *controller]
}

func newBMC(s *session) *bmcResource {
	return &bmcResource{definition[controller, *controller]{
		session: s, kind: definitions.KindBMC,
		description: "A machine's BMC, which its group names. Neither the state nor the plan has its password, or a digest of it.",
		attributes: map[string]schema.Attribute{
			"url":      requiredText("`redfish://HOST[:PORT][/SYSTEM]` or `ipmi://HOST[:PORT]`."),
			"username": requiredText("An account that may control power."),
			"password": schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true,
				Description: "Needs version 1.11 of Terraform or OpenTofu. Give it from an ephemeral variable, " +
					"as a saved plan has the configuration and every other variable."},
			"password_source": optionalText("A local file that has the password, in place of `password`."),
			"password_changes": schema.Int64Attribute{Computed: true,
				Description: "Counts the updates of the password. Each plan asks the server whether it has another."},
			"fingerprint":  optionalText("The SHA-256 of its certificate. With neither this nor `ca`, the first one is pinned."),
			"ca":           optionalText("The PEM certificate that signed its certificate."),
			"boot":         optionalText("How its machine reaches the server: `network` (the default) or `media`."),
			"firmware":     optionalText("`bios` or `uefi`. By default what the machine has shown, or else `uefi`."),
			"media_target": optionalText("The boot target of its virtual CD: `Cd`, `UsbCd` or `VCD-DVD`. By default its vendor's."),
			"identity":     optionalText("The UUID that it reports, or `none`, as your word that it is its machine's."),
		},
	}}
}

// ModifyPlan has the server compare the password, which Terraform cannot.
func (r *bmcResource) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	drafted := r.plan(ctx, req, resp)
	if req.Plan.Raw.IsNull() || resp.Diagnostics.HasError() {
		return
	}
	changes := types.Int64Value(0)
	if !req.State.Raw.IsNull() && drafted.objects == nil {
		changes = types.Int64Unknown()
	} else if !req.State.Raw.IsNull() {
		old := read[controller](ctx, req.State, &resp.Diagnostics)
		if old == nil {
			return
		}
		changes = types.Int64Value(old.PasswordChanges.ValueInt64())
		ref := old.refs()[0]
		switch differs, err := r.hasOtherPassword(ctx, ref, drafted.objects[0].(*definitions.BMC).Password); {
		case client.HasStatus(err, http.StatusForbidden):
			resp.Diagnostics.AddWarning("Cannot compare the password of "+ref.String(),
				"A read-only token may not test a guess at it. For an exact plan, use a token that may write.")
		case err != nil && !client.IsNotFound(err):
			resp.Diagnostics.AddError("Cannot plan "+ref.String(), err.Error())
		case differs:
			changes = types.Int64Value(changes.ValueInt64() + 1)
		}
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("password_changes"), changes)...)
}

func (s *session) hasOtherPassword(ctx context.Context, ref definitions.Ref, password string) (differs bool, _ error) {
	err := s.with(func(api *client.Client) error {
		stored, err := api.Get(ctx, ref)
		if err != nil {
			return err
		}
		stored.(*definitions.BMC).Password = password
		applied, err := api.Apply(ctx, &wire.Apply{Objects: []definitions.Object{stored}, DryRun: true})
		differs = err == nil && applied.Changes[0].Action != wire.Unchanged
		return err
	})
	if client.HasStatus(err, http.StatusUnprocessableEntity) { // it is too long for the stored protocol
		return true, nil
	}
	return differs, err
}

func (c *controller) refs() []definitions.Ref { return []definitions.Ref{c.ref(definitions.KindBMC)} }

func (c *controller) draft(fault func(field, message string)) draft {
	o := &definitions.BMC{BMC: bmc.BMC{
		ID: c.Name.ValueString(), URL: c.URL.ValueString(), Username: c.Username.ValueString(),
		Password: c.Password.ValueString(), PasswordSource: c.PasswordSource.ValueString(),
		Fingerprint: c.Fingerprint.ValueString(), CA: c.CA.ValueString(), Boot: c.Boot.ValueString(),
		Firmware: c.Firmware.ValueString(), MediaTarget: c.MediaTarget.ValueString(), Identity: c.Identity.ValueString(),
	}}
	if o.PasswordSource != "" && o.Password == "" {
		if file, err := os.ReadFile(o.PasswordSource); err != nil {
			fault("password_source", "names no file that can be read; correct it, or give password")
		} else {
			o.Password, o.PasswordSource = datadir.PasswordIn(file), ""
		}
	}
	o.Check(fault)
	return draft{objects: []definitions.Object{o}}
}

func (c *controller) refresh(_ context.Context, _ reader, object definitions.Object) error {
	o := object.(*definitions.BMC)
	refreshText(&c.URL, o.URL)
	refreshText(&c.Username, o.Username)
	refreshText(&c.Fingerprint, o.Fingerprint)
	refreshText(&c.CA, o.CA)
	refreshText(&c.Boot, o.Boot)
	refreshText(&c.Firmware, o.Firmware)
	refreshText(&c.MediaTarget, o.MediaTarget)
	refreshText(&c.Identity, o.Identity)
	c.PasswordChanges = types.Int64Value(c.PasswordChanges.ValueInt64()) // an import has none
	return nil
}
