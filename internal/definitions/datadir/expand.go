package datadir

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

// These bound all the objects of one definition together.
const (
	maxExpandedValues = 10_000_000
	maxExpandedBytes  = 256 << 20
)

// expansion is what a definition with for_each gives for one version of its sheet. It never changes once made.
type expansion struct {
	definition *document
	sheet      string
	sum        [sha256.Size]byte
	// documents has one for each row that has an id. Those with faults are invalid.
	documents []*document
	// faults have their places, and name no object: a fault is excused if its object is unused, and one stands for many.
	faults definitions.Faults
	// passed has the numbers of the rows that where leaves out.
	passed []int
}

// expander makes an expansion.
type expander struct {
	*expansion
	*forEach
	// before has the valid documents of the last reading, by their cells, if the definition is the same.
	before    map[string]*document
	addresses map[groups.MAC]*row
	ids       map[string]*row
	reported  map[definitions.Fault]bool
	bytes     int
}

// expand fills in x from the rows. before may be nil.
func (x *expansion) expand(rows []sheet.Row, before *expansion) {
	e := expander{expansion: x, forEach: x.definition.each, before: map[string]*document{},
		addresses: map[groups.MAC]*row{}, ids: map[string]*row{}, reported: map[definitions.Fault]bool{}}
	if before != nil && before.definition == x.definition {
		for _, doc := range before.documents {
			if doc.faults == nil {
				e.before[strings.Join(doc.row.Cells, mark)] = doc
			}
		}
	}
	for _, cells := range rows {
		r := &row{Row: cells, of: e.forEach, sheet: x.sheet}
		switch {
		case !e.takes(cells):
			x.passed = append(x.passed, r.Number)
		case !slices.ContainsFunc(r.Cells, func(cell string) bool { return cell != "" }):
			e.report(r, "", "has nothing in the columns that the definition names, so it is skipped", true)
		case (len(x.documents)+1)*e.values > maxExpandedValues || e.bytes > maxExpandedBytes:
			e.report(r, "", fmt.Sprintf("takes its definition past the limit of %d values and %d MiB of text; "+
				"move what all rows share into a profile", maxExpandedValues, maxExpandedBytes>>20), false)
			return
		case e.checkCells(r):
			e.add(r)
		}
		if len(x.faults) > maxFaultsPerFile && x.faults.Err() != nil {
			e.report(r, "", fmt.Sprintf("is where the search ended, after %d faults; correct those to see any others",
				maxFaultsPerFile), false)
			return
		}
	}
}

func (e *expander) report(r *row, column, message string, warning bool) {
	e.keep(r.at(definitions.Fault{Message: message, Warning: warning}, e.definition.file, column))
}

// keep reports once a fault that every row has.
func (e *expander) keep(f definitions.Fault) {
	if f.Ref = (definitions.Ref{}); !e.reported[f] && (!f.Warning || len(e.faults) < maxFaultsPerFile) {
		e.reported[f], e.faults = true, append(e.faults, f)
	}
}

// checkCells also gives each address its one spelling, wherever it lands.
func (e *expander) checkCells(r *row) (valid bool) {
	valid = true
	for i, column := range e.columns {
		err := sheet.Check(r.Cells[i])
		if column.MAC && r.Cells[i] != "" && groups.IsText(r.Cells[i]) {
			r.Cells[i], err = e.address(r, r.Cells[i])
		}
		if err != nil {
			e.report(r, column.Name, err.Error(), false)
			valid = false
		}
	}
	return valid
}

func (e *expander) address(r *row, cell string) (string, error) {
	mac, err := sheet.MAC(cell)
	if other := e.addresses[mac]; err == nil && other != nil && other != r {
		return "", fmt.Errorf("%s is in %s too; an address belongs to one machine, so correct one of them", mac, other.name())
	}
	e.addresses[mac] = r
	return string(mac), err
}

func (e *expander) add(r *row) {
	doc := &document{file: e.definition.file, row: r}
	if old := e.before[strings.Join(r.Cells, mark)]; old != nil {
		doc.object, r.bytes = old.object, old.row.bytes
	} else {
		object, d := r.decode()
		doc.object, doc.faults, r.bytes = object, d.faults, d.row.bytes
		for _, f := range d.faults {
			e.keep(r.place(f, doc.file, d))
		}
		if d.isUndecoded("id") {
			return
		}
	}
	e.bytes += r.bytes
	ref := doc.object.Ref()
	if other := e.ids[ref.ID]; other != nil {
		e.keep(doc.place(definitions.Fault{Field: "id",
			Message: fmt.Sprintf("makes %s, and so does %s; give each its own", ref, other.name())}))
		return
	}
	e.ids[ref.ID], e.documents = r, append(e.documents, doc)
}

func sameRows(a, b *expansion) bool {
	return a == b || a.sheet == b.sheet && slices.EqualFunc(a.documents, b.documents, func(a, b *document) bool {
		return a.row.Number == b.row.Number && a.object.Ref() == b.object.Ref()
	})
}
