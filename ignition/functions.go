package ignition

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

const (
	functionNames = "quote, toJson, toYaml, indent, nindent, b64enc, default, " +
		"include, image, pilotlight_url and boot_commands"
	maxIndent = 256
)

var errNoValue = errors.New("has no value; add it to the group's metadata, or pipe it to default")

// pureFunctions read nothing but their arguments. No function may read the
// host's files or environment: a template's output is served to anyone.
var pureFunctions = template.FuncMap{
	"quote":   func(value any) (string, error) { return toJSON(printed(value)) },
	"toJson":  toJSON,
	"toYaml":  toYAML,
	"indent":  indent,
	"b64enc":  func(value any) string { return base64.StdEncoding.EncodeToString([]byte(printed(value))) },
	"default": orDefault,
	"nindent": func(by int, value any) (string, error) {
		text, err := indent(by, value)
		return "\n" + text, err
	},
	printFunction: printed,
	foundFunction: func(value any) (any, error) {
		if value == nil {
			return nil, errNoValue
		}
		return value, nil
	},
	optionalFunction: func(value any, keys ...string) any {
		for _, key := range keys {
			value, _ = element(value, key)
		}
		return value
	},
}

// functions are those that depend on the run. Go's own comparisons and index are
// replaced by ones that know our numbers and compare a stand-in's real value.
func (x *run) functions(t *template.Template, nesting int) template.FuncMap {
	order := func(accept func(int) bool) func(a, b any) (bool, error) {
		return func(a, b any) (bool, error) {
			c, err := x.compare(a, b)
			return accept(c), err
		}
	}
	return template.FuncMap{
		"include": func(name string, data any) (string, error) {
			defer x.ascend(nesting)
			if err := x.descend(nesting); err != nil {
				return "", err
			}
			return x.include(t, name, data)
		},
		"pilotlight_url": func() string { return x.req.Server.BootURL },
		"image": func(name string) (string, error) {
			image, found := x.req.Plan.Profile.Images[x.standIns.restore(name)]
			if !found {
				return "", fmt.Errorf("profile %q has no image %q; add it to its images", x.req.Plan.Profile.ID, name)
			}
			return x.req.Server.BootURL + image.Path(), nil
		},
		"boot_commands": func() (string, error) {
			if x.req.BootCommands == "" {
				return "", errors.New("works only in a template of ipxe/, for a profile that has boot.kernel")
			}
			return x.req.BootCommands, nil
		},
		"index": x.index,
		"eq":    x.equal,
		"ne": func(a, b any) (bool, error) {
			same, err := x.equal(a, b)
			return !same, err
		},
		"lt": order(func(c int) bool { return c < 0 }),
		"le": order(func(c int) bool { return c <= 0 }),
		"gt": order(func(c int) bool { return c > 0 }),
		"ge": order(func(c int) bool { return c >= 0 }),
	}
}

func (x *run) restored(value any) any {
	if text, ok := value.(string); ok {
		x.steps += len(text) / bytesToAStep // it is about to be compared, or looked up
		return x.standIns.restore(text)
	}
	return value
}

func (x *run) equal(a, b any, more ...any) (bool, error) {
	for _, other := range append([]any{b}, more...) {
		_, isBool := a.(bool)
		_, alsoBool := other.(bool)
		if a == nil || other == nil || isBool && alsoBool {
			if a == other {
				return true, nil
			}
		} else if c, err := x.compare(a, other); err != nil || c == 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func (x *run) compare(a, b any) (int, error) {
	a, b = x.restored(a), x.restored(b)
	if m, n := numeric(a), numeric(b); m != nil && n != nil {
		return m.Cmp(n), nil
	}
	first, isText := a.(string)
	second, alsoText := b.(string)
	if !isText || !alsoText {
		first, _ = toJSON(a)
		second, _ = toJSON(b)
		return 0, fmt.Errorf("cannot compare %.40s with %.40s; both must be text, or both numbers", first, second)
	}
	return cmp.Compare(first, second), nil
}

func (x *run) index(value any, keys ...any) (any, error) {
	for _, key := range keys {
		var err error
		if value, err = element(value, x.restored(key)); err != nil {
			return nil, err
		}
	}
	return value, nil
}

func element(from, key any) (any, error) {
	name, named := key.(string)
	place := -1
	if n := numeric(key); n != nil && n.IsInt() {
		i, _ := n.Int64()
		place = int(i)
	}
	switch from := from.(type) {
	case nil:
		return nil, errNoValue
	case map[string]any:
		if named {
			return from[name], nil
		}
	case map[string]string:
		if named {
			return from[name], nil
		}
	case []any:
		if place >= 0 && place < len(from) {
			return from[place], nil
		}
	case string:
		if place >= 0 && place < len(from) {
			return from[place], nil
		}
	}
	return nil, fmt.Errorf("has no element %v; an object's are named in quotes, and a list's are counted from 0", key)
}

// printed is a value as an action prints it.
func printed(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// orDefault keeps false and 0, which are deliberate values.
func orDefault(fallback, value any) any {
	if value == nil || value == "" {
		return fallback
	}
	return value
}

// toJSON gives one line, which is YAML too.
func toJSON(value any) (string, error) {
	var out strings.Builder // which saves a copy of what may be 16 MiB
	err := writeJSON(&out, value)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func toYAML(value any) (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(value), encoder.Close())
	return strings.TrimSuffix(out.String(), "\n"), err
}

func indent(by int, value any) (string, error) {
	text := printed(value)
	switch {
	case by < 0 || by > maxIndent:
		return "", fmt.Errorf("takes from 0 to %d spaces", maxIndent)
	case len(text)+by*strings.Count(text, "\n") > maxOutput:
		return "", errOutput
	}
	pad := strings.Repeat(" ", by)
	return pad + strings.ReplaceAll(text, "\n", "\n"+pad), nil
}
