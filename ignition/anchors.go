package ignition

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"github.com/coreos/vcontext/report"
	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// Butane follows YAML's merges, but its check for unused keys does not. So it reports each << and each key
// that is there only to hold an anchor, and misses a typo in what is merged.

// parseYAML returns an empty node for invalid YAML, which Butane then reports.
func parseYAML(source []byte) *yaml.Node {
	var root yaml.Node
	_ = yaml.Unmarshal(source, &root)
	return &root
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// eachNode does not follow aliases.
func eachNode(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		eachNode(child, visit)
	}
}

func eachKey(root *yaml.Node, visit func(key, value *yaml.Node)) {
	eachNode(root, func(n *yaml.Node) {
		for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
			visit(n.Content[i], n.Content[i+1])
		}
	})
}

const maxExpandedValues = 500_000

var anchorName = regexp.MustCompile(`&[\w-]`)

// checkAliases refuses a config whose aliases would expand to more than a template may give.
func checkAliases(source []byte) []Fault {
	if bytes.IndexByte(source, '*') < 0 || !anchorName.Match(source) {
		return nil
	}
	values, size := 0, 0
	for next := []*yaml.Node{parseYAML(source)}; len(next) > 0; {
		n := target(next[len(next)-1])
		next = append(next[:len(next)-1], n.Content...)
		values, size = values+len(n.Content), size+len(n.Value)
		if values > maxExpandedValues || size > maxOutput {
			return faultf("is past the limit of 500,000 values or %d MiB once its aliases are expanded; "+
				"put large files in a bundle", maxOutput>>20)
		}
	}
	return nil
}

// anchorHolders returns the top-level keys that are no field or typo of one, and have an anchor that is used.
func anchorHolders(root *yaml.Node) (keys []string) {
	used, fields := map[*yaml.Node]bool{}, slices.Sorted(maps.Keys(fieldsOf(newestButane)))
	eachNode(root, func(n *yaml.Node) { used[n.Alias] = true })
	for _, top := range root.Content {
		for i := 0; i+1 < len(top.Content); i += 2 {
			key, holds := top.Content[i].Value, false
			eachNode(top.Content[i+1], func(n *yaml.Node) { holds = holds || used[n] })
			if holds && spelling.Nearest(key, fields) == "" {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// withMerges corrects the unused keys in a report. check must return Butane's report on another source.
func withMerges(source []byte, r report.Report, check func([]byte) report.Report) report.Report {
	if !slices.ContainsFunc(r.Entries, isUnusedKey) || !bytes.ContainsAny(source, "*<") {
		return r
	}
	root := parseYAML(source)
	var merged map[string]any
	if root.Decode(&merged) != nil {
		return r
	}
	for _, key := range anchorHolders(root) {
		delete(merged, key)
	}
	plain, _ := yaml.Marshal(merged) // it came from YAML
	markers := map[string]report.Entry{}
	for _, e := range r.Entries {
		markers[e.Context.String()] = e
	}
	r.Entries = slices.DeleteFunc(r.Entries, isUnusedKey)
	for _, e := range check(plain).Entries {
		if isUnusedKey(e) {
			e.Marker = markers[e.Context.String()].Marker // a merged key has no line of its own
			r.Entries = append(r.Entries, e)
		}
	}
	return r
}
