package provider

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// Each page ends with its schema, below this heading.
const schemaHeading = "## Schema\n"

func TestTheSchemaIsPromisedAndInTheManual(t *testing.T) {
	schemas, err := providerserver.NewProtocol6(newProvider())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	servertest.Must(t, err)
	for _, diagnostic := range schemas.Diagnostics {
		t.Errorf("%s: %s", diagnostic.Summary, diagnostic.Detail)
	}
	pages := map[string]*tfprotov6.Schema{"index": schemas.Provider}
	for folder, all := range map[string]map[string]*tfprotov6.Schema{
		"resources": schemas.ResourceSchemas, "data-sources": schemas.DataSourceSchemas, "ephemeral-resources": schemas.EphemeralResourceSchemas,
	} {
		for name, schema := range all {
			pages[folder+"/"+strings.TrimPrefix(name, typeName+"_")] = schema
		}
	}
	var facts []string
	for page, schema := range pages {
		file := "docs/provider/" + page + ".md"
		prose, _, _ := strings.Cut(servertest.Read(t, promises.Root(file)), schemaHeading)
		promises.Generate(t, file, prose+schemaHeading+"\n| Attribute | Type | | Meaning |\n|---|---|---|---|\n"+rows("", schema.Block.Attributes))
		facts = append(facts, factsOf(page, schema.Block.Attributes)...)
	}
	promises.Keep(t, "provider", facts)
}

// factsOf has what is required as one fact, so that requiring more breaks it.
func factsOf(place string, attributes []*tfprotov6.SchemaAttribute) (facts []string) {
	var required []string
	for _, a := range attributes {
		facts = append(facts, fmt.Sprintf("%s.%s %s settable=%t sensitive=%t write-only=%t", place, a.Name, typeOf(a), a.Required || a.Optional, a.Sensitive, a.WriteOnly))
		if a.Required {
			required = append(required, a.Name)
		}
		if a.NestedType != nil {
			facts = append(facts, factsOf(place+"."+a.Name, a.NestedType.Attributes)...)
		}
	}
	return append(facts, fmt.Sprint(place, " needs ", required))
}

func rows(prefix string, attributes []*tfprotov6.SchemaAttribute) (table string) {
	for _, use := range []string{"required", "optional", "read-only"} {
		for _, a := range attributes {
			if a.Required != (use == "required") || a.Optional != (use == "optional") {
				continue
			}
			note := use
			if a.WriteOnly {
				note = "write-only"
			}
			table += fmt.Sprintf("| `%s%s` | %s | %s | %s |\n", prefix, a.Name, typeOf(a), note, a.Description)
			if a.NestedType != nil {
				table += rows(a.Name+"[].", a.NestedType.Attributes)
			}
		}
	}
	return table
}

func typeOf(a *tfprotov6.SchemaAttribute) string {
	switch a.Type.(type) {
	case nil:
		if a.NestedType.Nesting == tfprotov6.SchemaObjectNestingModeMap {
			return "map of objects"
		}
		return "list of objects"
	case tftypes.List:
		return "list of strings"
	case tftypes.Map:
		return "map of strings"
	}
	if a.Type.Is(tftypes.DynamicPseudoType) {
		return "object"
	}
	return strings.ToLower(strings.TrimPrefix(a.Type.String(), "tftypes."))
}
