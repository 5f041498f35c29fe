package datadir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const maxDefinitionBytes = 4 << 20

// Dir is a data directory, and what it takes to read it.
type Dir struct {
	// Path is as the operator spelt it.
	Path string
	// AgeIdentity is the file of the keys for decrypt: age. It may be empty.
	AgeIdentity string
	// StandIns takes the place of the bundles' encrypted files if there is no AgeIdentity.
	StandIns bool
}

// loader fills one Set.
type loader struct {
	*Set
	ctx      context.Context
	previous *Set
	dir      Dir
	root     entry
	// none is the file that says that there are to be no groups, if it is there.
	none *entry
	// vendors has the certificates that groups name, by file.
	vendors map[string]string
}

// Read reads a data directory as it is now. It never fails: what cannot be read is a fault. Given the
// previous set, it parses and hashes only what has changed, and an unchanged object keeps its pointer.
// If ctx ends, large files cannot be read.
func Read(ctx context.Context, dir Dir, previous *Set) *Set {
	l := loader{ctx: ctx, Set: Empty(), previous: cmp.Or(previous, Empty()), dir: dir, root: openRoot(dir.Path)}
	l.keyring, l.vendors = l.openKeyring(), map[string]string{}
	entries, err := l.root.list()
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("the data directory does not exist; create it, or correct the path")
	}
	if err != nil {
		l.report(l.root, definitions.Fault{Message: err.Error()})
	}
	var unknown []entry
	for _, e := range entries {
		switch kind, known := kindIn(e.name); {
		case !known:
			unknown = append(unknown, e)
		case kind.IsTemplate():
			l.loadTemplates(kind, e)
			if kind == definitions.KindIgnition {
				l.loadLocalFiles(e)
			}
		default:
			l.loadDefinitions(kind, e)
		}
	}
	if err := l.keyring.err; err != nil && !l.keyring.used { // before a file needs it
		l.Faults = append(l.Faults, definitions.Fault{Message: err.Error()})
	}
	l.checkNone()
	l.checkPassedRows()
	l.checkUnknown(unknown, len(unknown) == len(entries))
	slices.SortStableFunc(l.Faults, func(a, b definitions.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Row, b.Row))
	})
	return l.Set
}

// openRoot follows links once, so that one swapped meanwhile cannot mix two
// versions of the directory.
func openRoot(dir string) entry {
	if dir == "" {
		return entry{err: fs.ErrNotExist}
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return entry{err: unreadable(err)}
	}
	return resolve("", absolute)
}

func (l *loader) fileName(e entry) string {
	return filepath.Join(l.dir.Path, filepath.FromSlash(e.name))
}

func (l *loader) report(e entry, faults ...definitions.Fault) {
	for _, f := range faults {
		f.File = printable(l.fileName(e))
		l.Faults = append(l.Faults, f)
	}
}

func (l *loader) loadDefinitions(kind definitions.Kind, dir entry) {
	entries, err := dir.list()
	if err != nil {
		l.report(dir, definitions.Fault{Message: err.Error()})
	}
	if kind == definitions.KindGroup {
		l.HasGroupsFolder = true
	}
	files := map[string][]entry{}
	for _, e := range entries {
		name := path.Base(e.name)
		switch id, named := definitionID(name); {
		case named && !e.mode.IsDir() && !hidden(name):
			files[id] = append(files[id], e)
		case e.partial():
			l.notePartial(l.fileName(e), removeIt)
		case kind == definitions.KindGroup && name == noneFile:
			l.none = &e
		default:
			l.checkSkipped(kind, e)
		}
	}
	withRows := map[string]*document{}
	for id, same := range files {
		ref := kind.Ref(id)
		var doc *document
		for _, e := range slices.Backward(same) {
			doc = l.readDefinition(ref, e)
			l.report(e, doc.faults...)
			if e != same[0] {
				message := fmt.Sprintf("defines %s, and so does %s; keep one", ref, printable(same[0].name))
				l.report(e, definitions.Fault{Ref: ref, Message: message})
			}
		}
		if doc.each != nil {
			withRows[id] = doc
			continue
		}
		l.documents[ref] = doc
		l.addObject(doc, dir, len(same) == 1 && doc.faults.Err() == nil)
	}
	for _, id := range slices.Sorted(maps.Keys(withRows)) {
		l.loadRows(kind.Ref(id), withRows[id], dir)
	}
}

