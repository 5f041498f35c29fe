package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxTreeEntries bounds a walk, which links to folders could make all but endless.
const maxTreeEntries = 100_000

var (
	errDangling   = errors.New("is a link that leads nowhere; correct it or remove it")
	errCycle      = errors.New("is a link to a folder that contains it; remove the link")
	errNotRegular = errors.New("is not a regular file; remove it")
	errTreeSize   = fmt.Errorf("takes its folder past the limit of %d entries; move some out", maxTreeEntries)
)

// entry is a file or a folder, with any link followed.
type entry struct {
	// name is the path from where the listing began, with slashes.
	name string
	// real is the absolute path, free of links.
	real string
	mode fs.FileMode
	// err is why it cannot be used.
	err error
}

// resolve follows the links in an absolute path.
func resolve(name, at string) entry {
	real, err := filepath.EvalSymlinks(at)
	if err != nil {
		if _, linkErr := os.Lstat(at); linkErr == nil && !errors.Is(err, fs.ErrPermission) {
			return entry{name: name, real: at, err: errDangling}
		}
		return entry{name: name, real: at, err: unreadable(err)}
	}
	info, err := os.Stat(real)
	if err != nil {
		return entry{name: name, real: real, err: unreadable(err)}
	}
	return entry{name: name, real: real, mode: info.Mode().Type()}
}

// list returns what is in a folder, by name, without the leftovers. Partial files are listed.
func (e entry) list() ([]entry, error) {
	if e.err != nil {
		return nil, e.err
	}
	if !e.mode.IsDir() {
		return nil, errors.New("is not a folder; put one in its place")
	}
	found, err := os.ReadDir(e.real)
	if err != nil {
		return nil, unreadable(err)
	}
	entries := make([]entry, 0, len(found))
	for _, f := range found {
		if ignored(f.Name()) {
			continue
		}
		child := entry{name: path.Join(e.name, f.Name()), real: filepath.Join(e.real, f.Name()), mode: f.Type()}
		if child.mode&fs.ModeSymlink != 0 {
			child = resolve(child.name, child.real)
		}
		entries = append(entries, child)
	}
	return entries, nil
}

// walk visits e and, where visit returns true for a folder, all that is in it. A
// folder that cannot be listed is visited a second time, with the reason.
func (e entry) walk(visit func(entry) bool) {
	left := maxTreeEntries
	var descend func(e entry, above []string)
	descend = func(e entry, above []string) {
		left--
		switch {
		case left < -1:
			return
		case left == -1:
			e.err = errTreeSize
		case slices.Contains(above, e.real):
			e.err = errCycle
		}
		if !visit(e) || e.err != nil || !e.mode.IsDir() {
			return
		}
		children, err := e.list()
		if err != nil {
			e.err = err
			visit(e)
		}
		above = append(above, e.real)
		for _, child := range children {
			descend(child, above)
		}
	}
	descend(e, nil)
}

// read returns a file's bytes, or more than limit of them if it is too large.
func (e entry) read(limit int64) ([]byte, error) {
	if e.err != nil {
		return nil, e.err
	}
	if !e.mode.IsRegular() { // opening a pipe would block
		return nil, errNotRegular
	}
	f, err := os.Open(e.real)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	var data bytes.Buffer
	if _, err := data.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
		return nil, unreadable(err)
	}
	return data.Bytes(), nil
}

// unreadable leaves the path out of a system's error, as the fault has it.
func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot be read (%w); give the user that runs Pilotlight access to it", err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; create it, or correct the path", fs.ErrNotExist)
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// within reports whether a clean path is the folder or lies below it.
func within(folder, name string) bool {
	const separator = string(filepath.Separator)
	return strings.HasPrefix(name+separator, strings.TrimSuffix(folder, separator)+separator)
}
