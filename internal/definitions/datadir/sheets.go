package datadir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sheet"
)

const maxSheetBytes = 64 << 20

// sheetFormat returns the extension of a sheet's name, before any .age.
func sheetFormat(name string) string {
	return extension(strings.TrimSuffix(strings.ToLower(name), ".age"))
}

func isWorkbook(name string) bool {
	return sheetFormat(name) == ".xlsx" || sheetFormat(name) == ".xlsm"
}

// loadRows adds the objects of a definition that has for_each. It comes after the folder's other definitions.
func (l *loader) loadRows(file definitions.Ref, doc *document, dir entry) {
	x := l.expand(doc, l.previous.expansions[file])
	l.expansions[file] = x
	l.Faults = append(l.Faults, x.faults...)
	for _, doc := range x.documents {
		ref := doc.object.Ref()
		if l.documents[ref] != nil {
			l.Faults = append(l.Faults, doc.place(definitions.Fault{Field: "id",
				Message: fmt.Sprintf("makes %s, and so does %s; keep one", ref, printable(l.Source(ref)))}))
			continue
		}
		l.documents[ref] = doc
		l.addObject(doc, dir, doc.faults.Err() == nil)
	}
}

// expand returns before, which may be nil, if neither the definition nor its sheet has changed.
func (l *loader) expand(doc *document, before *expansion) *expansion {
	e, x := doc.each, &expansion{definition: doc}
	refuse := func(err error) *expansion {
		x.faults = definitions.Faults{{File: printable(doc.file), Line: e.line, Field: "for_each", Message: err.Error()}}
		return x
	}
	if doc.faults.Err() != nil {
		return x
	}
	var data []byte
	if e.path != "" {
		var err error
		x.sheet = filepath.Join(l.dir.Path, e.path)
		if data, err = l.readSheet(e.path); err != nil {
			return refuse(fmt.Errorf("%s %w", printable(x.sheet), err))
		}
		x.sum = sha256.Sum256(data)
	}
	if before != nil && before.definition == doc && before.sum == x.sum {
		return before
	}
	rows, fault := e.rows(data)
	if fault != nil {
		at := row{Row: sheet.Row{Number: fault.Row}, sheet: x.sheet}
		x.faults = definitions.Faults{at.at(definitions.Fault{Message: fault.Message}, doc.file, fault.Column)}
		return x
	}
	x.expand(rows, before)
	if len(x.documents)+len(x.faults) == 0 {
		refuse(errors.New("has no row, or none that passes where, so it defines nothing"))
		x.faults[0].Warning = true
	}
	return x
}

func (e *forEach) rows(data []byte) ([]sheet.Row, *sheet.Fault) {
	switch {
	case e.path == "":
		return e.listedRows()
	case isWorkbook(e.path):
		return sheet.FromWorkbook(data, e.worksheet, e.columns)
	}
	// Only the cells that are used need be UTF-8, so the problem matters only if it hides the headings.
	text, problem := cleanText(data)
	rows, fault := sheet.FromCSV(text, e.columns)
	if fault != nil && fault.Row == 0 && problem != nil {
		fault.Message = problem.message
	}
	return rows, fault
}

func (l *loader) readSheet(name string) ([]byte, error) {
	switch {
	case !filepath.IsLocal(name):
		return nil, errors.New("is outside the data directory; copy it into sheets/, and write sheets/NAME")
	case !isWorkbook(name) && !slices.Contains([]string{".csv", ".tsv", ".txt"}, sheetFormat(name)):
		return nil, errors.New("is not named like a sheet; save it as .csv or .xlsx")
	}
	e := resolve(name, filepath.Join(l.root.real, name))
	switch err := checkSource(l.root, e); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("does not exist; give its path from the top of the data directory, like sheets/rack1.csv")
	case errors.Is(err, errOutside), errors.Is(err, errAssets):
		reason, _, _ := strings.Cut(err.Error(), ";")
		return nil, errors.New(reason + "; put it in sheets/")
	case err != nil:
		return nil, err
	}
	for _, partial := range partialsOf(e) {
		l.notePartial(filepath.Join(l.dir.Path, path.Dir(name), partial), removeIt)
	}
	data, err := e.read(maxSheetBytes)
	if len(data) > maxSheetBytes {
		err = fmt.Errorf("is larger than the limit of %d MiB; split it", maxSheetBytes>>20)
	}
	if err != nil || extension(name) != ".age" {
		return data, err
	}
	plain, err := l.decrypt(assets.NewBlob(data))
	if err != nil {
		return nil, err
	}
	content, _ := plain.Open() // it is in memory
	return io.ReadAll(content)
}

// checkPassedRows warns of the rows that every definition's where leaves out, as a typo in a cell has that effect.
func (l *loader) checkPassedRows() {
	readers := map[[2]string][]*expansion{}
	for _, ref := range slices.SortedFunc(maps.Keys(l.expansions), definitions.Ref.Compare) {
		if x := l.expansions[ref]; x.sheet != "" && ref.Kind == definitions.KindGroup {
			key := [2]string{x.sheet, x.definition.each.worksheet}
			readers[key] = append(readers[key], x)
		}
	}
	for _, all := range readers {
		passed := slices.DeleteFunc(slices.Clone(all[0].passed), func(number int) bool {
			return slices.ContainsFunc(all[1:], func(x *expansion) bool {
				_, found := slices.BinarySearch(x.passed, number)
				return !found
			})
		})
		if len(passed) == 0 {
			continue
		}
		others := ""
		if len(passed) > 1 {
			others = fmt.Sprintf(", like %s below it", definitions.Count(len(passed)-1, "row"))
		}
		l.Faults = append(l.Faults, definitions.Fault{File: printable(all[0].sheet), Row: passed[0], Warning: true,
			Column:  strings.Join(all[0].definition.each.whereColumns(), ", "),
			Message: "passes no group's where" + others + ", so it has no group; if it is to have one, correct the cell"})
	}
}
