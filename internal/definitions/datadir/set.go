// Package datadir reads the data directory: definitions in YAML or JSON, the
// templates, and the bundles' source files. It judges each file alone, and
// reports all that is wrong with it.
package datadir

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// Set is one reading of a data directory. It does not change once loaded.
type Set struct {
	// Definitions has only the objects that passed their own checks.
	definitions.Set
	// Faults are those of each file taken alone, warnings among them.
	Faults definitions.Faults
	// Partials has an error for each sign that a copy is under way, or was cut short. Those files are not loaded.
	Partials definitions.Faults
	// NoGroups is true if the operator has said, with groups/NONE, that there are to be no groups.
	NoGroups bool
	// HasGroupsFolder is true if groups/ is there, even with nothing in it.
	HasGroupsFolder bool

	documents map[definitions.Ref]*document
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
	// object is a pointer to what could be decoded, even if there are faults.
	object any
	lines  lines
	faults definitions.Faults

	byMatchbox bool
	// written is a template's text, if cleaning changed it.
	written string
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
		Set:       definitions.NewSet(),
		documents: map[definitions.Ref]*document{},
		sources:   map[string][]*assets.Blob{},
		blobs:     map[string]*assets.Blob{},
		activity:  map[string]activity{},
		unread:    map[string]bool{},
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
	for _, f := range faults {
		if s.documents[f.Missing] != nil && !s.loaded(f.Missing) {
			continue
		}
		if doc := s.documents[f.Ref]; doc != nil {
			f.File = printable(doc.file)
			f.Line = cmp.Or(f.Line, doc.lines.of(f.Field))
		}
		located = append(located, f)
	}
	return located
}

func (s *Set) loaded(ref definitions.Ref) bool {
	switch ref.Kind {
	case definitions.KindGroup:
		return s.Groups[ref.ID] != nil
	case definitions.KindProfile:
		return s.Profiles[ref.ID] != nil
	case definitions.KindBundle:
		return s.Bundles[ref.ID] != nil
	case definitions.KindBootstrap:
		return s.Bootstraps[ref.ID] != nil
	}
	_, found := s.Templates[ref]
	return found
}

// Same reports whether both sets have the same definitions and the same faults.
// A large source file that was hashed again counts as a change.
func (s *Set) Same(other *Set) bool {
	return other != nil &&
		slices.Equal(s.Faults, other.Faults) &&
		maps.Equal(s.Templates, other.Templates) &&
		reflect.DeepEqual(s.Groups, other.Groups) &&
		reflect.DeepEqual(s.Profiles, other.Profiles) &&
		reflect.DeepEqual(s.Bootstraps, other.Bootstraps) &&
		maps.EqualFunc(s.Bundles, other.Bundles, sameBundle) &&
		maps.EqualFunc(s.sources, other.sources, sameBlobs)
}

// Changed returns those of the set's groups, profiles, bundles and bootstraps that a later
// reading lacks, or has in another form.
func (s *Set) Changed(later *Set) []definitions.Ref {
	return slices.Concat(
		changed(definitions.KindGroup, s.Groups, later.Groups, equal),
		changed(definitions.KindProfile, s.Profiles, later.Profiles, equal),
		changed(definitions.KindBundle, s.Bundles, later.Bundles, sameBundle),
		changed(definitions.KindBootstrap, s.Bootstraps, later.Bootstraps, equal))
}

func changed[T any](kind definitions.Kind, earlier, later map[string]*T, same func(a, b *T) bool) (refs []definitions.Ref) {
	for id, object := range earlier {
		if other := later[id]; other == nil || !same(object, other) {
			refs = append(refs, definitions.Ref{Kind: kind, ID: id})
		}
	}
	return refs
}

func equal[T any](a, b *T) bool { return a == b || reflect.DeepEqual(a, b) }

// Lacks names, in order, the definitions and the files of bundles that only an earlier reading has.
func (s *Set) Lacks(earlier *Set) (lost []string) {
	for ref := range earlier.documents {
		if s.documents[ref] == nil {
			lost = append(lost, ref.String())
		}
	}
	for id, contents := range s.Bundles {
		if old := earlier.Bundles[id]; old != nil && old != contents {
			kept := placedPaths(contents.Bundle)
			for name := range placedPaths(old.Bundle) {
				if !kept[name] {
					lost = append(lost, fmt.Sprintf("%s of bundle %q", printable(name), id))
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

func sameBundle(a, b *assets.Contents) bool { return reflect.DeepEqual(a.Bundle, b.Bundle) }

// sameBlobs reports whether either list can be served in place of the other. A
// large blob refuses to open once its file was touched, whatever the file holds.
func sameBlobs(a, b []*assets.Blob) bool {
	return slices.EqualFunc(a, b, func(a, b *assets.Blob) bool {
		_, held := a.Small()
		return a == b || held && a.Digest == b.Digest
	})
}

// printable keeps a name from adding lines to a list of faults.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// Fingerprint is the same for two sets that have the same definitions, wherever their
// files are and however they are laid out.
func (s *Set) Fingerprint() string {
	bundles, templates := map[string]*assets.Bundle{}, map[string][]byte{}
	for id, contents := range s.Bundles {
		bundles[id] = contents.Bundle
	}
	for ref, text := range s.Templates {
		templates[ref.String()] = []byte(text)
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{s.Groups, s.Profiles, s.Bootstraps, bundles, templates}) // the API shows them as JSON too
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
