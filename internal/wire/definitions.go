// Package wire has the bodies of the API's requests and replies, which the server and its clients share.
package wire

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// Collection returns the route of a kind's objects, below /api/v1.
func Collection(kind definitions.Kind) string {
	if kind.IsTemplate() {
		return "/templates/" + string(kind)
	}
	return "/" + kind.Folder()
}

// YAML writes a value as an operator would, with its JSON's names and order.
func YAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	unstyle(&root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(&root)
	return out.Bytes(), err
}

func unstyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		unstyle(child)
	}
}
