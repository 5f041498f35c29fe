package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// NamedImage is an image, and the definitions that name it.
type NamedImage struct {
	assets.Image
	By []definitions.Ref
}

// NamedImages returns the images of the profiles and the bundles, by digest.
func NamedImages(d *definitions.Snapshot) map[string]NamedImage {
	named := map[string]NamedImage{}
	add := func(by definitions.Ref, image assets.Image) {
		if all := named[image.Digest()].By; !slices.Contains(all, by) {
			named[image.Digest()] = NamedImage{image, append(all, by)}
		}
	}
	for _, id := range d.IDs(definitions.KindProfile) {
		for _, name := range slices.Sorted(maps.Keys(d.Profiles[id].Images)) {
			add(definitions.KindProfile.Ref(id), d.Profiles[id].Images[name])
		}
	}
	for _, id := range d.IDs(definitions.KindBundle) {
		for _, image := range d.Bundles[id].Bundle.Images() {
			add(definitions.KindBundle.Ref(id), image)
		}
	}
	return named
}

// imagesInUse is NamedImages, with those of the bundles as rollouts are bound to them.
func (c *Catalog) imagesInUse(d *definitions.Snapshot) map[string]NamedImage {
	named := NamedImages(d)
	for _, binding := range c.Store.Bindings() {
		for _, bundle := range binding.Bundles {
			for _, image := range bundle.Images() {
				if named[image.Digest()].By == nil {
					named[image.Digest()] = NamedImage{image, []definitions.Ref{definitions.KindBundle.Ref(bundle.ID())}}
				}
			}
		}
	}
	return named
}

func sortedImages(images []wire.CachedImage) []wire.CachedImage {
	slices.SortFunc(images, func(a, b wire.CachedImage) int {
		return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Digest, b.Digest))
	})
	return images
}

// ListImages returns what the cache has, and what the definitions name.
func (c *Catalog) ListImages() (images []wire.CachedImage, _ error) {
	cached, err := c.Images.List()
	named := c.imagesInUse(c.Snapshot())
	for _, status := range cached {
		if named[status.Digest].By == nil {
			images = append(images, wire.CachedImage{ImageStatus: status})
		}
	}
	for _, image := range named {
		images = append(images, wire.CachedImage{ImageStatus: c.Images.Status(image.Image), UsedBy: image.By})
	}
	return sortedImages(images), err
}

// PullImages starts the download of the given images, or else of all that are named.
func (c *Catalog) PullImages(wanted []assets.Image) (images []wire.CachedImage, _ error) {
	var faults definitions.Faults
	for i, image := range wanted {
		image.Check(func(field, message string) {
			faults = append(faults, definitions.Fault{Field: fmt.Sprintf("images[%d].%s", i, field), Message: message})
		})
	}
	if faults != nil {
		return nil, definitions.Invalid.Refusef("nothing was downloaded").With(faults...)
	}
	named := c.imagesInUse(c.Snapshot())
	if len(wanted) == 0 {
		for _, image := range named {
			wanted = append(wanted, image.Image)
		}
	}
	for _, image := range wanted {
		images = append(images, wire.CachedImage{ImageStatus: c.Images.Pull(image), UsedBy: named[image.Digest()].By})
	}
	return sortedImages(images), nil
}

// PruneImages removes the cached images that no definition names.
func (c *Catalog) PruneImages(actor string, dryRun bool) (images []wire.CachedImage, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.current.Load()
	if err := e.checkLoaded(); err != nil { // the directory may name images that its last good state does not
		return nil, err
	}
	if dryRun {
		all, err := c.ListImages()
		kept := func(i wire.CachedImage) bool { return i.UsedBy != nil || i.State == assets.ImageDownloading }
		return slices.DeleteFunc(all, kept), err
	}
	named := c.imagesInUse(e.snapshot)
	removed, err := c.Images.Prune(func(digest string) bool { return named[digest].By != nil })
	for _, status := range removed {
		images = append(images, wire.CachedImage{ImageStatus: status})
	}
	if len(removed) > 0 {
		c.announce(actor, "pruned", fmt.Sprintf("unused images were removed from the cache: %d", len(removed)))
	}
	return sortedImages(images), err
}

// CopyImage makes an asset of an image that the cache has.
func (c *Catalog) CopyImage(ctx context.Context, w AssetWrite, digest string) (wire.Asset, error) {
	status := c.Images.Status(assets.Image{SHA256: digest})
	if status.State != assets.ImageReady {
		return wire.Asset{}, definitions.Conflict.Refusef("the cache has no complete image with that digest; pull it first")
	}
	blob, err := c.Blobs.Hash(c.Images.File(status.Digest))
	if err != nil {
		return wire.Asset{}, err
	}
	content, err := blob.Open()
	if err != nil {
		return wire.Asset{}, err
	}
	defer content.Close()
	return c.PutAsset(ctx, w, blob.Digest, content)
}
