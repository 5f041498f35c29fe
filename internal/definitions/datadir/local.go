package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// ReadLocalFiles reads a folder as Butane's --files-dir, without the leftovers of editors and version control.
func ReadLocalFiles(folder string) (definitions.LocalFiles, error) {
	return readLocal(openRoot(folder))
}

func readLocal(top entry) (_ definitions.LocalFiles, err error) {
	if _, err := top.list(); err != nil {
		return nil, err
	}
	files, room := definitions.LocalFiles{}, int64(definitions.MaxTemplateBytes)
	top.walk(func(e entry) bool {
		name := strings.TrimPrefix(strings.TrimPrefix(e.name, top.name), "/")
		if name == "" || err != nil || e.partial() {
			return name == ""
		}
		file := definitions.LocalFile{Folder: e.mode.IsDir()}
		file.Link, _ = os.Readlink(filepath.Join(top.real, name)) // it fails for what is no link
		var data []byte
		var cause error
		switch {
		case file.Link != "" && (e.err != nil || !within(top.real, e.real)):
			file.Unreadable, file.Folder = true, false
		case !file.Folder || e.err != nil:
			data, cause = e.read(room)
		}
		if room -= int64(len(data)); room < 0 {
			cause = fmt.Errorf("takes the local files past the limit of %d MiB; put large files in a bundle",
				definitions.MaxTemplateBytes>>20)
		}
		if cause != nil {
			err = fmt.Errorf("%s %w", printable(name), cause)
		}
		if info, statErr := os.Stat(e.real); statErr == nil && !file.Folder && !file.Unreadable {
			file.Content, file.Executable = definitions.Bytes(data), info.Mode()&0o111 != 0
		}
		files[name] = file
		return !file.Unreadable
	})
	return files, err
}

// loadLocalFiles adds definitions.SharedFiles, if a template of the folder names a local file. What is
// then no template may be such a file, so it is no fault.
func (l *loader) loadLocalFiles(dir entry) {
	inUse := false
	for ref, o := range l.Objects {
		inUse = inUse || ref.Kind == definitions.KindIgnition && definitions.NamesLocal(o.(*definitions.Template).Content)
	}
	if !inUse {
		return
	}
	files, err := readLocal(dir)
	if err != nil {
		l.report(dir, definitions.Fault{Message: err.Error()})
		return
	}
	for name, file := range files {
		ref, shown := definitions.KindIgnition.Ref(name), printable(filepath.Join(l.fileName(dir), name))
		if t, loaded := l.Objects[ref].(*definitions.Template); !loaded {
			delete(l.documents, ref)
			l.Faults = slices.DeleteFunc(l.Faults, func(f definitions.Fault) bool { return f.File == shown })
		} else if file == (definitions.LocalFile{Content: definitions.Bytes(t.Content)}) {
			delete(files, name)
		}
	}
	for ref := range l.Objects { // a template may be reached through a link that no local file may
		for name := filepath.Dir(ref.ID); ref.Kind == definitions.KindIgnition && name != "."; name = filepath.Dir(name) {
			if files[name].Unreadable {
				files[ref.ID] = definitions.LocalFile{Unreadable: true}
			}
		}
	}
	if len(files) > 0 {
		l.documents[definitions.SharedFiles] = &document{file: l.fileName(dir)}
		l.Objects.Add(&definitions.Template{Kind: definitions.KindIgnition, ID: definitions.SharedFiles.ID, Files: files})
	}
}
