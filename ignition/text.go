package ignition

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Script runs a template that gives a boot script, or a part of one. A value of
// the query may be a part of a word there, and no more.
func (r *Renderer) Script(req Request) ([]byte, []Fault) {
	return r.executeSafely(req, (*standIns).sameScript)
}

// Text runs a template that gives anything else. Its name and its output decide
// which syntax a value of the query must not change.
func (r *Renderer) Text(req Request, name string) ([]byte, []Fault) {
	return r.executeSafely(req, func(s *standIns, got, want []byte) bool {
		extension := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".tmpl"))
		isYAML := extension == ".yaml" || extension == ".yml" || bytes.HasPrefix(want, []byte("#cloud-config"))
		switch {
		case bytes.HasPrefix(want, []byte("#!ipxe")):
			return s.sameScript(got, want)
		case isYAML, json.Valid(want):
			return s.sameYAML(got, want)
		}
		return s.sameLines(got, want)
	})
}

// Environment returns a template's variables as sorted lines of NAME=value, for
// systemd's EnvironmentFile. Lists, nulls and labels that cannot be a variable's name are left out.
func Environment(req Request, group *groups.Group) []byte {
	q := newQuery(req)
	maps.DeleteFunc(q.values, func(key, _ string) bool { return !plainKey(key) })
	plan := cmp.Or(req.Plan, &lifecycle.Plan{Group: group, Profile: &profiles.Profile{}})
	var lines []string
	for name, value := range variables(plan, q) {
		if name != "request" {
			lines = append(lines, environment(name, value, slices.Contains(group.Literal, name))...)
		}
	}
	for key, value := range q.values {
		lines = append(lines, assignment("request_query_"+key, value, ambiguous(value)))
	}
	lines = append(lines, assignment("request_raw_query", q.raw, ambiguous(q.raw)))
	slices.Sort(lines)
	return []byte(strings.Join(lines, ""))
}

func environment(name string, value any, literal bool) (lines []string) {
	switch value := value.(type) {
	case nil, []any:
	case map[string]any:
		for key, item := range value {
			lines = append(lines, environment(name+"_"+key, item, literal)...)
		}
	default:
		// Otherwise metadata goes out as written, for it may have quotes of its own.
		text := printed(value)
		multiline := strings.ContainsAny(text, "\r\n") || strings.HasSuffix(text, `\`)
		lines = append(lines, assignment(name, text, multiline || literal && !groups.IsPlain(text)))
	}
	return lines
}

// ambiguous reports whether a reader would take a bare value for something else.
func ambiguous(value string) bool {
	return strings.ContainsAny(value, "\"'\\$`") || value != strings.TrimSpace(value)
}

// assignment quotes in the way that systemd and the shell both read.
func assignment(name, value string, quoted bool) string {
	if quoted {
		value = `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`, `$`, `\$`, "`", "\\`").Replace(value) + `"`
	}
	return strings.NewReplacer("\n", "_", "\r", "_", "=", "_").Replace(strings.ToUpper(name)) + "=" + value + "\n"
}
