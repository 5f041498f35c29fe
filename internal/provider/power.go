package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

type power struct {
	action
	typeSuffix
	*session
}

type powerModel struct {
	Machine types.String `tfsdk:"machine"`
	Action  types.String `tfsdk:"action"`
	Boot    types.String `tfsdk:"boot"`
	Key     types.String `tfsdk:"key"`
	MAC     types.String `tfsdk:"mac"`
}

func oneOf(choices ...string) check {
	return func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
		}
		return nil
	}
}

func (*power) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replace := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	resp.Schema = schema.Schema{
		Description: "Has a machine's BMC power it on, off or through a cycle, when it is created and whenever its action " +
			"or its key changes. It waits until that is done. A destroy leaves the power as it is.",
		Attributes: map[string]schema.Attribute{
			"machine": machineAttribute(),
			"action": schema.StringAttribute{Optional: true, Computed: true, PlanModifiers: replace,
				Default: stringdefault.StaticString("on"), Validators: []validator.String{oneOf("on", "off", "cycle")},
				Description: "`on` (the default), `off` or `cycle`. The last two cut the power, with no shutdown."},
			"boot": optionalText("Where it boots from, once: `network`, `disk` or `media`. By default, a machine that is "+
				"not installed boots as its BMC's `boot` says.", oneOf("network", "disk", "media")),
			"key": schema.StringAttribute{Optional: true, PlanModifiers: replace,
				Description: "Any text, such as a date. A cycle needs one, and happens only once for each key, " +
					"even if an apply is killed and repeated."},
			"mac": resultAttribute("The machine's MAC address."),
		},
	}
}

// ModifyPlan warns that "will be created" means here that the power will be cut.
func (*power) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var old powerModel
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &old)...)
	}
	switch m := read[powerModel](ctx, req.Plan, &resp.Diagnostics); {
	case m == nil || m.Action.ValueString() == "on" || m.Action.IsUnknown():
	case m.Action.ValueString() == "cycle" && !m.Key.IsUnknown() && m.Key.ValueString() == "":
		resp.Diagnostics.AddError("A cycle needs a key", "Without one, an apply that is repeated would cut the power again. "+
			`Write one like key = "2027-01-01".`)
	case !m.Machine.IsUnknown() && (!old.Machine.Equal(m.Machine) || !old.Action.Equal(m.Action) || !old.Key.Equal(m.Key)):
		resp.Diagnostics.AddWarning("The power of "+m.Machine.ValueString()+" will be cut", "Its system is not shut down first.")
	}
}

func (p *power) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := read[powerModel](ctx, req.Plan, &resp.Diagnostics)
	if m == nil {
		return
	}
	machine := m.Machine.ValueString()
	request := lifecycle.PowerRequest{Action: lifecycle.PowerAction(m.Action.ValueString()), Boot: bmc.Device(m.Boot.ValueString())}
	if request.Action == lifecycle.PowerCycle { // the others can be repeated as they are
		request.Key = terraformKey(m.Key)
	}
	p.save(ctx, &resp.State, m, &resp.Diagnostics, "Cannot power "+machine, func(api *client.Client) error {
		if err := p.awaitBatch(ctx, machine); err != nil {
			return err
		}
		status, err := api.Power(ctx, machine, request)
		m.MAC = types.StringValue(string(status.MAC))
		switch {
		case err != nil:
		case status.Power != nil && status.Power.Step.Active():
			_, err = api.AwaitPower(ctx, status)
		default:
			resp.Diagnostics.AddWarning(machine+" was not power-cycled", "A cycle with this key has already reached its BMC. "+
				"To see how it stands, run pilotlight power status; for another cycle, change the key.")
		}
		return err
	})
}
