// Package sheet reads the tables that people keep in CSV files and workbooks, and writes one. It gives
// out only the columns that it is asked for, because a vendor's sheet has passwords in the others.
package sheet

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

const (
	// MaxRows is how many rows a table may have below its headings.
	MaxRows = 200_000
	// headingsWithin is how many of the first rows are searched for the headings.
	headingsWithin = 100
)

// Column is one that the caller needs.
type Column struct {
	// Name is as ColumnName gives it.
	Name string
	// MAC is true if its cells are hardware addresses.
	MAC bool
}

// Row has a cell for each Column, without the spaces round it. Its Number is the one that a spreadsheet shows.
type Row struct {
	Number int
	Cells  []string
}

// Fault is why a table cannot be read. Row and Column are set where it has a place.
type Fault struct {
	Row     int
	Column  string
	Message string
}

func faultf(row int, column, format string, args ...any) *Fault {
	return &Fault{row, column, fmt.Sprintf(format, args...)}
}

// ColumnName returns a heading in lower case, with _ for each run of other characters than letters and
// digits, except at its ends.
func ColumnName(heading string) string {
	isOther := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }
	return strings.Join(strings.FieldsFunc(Fold(heading), isOther), "_")
}

// Fold returns the same text for two cells that differ only in letter case, or in the width of their letters.
func Fold(cell string) string { return strings.ToLower(norm.NFKC.String(cell)) }

// records yields a file's rows with all their cells, in a slice that the next row may reuse. A fault is the last.
type records iter.Seq2[Row, *Fault]

// headings is the row that names the columns.
type headings struct {
	Row
	// places has the index of each Column's heading, or -1.
	places []int
	// found counts those that are there, and width counts all headings.
	found, width int
	// near has the headings, of any of the rows searched, that may have been meant for a Column.
	near map[string]string
}

func (h headings) compare(other headings) int {
	return cmp.Or(h.found-other.found, h.width-other.width)
}

// findHeadings returns the row that has the most of the columns, so a title above it does no harm.
func findHeadings(from records, columns []Column) (best headings) {
	near := map[string]string{}
	for row, fault := range from {
		if fault != nil || row.Number > headingsWithin {
			break
		}
		h, names := headings{Row: Row{row.Number, slices.Clone(row.Cells)}}, make([]string, len(row.Cells))
		for i, cell := range row.Cells {
			if names[i] = ColumnName(cell); names[i] != "" {
				h.width++
			}
		}
		for _, column := range columns {
			place := slices.Index(names, column.Name)
			if h.places = append(h.places, place); place >= 0 {
				h.found++
			} else if i := slices.IndexFunc(names, column.isNear); i >= 0 && near[column.Name] == "" {
				near[column.Name] = names[i]
			}
		}
		if h.compare(best) > 0 {
			best = h
		}
	}
	best.near = near
	return best
}

func (c Column) isNear(name string) bool {
	shorter := name != "" && strings.HasPrefix(c.Name, name+"_")
	longer := strings.HasPrefix(name, c.Name+"_") && strings.Count(name, "_") <= 2
	return shorter || longer || name != "" && spelling.Nearest(name, []string{c.Name}) != ""
}

// check refuses headings that lack a column, or have one twice.
func (h headings) check(columns []Column) *Fault {
	var names []string
	for _, cell := range h.Cells {
		names = append(names, ColumnName(cell))
	}
	if h.width == 0 {
		return faultf(0, "", "is empty; give it a row of headings, and then a row for each machine")
	}
	for i, column := range columns {
		remedy := "add it, or correct its name in the definition"
		if meant := h.near[column.Name]; meant != "" {
			remedy += fmt.Sprintf(" (did you mean %q?)", meant)
		}
		switch place := h.places[i]; {
		case h.found == 0: // the row may be a machine's, so it is not quoted
			return faultf(0, column.Name, "has no heading in the first %d rows; %s", headingsWithin, remedy)
		case place < 0:
			return faultf(h.Number, column.Name, "is not among the headings, which are %.500s; %s",
				strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ", "), remedy)
		case slices.Contains(names[place+1:], column.Name):
			return faultf(h.Number, column.Name, "is the heading of two columns; rename one")
		}
	}
	return nil
}

// read returns the rows below the headings, without the empty ones.
func (h headings) read(from records, columns []Column) (rows []Row, _ *Fault) {
	if fault := h.check(columns); fault != nil {
		return nil, fault
	}
	own := h.pick(h.Row)
	for record, fault := range from {
		if fault != nil {
			return nil, fault
		}
		switch row := h.pick(record); {
		case record.Number < h.Number:
			for i, column := range columns {
				if _, err := MAC(row.Cells[i]); column.MAC && err == nil { // as after sorting the headings too
					return nil, faultf(row.Number, column.Name,
						"has an address above the headings, which are in row %d; move it below them", h.Number)
				}
			}
		case slices.Equal(row.Cells, own.Cells): // joined files and printed pages repeat the headings
		case !slices.ContainsFunc(record.Cells, isFilled):
		case len(rows) == MaxRows:
			return nil, faultf(row.Number, "", "is past the limit of %d rows; split the sheet", MaxRows)
		default:
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (h headings) pick(record Row) Row {
	row := Row{record.Number, make([]string, len(h.places))}
	for i, place := range h.places {
		if place < len(record.Cells) {
			row.Cells[i] = strings.Clone(Trim(record.Cells[place])) // or it would keep the other columns in memory
		}
	}
	return row
}
