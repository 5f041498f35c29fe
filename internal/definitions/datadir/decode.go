package datadir

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// decode fills out from the value of a field that was written on the given line.
func (d *decoder) decode(n *yaml.Node, line int, field string, out reflect.Value) {
	d.lines[field] = line
	n = d.open(n, line, field)
	if n == nil {
		return
	}
	if field == "selector" && isBlank(n) {
		d.refuse(line, field, "has nothing under it; indent its labels, or write {} to match every machine")
	}
	if field == "bootstrap" && isBlank(n) {
		d.warn(line, field, "is blank, so its machines join no bootstrap; name one, or remove the line")
	}
	if isNull(n) && field != "" && !strings.HasSuffix(field, "]") {
		return
	}
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	if kind, remedy := shapeOf(out.Kind()); n.Kind != kind || isNull(n) {
		if n.Kind == yaml.SequenceNode && (field == "selector" || strings.HasPrefix(field, "selector.")) {
			remedy = groups.ManyMachines
		} else if d.isJSON {
			remedy, _, _ = strings.Cut(remedy, yamlOnly)
		}
		d.refuse(line, field, fmt.Sprintf("is %s; %s", describe(n), remedy))
		return
	}
	switch {
	case out.Type() == reflect.TypeFor[groups.Metadata]():
		out.Set(reflect.ValueOf(groups.Metadata(d.metadataObject(n, field))))
	case out.Kind() == reflect.Struct:
		d.decodeStruct(n, field, out)
	case out.Kind() == reflect.Map:
		d.decodeMap(n, field, out)
	case out.Kind() == reflect.Slice:
		items := slices.DeleteFunc(slices.Clone(n.Content), d.leavesOut)
		out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
		for i, item := range items {
			d.decode(item, item.Line, fmt.Sprintf("%s[%d]", field, i), out.Index(i))
		}
	default:
		if message := setScalar(n, out); message != "" {
			d.refuse(line, field, message)
		}
	}
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}

// open follows an alias, and fills in a row. It returns nil after a fault, such as an unsupported tag like !vault.
func (d *decoder) open(n *yaml.Node, line int, field string) *yaml.Node {
	n = target(n)
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.ShortTag()) {
		d.refuse(line, field, "has a YAML tag, which is not read; remove it, or put quotes round text that begins with !")
		return nil
	}
	return d.fill(n, line, field)
}

// yamlOnly begins the part of a remedy that does not apply to JSON.
const yamlOnly = "; in YAML, "

func shapeOf(kind reflect.Kind) (yaml.Kind, string) {
	switch kind {
	case reflect.Struct, reflect.Map:
		return yaml.MappingNode, "write keys and values here" + yamlOnly + "put a space after each colon"
	case reflect.Slice:
		return yaml.SequenceNode, "write a list here, like [one, two]"
	case reflect.Int:
		return yaml.ScalarNode, "write a whole number here"
	case reflect.Bool:
		return yaml.ScalarNode, "write true or false here"
	}
	return yaml.ScalarNode, "write text here" + yamlOnly + `put it in quotes if it begins with { or [ or has ": " in it`
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "keys and values"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return "a single value"
}

// setScalar stores text as it was written, whatever type YAML would give it. It returns a fault's message, or "".
func setScalar(n *yaml.Node, out reflect.Value) string {
	switch out.Kind() {
	case reflect.Int:
		number, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(n.Value), ".0"), 10, 32)
		if err != nil {
			return "is not a whole number, or is too large; write one like 3"
		}
		out.SetInt(number)
	case reflect.Bool:
		switch strings.ToLower(n.Value) {
		case "true", "yes", "on":
			out.SetBool(true)
		case "false", "no", "off":
		default:
			return "is neither true nor false; write one of those"
		}
	default:
		if out.Type() == reflect.TypeFor[assets.Mode]() && n.ShortTag() == "!!int" && !strings.HasPrefix(n.Value, "0") {
			return bareMode(n.Value)
		}
		out.SetString(n.Value)
	}
	return ""
}

// bareMode refuses a number that chmod reads as octal and Ignition as decimal.
func bareMode(text string) string {
	const message = "is a bare number, which could be octal or decimal; write it in octal and in quotes"
	octal, octalErr := strconv.ParseUint(text, 8, 12)
	decimal, decimalErr := strconv.ParseUint(text, 10, 9)
	switch {
	case octalErr == nil && decimalErr == nil:
		return fmt.Sprintf(`%s: "%04o", or "%04o" if it was decimal, as in Ignition`, message, octal, decimal)
	case octalErr == nil:
		return fmt.Sprintf(`%s: "%04o"`, message, octal)
	case decimalErr == nil:
		return fmt.Sprintf(`%s: "%04o"`, message, decimal)
	}
	return message + `, like "0644"`
}

