package ignition

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	maxOutput = 16 << 20
	maxSteps  = 1 << 20
)

var (
	errOutput = fmt.Errorf("gives more than the limit of %d MiB; put large files in a bundle", maxOutput>>20)
	errSteps  = errors.New("takes more than a million steps; look for a runaway range or template call")

	templateLine = regexp.MustCompile(`(?s)^template: .*?:(\d+)(?::\d+)?: (?:executing ".*?" at <(.*?)>: )?(.*)`)
	missingKey   = regexp.MustCompile(`^map has no entry for key (".*")$`)
)

func parseTemplate(text string) (*template.Template, []Fault) {
	t, err := template.New("t").Option("missingkey=error").Parse(text)
	if err != nil {
		return nil, templateFault(err)
	}
	for _, defined := range t.Templates() {
		if defined.Tree != nil {
			addSteps(defined.Root)
		}
	}
	return t, nil
}

// addSteps makes every block write, if only nothing. Execution cannot be
// interrupted, but a write can fail, and that bounds a loop that prints nothing.
func addSteps(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = &node.BranchNode
		case *parse.RangeNode:
			branch = &node.BranchNode
		case *parse.WithNode:
			branch = &node.BranchNode
		default:
			continue
		}
		addSteps(branch.List)
		addSteps(branch.ElseList)
	}
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

type boundedOutput struct {
	bytes.Buffer
	steps int
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	if o.steps++; o.steps > maxSteps {
		return 0, errSteps
	}
	if o.Len()+len(p) > maxOutput {
		return 0, errOutput
	}
	return o.Buffer.Write(p)
}

// request is what a template can read of the request, as .request.
type request struct {
	query map[string]string
	raw   string
}

// newRequest reads a query that groups.ParseLabels has accepted.
func newRequest(rawQuery string, labels groups.Labels) request {
	values, _ := url.ParseQuery(strings.ReplaceAll(rawQuery, ";", "%3B"))
	query := make(map[string]string, len(values))
	for key := range values {
		query[key] = values.Get(key)
	}
	if mac := labels.MAC(); mac != "" {
		query["mac"] = string(mac)
	}
	return request{query, rawQuery}
}

// execute gives a template Matchbox's variables: the group's metadata, then its
// selector, then the request, each over the one before.
func execute(t *template.Template, g *groups.Group, r request) ([]byte, []Fault) {
	variables := make(map[string]any, len(g.Metadata)+len(g.Selector)+1)
	maps.Copy(variables, g.Metadata)
	for key, value := range g.Labels() {
		variables[key] = value
	}
	variables["request"] = map[string]any{"query": r.query, "raw_query": r.raw}
	var out boundedOutput
	if err := t.Execute(&out, variables); err != nil {
		return nil, templateFault(err)
	}
	return out.Bytes(), nil
}

func templateFault(err error) []Fault {
	match := templateLine.FindStringSubmatch(err.Error())
	if match == nil {
		return faultf("%v", err)
	}
	line, _ := strconv.Atoi(match[1])
	fault := Fault{Line: line, Field: match[2], Message: match[3]}
	if key := missingKey.FindStringSubmatch(fault.Message); key != nil {
		fault.Unset = true
		fault.Message = fmt.Sprintf("has no value; add %s to the group's metadata", key[1])
		if strings.Contains(fault.Field, ".query.") {
			fault.Message = fmt.Sprintf("has no value; add %s to the query of the config's URL", key[1])
		}
	}
	return []Fault{fault}
}
