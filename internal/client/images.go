package client

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Images lists the image cache, and the images that it lacks.
func (c *Client) Images(ctx context.Context) ([]wire.CachedImage, error) {
	list, err := get[wire.List[wire.CachedImage]](ctx, c, "/images")
	return list.Items, err
}

// Pull has the server download the given images, or else all that its definitions
// name, and waits for that. It calls progress, if set, as they come.
func (c *Client) Pull(ctx context.Context, wanted []assets.Image, progress func([]wire.CachedImage)) ([]wire.CachedImage, error) {
	for {
		started, err := fetch[wire.List[wire.CachedImage]](ctx, c, call{method: http.MethodPost, path: "/images/pull", json: wire.Pull{Images: wanted}})
		if err != nil {
			return nil, err
		}
		images := started.Items
		if err := c.watchImages(ctx, images, progress); err != nil {
			return nil, err
		}
		var failures []error
		for _, image := range images {
			if image.State == assets.ImageFailed {
				failures = append(failures, errors.New(image.Problem))
			}
		}
		// A server that restarted has forgotten its downloads, but kept their parts.
		if failures != nil || !anyIs(images, assets.ImageMissing) {
			return images, errors.Join(failures...)
		}
	}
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
			if j := slices.IndexFunc(all, func(now wire.CachedImage) bool { return now.Digest == images[i].Digest }); j >= 0 {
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
			return errors.New("stopped watching; the server goes on with the downloads")
		}
	}
}

// Prune removes, and returns, the cached images that no definition names.
func (c *Client) Prune(ctx context.Context, dryRun bool) ([]wire.CachedImage, error) {
	list, err := fetch[wire.List[wire.CachedImage]](ctx, c, call{method: http.MethodPost, path: "/images/prune", json: wire.Prune{DryRun: dryRun}})
	return list.Items, err
}
