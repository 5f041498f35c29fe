package catalog

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// maxTemplate matches what a template may give, so a larger one could never be served.
const maxTemplate = 16 << 20

// object is one definition, ready to be served.
type object struct {
	*definitions.Document
	contents *assets.Contents // of a bundle
}

// find returns contents by digest, or nil.
type find func(digest string) *assets.Blob

func faultsOf(ref definitions.Ref, faults *definitions.Faults) func(field, message string) {
	return func(field, message string) {
		*faults = append(*faults, definitions.Fault{Ref: ref, Field: field, Message: message})
	}
}

// accept checks an object that was sent, taken alone. The result is of no use if
// it adds to faults.
func accept(sent wire.Object, known find, faults *definitions.Faults) *object {
	o := &object{Document: &definitions.Document{Ref: sent.Ref()}}
	fault := faultsOf(o.Ref, faults)
	if message := o.CheckID(); message != "" {
		fault("id", message)
	}
	switch sent := sent.(type) {
	case *wire.Group:
		o.Group = new(sent.Group)
		o.Group.Check(fault)
	case *wire.Profile:
		o.Profile = new(sent.Profile)
		o.Profile.Check(fault)
	case *wire.Bootstrap:
		o.Bootstrap = new(sent.Bootstrap)
		o.Bootstrap.Check(fault)
	case *wire.Bundle:
		before := len(*faults)
		bundle := withScript(sent, known, fault)
		if bundle.Check(fault); len(*faults) == before {
			o.setContents(bundle.Resolve(assets.Sources{Find: known}, fault))
		}
	case *wire.Template:
		if o.Template = []byte(sent.Content); !sent.Kind.IsTemplate() {
			fault("kind", "must be ignition, generic, cloud or ipxe")
		} else if len(o.Template) > maxTemplate {
			fault("content", fmt.Sprintf("is over the limit of %d MiB; put large files in a bundle", maxTemplate>>20))
		}
	}
	return o
}

// withScript returns the bundle with the script that its digest stands for.
func withScript(sent *wire.Bundle, known find, fault func(field, message string)) *assets.Bundle {
	bundle := sent.Bundle
	if sent.ScriptSHA256 == "" || scriptDigest(bundle.Script) == sent.ScriptSHA256 {
		return &bundle
	}
	if blob := known(sent.ScriptSHA256); bundle.Script == "" && blob != nil && blob.Size <= maxTemplate {
		if r, err := blob.Open(); err == nil {
			script, _ := io.ReadAll(r) // a short read fails the comparison below
			bundle.Script, _ = string(script), r.Close()
		}
	}
	if scriptDigest(bundle.Script) != sent.ScriptSHA256 {
		fault("script_sha256", "is not that of the script; give script alone")
	}
	return &bundle
}

func scriptDigest(script string) string {
	if script == "" {
		return ""
	}
	return assets.NewBlob([]byte(script)).Digest
}

func (o *object) setContents(contents *assets.Contents) {
	o.contents, o.Bundle, o.Blobs = contents, contents.Bundle, map[string][]byte{}
	for digest, blob := range contents.Blobs() {
		if data, small := blob.Small(); small {
			o.Blobs[digest] = data
		} else if blob.HoldsPrivateKey() {
			o.PrivateKeys = append(o.PrivateKeys, digest)
		}
	}
	slices.Sort(o.PrivateKeys)
}

// restore makes a stored document ready to be served.
func restore(d *definitions.Document, uploaded find, faults *definitions.Faults) *object {
	o := &object{Document: d}
	if d.Bundle != nil {
		o.contents = d.Bundle.Resolve(assets.Sources{Find: func(digest string) *assets.Blob {
			if data, held := d.Blobs[digest]; held {
				return assets.NewBlob(data)
			}
			blob := uploaded(digest)
			if blob != nil && slices.Contains(d.PrivateKeys, digest) {
				return blob.WithPrivateKey()
			}
			return blob
		}}, func(field, _ string) {
			faultsOf(d.Ref, faults)(field, "has contents that are missing or damaged in the state folder's blobs/; restore that folder from a backup")
		})
	}
	return o
}

func (o *object) addTo(d definitions.Set) {
	switch o.Kind {
	case definitions.KindGroup:
		d.Groups[o.ID] = o.Group
	case definitions.KindProfile:
		d.Profiles[o.ID] = o.Profile
	case definitions.KindBundle:
		d.Bundles[o.ID] = o.contents
	case definitions.KindBootstrap:
		d.Bootstraps[o.ID] = o.Bootstrap
	default:
		d.Templates[o.Ref] = string(o.Template)
	}
}

// IDs returns the ids of a kind, in order.
func IDs(d *definitions.Snapshot, kind definitions.Kind) []string {
	switch kind {
	case definitions.KindGroup:
		return d.GroupIDs()
	case definitions.KindProfile:
		return slices.Sorted(maps.Keys(d.Profiles))
	case definitions.KindBundle:
		return slices.Sorted(maps.Keys(d.Bundles))
	case definitions.KindBootstrap:
		return slices.Sorted(maps.Keys(d.Bootstraps))
	}
	var ids []string
	for ref := range d.Templates {
		if ref.Kind == kind {
			ids = append(ids, ref.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// Show returns a definition as the API shows it, without its Meta, or nil.
func Show(s *definitions.Snapshot, ref definitions.Ref) wire.Object {
	return show(s.Shared, s.Group(ref.ID), ref)
}

func (o *object) show() wire.Object {
	if o == nil {
		return nil
	}
	alone := definitions.NewSet()
	o.addTo(alone)
	return show(alone.Shared, o.Group, o.Ref)
}

func show(d definitions.Shared, g *groups.Group, ref definitions.Ref) wire.Object {
	switch ref.Kind {
	case definitions.KindGroup:
		if g != nil {
			return &wire.Group{Group: *g}
		}
	case definitions.KindProfile:
		if p := d.Profiles[ref.ID]; p != nil {
			return &wire.Profile{Profile: *p}
		}
	case definitions.KindBootstrap:
		if b := d.Bootstraps[ref.ID]; b != nil {
			return &wire.Bootstrap{Bootstrap: *b}
		}
	case definitions.KindBundle:
		if c := d.Bundles[ref.ID]; c != nil {
			shown := &wire.Bundle{Bundle: *c.Bundle, ScriptSHA256: scriptDigest(c.Bundle.Script)}
			shown.Script = ""
			return shown
		}
	default:
		if text, found := d.Templates[ref]; found {
			return &wire.Template{Kind: ref.Kind, ID: ref.ID, Content: text}
		}
	}
	return nil
}

// Get returns a definition, or nil.
func (c *Catalog) Get(ref definitions.Ref) wire.Object { return c.current.Load().get(ref) }

// List returns the definitions of a kind, in order.
func (c *Catalog) List(kind definitions.Kind) []wire.Object {
	e := c.current.Load()
	var objects []wire.Object
	for _, id := range IDs(e.snapshot, kind) {
		objects = append(objects, e.get(definitions.Ref{Kind: kind, ID: id}))
	}
	return objects
}

func (e *edition) get(ref definitions.Ref) wire.Object {
	shown := Show(e.snapshot, ref)
	if shown != nil {
		file, _ := e.dir.File(ref)
		*shown.About() = wire.Meta{ETag: wire.ETagOf(shown), File: file}
		if o := e.owned.Get(ref); o != nil {
			shown.About().Owner = o.Owner
		}
	}
	return shown
}
