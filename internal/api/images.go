package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addImages() {
	listed := func(images []wire.CachedImage, err error) (*reply[wire.List[wire.CachedImage]], error) {
		if err != nil {
			return nil, err
		}
		return list(images)
	}
	route(s, "GET /images", "list-images", "List the image cache, and the images that it lacks",
		func(ctx context.Context, _ *struct{}) (*reply[wire.List[wire.CachedImage]], error) {
			images, err := s.Catalog.ListImages()
			return listed(s.shownImages(ctx, images), err)
		})
	route(s, "POST /images/pull", "pull-images", "Start downloads, and check the images that are there; it does not wait",
		func(_ context.Context, in *struct{ Body wire.Pull }) (*reply[wire.List[wire.CachedImage]], error) {
			return listed(s.Catalog.PullImages(in.Body.Images))
		})
	route(s, "POST /images/prune", "prune-images", "Remove the cached images that no definition names",
		func(ctx context.Context, in *struct{ Body wire.Prune }) (*reply[wire.List[wire.CachedImage]], error) {
			return listed(s.Catalog.PruneImages(callerOf(ctx).Name, in.Body.DryRun))
		})
}
