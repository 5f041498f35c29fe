package ignition

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// A query's value reaches the output intact, or the request is refused, and so does a group's Literal. To find
// out which, the template is run again with a harmless word standing in for each
// unsafe value, and the two outputs may differ in those words only.

var (
	standIn = regexp.MustCompile(`pilotlight\d+value`)
	// kernelLine matches where iPXE, GRUB, PXELINUX and Kickstart have a kernel's arguments.
	kernelLine = regexp.MustCompile(`(?i)^\s*(kernel|imgargs|linux|linux16|linuxefi|append|bootloader)\s`)
)

// syntax is what iPXE, GRUB or the kernel would not take as a part of a word.
const syntax = "$\"'\\;&|<>{}#`"

// standIns maps each harmless word to the value that it stands for.
type standIns struct{ values map[string]string }

func (s *standIns) word(value string) string {
	if groups.IsPlain(value) && !standIn.MatchString(value) {
		return value
	}
	word := fmt.Sprintf("pilotlight%dvalue", len(s.values))
	s.values[word] = value
	return word
}

// within returns a variable with stand-ins for its unsafe text, at any depth. It may change the one that it is given.
func (s *standIns) within(value any) any {
	switch value := value.(type) {
	case string:
		return s.word(value)
	case []any:
		for i, item := range value {
			value[i] = s.within(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = s.within(item)
		}
	}
	return value
}

func (s *standIns) restore(text string) string {
	if s == nil {
		return text
	}
	return standIn.ReplaceAllStringFunc(text, func(word string) string {
		return cmp.Or(s.values[word], word) // an empty value needs no stand-in
	})
}

// sanitize returns the query with stand-ins for its unsafe values, and without its
// unsafe keys. The stand-ins are nil if all are safe.
func sanitize(q query) (query, *standIns) {
	s := &standIns{map[string]string{}}
	pairs := strings.Split(q.raw, "&")
	for i, pair := range pairs {
		pairs[i] = s.word(pair)
	}
	safe := query{values: map[string]string{}, raw: strings.Join(pairs, "&")}
	for _, key := range slices.Sorted(maps.Keys(q.values)) {
		if plainKey(key) {
			safe.values[key] = s.word(q.values[key])
		}
	}
	if len(s.values) == 0 && len(safe.values) == len(q.values) {
		return q, nil
	}
	return safe, s
}

func plainKey(key string) bool {
	return key != "" && groups.IsPlain(key) && !strings.Contains(key, "=")
}

// comparison reports whether got equals want, except for the values in place of their stand-ins.
type comparison func(s *standIns, got, want []byte) bool

// executeSafely runs the request's template, and refuses a query that changes more than same allows.
func (r *Renderer) executeSafely(req Request, same comparison) ([]byte, []Fault) {
	q := newQuery(req)
	out, faults := r.execute(req, q, nil)
	if r.readsDamaged(req, q, out) {
		return nil, faultf("reads the query, in which %.100q contains a control character or is not UTF-8; "+
			"correct the script that sends it", slices.Min(q.damaged))
	}
	if faults != nil {
		return nil, faults
	}
	safe, replaced := sanitize(q)
	literal, what := req.Plan.Group.Literal, "a value in the query"
	switch {
	case replaced == nil && len(literal) == 0:
		return out, nil
	case replaced == nil:
		replaced, what = &standIns{map[string]string{}}, "the text of ."+strings.Join(literal, " or .")+" in the metadata"
	case len(literal) > 0:
		what += ", or the text of ." + strings.Join(literal, " or .") + ","
	}
	want, faults := r.execute(req, safe, replaced)
	if faults == nil && (bytes.Equal(out, want) || same(replaced, out, want)) {
		return out, nil
	}
	return nil, faultf("%s would change the config's structure; "+
		"pipe it to quote or urlquery in the template, or use a plainer one", what)
}

// readsDamaged reports whether out would be different if the damaged values were whole. Otherwise
// a template's default would take the place of what the machine sent.
func (r *Renderer) readsDamaged(req Request, q query, out []byte) bool {
	if q.damaged == nil {
		return false
	}
	q.values = maps.Clone(q.values)
	for _, key := range q.damaged {
		q.values[key] = "damaged"
	}
	whole, _ := r.execute(req, q, nil)
	return !bytes.Equal(out, whole)
}

// sameScript compares a boot script, in which no value may be more than a word's part.
func (*standIns) sameScript(got, want []byte) bool { return sameWords(string(got), string(want)) }

func sameWords(got, want string) bool {
	marks := func(text string) string {
		return strings.Map(func(r rune) rune {
			if r == '\n' || strings.ContainsRune(syntax, r) {
				return r
			}
			return -1
		}, text)
	}
	return strings.Count(got, " ") == strings.Count(want, " ") &&
		len(strings.Fields(got)) == len(strings.Fields(want)) && marks(got) == marks(want)
}

// sameLines compares text of no known format. No value contains a line break, so only
// kernel arguments are at risk.
func (*standIns) sameLines(got, want []byte) bool {
	gotLines, wantLines := strings.Split(string(got), "\n"), strings.Split(string(want), "\n")
	return slices.EqualFunc(gotLines, wantLines, func(got, want string) bool {
		return !kernelLine.MatchString(want) || sameWords(got, want)
	})
}

// sameYAML compares YAML, and so JSON too.
func (s *standIns) sameYAML(got, want []byte) bool {
	gotDocuments, gotErr := documents(got)
	wantDocuments, wantErr := documents(want)
	same := func(got, want *yaml.Node) bool { return s.sameShape(got, want, false) }
	return gotErr == nil && wantErr == nil && slices.EqualFunc(gotDocuments, wantDocuments, same)
}

func documents(text []byte) (all []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		next := new(yaml.Node)
		if err := decoder.Decode(next); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, next)
	}
}

// sameShape compares two documents. Among kernel arguments, a value may not add one.
func (s *standIns) sameShape(got, want *yaml.Node, arguments bool) bool {
	if got.Kind != want.Kind || got.Anchor != want.Anchor || len(got.Content) != len(want.Content) ||
		(got.Tag == "!!null") != (want.Tag == "!!null") {
		return false
	}
	if got.Value != want.Value {
		if !standIn.MatchString(want.Value) { // as after b64enc
			return sameWords(got.Value, want.Value)
		}
		return s.fills(got.Value, want.Value) && (!arguments || sameWords(got.Value, want.Value))
	}
	for i := range got.Content {
		below := want.Kind == yaml.MappingNode && i%2 == 1 && want.Content[i-1].Value == "kernel_arguments"
		if !s.sameShape(got.Content[i], want.Content[i], arguments || below) {
			return false
		}
	}
	return true
}

// fills reports whether got is want with each stand-in replaced by its value, as
// it is or as one of the functions spells it.
func (s *standIns) fills(got, want string) bool {
	rests := []string{got}
	take := func(spellings ...string) {
		var next []string
		for _, rest := range rests {
			for _, spelling := range spellings {
				if after, ok := strings.CutPrefix(rest, spelling); ok && !slices.Contains(next, after) {
					next = append(next, after)
				}
			}
		}
		rests = next
	}
	words := standIn.FindAllString(want, -1)
	for i, literal := range standIn.Split(want, -1) {
		take(literal)
		if i < len(words) {
			value := s.restore(words[i])
			asJSON, _ := toJSON(value) // neither fails on text
			asYAML, _ := toYAML(value)
			take(value, asJSON[1:len(asJSON)-1], asYAML, url.QueryEscape(value))
		}
	}
	return slices.Contains(rests, "")
}
