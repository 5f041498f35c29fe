package api

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addUploads() {
	streamed := func(op *huma.Operation) {
		op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: "string", Format: "binary"}},
		}}
	}
	route(s, "GET /assets", "list-assets", "List what /assets/ serves",
		func(context.Context, *struct{}) (*reply[wire.List[Asset]], error) {
			var all []Asset
			for _, asset := range s.Catalog.Assets() {
				all = append(all, s.withOwner(asset))
			}
			return list(all)
		})
	route(s, "GET /assets/{name}", "get-asset", "Read an asset's size and digest", s.getAsset)
	route(s, "PUT /assets/{name}", "put-asset", "Upload an asset", s.putAsset, streamed)
	route(s, "POST /assets/{name}", "copy-image", "Make an asset of an image that the cache has", s.copyImage)
	route(s, "PATCH /assets/{name}", "claim-asset", "Give an uploaded asset another owner", s.claimAsset)
	route(s, "DELETE /assets/{name}", "delete-asset", "Delete an uploaded asset", s.deleteAsset)
	route(s, "GET /blobs/{sha256}", "get-blob", "Ask whether a bundle's large file has been uploaded", s.getBlob)
	route(s, "PUT /blobs/{sha256}", "put-blob", "Upload a bundle's large file, for the bundle to name by sha256",
		s.putBlob, streamed)
}

// Upload hands a request's body over unread. It is exported for huma to see.
type Upload struct{ body io.Reader }

// Resolve is huma's way to reach the request.
func (u *Upload) Resolve(ctx huma.Context) []error {
	u.body = ctx.BodyReader()
	if size, _ := strconv.ParseInt(ctx.Header("Content-Length"), 10, 64); size > blobs.MaxUpload {
		return []error{wire.Problemf(http.StatusRequestEntityTooLarge, "%v", blobs.ErrTooLarge)}
	}
	return nil
}

// Asset is exported for huma to see, which names its schema after it.
type Asset wire.OwnedAsset

func (s *server) withOwner(asset wire.Asset) Asset {
	if asset.File != "" {
		return Asset{Asset: asset}
	}
	return Asset{asset, s.Catalog.AssetOwner(asset.Name)}
}

// Claim names an asset's new owner. It is exported for huma to see.
type Claim struct {
	Writer   definitions.Writer `query:"writer" enum:"api,terraform" doc:"Who takes the asset over. By default it keeps its owner."`
	Instance string             `query:"instance" maxLength:"64" doc:"Which of that writer's resources."`
}

func (c Claim) claim(w catalog.AssetWrite) catalog.AssetWrite {
	if c.Writer != definitions.WriterUnknown {
		w.Owner = definitions.Owner(c)
	}
	return w
}

func (s *server) taggedAsset(asset wire.Asset, err error) (*tagged[Asset], error) {
	return &tagged[Asset]{http.StatusOK, `"` + asset.SHA256 + `"`, s.withOwner(asset)}, err
}

func (c Conditional) asset(ctx context.Context, name string) catalog.AssetWrite {
	return catalog.AssetWrite{Actor: callerOf(ctx).Name, Name: name, Condition: c.on(definitions.Ref{})}
}

func (s *server) getAsset(_ context.Context, in *struct {
	Name string `path:"name"`
}) (*tagged[Asset], error) {
	return s.taggedAsset(s.Catalog.Asset(in.Name))
}

func (s *server) putAsset(ctx context.Context, in *struct {
	Name   string `path:"name" doc:"Its path below /assets/. It may contain slashes."`
	SHA256 string `query:"sha256" required:"true" doc:"The digest that the body must have."`
	Conditional
	Claim
	Upload
}) (*tagged[Asset], error) {
	return s.taggedAsset(s.Catalog.PutAsset(ctx, in.claim(in.asset(ctx, in.Name)), in.SHA256, in.body))
}

func (s *server) copyImage(ctx context.Context, in *struct {
	Name  string `path:"name"`
	Image string `query:"image" required:"true" doc:"The image's digest."`
	Conditional
	Claim
}) (*tagged[Asset], error) {
	return s.taggedAsset(s.Catalog.CopyImage(ctx, in.claim(in.asset(ctx, in.Name)), in.Image))
}

func (s *server) claimAsset(ctx context.Context, in *struct {
	Name string `path:"name"`
	Conditional
	Claim
}) (*tagged[Asset], error) {
	return s.taggedAsset(s.Catalog.ClaimAsset(ctx, in.claim(in.asset(ctx, in.Name))))
}

func (s *server) deleteAsset(ctx context.Context, in *struct {
	Name string `path:"name"`
	Conditional
}) (*struct{}, error) {
	return nil, s.Catalog.DeleteAsset(ctx, in.asset(ctx, in.Name))
}

func (s *server) getBlob(ctx context.Context, in *struct {
	SHA256 string `path:"sha256"`
}) (*reply[wire.Blob], error) {
	if who := callerOf(ctx); who.ReadOnly {
		return nil, wire.Problemf(http.StatusForbidden,
			"token %q is read-only, and the answer would confirm a guess at a secret; use one that may write", who.Name)
	}
	return s.describeBlob(in.SHA256)
}

func (s *server) describeBlob(digest string) (*reply[wire.Blob], error) {
	blob := s.Catalog.Blobs.Want(digest)
	if blob == nil {
		return nil, definitions.NotFound.Refusef("no contents with that digest have been uploaded")
	}
	return replyWith(wire.Blob{SHA256: digest, Size: blob.Size}, nil)
}

func (s *server) putBlob(ctx context.Context, in *struct {
	SHA256 string `path:"sha256"`
	Upload
}) (*reply[wire.Blob], error) {
	if err := s.Catalog.Blobs.Put(ctx, in.SHA256, in.body); err != nil {
		return nil, err
	}
	return s.describeBlob(in.SHA256)
}
