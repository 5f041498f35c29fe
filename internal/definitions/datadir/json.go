package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var quotedCharacter = regexp.MustCompile(`^invalid character '(?:\\.[^']*|[^\\])'`)

// parseJSON gives JSON the shape of YAML, so that one decoder serves both.
func parseJSON(text string) (*yaml.Node, *problem) {
	if syntax, failed := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); failed {
		line := lineAt(text, int(syntax.Offset)-1)
		if strings.Contains(syntax.Error(), "max depth") {
			return nil, tooDeep(line)
		}
		cause := quotedCharacter.ReplaceAllString(syntax.Error(), "a wrong character")
		return nil, &problem{line: line, message: fmt.Sprintf("is not valid JSON (%s); check the quotes, commas and brackets: "+
			"JSON has no comments, and no comma after a last item", cause)}
	}
	r := jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	r.UseNumber()
	return r.value()
}

type jsonReader struct {
	*json.Decoder
	text string
	// line is the line at offset.
	line   int
	offset int64
}

// value returns nil at the end of a list or an object.
func (r *jsonReader) value() (*yaml.Node, *problem) {
	token, err := r.Token()
	if err != nil {
		return nil, &problem{line: r.line, message: "is not valid JSON; check the quotes, commas and brackets"}
	}
	r.line += strings.Count(r.text[r.offset:r.InputOffset()], "\n")
	r.offset = r.InputOffset()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token {
	case json.Delim('}'), json.Delim(']'):
		return nil, nil
	case json.Delim('{'):
		n.Kind = yaml.MappingNode
	case json.Delim('['):
		n.Kind = yaml.SequenceNode
	case nil:
		n.Value = "null"
		return n, nil
	default:
		if _, quoted := token.(string); quoted {
			n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
		}
		n.Value = fmt.Sprint(token)
		return n, nil
	}
	for {
		child, p := r.value()
		if child == nil || p != nil {
			return n, p
		}
		n.Content = append(n.Content, child)
	}
}
