package assets

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Manifest is all that one machine must have on disk: folders, then files, then scripts. It does not
// change once built. It keeps only its list of bundles, so its size does not depend on theirs.
//
// As text, which is what the node's scripts read, it has a line for each entry,
// with these fields between tabs and "-" for one that does not apply:
//
//	kind  mode  owner  group  selinux  digest  path
//
// The digest is a SHA-256, or the SHA-512 of an image that is pinned by one.
type Manifest struct {
	bundles    []*Contents
	revision   func() string
	lastFilled atomic.Pointer[filled]
}

// laidBundle is a bundle's part of any manifest.
type laidBundle struct {
	*layout
	fileLines []byte
	// blobs has the first entry with each digest.
	blobs   map[string]*entry
	images  []Image
	outputs []OutputRef
	// smallBytes is the size of its distinct small blobs.
	smallBytes int
	inventory  atomic.Pointer[Inventory]
}

func layBundle(c *Contents) *laidBundle {
	l := &laidBundle{layout: newLayout([]*Contents{c}, nil), blobs: map[string]*entry{}}
	l.fileLines = slices.Clip(lines(l.files))
	for _, e := range slices.Concat(l.files, l.scripts) {
		if l.blobs[e.blob.Digest] != nil {
			continue
		}
		l.blobs[e.blob.Digest] = e
		l.smallBytes += len(e.blob.data)
		if e.blob.image != nil {
			l.images = append(l.images, *e.blob.image)
		}
		if e.blob.output != "" {
			l.outputs = append(l.outputs, e.blob.output)
		}
	}
	return l
}

func lines(entries []*entry) (text []byte) {
	for _, e := range entries {
		var digest string
		if e.blob != nil {
			digest = e.blob.Digest
		}
		for _, field := range [...]string{string(e.kind), string(e.Mode), e.Owner, e.Group, e.SELinux, digest} {
			text = append(append(text, cmp.Or(field, "-")...), '\t')
		}
		text = append(append(text, e.path...), '\n')
	}
	return text
}

// NewManifest takes bundles in order. It calls fault for each path that is claimed twice.
func NewManifest(bundles []*Contents, fault func(bundle, field, message string)) *Manifest {
	if !surelyFit(bundles) {
		newLayout(bundles, fault)
	}
	return manifestOf(bundles)
}

func manifestOf(bundles []*Contents) *Manifest {
	m := &Manifest{bundles: bundles}
	m.revision = sync.OnceValue(func() string {
		hash := sha256.New()
		_ = m.WriteText(hash) // a hash takes everything
		return hex.EncodeToString(hash.Sum(nil))
	})
	return m
}

// folders returns each folder once, as the first bundle that declares it has it, or else the first with a tree in it.
func (m *Manifest) folders() (all []*entry) {
	for _, c := range m.bundles {
		all = append(all, c.laid().folders...)
	}
	slices.SortStableFunc(all, func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.kind, b.kind)) // "directory" before "parent"
	})
	return slices.CompactFunc(all, func(a, b *entry) bool { return a.path == b.path })
}

func (m *Manifest) scripts() (all []*entry) {
	for _, c := range m.bundles {
		all = append(all, c.laid().scripts...)
	}
	return all
}

func (m *Manifest) entries() iter.Seq[*entry] {
	lists := [][]*entry{m.folders()}
	for _, c := range m.bundles {
		lists = append(lists, c.laid().files)
	}
	lists = append(lists, m.scripts())
	return func(yield func(*entry) bool) {
		for _, list := range lists {
			for _, e := range list {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// pieces returns the text, most of which is shared with other manifests.
func (m *Manifest) pieces() [][]byte {
	pieces := [][]byte{lines(m.folders())}
	for _, c := range m.bundles {
		pieces = append(pieces, c.laid().fileLines)
	}
	return append(pieces, lines(m.scripts()))
}

// Revision returns the SHA-256 of the manifest's text.
func (m *Manifest) Revision() string { return m.revision() }

// Text returns a copy of the manifest as the node reads it.
func (m *Manifest) Text() []byte { return slices.Concat(m.pieces()...) }

// WriteText writes the text without copying it.
func (m *Manifest) WriteText(w io.Writer) error {
	for _, piece := range m.pieces() {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Scripts counts the bundles that have a script.
func (m *Manifest) Scripts() int { return len(m.scripts()) }

// SmallBytes is at least the size of the contents that are Small.
func (m *Manifest) SmallBytes() (size int) {
	for _, c := range m.bundles {
		size += c.laid().smallBytes
	}
	return size
}

// Images returns the contents that are given by URL.
func (m *Manifest) Images() (all []Image) {
	for _, c := range m.bundles {
		all = append(all, c.laid().images...)
	}
	return all
}

// Blobs yields the contents of the files and scripts, each once.
func (m *Manifest) Blobs() iter.Seq[*Blob] {
	return func(yield func(*Blob) bool) {
		for e := range m.entries() {
			if e.blob != nil && m.first(e.blob.Digest) == e && !yield(e.blob) {
				return
			}
		}
	}
}

// first returns the first file that has the contents, or else the first script, or nil.
func (m *Manifest) first(digest string) (found *entry) {
	for _, c := range m.bundles {
		if e := c.laid().blobs[digest]; e != nil && e.kind == kindFile {
			return e
		} else if found == nil {
			found = e
		}
	}
	return found
}

// Blob returns the contents of a file or a script, by digest, or nil.
func (m *Manifest) Blob(digest string) *Blob {
	if e := m.first(digest); e != nil {
		return e.blob
	}
	return nil
}