// pair is a key and its value.
type pair struct {
	key   string
	line  int
	value *yaml.Node
	// earlier is the line on which the same key was written before, or zero.
	earlier int
}

// pairs lists a mapping's own keys, and then those that it merges with <<.
// Two keys are duplicates if fold returns the same for both.
func (d *decoder) pairs(n *yaml.Node, field string, fold func(string) string) []pair {
	var all []pair
	var merged []*yaml.Node
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		line, key, value := n.Content[i].Line, target(n.Content[i]), n.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.fault(line, field, "has a key that is not text; put quotes round text that begins with { or [")
		case key.ShortTag() != "!!merge":
			all = append(all, pair{key.Value, line, value, seen[fold(key.Value)]})
			seen[fold(key.Value)] = line
		case target(value).Kind == yaml.SequenceNode:
			merged = append(merged, target(value).Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		if target(from).Kind != yaml.MappingNode {
			d.fault(from.Line, field, "merges something other than keys and values; give << an alias of those")
			continue
		}
		for _, p := range d.pairs(target(from), field, fold) {
			if seen[fold(p.key)] == 0 || p.earlier != 0 {
				all = append(all, p)
				seen[fold(p.key)] = p.line
			}
		}
	}
	return all
}

func exactly(key string) string { return key }

// repeated reports whether the key is a duplicate, and adds a fault if so.
func (d *decoder) repeated(p pair, field string) bool {
	if p.earlier != 0 {
		d.fault(p.line, field, fmt.Sprintf("is given twice, here and on line %d; keep one", p.earlier))
	}
	return p.earlier != 0
}

// fieldsOf returns a struct's fields and their JSON names, with those of the
// structs that it embeds.
func fieldsOf(v reflect.Value) (names []string, values []reflect.Value) {
	for f, value := range v.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.Anonymous && name == "" {
			innerNames, innerValues := fieldsOf(value)
			names, values = append(names, innerNames...), append(values, innerValues...)
		} else if name != "" && name != "-" {
			names, values = append(names, name), append(values, value)
		}
	}
	return names, values
}

func (d *decoder) decodeStruct(n *yaml.Node, field string, out reflect.Value) {
	names, values := fieldsOf(out)
	for _, p := range d.pairs(n, field, strings.ToLower) {
		name := strings.ToLower(p.key)
		switch i := slices.Index(names, name); {
		case d.ref.Kind == definitions.KindProfile && field == "boot" && name == "cmdline":
			d.warn(p.line, "boot.cmdline", "was retired by Matchbox, and has no effect; "+
				"move its arguments to boot.args, as a list of key=value")
		case field == "" && d.row != nil && slices.Contains(forEachKeys, name):
		case i < 0 && field == "" && d.aliased(p.value) && spelling.Nearest(p.key, names) == "": // it only holds anchors
		case i < 0:
			d.unknownKey(p, field, names)
		case d.repeated(p, below(field, name)):
		case name == "content" || name == "id" || !d.leavesOut(p.value):
			d.decode(p.value, p.line, below(field, name), values[i])
		}
	}
}

// aliased reports whether an alias uses the value, or anything in it.
func (d *decoder) aliased(n *yaml.Node) bool {
	return d.anchors[n] || slices.ContainsFunc(n.Content, d.aliased)
}

// findAnchors notes the values that aliases use.
func (d *decoder) findAnchors(n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		d.anchors[n.Alias] = true
	}
	for _, child := range n.Content {
		d.findAnchors(child)
	}
}

func (d *decoder) decodeMap(n *yaml.Node, field string, out reflect.Value) {
	out.Set(reflect.MakeMap(out.Type()))
	for _, p := range d.pairs(n, field, exactly) {
		value := reflect.New(out.Type().Elem()).Elem()
		switch {
		case d.secret && !hasFieldOf(target(p.value), value):
			d.fault(p.line, field, "has an entry with no contents; "+
				"give it content or content_base64, or indent the line if it is part of a file")
		case !d.repeated(p, below(field, p.key)):
			d.asVariable(field, p.key, func() { d.decode(p.value, p.line, below(field, p.key), value) })
			out.SetMapIndex(reflect.ValueOf(p.key), value)
		}
	}
}

// hasFieldOf distinguishes an entry of a tree, whose key is a file's name, from a
// misindented line of contents, whose key may be a secret.
func hasFieldOf(n *yaml.Node, entry reflect.Value) bool {
	names, _ := fieldsOf(entry)
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if key := n.Content[i].Value; key == "<<" || spelling.Nearest(key, names) != "" {
			return true
		}
	}
	return false
}
