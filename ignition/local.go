package ignition

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// Butane reads local files only from a real folder, and ours may be in the database. So
// those that a config names are written to a temporary folder, which has nothing else.

// localReads has what each path that a config names gave.
type localReads map[string]definitions.LocalFiles

func (req Request) local(name string) definitions.LocalFiles {
	if req.Local == nil {
		return nil
	}
	return req.Local(name)
}

// readLocal reads the paths that a Butane config names. It returns nil if there are none.
func readLocal(req Request, source []byte) (reads localReads) {
	if !definitions.NamesLocal(string(source)) {
		return nil
	}
	reads = localReads{}
	add := func(n *yaml.Node) {
		if n = target(n); n.Kind == yaml.ScalarNode {
			name := path.Join(".", n.Value)
			reads[name] = req.local(name)
		}
	}
	eachKey(parseYAML(source), func(key, value *yaml.Node) {
		if strings.HasSuffix(target(key).Value, "local") {
			add(value)
			for _, item := range target(value).Content {
				add(item)
			}
		}
	})
	return reads
}

func (reads localReads) current(req Request) bool {
	for name, files := range reads {
		if !maps.Equal(files, req.local(name)) {
			return false
		}
	}
	return true
}

// filesDir is a temporary folder of local files.
type filesDir struct {
	top string
	// links has each link's true target. On disk it leads to a place within top, so nothing can lead out.
	links []string
}

func (d *filesDir) path() string { return filepath.Join(d.top, "ignition") }

func (d *filesDir) linked(i int) string { return filepath.Join(d.top, fmt.Sprint("link", i)) }

// writeFiles returns a folder that the caller must remove, even with an error.
func writeFiles(reads localReads) (d filesDir, err error) {
	if d.top, err = os.MkdirTemp("", "pilotlight-butane-"); err != nil {
		return d, err
	}
	all := definitions.LocalFiles{}
	for _, files := range reads {
		maps.Copy(all, files)
	}
	err = os.Mkdir(d.path(), 0o700)
	all.Check(func(_, message string) { err = errors.New("they " + message) })
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if file := all[name]; err == nil && (file.Link != "" || !file.Unreadable) {
			err = d.write(filepath.Join(d.path(), name), file)
		}
	}
	return d, err
}

func (d *filesDir) write(name string, file definitions.LocalFile) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if file.Link != "" {
		link := name
		name, d.links = d.linked(len(d.links)), append(d.links, file.Link)
		if err := os.Symlink(name, link); err != nil || file.Unreadable {
			return err
		}
	}
	switch {
	case file.Folder:
		return os.MkdirAll(name, 0o700)
	case file.Executable:
		return os.WriteFile(name, []byte(file.Content), 0o700)
	}
	return os.WriteFile(name, []byte(file.Content), 0o600)
}

// restoreLinks gives a config's links their true targets.
func (d *filesDir) restoreLinks(config []byte) []byte {
	for i, target := range d.links {
		standIn, _ := marshal(d.linked(i)) // neither fails on text
		actual, _ := marshal(target)
		config = bytes.ReplaceAll(config, standIn, actual)
	}
	return config
}

// explain takes the temporary folder out of a fault.
func (d *filesDir) explain(f *Fault) {
	if d.top == "" || !strings.Contains(f.Message, d.top) {
		return
	}
	f.Message = strings.ReplaceAll(f.Message, d.top+string(filepath.Separator), "")
	f.Message += "; put the file itself below ignition/, or under Terraform in files_dir, " +
		"as no link is followed out of that folder"
}
