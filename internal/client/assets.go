package client

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// AssetWrite names an asset to write, and what the caller saw there.
type AssetWrite struct {
	Name  string
	Over  string            // the digest that the asset must still have, or "" if it must not exist
	Owner definitions.Owner // the asset's new owner, if set
}

func (w AssetWrite) call(method string, query ...string) call {
	header := http.Header{"If-None-Match": {"*"}}
	if w.Over != "" {
		header = http.Header{"If-Match": {`"` + w.Over + `"`}}
	}
	query = append(query, "writer", string(w.Owner.Writer), "instance", w.Owner.Instance)
	return call{method: method, path: "/assets/" + escape(w.Name), query: values(query...), header: header}
}

// Assets lists what /assets/ serves.
func (c *Client) Assets(ctx context.Context) ([]wire.OwnedAsset, error) {
	return fetchList[wire.OwnedAsset](ctx, c, call{path: "/assets"})
}

// Asset reads an asset's size, digest and owner.
func (c *Client) Asset(ctx context.Context, name string) (wire.OwnedAsset, error) {
	return get[wire.OwnedAsset](ctx, c, "/assets/"+escape(name))
}

// PutAsset uploads an asset.
func (c *Client) PutAsset(ctx context.Context, w AssetWrite, blob *assets.Blob) (wire.OwnedAsset, error) {
	upload := w.call(http.MethodPut, "sha256", blob.Digest)
	upload.open = opener(blob)
	return fetch[wire.OwnedAsset](ctx, c, upload)
}

// CopyImage creates an asset from a cached image.
func (c *Client) CopyImage(ctx context.Context, w AssetWrite, image assets.Image) (wire.OwnedAsset, error) {
	return fetch[wire.OwnedAsset](ctx, c, w.call(http.MethodPost, "image", image.Digest()))
}

// ClaimAsset changes the owner of an uploaded asset, but not its contents.
func (c *Client) ClaimAsset(ctx context.Context, w AssetWrite) (wire.OwnedAsset, error) {
	return fetch[wire.OwnedAsset](ctx, c, w.call(http.MethodPatch))
}

// DeleteAsset removes an uploaded asset, if it still has the digest. It is idempotent.
func (c *Client) DeleteAsset(ctx context.Context, name, digest string) error {
	return c.do(ctx, AssetWrite{Name: name, Over: digest}.call(http.MethodDelete), nil)
}

// Images lists the images that are cached or that a definition names.
func (c *Client) Images(ctx context.Context) ([]wire.CachedImage, error) {
	return fetchList[wire.CachedImage](ctx, c, call{path: "/images"})
}

// Pull makes the server download the wanted images, or else all that its definitions name, and waits
// for them. Meanwhile it calls progress, unless that is nil.
func (c *Client) Pull(ctx context.Context, wanted []assets.Image,
	progress func([]wire.CachedImage)) ([]wire.CachedImage, error) {
	for {
		images, err := fetchList[wire.CachedImage](ctx, c, post("/images/pull", wire.Pull{Images: wanted}))
		if err != nil {
			return nil, err
		}
		if err := c.watchImages(ctx, images, progress); err != nil {
			return nil, err
		}
		var failures []error
		for _, image := range images {
			if image.State == assets.ImageFailed {
				failures = append(failures, errors.New(image.Problem))
			}
		}
		// A server that restarted has forgotten its downloads, but resumes them when asked again.
		if failures != nil || !anyIs(images, assets.ImageMissing) {
			return images, errors.Join(failures...)
		}
	}
}

// Verify returns the key that has signed a cached image.
func (c *Client) Verify(ctx context.Context, v wire.Verify) (wire.Signer, error) {
	return fetch[wire.Signer](ctx, c, post("/images/verify", v))
}

func anyIs(images []wire.CachedImage, state assets.ImageState) bool {
	return slices.ContainsFunc(images, func(i wire.CachedImage) bool { return i.State == state })
}

// watchImages keeps the images up to date until none is being downloaded.
func (c *Client) watchImages(ctx context.Context, images []wire.CachedImage, progress func([]wire.CachedImage)) error {
	for {
		all, err := c.Images(ctx)
		if err != nil {
			return err
		}
		for i := range images {
			images[i].State = assets.ImageMissing
			j := slices.IndexFunc(all, func(now wire.CachedImage) bool { return now.Digest == images[i].Digest })
			if j >= 0 {
				images[i] = all[j]
			}
		}
		if progress != nil {
			progress(images)
		}
		if !anyIs(images, assets.ImageDownloading) {
			return nil
		}
		if !pause(ctx) {
			return errors.New("stopped watching; the server continues the downloads")
		}
	}
}

// Prune removes, and returns, the cached images that no definition names.
func (c *Client) Prune(ctx context.Context, dryRun bool) ([]wire.CachedImage, error) {
	return fetchList[wire.CachedImage](ctx, c, post("/images/prune", wire.Prune{DryRun: dryRun}))
}
