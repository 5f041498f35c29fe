package provider

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/pilotlight-boot/pilotlight/internal/servertest"
)

var update = flag.Bool("update", false, "write the schema into the provider's pages")

// Each page ends with its schema, below this heading.
const schemaHeading = "## Schema\n"

func TestDocsHaveTheSchema(t *testing.T) {
	schemas, err := providerserver.NewProtocol6(newProvider())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	servertest.Must(t, err)
	for _, diagnostic := range schemas.Diagnostics {
		t.Errorf("%s: %s", diagnostic.Summary, diagnostic.Detail)
	}
	pages := map[string]*tfprotov6.Schema{"index": schemas.Provider}
	for folder, all := range map[string]map[string]*tfprotov6.Schema{"resources": schemas.ResourceSchemas, "data-sources": schemas.DataSourceSchemas} {
		for name, schema := range all {
			pages[folder+"/"+strings.TrimPrefix(name, typeName+"_")] = schema
		}
	}
	for page, schema := range pages {
		file := filepath.Join("../../docs/provider", page+".md")
		text, err := os.ReadFile(file)
		servertest.Must(t, err)
		prose, _, _ := strings.Cut(string(text), schemaHeading)
		want := prose + schemaHeading + "\n| Attribute | Type | | Meaning |\n|---|---|---|---|\n" + rows("", schema.Block.Attributes)
		if *update {
			servertest.Must(t, os.WriteFile(file, []byte(want), 0o644))
		} else if string(text) != want {
			t.Errorf("%s is out of date; run: go test ./internal/provider -update", file)
		}
	}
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
