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

// parseJSON returns JSON as YAML nodes with line numbers, so that one decoder serves both formats.
func parseJSON(text string) (*yaml.Node, *problem) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		line := lineAt(text, int(syntax.Offset)-1)
		if strings.Contains(syntax.Error(), "max depth") {
			return nil, tooDeep(line)
		}
		cause := quotedCharacter.ReplaceAllString(syntax.Error(), "a wrong character") // it may be part of a secret
		return nil, problemf(line, "is not valid JSON (%s); check the quotes, commas and brackets: "+
			"JSON has no comments, and no comma after a last item", cause)
	}
	r := jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	r.UseNumber()
	return r.value()
}

type jsonReader struct {
	*json.Decoder
	text   string
	line   int // the line at offset
	offset int64
}

// value reads the next value. It returns nil at the end of a list or an object.
func (r *jsonReader) value() (*yaml.Node, *problem) {
	token, err := r.Token()
	if err != nil {
		return nil, problemf(r.line, "is not valid JSON; check the quotes, commas and brackets")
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
