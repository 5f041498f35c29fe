package assets

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
)

const maxEntries = 10000

// Manifest is all that one machine must have on disk. It does not change once built.
//
// As text, which is what the node's scripts read, it has a line for each entry,
// with these fields between tabs and "-" for one that does not apply:
//
//	kind  mode  owner  group  selinux  digest  path
//
// The digest is a SHA-256, or the SHA-512 of an image that is pinned by one.
type Manifest struct {
	entries  []entry
	text     *Blob
	blobs    []*Blob
	byDigest map[string]*Blob
}

// NewManifest lays bundles out in order: folders, then files, then scripts. It
// calls fault for each path that is claimed twice.
func NewManifest(bundles []*Contents, fault func(bundle, field, message string)) *Manifest {
	var folders, files, scripts []entry
	clash := func(e entry, format string, args ...any) {
		fault(e.bundle, e.field+".path", fmt.Sprintf(format, args...))
	}
	claimed := map[string]entry{}
	for _, e := range declaredFirst(bundles) {
		if e.kind == kindScript {
			scripts = append(scripts, e)
			continue
		}
		first, taken := claimed[e.path]
		switch {
		case !taken:
			claimed[e.path] = e
			if e.kind == kindFile {
				files = append(files, e)
			} else {
				folders = append(folders, e)
			}
		case e.kind == kindParent && first.kind != kindFile:
		case e.kind == kindDirectory && first.kind == kindDirectory && e.Attributes == first.Attributes:
		default:
			clash(e, "%s is also claimed by %s of bundle %q; keep one", e.path, first.field, first.bundle)
		}
	}
	slices.SortFunc(folders, func(a, b entry) int { return cmp.Compare(a.path, b.path) })
	for _, e := range slices.Concat(folders, files) {
		for dir := path.Dir(e.path); dir != "/"; dir = path.Dir(dir) {
			if above := claimed[dir]; above.kind == kindFile {
				clash(e, "%s is below %s, which bundle %q makes a file; move one", e.path, dir, above.bundle)
			}
		}
	}

	m := &Manifest{entries: slices.Concat(folders, files, scripts), byDigest: map[string]*Blob{}}
	if len(m.entries) > maxEntries {
		last := m.entries[maxEntries]
		fault(last.bundle, last.field, fmt.Sprintf("takes a machine past the limit of %d paths; "+
			"ship an archive and unpack it in the script", maxEntries))
	}
	var text bytes.Buffer
	for _, e := range m.entries {
		digest := "-"
		if e.blob != nil {
			digest = e.blob.Digest
			if m.byDigest[digest] == nil {
				m.byDigest[digest] = e.blob
				m.blobs = append(m.blobs, e.blob)
			}
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.kind,
			cmp.Or(e.Mode, "-"), cmp.Or(e.Owner, "-"), cmp.Or(e.Group, "-"), cmp.Or(e.SELinux, "-"), digest, e.path)
	}
	m.text = NewBlob(text.Bytes())
	m.byDigest[m.text.Digest] = m.text
	return m
}

// declaredFirst puts trees' folders last, so that a declared directory wins.
func declaredFirst(bundles []*Contents) []entry {
	var declared, implied []entry
	for _, c := range bundles {
		for _, e := range c.entries {
			if e.kind == kindParent {
				implied = append(implied, e)
			} else {
				declared = append(declared, e)
			}
		}
	}
	return append(declared, implied...)
}

// Revision returns the SHA-256 of the manifest's text.
func (m *Manifest) Revision() string { return m.text.Digest }

// Text returns the manifest as the node reads it. The caller must not change it.
func (m *Manifest) Text() []byte { return m.text.data }

// Blobs returns the contents of the files and scripts, each once.
func (m *Manifest) Blobs() []*Blob { return m.blobs }

// Blob returns the manifest's text or one of its blobs, by digest, or nil.
func (m *Manifest) Blob(digest string) *Blob { return m.byDigest[digest] }
