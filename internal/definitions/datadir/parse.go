package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 64
	// These two count what aliases stand for.
	maxValues       = 500_000
	maxExpandedText = 16 << 20

	// maxSearchedBytes is the size up to which a syntax error's line is searched for.
	maxSearchedBytes = 256 << 10
)

func tooDeep(line int) *problem {
	return &problem{line: line, message: fmt.Sprintf("is nested deeper than the limit of %d levels; flatten it", maxDepth)}
}

func emptyFile() *problem {
	return &problem{message: "is empty; write a definition in it, or remove it"}
}

// parse returns a file's one document, which is within the limits.
func parse(data []byte, isJSON bool) (*yaml.Node, *problem) {
	text, p := cleanText(data)
	if p != nil {
		return nil, p
	}
	var root *yaml.Node
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		p = emptyFile()
	// The YAML library refuses some JSON, such as the escape \/.
	case isJSON, trimmed[0] == '{' && json.Valid([]byte(text)):
		root, p = parseJSON(text)
	default:
		root, p = parseYAML(text)
	}
	if p != nil {
		return nil, p
	}
	return root, (&budget{maxValues, maxExpandedText}).spend(root, 0)
}

// budget is what a document may still expand to.
type budget struct{ values, text int }

// spend also ends an alias that holds itself, by its depth.
func (b *budget) spend(n *yaml.Node, depth int) *problem {
	b.values--
	b.text -= len(n.Value)
	switch {
	case depth > maxDepth:
		return tooDeep(n.Line)
	case b.values < 0 || b.text < 0:
		return &problem{line: n.Line, message: fmt.Sprintf("is past the limit of %d values and %d MiB of text, "+
			"with its aliases expanded; split it, or use fewer aliases", maxValues, maxExpandedText>>20)}
	case n.Kind == yaml.AliasNode:
		p := b.spend(n.Alias, depth)
		if p != nil {
			p.line = n.Line
		}
		return p
	}
	for _, child := range n.Content {
		if p := b.spend(child, depth+1); p != nil {
			return p
		}
	}
	return nil
}

// yamlDocuments returns the first two documents that hold anything.
func yamlDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(roots) < 2; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !isBlank(doc.Content[0]) {
			roots = append(roots, doc.Content[0])
		}
	}
	return roots, nil
}

func parseYAML(text string) (*yaml.Node, *problem) {
	roots, err := yamlDocuments(text)
	switch {
	case err != nil:
		return nil, yamlProblem(text, err)
	case len(roots) == 0:
		return nil, emptyFile()
	case len(roots) > 1:
		return nil, &problem{line: roots[1].Line, message: "begins a second YAML document; give each definition a file of its own"}
	}
	return roots[0], nil
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func yamlProblem(text string, err error) *problem {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	if len(text) <= maxSearchedBytes {
		line = firstBadLine(text)
	}
	cause, remedy := match[2], "check the indentation, and put quotes round text that has punctuation in it"
	lines := strings.Split(text, "\n")
	line = max(1, min(line, len(lines)))
	switch at := lines[line-1]; {
	case strings.Contains(cause, "max depth"):
		return tooDeep(line)
	case strings.Contains(cause, "unknown anchor"): // the only error that quotes the file
		cause, remedy = "an alias has no anchor", "put quotes round text that begins with *"
	case strings.HasPrefix(strings.TrimLeft(at, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case strings.HasPrefix(at, "```"):
		remedy = "remove the Markdown fence"
	case strings.Contains(text, ":\u00a0"): // the library trips only at the key after it
		line, remedy = lineAt(text, strings.Index(text, ":\u00a0")), "put a plain space after the colon, not a no-break space"
	}
	return &problem{line: line, message: fmt.Sprintf("is not valid YAML (%s); %s", cause, remedy)}
}

// firstBadLine finds the shortest beginning of the text that fails as the whole
// does. The library's own line is often just where the enclosing block begins.
func firstBadLine(text string) int {
	lines := strings.SplitAfter(text, "\n")
	failure := func(count int) string {
		// For a block that begins on the first line, the library names another.
		_, err := yamlDocuments("\n" + strings.Join(lines[:count], ""))
		return fmt.Sprint(err)
	}
	whole := failure(len(lines))
	return sort.Search(len(lines), func(count int) bool { return failure(count) == whole })
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// isBlank reports whether nothing at all was written for a value.
func isBlank(n *yaml.Node) bool { return isNull(n) && n.Value == "" }
