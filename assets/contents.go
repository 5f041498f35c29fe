package assets

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// SourceFile is one file of a bundle's source. Name is its path within the
// source folder, or empty when the source is a single file.
type SourceFile struct {
	Name string
	Blob *Blob
}

// Contents is a bundle with its sources read and its defaults filled in.
type Contents struct {
	Bundle  *Bundle
	entries []entry
}

// entry is one line of a manifest.
type entry struct {
	kind kind
	path string
	Attributes
	blob *Blob

	bundle, field string // where it was written, for messages
}

type kind string

const (
	kindDirectory kind = "directory"
	// kindParent is a folder of a tree. It gets the tree's owner and label if
	// it has to be made, and is left alone if it exists: a tree placed at /etc
	// must not take /etc over.
	kindParent kind = "parent"
	kindFile   kind = "file"
	kindScript kind = "script"
)

// Resolve reads the sources of a bundle that passes Check, calling fault for
// those that cannot be used.
func (b *Bundle) Resolve(read func(source string) ([]SourceFile, error), fault func(field, message string)) *Contents {
	c := &Contents{Bundle: b}
	add := func(k kind, field, at string, attributes Attributes, blob *Blob) {
		c.entries = append(c.entries, entry{k, at, attributes, blob, b.ID, field})
	}
	for i, d := range b.Directories {
		add(kindDirectory, fmt.Sprintf("directories[%d]", i), path.Clean(d.Path), d.filled("0755"), nil)
	}
	for i, f := range b.Files {
		field := fmt.Sprintf("files[%d]", i)
		files, err := f.read(read)
		if err != nil {
			fault(field+".source", err.Error())
		}
		for _, file := range files {
			at := path.Join(f.Path, file.Name)
			if message := checkPath(at); message != "" {
				fault(field+".source", message)
				continue
			}
			if file.Name == "" && strings.HasSuffix(f.Path, "/") {
				fault(field+".path", "ends in / but is one file; add the file's name")
				continue
			}
			folder := Attributes{Owner: f.Owner, Group: f.Group, SELinux: f.SELinux}.filled("0755")
			for dir := path.Dir(at); len(dir) >= len(path.Clean(f.Path)); dir = path.Dir(dir) {
				add(kindParent, field, dir, folder, nil)
			}
			add(kindFile, field, at, f.filled("0644"), file.Blob)
		}
	}
	if strings.TrimSpace(b.Script) != "" {
		add(kindScript, "script", b.ID, Attributes{}, NewBlob([]byte(b.Script)))
	}
	return c
}

func (f *File) read(read func(source string) ([]SourceFile, error)) ([]SourceFile, error) {
	switch {
	case f.Content != nil:
		return []SourceFile{{Blob: NewBlob([]byte(*f.Content))}}, nil
	case f.ContentBase64 != nil:
		data, err := base64.StdEncoding.DecodeString(*f.ContentBase64)
		return []SourceFile{{Blob: NewBlob(data)}}, err
	}
	return read(f.Source)
}

// filled returns the attributes with defaults, in the spelling that stat prints.
func (a Attributes) filled(mode Mode) Attributes {
	bits, _ := cmp.Or(a.Mode, mode).bits()
	account := func(name string) string {
		if id, err := strconv.ParseUint(name, 10, 32); err == nil {
			return strconv.FormatUint(id, 10)
		}
		return cmp.Or(name, "0")
	}
	return Attributes{Mode(fmt.Sprintf("%04o", bits)), account(a.Owner), account(a.Group), a.SELinux}
}
