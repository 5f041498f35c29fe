package provider

import (
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	modifier "github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// keepSpelling is a plan modifier for a string, a list, a map or a dynamic value. It plans the
// state's value when the configuration only spells that value differently.
type keepSpelling struct{}

func (keepSpelling) Description(context.Context) string         { return "" }
func (keepSpelling) MarkdownDescription(context.Context) string { return "" }

// unlessRespelt returns the state's value if it and the configuration's are known and have the
// same canonical form. Otherwise it returns the planned value.
func unlessRespelt[V attr.Value, T any](ctx context.Context, planned, state, config V, canonical func(T) T) V {
	var was, is T
	if !state.IsNull() && !config.IsNull() && decode(ctx, state, &was) == nil && decode(ctx, config, &is) == nil &&
		reflect.DeepEqual(canonical(was), canonical(is)) {
		return state
	}
	return planned
}

// canonicalMAC returns text that is not an address, such as a group's id, unchanged.
func canonicalMAC(text string) string {
	if mac, err := groups.ParseMAC(text); err == nil {
		return string(mac)
	}
	return text
}

func (keepSpelling) PlanModifyString(ctx context.Context, req modifier.StringRequest, resp *modifier.StringResponse) {
	resp.PlanValue = unlessRespelt(ctx, resp.PlanValue, req.StateValue, req.ConfigValue, canonicalMAC)
}

func (keepSpelling) PlanModifyList(ctx context.Context, req modifier.ListRequest, resp *modifier.ListResponse) {
	resp.PlanValue = unlessRespelt(ctx, resp.PlanValue, req.StateValue, req.ConfigValue, func(macs []string) []string {
		for i := range macs {
			macs[i] = canonicalMAC(macs[i])
		}
		return macs
	})
}

func (keepSpelling) PlanModifyMap(ctx context.Context, req modifier.MapRequest, resp *modifier.MapResponse) {
	resp.PlanValue = unlessRespelt(ctx, resp.PlanValue, req.StateValue, req.ConfigValue, canonicalSelector)
}

func canonicalSelector(selector map[string]string) map[string]string {
	if labels := (&groups.Group{Selector: selector}).Labels(); len(labels) == len(selector) {
		return labels
	}
	return selector // it is invalid, and must not compare equal to a valid one
}

// PlanModifyDynamic ignores Terraform's types, because an imported object may be a map in the configuration.
func (keepSpelling) PlanModifyDynamic(
	ctx context.Context, req modifier.DynamicRequest, resp *modifier.DynamicResponse,
) {
	resp.PlanValue = unlessRespelt(ctx, resp.PlanValue, req.StateValue, req.ConfigValue,
		func(m groups.Metadata) groups.Metadata { return m })
}
