package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
)

// action is a resource that acts when it is created, and at no other time. What
// becomes of the machine afterwards is no drift, and a destroy undoes nothing.
// A create that fails leaves no state, so nothing is ever tainted.
type action struct{}

func (action) Read(context.Context, resource.ReadRequest, *resource.ReadResponse)       {}
func (action) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (action) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func machineAttribute() schema.StringAttribute {
	return schema.StringAttribute{Required: true, Description: "A MAC address, or the name of a group that selects one.",
		PlanModifiers: []planmodifier.String{keepSpelling{}, stringplanmodifier.RequiresReplace()}}
}

func resultAttribute(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Description: description,
		PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()}}
}
