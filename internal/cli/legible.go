package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// legible returns an Ignition config as YAML, with each data: URL decoded into the text or config that it contains.
func legible(config json.RawMessage) string {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	root := parseConfig(config)
	if root == nil || encoder.Encode(root) != nil {
		return string(config)
	}
	return out.String()
}

func parseConfig(config []byte) *yaml.Node {
	var document yaml.Node
	if !json.Valid(config) || yaml.Unmarshal(config, &document) != nil {
		return nil
	}
	decodeSources(document.Content[0], "")
	return document.Content[0]
}

// decodeSources rewrites a node in place. The node, or the list that contains it, is the value of the key under.
func decodeSources(n *yaml.Node, under string) {
	n.Style = 0
	if n.Kind != yaml.MappingNode {
		for _, item := range n.Content {
			decodeSources(item, under)
		}
		return
	}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		key.Style = 0
		if key.Value == "contents" && isBuiltIn(n) {
			n.Content[i+1] = inline([]byte("(added by Pilotlight; --json shows it)"), false)
			continue
		}
		decodeSources(value, key.Value)
		if key.Value != "source" || !strings.HasPrefix(value.Value, "data:") {
			continue
		}
		if url, err := dataurl.DecodeString(value.Value); err == nil {
			key.Value = "inline"
			n.Content[i+1] = inline(url.Data, under == "merge" || under == "append" || under == "replace")
		}
	}
}

// isBuiltIn reports whether a file or a unit is one that Pilotlight adds to every node.
func isBuiltIn(entry *yaml.Node) bool {
	return slices.ContainsFunc(entry.Content, func(n *yaml.Node) bool {
		return strings.HasPrefix(n.Value, assets.NodeDir+"/bin/") || strings.HasPrefix(n.Value, "pilotlight-")
	})
}

func inline(data []byte, isConfig bool) *yaml.Node {
	if isConfig {
		if child := parseConfig(data); child != nil {
			return child
		}
	}
	text := string(data)
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		text = fmt.Sprintf("(%d bytes, binary)", len(data))
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
