package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// findBlob returns contents by their digest, or nil.
type findBlob func(digest string) *assets.Blob

func reporter(ref definitions.Ref, faults *definitions.Faults) func(field, message string) {
	return func(field, message string) {
		*faults = append(*faults, definitions.Fault{Ref: ref, Field: field, Message: message})
	}
}

// accept checks each write of a request on its own.
func (c *Catalog) accept(ctx context.Context, e *edition, request *wire.Apply, by definitions.Writer) (writes, error) {
	w := writes{}
	var faults, inDirectory definitions.Faults
	add := func(ref definitions.Ref, d *definitions.Document) {
		if _, twice := w[ref]; twice {
			reporter(ref, &faults)("id", "is in the request twice; keep one")
		}
		if file, taken := e.dir.File(ref); taken {
			inDirectory = append(inDirectory, definitions.Fault{Ref: ref, File: file,
				Message: fmt.Sprintf("the data directory owns %s; change or remove this file instead", ref)})
		}
		w[ref] = d
	}
	for _, sent := range request.Objects {
		ref := sent.Ref()
		// An object that was read may be sent back with its passwords still hidden.
		sent, complete := wire.WithPasswords(sent, func() []byte {
			stored, _ := json.Marshal(shown(e.snapshot.Get(ref))) // it came from JSON or YAML
			return stored
		})
		if !complete {
			reporter(ref, &faults)("", "has "+assets.HiddenPassword+
				" in a URL that is new or has changed; write the password in its place")
		}
		if b, isBMC := sent.(*definitions.BMC); isBMC && !keepPassword(b, e.snapshot.BMC(ref.ID), reporter(ref, &faults)) {
			continue
		}
		add(ref, newDocument(sent, c.finder(ctx, e.owned.Get(ref), request.DryRun), &faults))
	}
	for _, ref := range request.Delete {
		if !ref.Kind.Known() {
			reporter(definitions.Ref{}, &faults)("delete", fmt.Sprintf("%q is not a kind of definition", ref.Kind))
		}
		add(ref, nil)
	}
	if request.Prune {
		for ref, d := range e.owned.All() {
			if _, named := w[ref]; !named && d.Writer == by {
				w[ref] = nil
			}
		}
	}
	switch {
	case inDirectory != nil:
		return nil, definitions.Conflict.Refusef("the API may not change what the data directory owns").With(inDirectory...)
	case faults != nil:
		return nil, w.refusal(faults)
	}
	return w, nil
}

// keepPassword gives a BMC that was sent with no password the stored one, but only for the same login. Otherwise
// whoever may write could have it sent to a host of their own.
func keepPassword(sent *definitions.BMC, stored *bmc.BMC, fault func(field, message string)) (valid bool) {
	switch {
	case sent.PasswordSource != "":
		fault("password_source", "names a file, which only a data directory can; send the password itself")
		return false
	case sent.Password != "" || stored == nil:
	case !sent.SameLogin(stored):
		fault("password", "is missing, and the url, the username, the fingerprint or the ca has changed; send it again")
		return false
	default:
		sent.Password = stored.Password
	}
	return true
}

// finder lets a bundle name the contents that it has now, and whatever was uploaded to any
// replica. A dry run uploads nothing, so there every digest is trusted.
func (c *Catalog) finder(ctx context.Context, old *definitions.Document, dryRun bool) findBlob {
	var has map[string]*assets.Blob
	if old != nil && old.Kind == definitions.KindBundle {
		has = definitions.ContentsOf(old.Object).Blobs()
	}
	return func(digest string) *assets.Blob {
		if blob := has[digest]; blob != nil && !blob.IsLazy() {
			return blob
		}
		if !dryRun {
			_ = c.Blobs.Fetch(ctx, digest) // then it is not found
		}
		blob := cmp.Or(c.Blobs.Find(digest), has[digest]) // only a file that is here shows whether it contains a key
		if blob == nil && dryRun {
			return &assets.Blob{Digest: digest}
		}
		return blob
	}
}

// newDocument checks an object that was sent, and takes it over. The document must not be used
// if it adds to faults.
func newDocument(sent definitions.Object, find findBlob, faults *definitions.Faults) *definitions.Document {
	d := &definitions.Document{Ref: sent.Ref(), Object: sent}
	*sent.About() = definitions.Meta{}
	fault := reporter(d.Ref, faults)
	if message := d.CheckID(); message != "" {
		fault("id", message)
	}
	before := len(*faults)
	bundle, isBundle := sent.(*definitions.Bundle)
	if isBundle {
		fillScript(bundle, find, fault)
	}
	sent.Check(fault)
	if !isBundle || len(*faults) > before {
		return d
	}
	contents := bundle.Resolve(assets.Sources{Find: find}, fault)
	d.Object, d.Blobs = definitions.NewBundle(contents), map[string][]byte{}
	for digest, blob := range contents.Blobs() {
		if data, small := blob.Small(); small {
			d.Blobs[digest] = data
		} else if blob.HasPrivateKey() {
			d.PrivateKeys = append(d.PrivateKeys, digest)
		}
	}
	slices.Sort(d.PrivateKeys)
	return d
}

// fillScript gives a bundle the script that its ScriptSHA256 stands for.
func fillScript(b *definitions.Bundle, find findBlob, fault func(field, message string)) {
	if b.ScriptSHA256 == "" || b.ScriptDigest() == b.ScriptSHA256 {
		return
	}
	if blob := find(b.ScriptSHA256); b.Script == "" && blob != nil && blob.Size <= definitions.MaxTemplateBytes {
		if r, err := blob.Open(); err == nil {
			defer r.Close()
			script, _ := io.ReadAll(r) // a short read fails the comparison below
			b.Script = string(script)
		}
	}
	if b.ScriptDigest() != b.ScriptSHA256 {
		fault("script_sha256", "is not that of the script; give script alone")
	}
}

// resolveStored finds the contents of a stored document, if it is a bundle's.
func resolveStored(d *definitions.Document, findLarge findBlob, faults *definitions.Faults) {
	bundle, isBundle := d.Object.(*definitions.Bundle)
	if !isBundle {
		return
	}
	find := func(digest string) *assets.Blob {
		if data, small := d.Blobs[digest]; small {
			return assets.NewBlob(data)
		}
		blob := findLarge(digest)
		if blob != nil && slices.Contains(d.PrivateKeys, digest) {
			return blob.WithPrivateKey()
		}
		return blob
	}
	d.Object = definitions.NewBundle(bundle.Resolve(assets.Sources{Find: find}, func(field, _ string) {
		reporter(d.Ref, faults)(field,
			"has contents that are missing or damaged in the state folder's blobs/; restore that folder from a backup")
	}))
}
