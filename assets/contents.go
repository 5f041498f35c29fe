package assets

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// SourceFile is one file of a bundle's source. Name is its path within the
// source folder, or empty when the source is a single file.
type SourceFile struct {
	Name string
	Blob *Blob
}

// Sources finds the contents that a bundle does not contain itself. Any function may be nil.
type Sources struct {
	// Read returns the files of a File's Source.
	Read func(source string) ([]SourceFile, error)
	// Find returns nil for a digest that it does not know.
	Find func(digest string) *Blob
	// Decrypt returns errors that are the rest of a sentence about the file.
	Decrypt func(*Blob) (*Blob, error)
}

// Contents is a bundle with its sources read and its defaults filled in.
type Contents struct {
	// Bundle has each file's SHA256 in place of its contents or source.
	Bundle  *Bundle
	entries []entry
	laid    func() *laidBundle
}

// Blobs returns the contents of the files and the script, by digest. Images and outputs are left out.
func (c *Contents) Blobs() map[string]*Blob {
	blobs := map[string]*Blob{}
	for _, e := range c.entries {
		if e.blob != nil && e.blob.image == nil && e.blob.output == "" {
			blobs[e.blob.Digest] = e.blob
		}
	}
	return blobs
}

// entry is one line of a manifest.
type entry struct {
	kind kind
	path string
	Attributes
	blob *Blob
	// modeless is true for a file that was given no mode.
	modeless bool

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
func (b *Bundle) Resolve(from Sources, fault func(field, message string)) *Contents {
	c := &Contents{Bundle: &Bundle{ID: b.ID, Directories: b.Directories, Script: b.Script, OnChange: b.OnChange}}
	c.laid = sync.OnceValue(func() *laidBundle { return layBundle(c) })
	add := func(k kind, field, at string, with Attributes, blob *Blob) {
		c.entries = append(c.entries, entry{kind: k, path: at, Attributes: with, blob: blob, bundle: b.ID, field: field})
	}
	for i, d := range b.Directories {
		add(kindDirectory, fmt.Sprintf("directories[%d]", i), path.Clean(d.Path), d.filled("0755"), nil)
	}
	for i, f := range b.Files {
		field := fmt.Sprintf("files[%d]", i)
		files, origin, err := f.read(from)
		if err == nil && f.Decrypt != "" {
			files, origin, err = f.decrypted(files, origin, from)
			f.Mode = cmp.Or(f.Mode, PrivateMode) // what was worth encrypting is not for every user of the machine
		}
		if err != nil {
			fault(field+origin, err.Error())
		}
		c.Bundle.Files = append(c.Bundle.Files, f.digested(files))
		parents := map[string]bool{}
		for _, file := range files {
			at := path.Join(f.Path, file.Name)
			if message := CheckPath(at); message != "" {
				fault(field+origin, message)
				continue
			}
			if file.Name == "" && strings.HasSuffix(f.Path, "/") {
				fault(field+".path", "ends in / but is one file; add the file's name")
				continue
			}
			folder := Attributes{Owner: f.Owner, Group: f.Group, SELinux: f.SELinux}.filled("0755")
			for dir := path.Dir(at); len(dir) >= len(path.Clean(f.Path)) && !parents[dir]; dir = path.Dir(dir) {
				parents[dir] = true
				add(kindParent, field, dir, folder, nil)
			}
			add(kindFile, field, at, f.filled(file.Blob.defaultMode()), file.Blob)
			c.entries[len(c.entries)-1].modeless = f.Mode == ""
		}
	}
	if strings.TrimSpace(b.Script) != "" {
		add(kindScript, "script", b.ID, Attributes{}, NewBlob([]byte(b.Script)))
	}
	return c
}

// read returns the file's contents, and the field that they come from.
func (f *File) read(from Sources) (files []SourceFile, origin string, err error) {
	switch {
	case f.Output != "":
		return []SourceFile{{Blob: placeholder(f.Output)}}, ".path", nil
	case f.URL != "":
		return []SourceFile{{Blob: &Blob{Digest: f.image().Digest(), image: new(f.image())}}}, ".path", nil
	case f.Source != "" && from.Read == nil:
		return nil, ".source", errors.New("names a file beside the definition, which the API cannot read; " +
			"give content, content_base64 or tree")
	case f.Source != "":
		if files, err = from.Read(f.Source); err != nil {
			return nil, ".source", err
		}
		if len(files) == 0 {
			return nil, ".source", errors.New("is a folder with no files; fill it, or list the path under directories")
		}
		if f.SHA256 != "" && (files[0].Name != "" || files[0].Blob.Digest != f.SHA256) {
			return nil, ".sha256", errOtherDigest
		}
		// In a tree's order, so that a bundle has one revision however it is delivered.
		return slices.SortedFunc(slices.Values(files), byName), ".source", nil
	case len(f.Tree) > 0:
		for _, name := range slices.Sorted(maps.Keys(f.Tree)) {
			blob, err := f.Tree[name].blob(from)
			if err != nil {
				return nil, ".tree." + name + ".sha256", err
			}
			files = append(files, SourceFile{name, blob})
		}
		return files, ".tree", nil
	}
	blob, err := f.blob(from)
	if err != nil {
		return nil, ".sha256", err
	}
	return []SourceFile{{Blob: blob}}, ".path", nil
}

// decrypted returns the files in the clear. Those of a folder lose the .age of their names.
func (f *File) decrypted(files []SourceFile, origin string, from Sources) ([]SourceFile, string, error) {
	if from.Decrypt == nil {
		return nil, ".decrypt", errors.New("is for a data directory, and the API has no key; " +
			"send the contents in the clear, as pilotlight apply --age-identity FILE does")
	}
	plain := make([]SourceFile, len(files))
	for i, file := range files {
		blob, err := from.Decrypt(file.Blob)
		if err != nil {
			return nil, ".decrypt", fmt.Errorf("%q %w", path.Join(cmp.Or(f.Source, f.Path), file.Name), err)
		}
		plain[i] = SourceFile{file.Name, blob}
		if name, cut := strings.CutSuffix(file.Name, ".age"); cut && path.Base(file.Name) != ".age" {
			plain[i].Name = name
		}
	}
	slices.SortFunc(plain, byName)
	for i := 1; i < len(plain); i++ {
		if plain[i].Name == plain[i-1].Name {
			return nil, origin, fmt.Errorf("has %q both with and without .age; keep one", plain[i].Name)
		}
	}
	return plain, origin, nil
}

func byName(a, b SourceFile) int { return cmp.Compare(a.Name, b.Name) }

var errOtherDigest = errors.New("is not the SHA-256 of the file's contents; correct one of them")

func (d Data) blob(from Sources) (blob *Blob, err error) {
	switch {
	case d.Content != nil:
		blob = NewBlob([]byte(*d.Content))
	case d.ContentBase64 != nil:
		var data []byte
		data, err = base64.StdEncoding.DecodeString(*d.ContentBase64)
		blob = NewBlob(data)
	case from.Find != nil:
		blob = from.Find(d.SHA256)
	}
	switch {
	case blob == nil:
		return nil, errors.New("names contents that the server does not have; give the contents too")
	case d.SHA256 != "" && d.SHA256 != blob.Digest:
		return nil, errOtherDigest
	}
	return blob, err
}

func (f *File) digested(files []SourceFile) File {
	if f.URL != "" || f.Output != "" {
		return *f
	}
	out := File{Path: f.Path, Attributes: f.Attributes}
	for _, file := range files {
		if file.Name == "" {
			out.SHA256 = file.Blob.Digest
			continue
		}
		if out.Tree == nil {
			out.Tree = map[string]Data{}
		}
		out.Tree[file.Name] = Data{SHA256: file.Blob.Digest}
	}
	return out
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