// addObject adds a document's object, or else the last reading's if that is the same.
func (l *loader) addObject(doc *document, dir entry, valid bool) {
	object := doc.object
	if b, isBMC := object.(*definitions.BMC); isBMC && valid && b.PasswordSource != "" {
		object = l.withPassword(b, doc, dir)
		valid = object != nil
	}
	if g, isGroup := object.(*definitions.Group); isGroup && valid && g.TPM.NamesFile() {
		object = l.withVendors(g, doc, dir)
		valid = object != nil
	}
	switch bundle, isBundle := object.(*definitions.Bundle); {
	case isBundle:
		l.loadBundle(bundle, doc, dir, valid)
	case valid && sameObject(object, l.previous.Objects[object.Ref()]):
		l.Objects.Add(l.previous.Objects[object.Ref()])
	case valid:
		l.Objects.Add(object)
	}
}

// readDefinition compares bytes rather than times, which a copy can preserve.
func (l *loader) readDefinition(ref definitions.Ref, e entry) *document {
	file := l.fileName(e)
	data, err := e.read(maxDefinitionBytes)
	if len(data) > maxDefinitionBytes {
		err = fmt.Errorf("is larger than the limit of %d MiB; "+
			"keep large contents in a subfolder of bundles/, and name them with source", maxDefinitionBytes>>20)
	}
	if err != nil {
		return &document{file: file, faults: definitions.Faults{{Ref: ref, Message: err.Error()}}}
	}
	sum := sha256.Sum256(data)
	before := l.previous.documents[ref]
	if x := l.previous.expansions[ref]; x != nil {
		before = x.definition
	}
	if before != nil && before.file == file && before.sum == sum {
		return before
	}
	doc := decodeDocument(ref, data, extension(e.name) == ".json")
	doc.file, doc.sum, doc.byMatchbox = file, sum, inMatchboxStyle(data)
	if before != nil && sameObject(before.object, doc.object) {
		doc.object = before.object
	}
	return doc
}

func (l *loader) loadTemplates(kind definitions.Kind, dir entry) {
	if dir.err == nil && !dir.mode.IsDir() {
		_, dir.err = dir.list()
	}
	dir.walk(func(e entry) bool {
		switch {
		case hidden(path.Base(e.name)):
			if e.partial() {
				l.notePartial(l.fileName(e), removeIt)
			}
			return false
		case e.name != dir.name && !e.mode.IsDir():
			l.loadTemplate(definitions.Ref{Kind: kind, ID: e.name[len(dir.name)+1:]}, e)
		case e.err != nil:
			l.report(e, definitions.Fault{Message: e.err.Error()})
		}
		return true
	})
}

func (l *loader) loadTemplate(ref definitions.Ref, e entry) {
	if message := ref.CheckID(); message != "" {
		// Only a warning: a profile that needs it has a fault of its own.
		l.report(e, definitions.Fault{Warning: true, Message: "is not loaded: " + message})
		return
	}
	data, err := e.read(definitions.MaxTemplateBytes)
	doc := &document{file: l.fileName(e), sum: sha256.Sum256(data)}
	l.documents[ref] = doc
	if len(data) > definitions.MaxTemplateBytes {
		err = fmt.Errorf("is larger than the limit of %d MiB; put large files in a bundle, or among the assets",
			definitions.MaxTemplateBytes>>20)
	}
	if err != nil {
		l.report(e, definitions.Fault{Ref: ref, Message: err.Error()})
		return
	}
	text, problem := cleanText(data)
	switch {
	case problem == nil:
		l.Objects.Add(&definitions.Template{Kind: ref.Kind, ID: ref.ID, Content: text})
		if text != string(data) && utf8.Valid(data) {
			doc.written = string(data)
		}
	case problem.foreign && ref.Kind != definitions.KindIgnition:
		// These are served as they are, to readers whose encoding we do not know.
		l.Objects.Add(&definitions.Template{Kind: ref.Kind, ID: ref.ID, Content: string(data)})
	default:
		l.report(e, definitions.Fault{Ref: ref, Line: problem.line, Message: problem.message})
	}
}
