package sheet

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// FromCSV reads a table whose cells are separated by commas, semicolons or tabs. The one that
// gives the best row of headings is taken to be the separator.
func FromCSV(text string, columns []Column) ([]Row, *Fault) {
	var best headings
	separator := ','
	for _, candidate := range ",;\t" {
		if h := findHeadings(csvRecords(text, candidate), columns); h.compare(best) > 0 {
			best, separator = h, candidate
		}
	}
	all := csvRecords(text, separator)
	if best.found < len(columns) { // a damaged line may have ended the search
		for row, fault := range all {
			if fault != nil && best.found == 0 {
				return nil, fault
			} else if row.Number > headingsWithin {
				break
			}
		}
	}
	return best.read(within(all, best), columns)
}

// within refuses a row that goes on past the last heading, as its cells may be under the wrong ones.
func within(from records, h headings) records {
	width := len(h.Cells)
	return func(yield func(Row, *Fault) bool) {
		for row, fault := range from {
			if row.Number > h.Number && len(row.Cells) > width && slices.ContainsFunc(row.Cells[width:], isFilled) {
				fault = faultf(row.Number, "", "has %d cells, and there are %d headings; "+
					"put quotes round a cell that has the separator in it, or add a heading", len(row.Cells), width)
			}
			if !yield(row, fault) {
				return
			}
		}
	}
}

func newReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = separator, -1, true
	r.TrimLeadingSpace = separator != '\t' // it would take the tab after an empty cell too
	return r
}

func csvRecords(text string, separator rune) records {
	return func(yield func(Row, *Fault) bool) {
		r, row := newReader(text, separator), Row{}
		for {
			began := r.InputOffset()
			cells, err := r.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			source := text[began:r.InputOffset()]
			record := strings.TrimLeft(source, "\n")
			row.Number += 1 + len(source) - len(record) // the reader skips empty lines, and a spreadsheet counts them
			if err != nil {
				cells, err = reread(record, separator)
			}
			if err != nil {
				yield(Row{}, faultf(row.Number, "", `has a quote that is not closed where its cell ends; `+
					`close it, and write "" for a quote inside a cell`))
				return
			}
			if row.Cells = cells; !yield(row, nil) {
				return
			}
		}
	}
}

var (
	spaceBeforeQuote = regexp.MustCompile(`(^|\t) +"`)
	spaceAfterQuote  = regexp.MustCompile(`"[ \x{a0}]+([,;\t\n]|$)`)
)

// reread allows spaces outside a cell's quotes, and a quote in a cell that has none round it, as in 2.5" SSD.
// Allowing that from the start would let a quote that is never closed swallow the rows below it.
func reread(record string, separator rune) ([]string, error) {
	record = spaceAfterQuote.ReplaceAllString(spaceBeforeQuote.ReplaceAllString(record, `$1"`), `"$1`)
	cells, err := newReader(record, separator).Read()
	if errors.Is(err, csv.ErrBareQuote) {
		lazy := newReader(record, separator)
		lazy.LazyQuotes = true
		return lazy.Read()
	}
	return cells, err
}

// formulaStart matches what makes a spreadsheet evaluate a cell.
const formulaStart = `[=+\-@＝＋－＠]`

var (
	formula = regexp.MustCompile(`^[\s\pZ\p{Cf}]*('*` + formulaStart + `)`)
	// innerFormula matches where a spreadsheet that expects another separator would begin a cell.
	innerFormula = regexp.MustCompile(`([,;\t\r\n][\s\pZ\p{Cf}"]*)(` + formulaStart + `)`)
)

// WriteCSV writes rows in which no cell can be a formula. It puts ' before what would begin one, and Trim takes
// that off the start of a cell again.
func WriteCSV(to io.Writer, rows [][]string) error {
	w := csv.NewWriter(to)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = innerFormula.ReplaceAllString(formula.ReplaceAllString(cell, "'$1"), "$1'$2")
		}
		if err := w.Write(cells); err != nil {
			return err
		}
	}
	w.Flush()
	return w.Error()
}
