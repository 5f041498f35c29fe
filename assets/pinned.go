package assets

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
)

// Pinned is one version of a bundle, in a form that can be stored. It has the small contents, and only
// the digests of the large ones.
type Pinned struct{ contents *Contents }

// PinKey is the same for two bundles that lay out and run the same.
func (c *Contents) PinKey() string {
	return NewBlob([]byte(c.inventory().Key + string(lines(c.laid().folders)) + c.Bundle.OnChange)).Digest[:16]
}

// Bundles returns the manifest's bundles, in order. The caller must not change the slice.
func (m *Manifest) Bundles() []*Contents { return m.bundles }

// Pin returns the bundle as it will be once it has been stored and read again.
func (c *Contents) Pin() Pinned { return Pinned{c}.stored().thaw() }

// PinnedManifest returns the manifest that the bundles were pinned from.
func PinnedManifest(bundles []Pinned) *Manifest {
	contents := make([]*Contents, len(bundles))
	for i, b := range bundles {
		contents[i] = b.contents
	}
	return manifestOf(contents)
}

// ID returns the bundle's id.
func (p Pinned) ID() string { return p.contents.Bundle.ID }

// Images returns the files that are given by URL.
func (p Pinned) Images() []Image { return p.contents.laid().images }

// IsPinned reports whether the blob is a large one of a Pinned, which the caller must find by its digest.
func (b *Blob) IsPinned() bool { return b.pinned }

// LargeFiles returns the contents that a change writes, and that a Pinned does not have.
func (m *Manifest) LargeFiles(change *BundleChange) (large []*Blob) {
	i := slices.IndexFunc(m.bundles, func(c *Contents) bool { return c.Bundle.ID == change.Bundle })
	if i < 0 {
		return nil
	}
	for _, e := range manifestOf(m.bundles[i : i+1]).Update([]*BundleChange{change}).entries {
		if e.blob != nil && e.blob.isLarge() {
			large = append(large, e.blob)
		}
	}
	return large
}

// SmallBytes is the size of the contents that a Pinned has.
func (c *Contents) SmallBytes() int { return c.laid().smallBytes }

func (b *Blob) isLarge() bool {
	_, small := b.Small()
	return !small && b.image == nil && b.output == ""
}

type storedBundle struct {
	ID       string            `json:"id"`
	OnChange string            `json:"on_change,omitempty"`
	Entries  []storedEntry     `json:"entries,omitempty"`
	Small    map[string][]byte `json:"small,omitempty"`
}

type storedEntry struct {
	Kind kind   `json:"kind"`
	Path string `json:"path"`
	Attributes
	Field    string    `json:"field"`
	Modeless bool      `json:"modeless,omitempty"`
	Digest   string    `json:"digest,omitempty"`
	Image    *Image    `json:"image,omitempty"`
	Output   OutputRef `json:"output,omitempty"`
}

func (p Pinned) stored() storedBundle {
	s := storedBundle{ID: p.contents.Bundle.ID, OnChange: p.contents.Bundle.OnChange, Small: map[string][]byte{}}
	for _, e := range p.contents.entries {
		stored := storedEntry{Kind: e.kind, Path: e.path, Attributes: e.Attributes, Field: e.field, Modeless: e.modeless}
		if e.blob != nil {
			stored.Digest, stored.Image, stored.Output = e.blob.Digest, e.blob.image, e.blob.output
			if data, small := e.blob.Small(); small {
				s.Small[e.blob.Digest] = data
			}
		}
		s.Entries = append(s.Entries, stored)
	}
	return s
}

func (s storedBundle) thaw() Pinned {
	c := &Contents{Bundle: &Bundle{ID: s.ID, OnChange: s.OnChange}}
	c.laid = sync.OnceValue(func() *laidBundle { return layBundle(c) })
	for _, stored := range s.Entries {
		e := entry{kind: stored.Kind, path: stored.Path, Attributes: stored.Attributes, modeless: stored.Modeless}
		e.bundle, e.field = s.ID, stored.Field
		switch data, small := s.Small[stored.Digest]; {
		case small:
			e.blob = HashedBlob(stored.Digest, data)
		case stored.Image != nil || stored.Output != "":
			e.blob = &Blob{Digest: stored.Digest, image: stored.Image, output: stored.Output}
		case stored.Digest != "":
			e.blob = LazyBlob(stored.Digest, func() (io.ReadSeekCloser, error) { return nil, errPinned })
			e.blob.pinned = true
		}
		c.entries = append(c.entries, e)
	}
	return Pinned{c}
}

var errPinned = errors.New("the contents are among the server's uploads")

func (p Pinned) MarshalJSON() ([]byte, error) { return json.Marshal(p.stored()) }

func (p *Pinned) UnmarshalJSON(data []byte) error {
	var s storedBundle
	err := json.Unmarshal(data, &s)
	*p = s.thaw()
	return err
}
