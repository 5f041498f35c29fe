// Package datadir reads the data directory: definitions in YAML or JSON, the
// templates, and the bundles' source files. It checks each file on its own, and
// reports all that is wrong with it.
package datadir

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// Set is one reading of a data directory. It does not change once loaded.
type Set struct {
	// Objects has only the definitions that passed their own checks.
	Objects definitions.Set
	// Faults are those of each file on its own, including warnings.
	Faults definitions.Faults
	// Partials has an error for each sign that a copy is under way, or was cut short. Those files are not loaded.
	Partials definitions.Faults
	// NoGroups is true if the operator has said, with groups/NONE, that there are to be no groups.
	NoGroups bool
	// HasGroupsFolder is true if groups/ is there, even with nothing in it.
	HasGroupsFolder bool
	// StandIns counts the encrypted files that Dir.StandIns has replaced.
	StandIns int

	documents map[definitions.Ref]*document
	// expansions has the definitions that have for_each, by their files' names.
	expansions map[definitions.Ref]*expansion
	keyring    *keyring
	// sources lists the files that each bundle read, in order.
	sources map[string][]*assets.Blob
	// blobs has the same files by their real paths.
	blobs map[string]*assets.Blob
	// activity says how each bundle's sources have been changing.
	activity map[string]activity
	// unread has the files that Without took out.
	unread map[string]bool
}

// document is what a file's bytes say, whatever else is in the directory.
type document struct {
	file string
	sum  [sha256.Size]byte
	// object has what could be decoded, even if there are faults.
	object definitions.Object
	lines  lines
	faults definitions.Faults

	// each takes the place of object in a file that has for_each. Each of its objects has a row, and no lines.
	each *forEach
	row  *row

	byMatchbox bool
	// written is a template's text, if cleaning changed it.
	written string
}

// place gives a fault of the document's object its file, and its line or its row.
func (doc *document) place(f definitions.Fault) definitions.Fault {
	if doc.row != nil {
		_, d := doc.row.decode() // which saves keeping the lines of every row
		return doc.row.place(f, doc.file, d)
	}
	f.File, f.Line = printable(doc.file), cmp.Or(f.Line, doc.lines.of(f.Field))
	return f
}

// lines says where each field was written. The whole object is field "".
type lines map[string]int

// of returns the line of the field, or else of the nearest that encloses it.
func (l lines) of(field string) int {
	for field != "" && l[field] == 0 {
		field = enclosing(field)
	}
	return l[field]
}

// Empty returns the set of a server that has no data directory.
func Empty() *Set {
	return &Set{
		Objects:    definitions.Set{},
		documents:  map[definitions.Ref]*document{},
		expansions: map[definitions.Ref]*expansion{},
		sources:    map[string][]*assets.Blob{},
		blobs:      map[string]*assets.Blob{},
		activity:   map[string]activity{},
		unread:     map[string]bool{},
	}
}

// File returns the file that defines ref, even if it failed to load.
func (s *Set) File(ref definitions.Ref) (string, bool) {
	if doc := s.documents[ref]; doc != nil {
		return doc.file, true
	}
	return "", false
}

// Locate returns faults that were found between objects with their files and
// lines. It drops those that only echo a file's failure to load.
func (s *Set) Locate(faults definitions.Faults) definitions.Faults {
	var located definitions.Faults
	var rows rowFaults
	for _, f := range faults {
		switch doc := s.documents[f.Ref]; {
		case s.documents[f.Missing] != nil && s.Objects[f.Missing] == nil:
		case doc == nil:
			located = append(located, f)
		case doc.row != nil && f.Kind == definitions.KindGroup:
			located = append(located, rows.place(f, doc)...)
		default:
			located = append(located, doc.place(f))
		}
	}
	return located
}

// Same reports whether both sets have the same definitions, from the same rows, and the same faults.
// A large source file that was hashed again counts as a change.
func (s *Set) Same(other *Set) bool {
	return other != nil &&
		slices.Equal(s.Faults, other.Faults) &&
		maps.EqualFunc(s.expansions, other.expansions, sameRows) &&
		maps.EqualFunc(s.Objects, other.Objects, sameObject) &&
		maps.EqualFunc(s.sources, other.sources, sameBlobs)
}

// Changed returns the set's definitions that a later reading lacks, or has in another form.
func (s *Set) Changed(later *Set) (refs []definitions.Ref) {
	for ref, o := range s.Objects {
		if !sameObject(o, later.Objects[ref]) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func sameObject(a, b definitions.Object) bool {
	return a == b || a != nil && b != nil && reflect.DeepEqual(a.Fields(), b.Fields())
}

// Lacks names, in order, the definitions and the files of bundles that only an earlier reading has.
func (s *Set) Lacks(earlier *Set) (lost []string) {
	for ref := range earlier.documents {
		if s.documents[ref] == nil {
			lost = append(lost, ref.String())
		}
	}
	for ref, o := range s.Objects {
		if old := definitions.ContentsOf(earlier.Objects[ref]); old != nil && o != earlier.Objects[ref] {
			kept := placedPaths(definitions.ContentsOf(o).Bundle)
			for name := range placedPaths(old.Bundle) {
				if !kept[name] {
					lost = append(lost, fmt.Sprintf("%s of %s", printable(name), ref))
				}
			}
		}
	}
	slices.Sort(lost)
	return lost
}

func placedPaths(b *assets.Bundle) map[string]bool {
	paths := map[string]bool{}
	for _, f := range b.Files {
		paths[f.Path] = true
		for name := range f.Tree {
			paths[path.Join(f.Path, name)] = true
		}
	}
	return paths
}

// sameBlobs reports whether either list can be served in place of the other. A
// large blob refuses to open once its file was touched, whatever the file contains.
func sameBlobs(a, b []*assets.Blob) bool {
	return slices.EqualFunc(a, b, func(a, b *assets.Blob) bool {
		_, small := a.Small()
		return a == b || small && a.Digest == b.Digest
	})
}

// printable keeps a name from adding lines to a list of faults.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
