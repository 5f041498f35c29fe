package client

import (
	"context"
	"net/http"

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
