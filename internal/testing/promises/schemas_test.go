package promises_test

import (
	"bytes"
	"encoding/json"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// shape is a JSON Schema.
type shape struct {
	Schema      string            `json:"$schema,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        any               `json:"type,omitempty"` // one name, or several
	Enum        []string          `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Minimum     int               `json:"minimum,omitempty"`
	Items       *shape            `json:"items,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Properties  map[string]*shape `json:"properties,omitempty"`
	Others      any               `json:"additionalProperties,omitempty"` // a shape, or false
}

// kind makes a schema from a type, with the manual's words for each field.
type kind struct {
	t        *testing.T
	name     string
	meanings map[string]string
	facts    *[]string
}

func meanings(section string) map[string]string {
	found, links := map[string]string{}, regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\| (.*) \\|$").FindAllStringSubmatch(section, -1) {
		for _, name := range regexp.MustCompile("`(?:boot\\.)?(\\w+)`").FindAllStringSubmatch(row[1], -1) {
			if found[name[1]] == "" || row[1] == name[0] {
				found[name[1]] = links.ReplaceAllString(row[2], "$1")
			}
		}
	}
	return found
}

func (k kind) shapeOf(t reflect.Type, path string) *shape {
	s := &shape{Type: "string"}
	switch t.Kind() {
	case reflect.Bool:
		s.Type = "boolean"
	case reflect.Int:
		s.Type, s.Minimum = "integer", 1
	case reflect.Slice:
		s.Type, s.Items = "array", k.shapeOf(t.Elem(), path+"[]")
	case reflect.Map:
		if s.Type = "object"; t.Elem().Kind() != reflect.Interface {
			s.Others = k.shapeOf(t.Elem(), path+"{}")
		}
	case reflect.Struct:
		s.Type, s.Others, s.Properties = "object", false, map[string]*shape{}
		k.addFields(s, t, path)
	}
	switch {
	case t == reflect.TypeFor[groups.Release]():
		s.Enum = []string{string(groups.ReleaseOnce), string(groups.ReleaseApproved), string(groups.ReleaseAlways), string(groups.ReleaseTPM)}
	case t == reflect.TypeFor[lifecycle.Runs]():
		s.Enum = []string{string(lifecycle.RunsOnce), string(lifecycle.RunsEach)}
	case t == reflect.TypeFor[profiles.DiskBoot]():
		s.Enum = []string{string(profiles.DiskExit), string(profiles.DiskSanboot), string(profiles.DiskNoOffer)}
	case t == reflect.TypeFor[profiles.OS]():
		s.Enum = []string{string(profiles.Flatcar), string(profiles.FedoraCoreOS)}
	case t == reflect.TypeFor[hardware.Pick]():
		s.Enum = []string{string(hardware.Smallest), string(hardware.Largest)}
	case t == reflect.TypeFor[assets.Cipher]():
		s.Enum = []string{string(assets.Age)}
	case t == reflect.TypeFor[assets.Mode]():
		s.Pattern = "^(0o)?[0-7]{3,5}$"
	case strings.HasSuffix(path, ".owner") || strings.HasSuffix(path, "].group") || path == ".selector{}" ||
		strings.HasSuffix(path, ".serial"):
		s.Type = []string{"string", "number", "boolean"} // each is read as it is written
	}
	*k.facts = append(*k.facts, k.name+path+" "+strings.TrimPrefix(t.Kind().String(), "ptr"))
	for _, value := range s.Enum {
		*k.facts = append(*k.facts, k.name+path+" may be "+value)
	}
	return s
}

func (k kind) addFields(s *shape, t reflect.Type, path string) {
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous {
			continue
		}
		if field.Type.Kind() == reflect.Pointer {
			field.Type = field.Type.Elem()
		}
		s.Properties[name] = k.shapeOf(field.Type, path+"."+name)
		if s.Properties[name].Description = k.meanings[name]; k.meanings[name] == "" {
			k.t.Errorf("docs/definitions.md has no row for a %s's %s", k.name, name)
		}
		if options == "" && name != "profile" { // a group may be for its metadata alone
			s.Required = append(s.Required, name)
		}
	}
}

func validate(compiled *jsonschema.Schema, text string) error {
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	data, _ := json.Marshal(value)
	value, _ = jsonschema.UnmarshalJSON(bytes.NewReader(data))
	return compiled.Validate(value)
}

func TestSchemasHaveEveryFieldAndAcceptTheExamples(t *testing.T) {
	sections := strings.Split(st.Read(t, promises.Root("docs/definitions.md")), "\n## ")
	section := func(title string) string {
		return sections[slices.IndexFunc(sections, func(s string) bool { return strings.HasPrefix(s, title+"\n") })]
	}
	shared := st.Read(t, promises.Root("docs/installing.md")) + st.Read(t, promises.Root("docs/sheets.md"))
	var facts []string
	for title, of := range map[string]reflect.Type{
		"Group": reflect.TypeFor[groups.Group](), "Profile": reflect.TypeFor[profiles.Profile](),
		"Bundle": reflect.TypeFor[assets.Bundle](), "Bootstrap": reflect.TypeFor[lifecycle.Bootstrap](),
		"BMC": reflect.TypeFor[bmc.BMC](), "Subnet": reflect.TypeFor[addressing.Subnet](),
	} {
		k := kind{t, strings.ToLower(title), meanings(shared), &facts}
		maps.Copy(k.meanings, meanings(section(title)))
		k.meanings["id"] = "The file's name, without its extension. It may be left out, except under for_each."
		s := k.shapeOf(of, "")
		for name, types := range map[string]any{"for_each": []string{"string", "array"}, "where": "object", "worksheet": "string"} {
			s.Properties[name] = &shape{Type: types, Description: k.meanings[name]}
			facts = append(facts, k.name+"."+name)
		}
		s.Schema, s.Title = "http://json-schema.org/draft-07/schema#", "A Pilotlight "+k.name
		text, _ := json.MarshalIndent(s, "", "  ")
		promises.Generate(t, "docs/schemas/"+k.name+".json", string(text)+"\n")

		compiled, err := jsonschema.NewCompiler().Compile(promises.Root("docs/schemas", k.name+".json"))
		st.Must(t, err)
		examples, _ := filepath.Glob(promises.Root("examples/*", k.name+"s/*.yaml"))
		for _, file := range examples {
			if err := validate(compiled, st.Read(t, file)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
		if len(examples) == 0 || validate(compiled, "{members: 1, misspelt: 1}") == nil {
			t.Errorf("no %s was tried, or a field that is none is accepted", k.name)
		}
	}
	promises.Keep(t, "definitions", facts)
}
