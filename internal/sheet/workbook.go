package sheet

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// MaxUnpackedBytes bounds what a workbook, which is a zip archive, may hold.
const MaxUnpackedBytes = 256 << 20

// FromWorkbook reads an xlsx workbook, with each cell as a spreadsheet shows it. If worksheet is
// empty, exactly one of those that are not hidden must have the columns.
func FromWorkbook(data []byte, worksheet string, columns []Column) (rows []Row, fault *Fault) {
	defer func() {
		if recover() != nil { // the library does not promise to survive any input, and a reload must
			rows, fault = nil, damaged()
		}
	}()
	// With equal limits the library unpacks nothing into a temporary folder.
	file, err := excelize.OpenReader(bytes.NewReader(data),
		excelize.Options{UnzipSizeLimit: MaxUnpackedBytes, UnzipXMLSizeLimit: MaxUnpackedBytes})
	if err != nil && strings.Contains(err.Error(), "size exceeds") {
		return nil, faultf(0, "", "unpacks to more than the limit of %d MiB; split it", MaxUnpackedBytes>>20)
	} else if err != nil {
		return nil, damaged()
	}
	defer file.Close()
	whole := make(chan bool, 1)
	go func() { whole <- isWellFormed(file) }()
	w, h, fault := choose(file, worksheet, columns)
	if fault == nil {
		rows, fault = h.read(w.records, columns)
	}
	for _, row := range rows {
		for i, column := range columns {
			row.Cells[i] = w.reconsider(row.Cells[i], column, h.places[i], row.Number)
		}
	}
	if !<-whole {
		return nil, damaged()
	}
	return rows, fault
}

// isWellFormed is needed because the library takes a fault in the XML for the end of the rows.
func isWellFormed(file *excelize.File) bool {
	err := io.EOF
	file.Pkg.Range(func(name, content any) bool {
		if part, _ := name.(string); cellsPart.MatchString(part) {
			data, _ := content.([]byte)
			decoder := xml.NewDecoder(bytes.NewReader(data))
			decoder.CharsetReader = file.CharsetReader
			for err = nil; err == nil; {
				_, err = decoder.Token()
			}
		}
		return errors.Is(err, io.EOF)
	})
	return errors.Is(err, io.EOF)
}

var cellsPart = regexp.MustCompile(`(?i)^xl/(worksheets/[^/]+|sharedStrings)\.xml$`)

func damaged() *Fault {
	return faultf(0, "", "is not an xlsx workbook, is damaged, or has a password; save it again as xlsx, or as CSV")
}

type tab struct {
	file *excelize.File
	name string
	// merged has the ranges of merged cells, by the index of their first column, in order of their rows.
	merged map[int][]span
}

type span struct {
	top, bottom int
	value       string
}

func choose(file *excelize.File, named string, columns []Column) (chosen *tab, best headings, _ *Fault) {
	all := file.GetSheetList()
	for _, name := range all {
		visible, _ := file.GetSheetVisible(name) // it fails only for a name that is not listed
		if named == "" && !visible || named != "" && Fold(Trim(name)) != Fold(named) {
			continue
		}
		w := &tab{file: file, name: name}
		h := findHeadings(w.records, columns)
		if chosen != nil && h.found == len(columns) && best.found == h.found {
			return nil, h, faultf(0, "", "has the columns in both the worksheets %q and %q; "+
				"name one in the definition, as worksheet: %[1]q", chosen.name, name)
		}
		if chosen == nil || h.compare(best) > 0 {
			chosen, best = w, h
		}
	}
	if chosen == nil {
		return nil, best, faultf(0, "", "has no worksheet %q; name one of %.500q as worksheet", named, all)
	}
	return chosen, best, nil
}

func (w *tab) records(yield func(Row, *Fault) bool) {
	rows, err := w.file.Rows(w.name)
	if err != nil {
		return // it is a chart
	}
	defer rows.Close()
	for number := 1; err == nil && rows.Next(); number++ {
		var cells []string
		if cells, err = rows.Columns(); err == nil && !yield(Row{number, cells}, nil) {
			return
		}
	}
	if err != nil || rows.Error() != nil {
		yield(Row{}, damaged())
	}
}

// reconsider corrects the two kinds of cell whose text misleads. Either makes the library parse the whole worksheet.
func (w *tab) reconsider(cell string, column Column, place, row int) string {
	if cell == "" {
		return w.mergedValue(place, row)
	}
	if !column.MAC || !number.MatchString(cell) {
		return cell
	}
	// An address such as 5254001234e2 is stored as the number 525400123400, which is another address.
	name, _ := excelize.CoordinatesToCellName(place+1, row) // the cell has been read
	if kind, _ := w.file.GetCellType(w.name, name); kind == excelize.CellTypeNumber || kind == excelize.CellTypeUnset {
		value, _ := strconv.ParseFloat(cell, 64)
		return strconv.FormatFloat(value, 'E', -1, 64)
	}
	return cell
}

// mergedValue returns the value of the range that covers a cell, which only the range's first cell has.
func (w *tab) mergedValue(place, row int) string {
	if w.merged == nil {
		w.merged = map[int][]span{}
		ranges, _ := w.file.GetMergeCells(w.name) // the worksheet has been read
		for _, merged := range ranges {
			left, top, _ := excelize.CellNameToCoordinates(merged.GetStartAxis())
			_, bottom, _ := excelize.CellNameToCoordinates(merged.GetEndAxis())
			// A range across columns is a note or a subheading, and no value of the columns that it covers.
			w.merged[left-1] = append(w.merged[left-1], span{top, bottom, Trim(merged.GetCellValue())})
		}
		for _, spans := range w.merged {
			slices.SortFunc(spans, func(a, b span) int { return a.top - b.top })
		}
	}
	spans := w.merged[place]
	if i, _ := slices.BinarySearchFunc(spans, row, func(s span, row int) int { return s.bottom - row }); i < len(spans) &&
		spans[i].top <= row {
		return spans[i].value
	}
	return ""
}
