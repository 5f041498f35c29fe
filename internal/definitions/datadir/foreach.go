package datadir

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

// forEachKeys say which rows a definition stands for. They are no fields of its objects.
var forEachKeys = []string{"for_each", "worksheet", "where"}

// forEach is a definition that stands for an object a row, as its own file has it. It never changes.
type forEach struct {
	kind   definitions.Kind
	isJSON bool
	root   *yaml.Node
	// values counts those of one object.
	values    int
	anchors   map[*yaml.Node]bool
	templates map[*yaml.Node]*rowTemplate

	// path is the sheet's, from the data directory. If it is empty, list has the rows.
	path, worksheet string
	list            []*yaml.Node
	line            int
	// where has the values, folded, of which a row must have one in each of these columns.
	where map[string][]string
	// columns are all that the definition names, and places has the index there of each name as it is spelt.
	columns []sheet.Column
	places  map[string]int
}

// decodeForEach returns nil if the document has no for_each.
func (d *decoder) decodeForEach(root *yaml.Node) *forEach {
	quiet := decoder{} // a fault in the keys is found again for the first row
	keys := quiet.pairs(root, "", strings.ToLower)
	has := func(name string) bool {
		return slices.ContainsFunc(keys, func(p pair) bool { return strings.EqualFold(p.key, name) })
	}
	if root.Kind != yaml.MappingNode || !has("for_each") {
		return nil
	}
	e := &forEach{kind: d.ref.Kind, isJSON: d.isJSON, root: root, anchors: d.anchors,
		templates: map[*yaml.Node]*rowTemplate{}, where: map[string][]string{}, places: map[string]int{}}
	for _, p := range keys {
		switch name, value := strings.ToLower(p.key), target(p.value); {
		case slices.Contains(forEachKeys, name) && d.repeated(p, name):
		case name == "for_each":
			d.decodeSource(e, value, p.line)
		case name == "worksheet":
			e.worksheet = value.Value
		case name == "where":
			d.decodeWhere(e, value, p.line)
		default:
			d.compile(e, value, p.line, name)
		}
	}
	if !has("id") {
		d.fault(e.line, "id", `is missing; give each row's `+string(e.kind)+` its own, as in id: "{{.name}}"`)
	} else if len(e.columns) == 0 {
		d.fault(e.line, "id", `names no column, so every row would have the same; write it like "{{.name}}"`)
	}
	if e.worksheet != "" && !isWorkbook(e.path) {
		d.fault(e.line, "worksheet", "is only for an xlsx workbook; remove it")
	}
	return e
}

func (d *decoder) decodeSource(e *forEach, n *yaml.Node, line int) {
	e.line = line
	switch {
	case n.Kind == yaml.SequenceNode:
		e.list = n.Content
	case n.Kind == yaml.ScalarNode && !isNull(n) && n.Value != "":
		e.path = n.Value
	default:
		d.fault(line, "for_each", "is "+describe(n)+"; give the path of a sheet, like sheets/rack1.csv, or a list of rows")
	}
}

func (d *decoder) decodeWhere(e *forEach, n *yaml.Node, line int) {
	const remedy = "; give columns and their values, like {role: worker} or {role: [worker, storage]}"
	if n.Kind != yaml.MappingNode {
		d.fault(line, "where", "is "+describe(n)+remedy)
		return
	}
	for _, p := range d.pairs(n, "where", sheet.ColumnName) {
		field, values := below("where", p.key), []*yaml.Node{target(p.value)}
		if values[0].Kind == yaml.SequenceNode {
			values = values[0].Content
		}
		isValue := func(n *yaml.Node) bool { return target(n).Kind == yaml.ScalarNode && !isNull(target(n)) }
		if len(values) == 0 || slices.ContainsFunc(values, func(n *yaml.Node) bool { return !isValue(n) }) {
			d.fault(p.line, field, "has no value"+remedy)
		} else if !d.repeated(p, field) {
			name := e.need(p.key).Name
			for _, value := range values {
				e.where[name] = append(e.where[name], sheet.Fold(sheet.Trim(target(value).Value)))
			}
		}
	}
}

// need adds a column, unless it is there.
func (e *forEach) need(spelt string) *sheet.Column {
	name := sheet.ColumnName(spelt)
	place, known := e.places[name]
	if !known {
		place, e.columns = len(e.columns), append(e.columns, sheet.Column{Name: name})
	}
	e.places[name], e.places[spelt] = place, place
	return &e.columns[place]
}

var macField = regexp.MustCompile(`^(?i:selector\. *mac *|aliases\[\d+\])$`)

// compile makes a template of each string below a field.
func (d *decoder) compile(e *forEach, n *yaml.Node, line int, field string) {
	e.values++
	switch n = target(n); n.Kind {
	case yaml.MappingNode:
		for _, p := range new(decoder).pairs(n, field, exactly) {
			if strings.Contains(p.key, "{{") {
				d.fault(p.line, field, "has a template in a key; only values may have one")
			}
			d.compile(e, p.value, p.line, below(field, p.key))
		}
	case yaml.SequenceNode:
		for i, item := range n.Content {
			d.compile(e, item, item.Line, fmt.Sprintf("%s[%d]", field, i))
		}
	case yaml.ScalarNode, yaml.DocumentNode, yaml.AliasNode:
		if !strings.Contains(n.Value, "{{") {
			return
		}
		t, err := newRowTemplate(n.Value)
		if err != nil {
			d.fault(line, field, err.Error())
			return
		}
		e.templates[n] = t
		for _, name := range t.names {
			e.need(name)
		}
		if column := t.wholeColumn(); column != "" && e.kind == definitions.KindGroup && macField.MatchString(field) {
			e.need(column).MAC = true
		}
	}
}

// takes reports whether a row passes where.
func (e *forEach) takes(row sheet.Row) bool {
	for name, values := range e.where {
		if !slices.Contains(values, sheet.Fold(row.Cells[e.places[name]])) {
			return false
		}
	}
	return true
}

func (e *forEach) whereColumns() []string { return slices.Sorted(maps.Keys(e.where)) }

// listedRows returns the rows of a list, each with its line as its number.
func (e *forEach) listedRows() (rows []sheet.Row, _ *sheet.Fault) {
	seen := make([]bool, len(e.columns))
	for _, item := range e.list {
		row, n := sheet.Row{Number: item.Line, Cells: make([]string, len(e.columns))}, target(item)
		if n.Kind != yaml.MappingNode {
			return nil, &sheet.Fault{Row: item.Line,
				Message: "has a row that is " + describe(n) + "; write it like {name: node1}"}
		}
		for _, p := range new(decoder).pairs(n, "", sheet.ColumnName) {
			name, value := sheet.ColumnName(p.key), target(p.value)
			switch place, named := e.places[name]; {
			case !named:
			case p.earlier != 0 || value.Kind != yaml.ScalarNode:
				return nil, &sheet.Fault{Row: p.line, Column: name, Message: "must be one value, given once in its row"}
			default:
				if seen[place] = true; !isNull(value) {
					row.Cells[place] = sheet.Trim(value.Value)
				}
			}
		}
		rows = append(rows, row)
	}
	if i := slices.Index(seen, false); i >= 0 && rows != nil {
		return nil, &sheet.Fault{Row: e.line, Column: e.columns[i].Name,
			Message: "is in none of the rows; add it, or correct its name"}
	}
	return rows, nil
}
