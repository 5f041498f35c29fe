package definitions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// KindBundle is the kind of a Bundle.
const KindBundle Kind = "bundle"

// Bundle is a bundle as an Object. In a reply, digests stand for its files' contents and its
// script. If it is sent back like that, the contents and the script are kept.
type Bundle struct {
	assets.Bundle
	ScriptSHA256 string `json:"script_sha256,omitempty"`
	Meta

	contents *assets.Contents
}

// NewBundle returns a bundle whose sources have been read. Only such a bundle may go in a Set.
func NewBundle(c *assets.Contents) *Bundle { return &Bundle{Bundle: *c.Bundle, contents: c} }

// ContentsOf returns the contents of an object that came from NewBundle, and nil for any other.
func ContentsOf(o Object) *assets.Contents {
	if b, ok := o.(*Bundle); ok {
		return b.contents
	}
	return nil
}

func (b *Bundle) Ref() Ref     { return Ref{KindBundle, b.ID} }
func (b *Bundle) SetRef(r Ref) { b.ID = r.ID }
func (b *Bundle) Fields() any  { return &b.Bundle }

func (b *Bundle) link(l *linker) {
	for i, f := range b.Files {
		if f.Output != "" {
			l.needOutput(b.Ref(), fmt.Sprintf("files[%d].output", i), f.Output)
		}
	}
}

func (b *Bundle) Shown() Object {
	shown := &Bundle{Bundle: b.Bundle, ScriptSHA256: b.ScriptDigest()}
	shown.Script = ""
	return shown
}

// ScriptDigest returns the SHA-256 of the script, or "" if there is none.
func (b *Bundle) ScriptDigest() string {
	if b.Script == "" {
		return ""
	}
	return assets.NewBlob([]byte(b.Script)).Digest
}

func (b *Bundle) Summary() string {
	files := 0
	for _, f := range b.Files {
		files += max(1, len(f.Tree))
	}
	if b.ScriptSHA256 != "" {
		return Count(files, "file") + " and a script"
	}
	return Count(files, "file")
}

// WithDigests returns a copy of the bundle in which each digest has gone through change.
func (b *Bundle) WithDigests(change func(digest string) string) *Bundle {
	changed := func(digest string) string {
		if digest == "" {
			return ""
		}
		return change(digest)
	}
	out := *b
	out.ScriptSHA256, out.Files = changed(b.ScriptSHA256), slices.Clone(b.Files)
	for i, f := range b.Files {
		file := &out.Files[i]
		file.SHA256, file.SHA512, file.Tree = changed(f.SHA256), changed(f.SHA512), maps.Clone(f.Tree)
		for name, data := range f.Tree {
			data.SHA256 = changed(data.SHA256)
			file.Tree[name] = data
		}
	}
	return &out
}

func (l *linker) needBundles(from Ref, ids []string) {
	for i, id := range ids {
		l.need(from, fmt.Sprintf("bundles[%d]", i), Ref{KindBundle, id})
	}
}

// manifest returns the manifest of a list of bundles, or nil if one of them is missing.
func (l *linker) manifest(ids []string) *assets.Manifest {
	key := strings.Join(ids, "\n")
	if m := l.manifests.Get(key); m != nil {
		return m
	}
	var bundles []*assets.Contents
	for _, id := range ids {
		if l.Bundles[id] == nil {
			return nil
		}
		if !slices.Contains(bundles, l.Bundles[id]) {
			bundles = append(bundles, l.Bundles[id])
		}
	}
	for _, id := range ids {
		l.inManifest[id] = true
	}
	m := assets.NewManifest(bundles, func(bundle, field, message string) {
		l.fault(Ref{KindBundle, bundle}, field, message)
	})
	l.manifests.Set(key, m)
	return m
}
