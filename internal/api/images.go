package api

import (
	"context"
	"net/http"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addImages() {
	route(s, "GET /images", "list-images", "List the images that are cached or that a definition names", s.listImages)
	route(s, "POST /images/pull", "pull-images", "Start to download missing images and verify cached ones", s.pullImages)
	route(s, "POST /images/verify", "verify-image", "Check a cached image's OpenPGP signature", s.verifyImage)
	route(s, "POST /images/prune", "prune-images", "Remove the cached images that no definition names", s.pruneImages)
}

type imagesReply = reply[wire.List[wire.CachedImage]]

func (s *server) listImages(ctx context.Context, _ *struct{}) (*imagesReply, error) {
	images, err := s.Catalog.ListImages()
	return listOr(s.shownImages(ctx, images), err)
}

func (s *server) pullImages(_ context.Context, in *struct{ Body wire.Pull }) (*imagesReply, error) {
	return listOr(s.Catalog.PullImages(in.Body.Images))
}

func (s *server) verifyImage(_ context.Context, in *struct{ Body wire.Verify }) (*reply[wire.Signer], error) {
	keys, err := assets.ReadKeys(in.Body.Keys)
	if err != nil {
		return nil, wire.Problemf(http.StatusUnprocessableEntity, "keys: %v", err)
	}
	fingerprint, err := s.Catalog.Images.Signer(in.Body.Image, in.Body.Signature, keys)
	if err != nil {
		return nil, wire.Problemf(http.StatusUnprocessableEntity, "%v", err)
	}
	return &reply[wire.Signer]{Body: wire.Signer{Fingerprint: fingerprint}}, nil
}

func (s *server) pruneImages(ctx context.Context, in *struct{ Body wire.Prune }) (*imagesReply, error) {
	return listOr(s.Catalog.PruneImages(callerOf(ctx).Name, in.Body.DryRun))
}
