package provider

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// action is a resource that acts only when it is created. Later changes to the machine are not
// drift, and a destroy undoes nothing. A failed create leaves no state, so nothing is ever tainted.
type action struct{}

func (action) Read(context.Context, resource.ReadRequest, *resource.ReadResponse)       {}
func (action) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (action) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

const machineDescription = "A MAC address, or the name of a group that selects one."

func machineAttribute() schema.StringAttribute {
	return requiredText(machineDescription, keepSpelling{}, stringplanmodifier.RequiresReplace())
}

func resultAttribute(description string) schema.StringAttribute {
	return computedText(description, stringplanmodifier.UseStateForUnknown())
}

// terraformKey makes an idempotency key of a fixed length.
func terraformKey(key types.String) string {
	return fmt.Sprintf("terraform/%x", sha256.Sum256([]byte(key.ValueString())))
}
