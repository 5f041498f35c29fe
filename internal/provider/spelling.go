package provider

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// keepSpelling plans the state's value when the configuration's only spells it
// differently. It is a string's, a list's, a map's or a dynamic value's modifier.
type keepSpelling struct{}

func (keepSpelling) Description(context.Context) string         { return "" }
func (keepSpelling) MarkdownDescription(context.Context) string { return "" }

// respelt reports whether two known values have one meaning.
func respelt[T any](ctx context.Context, state, config attr.Value, meaning func(T) T) bool {
	var was, is T
	return !state.IsNull() && !config.IsNull() && decode(ctx, state, &was) == nil && decode(ctx, config, &is) == nil &&
		reflect.DeepEqual(meaning(was), meaning(is))
}

// canonicalMAC leaves alone what is no address, such as a group's id.
func canonicalMAC(text string) string {
	if mac, err := groups.ParseMAC(text); err == nil {
		return string(mac)
	}
	return text
}

func (keepSpelling) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	if respelt(ctx, req.StateValue, req.ConfigValue, canonicalMAC) {
		resp.PlanValue = req.StateValue
	}
}

func (keepSpelling) PlanModifyList(ctx context.Context, req planmodifier.ListRequest, resp *planmodifier.ListResponse) {
	if respelt(ctx, req.StateValue, req.ConfigValue, func(macs []string) []string {
		macs = slices.Clone(macs)
		for i := range macs {
			macs[i] = canonicalMAC(macs[i])
		}
		return macs
	}) {
		resp.PlanValue = req.StateValue
	}
}

func (keepSpelling) PlanModifyMap(ctx context.Context, req planmodifier.MapRequest, resp *planmodifier.MapResponse) {
	if respelt(ctx, req.StateValue, req.ConfigValue, func(selector map[string]string) map[string]string {
		labels := (&groups.Group{Selector: selector}).Labels()
		if len(labels) != len(selector) { // it is at fault, and must not pass for another
			return selector
		}
		return maps.Clone(labels)
	}) {
		resp.PlanValue = req.StateValue
	}
}

// PlanModifyDynamic looks past Terraform's types: an imported object may be the
// configuration's map.
func (keepSpelling) PlanModifyDynamic(ctx context.Context, req planmodifier.DynamicRequest, resp *planmodifier.DynamicResponse) {
	if respelt(ctx, req.StateValue, req.ConfigValue, func(m groups.Metadata) groups.Metadata { return m }) {
		resp.PlanValue = req.StateValue
	}
}
