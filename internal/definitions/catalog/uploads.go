package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

// An uploaded asset is a record that names a blob. What /assets/ serves is a folder of
// links to those blobs, which follows the records.

// AssetWrite names an asset and the state that it must be in. Its ETag is its
// digest, in quotes.
type AssetWrite struct {
	Actor, Name string
	Condition   wire.Condition
	// Owner takes the asset over. Without one, an asset keeps its owner, and a new one is the API's.
	Owner definitions.Owner
}

// AssetOwner returns who owns an uploaded asset.
func (c *Catalog) AssetOwner(name string) (owner definitions.Owner) {
	c.Store.Read(func(v store.View) { owner = v.UploadOwner(name) })
	return owner
}

// ClaimAsset gives an uploaded asset another owner, and leaves its contents.
func (c *Catalog) ClaimAsset(ctx context.Context, w AssetWrite) (wire.Asset, error) {
	err := c.edit(ctx, func(before *edition) error {
		digest := before.uploads[w.Name]
		if digest == "" {
			return definitions.NotFound.Refusef("no asset %q has been uploaded", w.Name)
		}
		if err := refuseStale(unmet(w.Condition, digest)); err != nil {
			return err
		}
		return c.replaceUpload(ctx, before, w, digest)
	})
	if err != nil {
		return wire.Asset{}, err
	}
	return c.Asset(w.Name)
}

// checkUpload reports whether writing the digest would change anything. The digest is empty for a delete.
func (c *Catalog) checkUpload(e *edition, w AssetWrite, digest string) (changes bool, err error) {
	if !servable(w.Name) {
		return false, definitions.Invalid.Refusef("that cannot be an asset's name").With(definitions.Fault{
			Field: "name", Message: "must be a relative path of up to 255 bytes, no part of which begins with a dot",
		})
	}
	if _, taken := statAsset(c.AssetsPath, w.Name); taken {
		return false, definitions.Conflict.Refusef("the assets folder owns %q; change or remove %s instead",
			w.Name, filepath.Join(c.AssetsPath, w.Name))
	}
	current := e.uploads[w.Name]
	if current == digest {
		return false, nil
	}
	if err := refuseStale(unmet(w.Condition, current)); err != nil {
		return false, err
	}
	for other := range e.uploads {
		if strings.HasPrefix(other, w.Name+"/") || strings.HasPrefix(w.Name, other+"/") {
			return false, definitions.Conflict.Refusef(
				"%q would be both a file and a folder of other assets; choose another name", w.Name)
		}
	}
	return true, nil
}

// PutAsset stores an upload, which is served only once it is complete and verified.
func (c *Catalog) PutAsset(ctx context.Context, w AssetWrite, digest string, body io.Reader) (wire.Asset, error) {
	_, err := c.checkUpload(c.current.Load(), w, digest) // before gigabytes arrive in vain
	if err == nil {
		err = c.Blobs.Put(ctx, digest, body)
	}
	if err == nil {
		err = c.writeUpload(ctx, w, digest)
	}
	if err != nil {
		return wire.Asset{}, err
	}
	return c.Asset(w.Name)
}

// DeleteAsset removes an upload that no profile boots.
func (c *Catalog) DeleteAsset(ctx context.Context, w AssetWrite) error {
	return c.writeUpload(ctx, w, "")
}

func (c *Catalog) writeUpload(ctx context.Context, w AssetWrite, digest string) error {
	return c.edit(ctx, func(before *edition) error { return c.replaceUpload(ctx, before, w, digest) })
}

func (c *Catalog) replaceUpload(ctx context.Context, before *edition, w AssetWrite, digest string) error {
	changes, err := c.checkUpload(before, w, digest)
	if err != nil {
		return err
	}
	if users := before.booting(w.Name); changes && digest == "" && users != nil {
		return definitions.Conflict.Refusef("what is in use cannot be deleted").With(users...)
	}
	owner := c.AssetOwner(w.Name)
	if before.uploads[w.Name] == "" {
		owner.Writer = definitions.WriterAPI
	}
	w.Owner = cmp.Or(w.Owner, owner)
	if changes || digest != "" && w.Owner != owner {
		next := *before
		next.uploads, next.derived = maps.Clone(before.uploads), true
		next.uploads[w.Name] = digest
		if digest == "" {
			delete(next.uploads, w.Name)
		}
		if err := c.activate(ctx, &next, func(tx *store.Tx) { recordUpload(tx, w, digest) }); err != nil {
			return err
		}
		c.sweep(&next)
	}
	return c.Blobs.Link(c.uploadedAssets(), c.current.Load().uploads)
}

func recordUpload(tx *store.Tx, w AssetWrite, digest string) {
	action := wire.Updated
	if digest == "" {
		action = wire.Deleted
		tx.DeleteUpload(w.Name)
	} else {
		tx.PutUpload(store.Upload{Name: w.Name, SHA256: digest, Owner: w.Owner})
	}
	emit(tx, w.Actor, string(action), fmt.Sprintf("asset %q was %s", w.Name, action))
}

// booting returns a fault for each profile that boots an asset.
func (e *edition) booting(asset string) (users definitions.Faults) {
	for _, id := range e.snapshot.IDs(definitions.KindProfile) {
		isAsset := func(f profiles.Fetch) bool { return f.Host == "" && f.Path == "/assets/"+asset }
		if slices.ContainsFunc(e.snapshot.Profiles[id].FixedFetches(), isAsset) {
			users = append(users, definitions.Fault{Ref: definitions.KindProfile.Ref(id), Field: "boot",
				Message: fmt.Sprintf("still uses asset %q; change or delete this first", asset)})
		}
	}
	return e.dir.Locate(users)
}

func (c *Catalog) linkUploads(e *edition) {
	if err := c.Blobs.Link(c.uploadedAssets(), e.uploads); err != nil {
		c.Log.Warn("an uploaded asset cannot be served", "error", err)
	}
}
