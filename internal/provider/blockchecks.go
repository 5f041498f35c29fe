package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// nestedObjects returns the objects in an argument, if it has any, and the attributes that each may have.
func nestedObjects(attribute schema.Attribute, value expression) ([]expression, []string) {
	switch nested := attribute.(type) {
	case schema.ListNestedAttribute:
		return value.entries(), slices.Sorted(maps.Keys(nested.NestedObject.Attributes))
	case schema.MapNestedAttribute:
		return value.entries(), slices.Sorted(maps.Keys(nested.NestedObject.Attributes))
	case schema.SingleNestedAttribute:
		return []expression{value}, slices.Sorted(maps.Keys(nested.Attributes))
	}
	return nil, nil
}

func unknownKeyRemedy(name string, known []string) string {
	if meant := spelling.Nearest(name, known); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "remove it, or write one of " + strings.Join(known, ", ")
}

// unknownAttributes returns a message for each attribute that Terraform will drop from the block's entries.
func (b block) unknownAttributes(attributes map[string]schema.Attribute) (messages []string) {
	for _, argument := range slices.Sorted(maps.Keys(attributes)) {
		objects, known := nestedObjects(attributes[argument], b.arguments[argument])
		for _, entry := range objects {
			for _, m := range entry.members() {
				name := m.key.text()
				if name == "" || slices.Contains(known, name) {
					continue
				}
				at := m.key.Range()
				messages = append(messages, fmt.Sprintf("%s:%d: an entry of %s has no attribute %q; %s",
					at.Filename, at.Start.Line, argument, name, unknownKeyRemedy(name, known)))
			}
		}
	}
	return messages
}

// requireModes refuses a bundle's entry with no mode if Terraform may have dropped a misspelt one undetected.
func (s *session) requireModes(ctx context.Context, config getter, diags *diag.Diagnostics) {
	name := readAttribute[types.String](ctx, config, "name", diags)
	if name.IsUnknown() {
		return // it is planned again during the apply
	}
	ref := definitions.Ref{Kind: definitions.KindBundle, ID: name.ValueString()}
	for _, b := range s.blocksOf(ref) {
		for _, argument := range []string{"directories", "files"} {
			if !slices.ContainsFunc(b.arguments[argument].entries(), func(e expression) bool { return !e.isTraced() }) {
				continue
			}
			at := b.arguments[argument].Range()
			for i, element := range readAttribute[types.List](ctx, config, argument, diags).Elements() {
				entry, _ := element.(types.Object)
				if !entry.IsUnknown() && !entry.IsNull() && entry.Attributes()["mode"].IsNull() {
					diags.AddError("Missing mode", fmt.Sprintf("%s[%d] of %s has no mode. The entries at %s:%d come from a value "+
						"that the provider cannot read, such as a root variable or yamldecode, and Terraform silently drops "+
						"a misspelt attribute from those. Give each of them a mode.", argument, i, ref, at.Filename, at.Start.Line))
				}
			}
		}
	}
}

// sourceRewriter names a resource that may rewrite one of the block's sources during an
// apply, with nothing in the plan to show it. It returns "" if there is none.
func (b block) sourceRewriter() string {
	sources := flatMap(b.arguments["files"].entries(), func(e expression) []expression { return e.attribute("source") })
	if source, found := b.arguments["source"]; found {
		sources = append(sources, source)
	}
	if len(sources) == 0 {
		return ""
	}
	var references []hcl.Traversal
	for _, source := range sources {
		references = append(references, slices.DeleteFunc(source.resources(), isComputed)...)
	}
	for _, dependency := range b.after {
		references = append(references, dependency.resources()...)
	}
	for _, reference := range references {
		if len(reference) > 1 && !strings.HasPrefix(reference.RootName(), typeName+"_") {
			return reference.RootName() + "." + stepName(reference[1])
		}
	}
	return ""
}

// isComputed reports whether a reference is unknown in a plan that replaces its resource.
// The source is then read during the apply in any case.
func isComputed(reference hcl.Traversal) bool {
	last := stepName(reference[len(reference)-1])
	return len(reference) > 2 && (last == "id" || last == "output")
}

func sourceTriggerAttribute() schema.StringAttribute {
	return optionalText("A value that changes when another resource rewrites a `source`, such as that resource's `id`.")
}

// readsLate reports whether a resource's sources must be read during the apply, whatever they
// contain now. Terraform does not call a provider for a resource that the plan leaves unchanged,
// so unless a trigger shows when the sources are rewritten, every plan must update the resource.
func (s *session) readsLate(
	ctx context.Context, ref definitions.Ref, trigger types.String, state tfsdk.State, diags *diag.Diagnostics,
) bool {
	if !trigger.IsNull() {
		return state.Raw.IsNull() || !trigger.Equal(readAttribute[types.String](ctx, state, "source_trigger", diags))
	}
	for _, b := range s.blocksOf(ref) {
		if rewriter := b.sourceRewriter(); rewriter != "" {
			diags.AddWarning(ref.String()+" is read again in every apply", fmt.Sprintf(
				"%s may rewrite its source after the plan is made. "+
					"For a clean plan, set source_trigger to a value that changes when it does, such as %[1]s.id.", rewriter))
			return true
		}
	}
	return false
}
