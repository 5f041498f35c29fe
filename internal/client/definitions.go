package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// maxInline bounds the bundle contents in one request, well below the server's limit.
const maxInline = 24 << 20

// Get reads a definition. Its type is the one that the kind's New returns.
func (c *Client) Get(ctx context.Context, ref definitions.Ref) (definitions.Object, error) {
	o := ref.Kind.New()
	return o, c.do(ctx, call{path: wire.Collection(ref.Kind) + "/" + escape(ref.ID)}, o)
}

// List reads the definitions of a kind.
func (c *Client) List(ctx context.Context, kind definitions.Kind) ([]definitions.Object, error) {
	list, err := get[wire.List[json.RawMessage]](ctx, c, wire.Collection(kind))
	objects := make([]definitions.Object, len(list.Items))
	for i := 0; i < len(objects) && err == nil; i++ {
		objects[i] = kind.New()
		err = json.Unmarshal(list.Items[i], objects[i])
	}
	return objects, err
}

// Apply makes writes and deletes in one transaction.
func (c *Client) Apply(ctx context.Context, request *wire.Apply) (wire.Applied, error) {
	return fetch[wire.Applied](ctx, c, post("/apply", request))
}

// Adopt hands files of the server's data directory over to the API.
func (c *Client) Adopt(ctx context.Context, request wire.Adopt) ([]wire.Adopted, error) {
	return fetchList[wire.Adopted](ctx, c, action("/adopt", request))
}

// Unhold stops holding the machines of a group that has gone away.
func (c *Client) Unhold(ctx context.Context, group string) error {
	return c.do(ctx, call{method: http.MethodDelete, path: "/holds/" + escape(group), once: true}, nil)
}

// AddBundles puts bundles in a request. Small contents travel inside it, and
// the rest is uploaded now, unless the request is a dry run.
func (c *Client) AddBundles(ctx context.Context, request *wire.Apply, bundles ...*assets.Contents) error {
	room := maxInline
	for _, contents := range bundles {
		blobs := contents.Blobs()
		fill := func(d assets.Data) (assets.Data, error) {
			blob := blobs[d.SHA256]
			if data, small := blob.Small(); small && len(data) <= room {
				room -= len(data)
				d.ContentBase64 = new(base64.StdEncoding.EncodeToString(data))
			} else if !request.DryRun {
				return d, c.putBlob(ctx, blob)
			}
			return d, nil
		}
		bundle := &definitions.Bundle{Bundle: *contents.Bundle}
		bundle.Files = slices.Clone(bundle.Files)
		for i := range bundle.Files {
			if err := fillFile(&bundle.Files[i], fill); err != nil {
				return err
			}
		}
		request.Objects = append(request.Objects, bundle)
	}
	return nil
}

func fillFile(f *assets.File, fill func(assets.Data) (assets.Data, error)) (err error) {
	if f.URL != "" || f.Output != "" {
		return nil
	}
	if f.Tree == nil {
		f.Data, err = fill(f.Data)
		return err
	}
	f.Tree = maps.Clone(f.Tree)
	for name, data := range f.Tree {
		if f.Tree[name], err = fill(data); err != nil {
			return err
		}
	}
	return nil
}

func opener(blob *assets.Blob) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return blob.Open() }
}

func (c *Client) putBlob(ctx context.Context, blob *assets.Blob) error {
	path := "/blobs/" + blob.Digest
	if _, err := get[wire.Blob](ctx, c, path); !IsNotFound(err) {
		return err
	}
	return c.do(ctx, call{method: http.MethodPut, path: path, open: opener(blob)}, nil)
}

// KeyDigests returns a function that gives the keyed form of each of the digests. A
// read-only token may not ask.
func (c *Client) KeyDigests(ctx context.Context, digests []string) (func(digest string) string, error) {
	reply, err := fetch[wire.Digests](ctx, c, post("/digests", wire.Digests{Digests: digests}))
	keyed := map[string]string{}
	for i := range min(len(digests), len(reply.Digests)) {
		keyed[digests[i]] = reply.Digests[i]
	}
	return func(digest string) string { return keyed[digest] }, err
}
