package datadir

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

func (d *decoder) metadataObject(n *yaml.Node, field string) map[string]any {
	object := make(map[string]any, len(n.Content)/2)
	for _, p := range d.pairs(n, field, exactly) {
		if name := below(field, p.key); !d.repeated(p, name) {
			d.asVariable(field, p.key, func() { object[p.key] = d.metadataValue(p.value, p.line, name) })
		}
	}
	return object
}

// metadataValue returns a value that a template prints exactly as it was written. A value that only
// YAML reads as a number or a date, such as 007 or 0x1f, stays text.
func (d *decoder) metadataValue(n *yaml.Node, line int, field string) any {
	n = d.open(n, line, field)
	switch {
	case n == nil:
		return ""
	case n.Kind == yaml.MappingNode:
		return d.metadataObject(n, field)
	case n.Kind == yaml.SequenceNode:
		items := slices.DeleteFunc(slices.Clone(n.Content), d.leavesOut)
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = d.metadataValue(item, item.Line, fmt.Sprintf("%s[%d]", field, i))
		}
		return list
	case isNull(n):
		d.warn(line, field, `has no value, so templates print nothing for it; give it one, or write ""`)
		return nil
	case n.ShortTag() == "!!bool":
		return strings.EqualFold(n.Value, "true")
	case (n.Style == 0 || n.ShortTag() != "!!str") && jsonNumber.MatchString(n.Value):
		return json.Number(n.Value)
	}
	return n.Value
}
