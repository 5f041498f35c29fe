package provider

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// Terraform does not tell a provider which attributes it dropped from a nested entry, or what a
// resource depends on. So the provider reads the configuration's files, which it can because it runs
// in the root module's folder. It ignores a file that cannot be parsed, which Terraform reports.

// module is one call of one folder.
type module struct {
	locals, variables, outputs map[string][]expression
	children                   map[string]*module
	// after is what all its resources depend on, through its call and the calls above that.
	after []expression
}

// block is a resource block of one of this provider's types.
type block struct {
	resourceType string
	arguments    map[string]expression
	// names matches each name that it may give a resource.
	names *regexp.Regexp
	// after is its own depends_on, and its module's after.
	after []expression
}

// blocksOf returns the blocks that a resource may come from. An unknown name is empty.
// If some blocks have the name as a literal, those that might only compute it are left out.
func (s *session) blocksOf(ref definitions.Ref) []block {
	var exact, possible []block
	for _, b := range s.blocks() {
		switch {
		case b.resourceType != typeName+"_"+string(ref.Kind):
		case ref.ID != "" && b.arguments["name"].text() == ref.ID:
			exact = append(exact, b)
		case ref.ID == "" || b.names.MatchString(ref.ID):
			possible = append(possible, b)
		}
	}
	if exact != nil {
		return exact
	}
	return possible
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
	dataDir := cmp.Or(os.Getenv("TF_DATA_DIR"), filepath.Join(root, ".terraform"))
	manifest, _ := os.ReadFile(filepath.Join(dataDir, "modules", "modules.json"))
	_ = json.Unmarshal(manifest, &installed) // there is none if no module is called
	for _, m := range installed.Modules {
		r.folders[m.Key] = m.Dir
		if !filepath.IsAbs(m.Dir) {
			r.folders[m.Key] = filepath.Join(root, m.Dir)
		}
	}
	given := map[string]expression{}
	for _, body := range r.parse(root, "terraform.tfvars", ".auto.tfvars") {
		maps.Copy(given, argumentsOf(body, &scope{module: &module{}}))
	}
	r.read("", given, nil)
	for i, b := range r.blocks {
		r.blocks[i].names = regexp.MustCompile("^" + b.arguments["name"].pattern() + "$")
	}
	return r.blocks
}

// parse returns the files of a folder that have one of the suffixes, in either syntax.
func (r *moduleReader) parse(folder string, suffixes ...string) (bodies []hcl.Body) {
	entries, _ := os.ReadDir(folder) // what cannot be read has nothing to check
	for _, entry := range entries {
		name, inJSON := strings.CutSuffix(entry.Name(), ".json")
		endsName := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
		if strings.HasPrefix(name, ".") || !slices.ContainsFunc(suffixes, endsName) {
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

func (r *moduleReader) read(key string, given map[string]expression, after []expression) *module {
	m := &module{locals: map[string][]expression{}, variables: map[string][]expression{},
		outputs: map[string][]expression{}, children: map[string]*module{}, after: after}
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
		if key == "" { // a flag or the environment may give it another value
			m.variables[b.Labels[0]] = append(m.variables[b.Labels[0]], opaque)
		}
	case "output":
		if value, found := arguments["value"]; found {
			m.outputs[b.Labels[0]] = []expression{value}
		}
	case "module":
		after := append([]expression{arguments["depends_on"], arguments["count"], arguments["for_each"]}, m.after...)
		m.children[b.Labels[0]] = r.read(strings.TrimPrefix(key+"."+b.Labels[0], "."), arguments, after)
	case "resource":
		if strings.HasPrefix(b.Labels[0], typeName+"_") {
			after := append([]expression{arguments["depends_on"]}, m.after...)
			r.blocks = append(r.blocks, block{resourceType: b.Labels[0], arguments: arguments, after: after})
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
