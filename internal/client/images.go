package client

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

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
