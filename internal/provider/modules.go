package provider

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
)

// Terraform tells a provider neither of the attributes that it dropped from a nested entry,
// nor what a resource depends on. Both are in the configuration's files, and a provider runs
// in the root module's folder. Terraform itself reports a file that cannot be parsed.

// module is one call of one folder.
type module struct {
	locals, variables, outputs map[string][]expression
	children                   map[string]*module
}

// block is a resource block of this provider's.
type block struct {
	resourceType string
	arguments    map[string]expression
}

// mayBe reports whether a resource with this name may come from the block. An unknown name is empty.
func (b block) mayBe(resourceType, name string) bool {
	written := b.arguments["name"].text()
	return b.resourceType == resourceType && (written == "" || name == "" || written == name)
}

type moduleReader struct {
	parser  *hclparse.Parser
	folders map[string]string // of the modules that init installed, by their paths of names
	blocks  []block
}

// readBlocks returns this provider's resource blocks, in the root module and all that it calls.
func readBlocks(root string) []block {
	r := &moduleReader{parser: hclparse.NewParser(), folders: map[string]string{"": root}}
	var installed struct{ Modules []struct{ Key, Dir string } }
	manifest, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("TF_DATA_DIR"), filepath.Join(root, ".terraform")), "modules", "modules.json"))
	_ = json.Unmarshal(manifest, &installed) // there is none if no module is called
	for _, m := range installed.Modules {
		r.folders[m.Key] = m.Dir
		if !filepath.IsAbs(m.Dir) {
			r.folders[m.Key] = filepath.Join(root, m.Dir)
		}
	}
	given := map[string]expression{}
	for _, body := range r.parse(root, "terraform.tfvars", ".auto.tfvars") {
		for name, value := range argumentsOf(body, &scope{module: &module{}}) {
			given[name] = value
		}
	}
	r.read("", given)
	return r.blocks
}

// parse returns the files of a folder that have one of the suffixes, in either syntax.
func (r *moduleReader) parse(folder string, suffixes ...string) (bodies []hcl.Body) {
	entries, _ := os.ReadDir(folder) // what cannot be read has nothing to check
	for _, entry := range entries {
		name, inJSON := strings.CutSuffix(entry.Name(), ".json")
		if strings.HasPrefix(name, ".") || !slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			continue
		}
		parse := r.parser.ParseHCLFile
		if inJSON {
			parse = r.parser.ParseJSONFile
		}
		if file, diags := parse(filepath.Join(folder, entry.Name())); !diags.HasErrors() {
			bodies = append(bodies, file.Body)
		}
	}
	return bodies
}

func (r *moduleReader) read(key string, given map[string]expression) *module {
	m := &module{map[string][]expression{}, map[string][]expression{}, map[string][]expression{}, map[string]*module{}}
	folder, installed := r.folders[key]
	if !installed {
		return m
	}
	for _, body := range r.parse(folder, ".tf", ".tofu") {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
			{Type: "resource", LabelNames: []string{"type", "name"}}, {Type: "module", LabelNames: []string{"name"}},
			{Type: "variable", LabelNames: []string{"name"}}, {Type: "output", LabelNames: []string{"name"}}, {Type: "locals"},
		}})
		for _, b := range content.Blocks {
			r.add(m, key, b, given)
		}
	}
	return m
}

func (r *moduleReader) add(m *module, key string, b *hcl.Block, given map[string]expression) {
	within := &scope{module: m}
	arguments := argumentsOf(b.Body, within)
	if each, repeated := arguments["for_each"]; repeated {
		within.loops = map[string]expression{"each": {each.Expression, &scope{module: m}}}
	}
	switch b.Type {
	case "locals":
		for name, value := range arguments {
			m.locals[name] = append(m.locals[name], value)
		}
	case "variable":
		value, found := given[b.Labels[0]]
		if !found {
			value, found = arguments["default"]
		}
		if found {
			m.variables[b.Labels[0]] = []expression{value}
		}
	case "output":
		if value, found := arguments["value"]; found {
			m.outputs[b.Labels[0]] = []expression{value}
		}
	case "module":
		m.children[b.Labels[0]] = r.read(strings.TrimPrefix(key+"."+b.Labels[0], "."), arguments)
	case "resource":
		if strings.HasPrefix(b.Labels[0], typeName+"_") {
			r.blocks = append(r.blocks, block{b.Labels[0], arguments})
		}
	}
}

func argumentsOf(body hcl.Body, within *scope) map[string]expression {
	attributes, _ := body.JustAttributes() // it complains of nested blocks, and still gives the attributes
	arguments := map[string]expression{}
	for name, attribute := range attributes {
		arguments[name] = expression{attribute.Expr, within}
	}
	return arguments
}
