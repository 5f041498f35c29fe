package ignition

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/groups"
)

var (
	// plainValue matches text that means the same wherever YAML has it.
	plainValue = regexp.MustCompile(`^([A-Za-z0-9]([A-Za-z0-9._:/@+=&%-]*[A-Za-z0-9._/@+=&%-])?)?$`)
	// queryRead finds the labels that a template reads by name.
	queryRead = regexp.MustCompile(`\.query\.(\w+)`)
)

// executeYAML runs a template whose output is YAML, and refuses a query whose
// values would not arrive whole. It runs the template again with a harmless word
// for each doubtful value: the two documents may differ in that word only.
func executeYAML(t *template.Template, g *groups.Group, r request) ([]byte, []Fault) {
	out, faults := execute(t, g, r)
	if faults != nil {
		return nil, faults
	}
	tame := request{query: maps.Clone(r.query)}
	var pairs []string
	word := func(value string) string {
		if plainValue.MatchString(value) && !strings.EqualFold(value, "null") {
			return value
		}
		pairs = append(pairs, fmt.Sprintf("pilotlight%dvalue", len(pairs)), value)
		return pairs[len(pairs)-2]
	}
	tame.raw = word(r.raw)
	for key, value := range r.query {
		tame.query[key] = word(value)
	}
	if pairs == nil {
		return out, nil
	}
	expected, faults := execute(t, g, tame)
	if faults == nil && bytes.Equal(out, expected) {
		return out, nil
	}
	var got, want yaml.Node
	if faults != nil || yaml.Unmarshal(out, &got) != nil || yaml.Unmarshal(expected, &want) != nil ||
		!sameShape(&got, &want, strings.NewReplacer(pairs...), false) {
		return nil, faultf("a value in the query would change the config's structure; quote it in the template, or send a plainer one")
	}
	return out, nil
}

// sameShape compares two documents. Where words counts, as it does among kernel
// arguments, a value may not add one.
func sameShape(got, want *yaml.Node, restore *strings.Replacer, words bool) bool {
	if got.Kind != want.Kind || got.Anchor != want.Anchor || len(got.Content) != len(want.Content) ||
		(got.Tag == "!!null") != (want.Tag == "!!null") {
		return false
	}
	if restored := restore.Replace(want.Value); restored != want.Value {
		return got.Value == restored && (!words || len(strings.Fields(got.Value)) == len(strings.Fields(want.Value)))
	}
	for i := range got.Content {
		arguments := want.Kind == yaml.MappingNode && i%2 == 1 && want.Content[i-1].Value == "kernel_arguments"
		if !sameShape(got.Content[i], want.Content[i], restore, words || arguments) {
			return false
		}
	}
	return true
}

// trialQuery makes up a query for checking a template before any machine has
// asked. It reports whether the template reads anything that had to be made up.
func trialQuery(text string, g *groups.Group) (labels groups.Labels, madeUp bool) {
	labels = g.Labels()
	if labels.MAC() == "" {
		labels = labels.WithMAC("02:00:00:00:00:01")
	}
	for _, match := range queryRead.FindAllStringSubmatch(text, -1) {
		if _, known := labels[match[1]]; !known {
			labels[match[1]], madeUp = "x", true
		}
	}
	return labels, madeUp
}
