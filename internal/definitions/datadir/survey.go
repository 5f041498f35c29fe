package datadir

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// survey records the state of every file and folder that Read would read.
type survey struct {
	stamps  map[string]stamp    // the files and folders, by real path
	names   map[string]string   // the real path of each name in the data directory
	listed  map[string]bool     // the folders in which any new entry matters
	route   map[string]bool     // the folders and links on the way to all these
	sources map[string][]string // the sheets, and the sources in other folders, that each definition's file names

	// latest is the file or folder that changed last, and changed is when, by the file system's clock.
	latest  string
	changed time.Time

	watched map[string]bool
	watch   func(folder string)
}

// takeSurvey calls watch for each folder before it looks inside, so that a change
// shows either in the survey or as an event.
func takeSurvey(dir Dir, last *survey, watch func(folder string)) *survey {
	s := &survey{stamps: map[string]stamp{}, names: map[string]string{}, listed: map[string]bool{},
		route: map[string]bool{}, sources: map[string][]string{}, watched: map[string]bool{}, watch: watch}
	for _, name := range []string{dir.Path, dir.AgeIdentity} {
		if absolute, err := filepath.Abs(name); err == nil && name != "" {
			s.follow(absolute)
		}
	}
	if identity := openRoot(dir.AgeIdentity); dir.AgeIdentity != "" && !identity.mode.IsDir() {
		identity.name = "--age-identity"
		s.add(identity)
	}
	root := openRoot(dir.Path)
	s.add(root)
	entries, _ := root.list()
	for _, e := range entries {
		kind, known := kindIn(e.name)
		_, near := misnamed(e)
		_, named := definitionID(e.name)
		switch {
		case known && !kind.IsTemplate():
			s.addDefinitions(kind, root, e, last)
		case known || near:
			e.walk(s.add)
		case named:
			s.add(e)
		case e.name != assetsFolder && !hidden(e.name):
			s.names[e.name] = ""
		}
	}
	return s
}

func (s *survey) add(e entry) bool {
	s.names[e.name] = e.real
	if e.real == "" {
		return false
	}
	s.watchOnce(filepath.Dir(e.real)) // another folder, if a link led here
	if errors.Is(e.err, errDangling) {
		s.followLink(e.real)
	}
	if e.mode.IsDir() {
		s.listed[e.real] = true
		s.watchOnce(e.real)
	}
	if info, err := os.Stat(e.real); err == nil {
		s.stamps[e.real] = stampOf(info)
		if at := changeTime(info); at.After(s.changed) {
			s.latest, s.changed = e.name, at
		}
	}
	return true
}

func (s *survey) watchOnce(folder string) {
	if !s.watched[folder] {
		s.watched[folder] = true
		s.watch(folder)
	}
}

// follow watches each component of a path, because any may appear or be replaced.
func (s *survey) follow(name string) {
	parent := filepath.Dir(name)
	if parent == name {
		return
	}
	s.follow(parent)
	if real, err := filepath.EvalSymlinks(parent); err == nil {
		s.route[filepath.Join(real, filepath.Base(name))] = true
		s.watchOnce(real)
	}
}

// followLink watches for a link's target to appear.
func (s *survey) followLink(link string) {
	to, err := os.Readlink(link)
	if err != nil {
		return
	}
	if !filepath.IsAbs(to) {
		to = filepath.Join(filepath.Dir(link), to)
	}
	s.follow(to)
}

// addDefinitions also adds the sheets and the sources that lie elsewhere in the data directory. The
// rest of it is left alone, as it may contain a busy database or log.
func (s *survey) addDefinitions(kind definitions.Kind, root, dir entry, last *survey) {
	addSource := func(e entry) bool {
		s.names[e.name] = e.real
		// A source that cannot be read yet is added, as its mode may be corrected.
		return (e.err != nil || checkSource(root, e) == nil) && s.add(e)
	}
	s.add(dir)
	entries, _ := dir.list()
	for _, e := range entries {
		if _, named := definitionID(e.name); !named || e.mode.IsDir() {
			e.walk(addSource)
			continue
		}
		s.add(e)
		names := last.sources[e.real]
		if before, known := last.stamps[e.real]; !known || before != s.stamps[e.real] {
			names = namedBy(kind, e)
		}
		for _, name := range names {
			s.sources[e.real] = names
			at := filepath.Join(root.real, name)
			if top := resolve(name, at); filepath.IsLocal(name) && (top.err != nil || !within(top.real, dir.real)) {
				s.follow(at)
				top.walk(addSource)
			}
		}
	}
}

// namedBy returns the paths, from the data directory, of a definition's sheet and of its sources in other folders.
func namedBy(kind definitions.Kind, e entry) (names []string) {
	data, _ := e.read(maxDefinitionBytes)
	text, _ := cleanText(data)
	if !kind.IsSecret() && !strings.Contains(strings.ToLower(text), "for_each") && !strings.Contains(text, "../") {
		return nil // which saves parsing every group twice
	}
	doc := decodeDocument(definitions.Ref{Kind: kind}, data, extension(e.name) == ".json")
	if doc.each != nil {
		d, unfilled := newDecoder(definitions.Ref{Kind: kind}, false), kind.New()
		d.decode(doc.each.root, 0, "", reflect.ValueOf(unfilled.Fields()).Elem())
		doc.object = unfilled
		if doc.each.path != "" {
			names = append(names, path.Clean(doc.each.path))
		}
	}
	var sources []string
	switch o := doc.object.(type) {
	case *definitions.Bundle:
		for _, f := range o.Files {
			sources = append(sources, f.Source)
		}
	case *definitions.BMC:
		sources = append(sources, o.PasswordSource)
	case *definitions.Group:
		sources = append(sources, o.TPM.CA)
	}
	for _, source := range sources {
		source, _, templated := strings.Cut(source, "{{")
		if templated {
			source, _ = path.Split(source) // the folder that has every row's
		}
		if source != "" && !filepath.IsLocal(source) && !filepath.IsAbs(source) {
			names = append(names, path.Join(kind.Folder(), source))
		}
	}
	return names
}

// repeats reports whether nothing has changed since the last survey. If so it shares that one's
// findings, because the reader and the watcher each keep a survey.
func (s *survey) repeats(last *survey) bool {
	same := maps.Equal(s.names, last.names) && maps.Equal(s.stamps, last.stamps)
	if same {
		s.names, s.stamps = last.names, last.stamps
	}
	return same
}

// stamp changes with a file. It is a fraction of the size of a FileInfo, and a survey may have 100,000.
type stamp struct {
	device, inode           int64
	mode                    fs.FileMode
	size, modified, changed int64
}

// stampOf ignores a folder's times, because an editor's leftover file changes them too.
func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	s := stamp{device: int64(stat.Dev), inode: int64(stat.Ino), mode: info.Mode()}
	if !info.IsDir() {
		s.size, s.modified, s.changed = info.Size(), info.ModTime().UnixNano(), changeTime(info).UnixNano()
	}
	return s
}

// concerns reports whether an event calls for another survey. Even a leftover's
// creation or removal does, because Kubernetes updates a volume by replacing ..data.
func (s *survey) concerns(event fsnotify.Event) bool {
	name := filepath.Clean(event.Name)
	_, read := s.stamps[name]
	return read || s.route[name] ||
		s.listed[filepath.Dir(name)] && event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename)
}
