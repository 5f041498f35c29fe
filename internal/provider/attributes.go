package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

func requiredText(description string, modifiers ...planmodifier.String) schema.StringAttribute {
	return schema.StringAttribute{Required: true, Description: description, PlanModifiers: modifiers}
}

func computedText(description string, modifiers ...planmodifier.String) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Description: description, PlanModifiers: modifiers}
}

func optionalText(description string, validators ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Description: description, Validators: validators}
}

func optionalList(description string, modifiers ...planmodifier.List) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, Description: description,
		PlanModifiers: modifiers}
}

func optionalBool(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Description: description}
}

// getter is a configuration, a plan or a state.
type getter interface {
	Get(ctx context.Context, target any) diag.Diagnostics
	GetAttribute(ctx context.Context, at path.Path, target any) diag.Diagnostics
}

// read returns all the attributes, or nil if diags has an error afterwards.
func read[M any](ctx context.Context, from getter, diags *diag.Diagnostics) *M {
	m := new(M)
	diags.Append(from.Get(ctx, m)...)
	if diags.HasError() {
		return nil
	}
	return m
}

func readAttribute[T any](ctx context.Context, from getter, name string, diags *diag.Diagnostics) (value T) {
	diags.Append(from.GetAttribute(ctx, path.Root(name), &value)...)
	return value
}

// refreshText keeps an empty or a null value as the state has it. Terraform distinguishes
// the two, and the server does not.

func refreshText[T ~string](state *types.String, server T) {
	if state.ValueString() != string(server) {
		*state = textOrNull(server)
	}
}

func refreshList(state *[]string, server []string) {
	if !slices.Equal(*state, server) {
		*state = server
	}
}

func textOrNull[T ~string](text T) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(string(text))
}

// refuseNullElements reports a null in a list or a map, which the framework would call a bug in the provider.
func refuseNullElements(config tftypes.Value, diags *diag.Diagnostics) {
	_ = tftypes.Walk(config, func(at *tftypes.AttributePath, value tftypes.Value) (bool, error) { // it never fails
		steps := at.Steps()
		if len(steps) == 0 {
			return true, nil
		}
		if _, isAttribute := at.LastStep().(tftypes.AttributeName); !isAttribute && value.IsNull() {
			diags.AddError("Null element", fmt.Sprint(steps[0], " contains a null; remove it with compact() or an if clause"))
		}
		return !steps[0].Equal(tftypes.AttributeName("metadata")), nil
	})
}

// check is a validator that says what is wrong with a string.
type check func(string) error

func (check) Description(context.Context) string         { return "" }
func (check) MarkdownDescription(context.Context) string { return "" }

func (c check) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if err := c(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), err.Error())
	}
}

func isDuration(text string) error {
	if d, err := time.ParseDuration(text); err != nil || d < 0 {
		return fmt.Errorf("%q is not a length of time; write it like 90s, 20m or 1h", text)
	}
	return nil
}

// duration reads an attribute that has passed isDuration.
func duration(text types.String, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(text.ValueString()); err == nil {
		return d
	}
	return fallback
}
