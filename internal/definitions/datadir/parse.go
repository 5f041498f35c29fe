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
	// maxValues and maxExpandedText apply to a document with its aliases expanded.
	maxValues       = 500_000
	maxExpandedText = 16 << 20

	// maxSearchedBytes is the size of the largest file that firstBadLine searches.
	maxSearchedBytes = 256 << 10

	isEmpty = "is empty; write a definition in it, or remove it"
)

func tooDeep(line int) *problem {
	return problemf(line, "is nested deeper than the limit of %d levels; flatten it", maxDepth)
}

// parse returns a file's only document, after checking it against the limits.
func parse(data []byte, isJSON bool) (*yaml.Node, *problem) {
	text, p := cleanText(data)
	if p != nil {
		return nil, p
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return nil, &problem{message: isEmpty}
	}
	parseText := parseYAML
	// A .yaml file may contain JSON that the YAML library refuses, such as the escape \/.
	if isJSON || trimmed[0] == '{' && json.Valid([]byte(text)) {
		parseText = parseJSON
	}
	root, p := parseText(text)
	if p != nil {
		return nil, p
	}
	return root, (&budget{maxValues, maxExpandedText}).spend(root, 0)
}

// budget is what a document may still expand to.
type budget struct{ values, text int }

// spend charges a node and its children to the budget. The depth limit stops a recursive alias.
func (b *budget) spend(n *yaml.Node, depth int) *problem {
	b.values--
	b.text -= len(n.Value)
	switch {
	case depth > maxDepth:
		return tooDeep(n.Line)
	case b.values < 0 || b.text < 0:
		return problemf(n.Line, "is past the limit of %d values and %d MiB of text, with its aliases expanded; "+
			"split it, or use fewer aliases", maxValues, maxExpandedText>>20)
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

// yamlDocuments returns the first two documents that are not empty.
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
		return nil, &problem{message: isEmpty}
	case len(roots) > 1:
		return nil, problemf(roots[1].Line, "begins a second YAML document; give each definition a file of its own")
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
	case strings.Contains(text, ":\u00a0"): // the library fails only at the next key
		line, remedy = lineAt(text, strings.Index(text, ":\u00a0")), "put a plain space after the colon, not a no-break space"
	}
	return problemf(line, "is not valid YAML (%s); %s", cause, remedy)
}

// firstBadLine bisects the text for the fewest lines that give the same error as all of it. For wrong
// indentation the library names the start of the enclosing block, which may be a whole script earlier.
func firstBadLine(text string) int {
	lines := strings.SplitAfter(text, "\n")
	failure := func(count int) string {
		// Without a blank line first, the library's line number varies for a block that begins on line 1.
		_, err := yamlDocuments("\n" + strings.Join(lines[:count], ""))
		return fmt.Sprint(err)
	}
	whole := failure(len(lines))
	return sort.Search(len(lines), func(count int) bool { return failure(count) == whole })
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// isBlank reports whether nothing at all was written for a value.
func isBlank(n *yaml.Node) bool { return isNull(n) && n.Value == "" }
