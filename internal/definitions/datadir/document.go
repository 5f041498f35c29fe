package datadir

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const maxFaultsPerFile = 100

var quotedValue = regexp.MustCompile(`^"(?:\\.|[^"\\])*" `)

// decodeDocument decodes and validates one definition.
func decodeDocument(ref definitions.Ref, data []byte, isJSON bool) *document {
	d := newDecoder(ref, isJSON)
	d.anchors = map[*yaml.Node]bool{}
	if message := ref.CheckID(); message != "" {
		d.fault(0, "", "the file's name is its id, and "+message)
	}
	root, p := parse(data, isJSON)
	if p != nil {
		d.fault(p.line, "", p.message)
		return &document{faults: d.faults}
	}
	d.findAnchors(root)
	if each := d.decodeForEach(root); each != nil {
		for i := range d.faults {
			d.faults[i].Ref = definitions.Ref{} // the file's name is no object's
		}
		return &document{each: each, faults: d.faults}
	}
	object := ref.Kind.New()
	d.decode(root, root.Line, "", reflect.ValueOf(object.Fields()).Elem())
	if id := object.Ref().ID; id != "" && id != ref.ID {
		d.warn(d.lines.of("id"), "id",
			fmt.Sprintf("is ignored, as the file's name makes this %s; remove it, or make the two agree", ref))
	}
	object.SetRef(ref)
	d.check(object)
	return &document{object: object, lines: d.lines, faults: d.faults}
}

func newDecoder(ref definitions.Ref, isJSON bool) *decoder {
	return &decoder{ref: ref, secret: ref.Kind.IsSecret(), isJSON: isJSON, lines: lines{}, undecoded: map[string]bool{}}
}

func (d *decoder) check(object definitions.Object) {
	object.Check(func(field, message string) {
		if d.isUndecoded(field) {
			return
		}
		// A line of a file's contents, wrongly indented, may have become this field.
		if d.secret && !strings.HasSuffix(field, ".tree") {
			message = quotedValue.ReplaceAllString(message, "")
		}
		d.fault(d.lines.of(field), field, message)
	})
}

// decoder fills an object from a document, and collects all its faults.
type decoder struct {
	ref definitions.Ref
	// secret keeps the document's text out of faults.
	secret bool
	isJSON bool
	// anchors has the values that aliases use.
	anchors map[*yaml.Node]bool
	lines   lines
	faults  definitions.Faults
	// undecoded has the fields that were written but could not be decoded, so that
	// they are not reported as missing too.
	undecoded map[string]bool
	errors    int
	warnings  int
	// row is nil unless the object is one of a for_each.
	row *rowDecoding
}

func (d *decoder) isUndecoded(field string) bool {
	for field != "" && !d.undecoded[field] {
		field = enclosing(field)
	}
	return d.undecoded[field]
}

func (d *decoder) add(line int, field, message string, warning bool) {
	d.faults = append(d.faults,
		definitions.Fault{Ref: d.ref, Line: line, Field: printable(field), Message: message, Warning: warning})
}

func (d *decoder) fault(line int, field, message string) {
	d.errors++
	if d.errors <= maxFaultsPerFile {
		d.add(line, field, message, false)
	} else if d.errors == maxFaultsPerFile+1 {
		d.add(line, "", fmt.Sprintf("has more than %d faults; correct these to see the rest", maxFaultsPerFile), false)
	}
}

func (d *decoder) warn(line int, field, message string) {
	d.warnings++
	if d.warnings <= maxFaultsPerFile {
		d.add(line, field, message, true)
	}
}

// refuse reports a value that cannot be decoded.
func (d *decoder) refuse(line int, field, message string) {
	d.undecoded[field] = true
	d.fault(line, field, message)
}

// below returns the path of a key within a field. It truncates a long path, because
// each value below a long key would otherwise keep a copy of it.
func below(field, key string) string {
	const longest = 256
	if field != "" {
		key = field + "." + key[:min(len(key), longest)]
	}
	if len(key) > longest {
		return strings.ToValidUTF8(key[:longest], "") + "…"
	}
	return key
}

func enclosing(field string) string { return field[:max(0, strings.LastIndexAny(field, ".["))] }
