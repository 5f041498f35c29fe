package provider

import (
	"context"
	"encoding/base64"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	sourceschema "github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

// output is the model of both the ephemeral resource and the data source.
type output struct {
	Bootstrap   types.String `tfsdk:"bootstrap"`
	Name        types.String `tfsdk:"name"`
	Timeout     types.String `tfsdk:"timeout"`
	Value       types.String `tfsdk:"value"`
	ValueBase64 types.String `tfsdk:"value_base64"`
}

func outputAttributes() map[string]schema.StringAttribute {
	return map[string]schema.StringAttribute{
		"bootstrap": {Required: true, Description: "The bootstrap's name. Take it from a `pilotlight_wait`, " +
			"so that the output is not read until the apply has waited."},
		"name": {Required: true, Description: "The output's name."},
		"timeout": {Optional: true, Validators: []validator.String{check(isDuration)},
			Description: "How long to wait for it to be made. By default `5m`."},
		"value":        {Computed: true, Sensitive: true, Description: "Its text, or null if it is not UTF-8."},
		"value_base64": {Computed: true, Sensitive: true, Description: "Its bytes, in base64."},
	}
}

// readOutput returns nil if it has added an error.
func (s *session) readOutput(ctx context.Context, config getter, diags *diag.Diagnostics) *output {
	o := read[output](ctx, config, diags)
	if o == nil {
		return nil
	}
	err := s.with(func(api *client.Client) error {
		value, err := api.Output(ctx, o.Bootstrap.ValueString(), o.Name.ValueString(),
			duration(o.Timeout, client.DefaultOutputTimeout), func(reason string) { tflog.Info(ctx, reason) })
		o.ValueBase64 = types.StringValue(base64.StdEncoding.EncodeToString(value))
		if utf8.Valid(value) {
			o.Value = types.StringValue(string(value))
		}
		return err
	})
	if err != nil {
		diags.AddError("Cannot read the output "+o.Name.String(), err.Error())
		return nil
	}
	return o
}

type ephemeralOutput struct{ *session }

func (*ephemeralOutput) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = typeName + "_output"
}

func (*ephemeralOutput) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{},
		Description: "One of a bootstrap's outputs. It is in neither the plan nor the state."}
	for name, a := range outputAttributes() {
		resp.Schema.Attributes[name] = a
	}
}

func (e *ephemeralOutput) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	if o := e.readOutput(ctx, req.Config, &resp.Diagnostics); o != nil {
		resp.Diagnostics.Append(resp.Result.Set(ctx, o)...)
	}
}

type outputSource struct{ *session }

func (*outputSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = typeName + "_output"
}

func (*outputSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = sourceschema.Schema{Attributes: map[string]sourceschema.Attribute{},
		Description: "One of a bootstrap's outputs. It is sensitive, and is kept in the state."}
	for name, a := range outputAttributes() {
		resp.Schema.Attributes[name] = sourceschema.StringAttribute{
			Required: a.Required, Optional: a.Optional, Computed: a.Computed, Sensitive: a.Sensitive,
			Validators: a.Validators, Description: a.Description,
		}
	}
}

func (s *outputSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	if o := s.readOutput(ctx, req.Config, &resp.Diagnostics); o != nil {
		resp.Diagnostics.Append(resp.State.Set(ctx, o)...)
	}
}
