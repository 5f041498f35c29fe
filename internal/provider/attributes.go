package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

func optionalText(description string) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Description: description}
}

func optionalList(description string) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, Description: description}
}

// The server does not tell an empty value from an absent one, and Terraform does.
// These keep whichever the state has.

func refreshText[T ~string](state *types.String, server T) {
	if state.ValueString() != string(server) {
		*state = textOrNull(string(server))
	}
}

func refreshList(state *[]string, server []string) {
	if !slices.Equal(*state, server) {
		*state = server
	}
}

func textOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

// refuseNullElements names what the framework would call a bug in the provider.
func refuseNullElements(config tftypes.Value, diags *diag.Diagnostics) {
	_ = tftypes.Walk(config, func(at *tftypes.AttributePath, value tftypes.Value) (bool, error) { // it returns no error
		steps := at.Steps()
		if len(steps) == 0 {
			return true, nil
		}
		if _, isAttribute := at.LastStep().(tftypes.AttributeName); !isAttribute && value.IsNull() {
			diags.AddError("Null element", fmt.Sprintf("%s holds a null; leave it out, with compact() or an if clause", steps[0]))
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

func isDuration() check {
	return func(text string) error {
		if d, err := time.ParseDuration(text); err != nil || d < 0 {
			return fmt.Errorf("%q is not a length of time; write it like 90s, 20m or 1h", text)
		}
		return nil
	}
}

// duration reads an attribute that has passed isDuration.
func duration(text types.String, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(text.ValueString()); err == nil {
		return d
	}
	return fallback
}
