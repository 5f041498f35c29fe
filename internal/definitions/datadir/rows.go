package datadir

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

// row is where an object of a for_each came from.
type row struct {
	sheet.Row
	of *forEach
	// sheet is the file that has it, or "" if the definition lists it. Its Number is then a line.
	sheet string
	// bytes is how much text its cells have made.
	bytes int
}

// rowDecoding is what a decoder knows of the row that it is filling in.
type rowDecoding struct {
	*forEach
	cells map[string]string
	// read has the columns that went into each field.
	read map[string][]string
	// odd counts the strings that have a cell which could be syntax, and literal names the variables that they are in.
	odd      int
	literal  []string
	bytes    int
	unfilled bool
}

// decode makes a row's object. Its faults have the definition's lines.
func (r *row) decode() (definitions.Object, *decoder) {
	e := r.of
	d := newDecoder(definitions.Ref{Kind: e.kind}, e.isJSON)
	d.anchors = e.anchors
	d.row = &rowDecoding{forEach: e, cells: make(map[string]string, len(e.places)), read: map[string][]string{}}
	for name, place := range e.places {
		d.row.cells[name] = r.Cells[place]
	}
	object := e.kind.New()
	d.decode(e.root, e.root.Line, "", reflect.ValueOf(object.Fields()).Elem())
	if message := object.Ref().CheckID(); message != "" && !d.isUndecoded("id") {
		d.refuse(d.lines.of("id"), "id", message)
	}
	if g, isGroup := object.(*definitions.Group); isGroup && d.row.literal != nil {
		g.Literal = slices.Compact(slices.Sorted(slices.Values(append(g.Literal, d.row.literal...))))
	}
	if !d.row.unfilled { // or the field would also be called missing
		d.check(object)
	}
	return object, d
}

var (
	scriptField = regexp.MustCompile(`^(script|on_change|command|ready|join|health|drain|outputs\..*\.command)$`)
	wordField   = regexp.MustCompile(`^(boot\.|metadata\.|files\[\d+\]\.source$|password_source$)`)
)

func (e *forEach) landingOf(field string) landing {
	switch {
	case e.kind == definitions.KindGroup: // its variables are kept whole by Group.Literal
	case scriptField.MatchString(field):
		return inScript
	case wordField.MatchString(field):
		return inWord
	}
	return inText
}

// fill returns the text that a template gives for the row, or nil after a fault. Any other node is returned as it is.
func (d *decoder) fill(n *yaml.Node, line int, field string) *yaml.Node {
	if d.row == nil || d.row.templates[n] == nil {
		return n
	}
	t := d.row.templates[n]
	d.row.read[field] = t.columns
	f, err := t.fill(d.row.cells, d.row.landingOf(field))
	if err != nil {
		d.row.read[field], d.row.unfilled = err.columns, true
		d.refuse(line, field, err.message)
		return nil
	}
	if d.row.bytes += len(f.text); f.odd {
		d.row.odd++
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: f.text, Line: line}
}

// leavesOut reports whether a value is a template that gives nothing for the row, as if it had not been written.
func (d *decoder) leavesOut(n *yaml.Node) bool {
	if d.row == nil || d.row.templates[target(n)] == nil {
		return false
	}
	f, err := d.row.templates[target(n)].fill(d.row.cells, inText)
	return err == nil && f.text == ""
}

// asVariable calls decode for a key of a field, and notes it if it is a template's variable that has an odd cell.
func (d *decoder) asVariable(field, key string, decode func()) {
	if d.row == nil || field != "metadata" && field != "selector" {
		decode()
		return
	}
	before := d.row.odd
	decode()
	if field == "selector" {
		key = strings.ToLower(strings.TrimSpace(key))
	}
	if d.row.odd > before {
		d.row.literal = append(d.row.literal, key)
	}
}

// columnsOf returns the columns that went into a field, or into the fields below it.
func (r *rowDecoding) columnsOf(field string) (columns []string) {
	field = cmp.Or(field, "id")
	for _, other := range slices.Sorted(maps.Keys(r.read)) {
		if other == field || strings.HasPrefix(other, field+".") || strings.HasPrefix(other, field+"[") {
			columns = append(columns, r.read[other]...)
		}
	}
	return slices.Compact(columns)
}

// place puts a fault at the row's cells if any went into its field, and otherwise at the definition's line.
func (r *row) place(f definitions.Fault, file string, d *decoder) definitions.Fault {
	f.File, f.Line = printable(file), cmp.Or(f.Line, d.lines.of(f.Field))
	if columns := d.row.columnsOf(f.Field); columns != nil {
		return r.at(f, file, strings.Join(columns, ", "))
	}
	return f
}

func (r *row) at(f definitions.Fault, file, column string) definitions.Fault {
	f.File, f.Line, f.Row, f.Column = printable(r.sheet), 0, r.Number, column
	if r.sheet == "" {
		f.File, f.Line, f.Row = printable(file), r.Number, 0
	}
	return f
}

// name says where the row is, for a message about its own sheet or list.
func (r *row) name() string {
	if r.sheet == "" {
		return fmt.Sprint("the row on line ", r.Number)
	}
	return fmt.Sprint("row ", r.Number)
}

// Source says which file defines an object, and from which row. It returns "" if none does.
func (s *Set) Source(ref definitions.Ref) string {
	switch doc := s.documents[ref]; {
	case doc == nil:
		return ""
	case doc.row == nil:
		return doc.file
	case doc.row.sheet == "":
		return doc.row.name() + " of " + doc.file
	default:
		return doc.row.name() + " of " + doc.row.sheet + ", through " + doc.file
	}
}

// FromRow reports whether an object is one of a for_each.
func (s *Set) FromRow(ref definitions.Ref) bool {
	return s.documents[ref] != nil && s.documents[ref].row != nil
}

// rowFaults keeps a fault that all the groups of a sheet have from being listed for each.
type rowFaults struct {
	// same has the faults that no cell has a part in, and counts has how many others each definition has had.
	same   map[definitions.Fault]bool
	counts map[definitions.Fault]int
}

// place returns the fault with its place, or nothing if enough like it have been listed.
func (all *rowFaults) place(f definitions.Fault, doc *document) definitions.Faults {
	if all.same == nil {
		all.same, all.counts = map[definitions.Fault]bool{}, map[definitions.Fault]int{}
	}
	kind := definitions.Fault{File: doc.file, Warning: f.Warning}
	like := definitions.Fault{File: doc.file, Warning: f.Warning, Field: f.Field, Message: f.Message}
	if all.same[like] || all.counts[kind] == maxFaultsPerFile {
		return nil
	}
	f = doc.place(f)
	all.same[like] = f.Column == ""
	if all.counts[kind]++; all.counts[kind] == maxFaultsPerFile {
		f.Message += " (and the search ended here)"
	}
	return definitions.Faults{f}
}
