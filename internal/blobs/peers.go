package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/assets"
)

const route = "/peer/v1/blobs/"

// Fetch gets a blob from the first replica that has it. It does nothing if the blob is here
// already, or if this is a single server.
func (f *Folder) Fetch(ctx context.Context, digest string) error {
	if err := checkDigest(digest); err != nil || f.peers == nil || f.Want(digest) != nil {
		return err
	}
	write := func(body io.Reader) error { return f.write(digest, body) }
	_, err, _ := f.fetching.Do(digest, func() (any, error) {
		err := errors.New("there is none")
		for _, peer := range f.peers.Store.Peers() {
			if err = f.peers.Call(ctx, http.MethodGet, peer.TLSURL+route+digest, write); err == nil {
				return nil, nil
			}
			err = fmt.Errorf("%s: %w", peer.Name, err)
		}
		return nil, err
	})
	return err
}

// Get returns a blob, which it first fetches from another replica if it is not here.
func (f *Folder) Get(ctx context.Context, digest string) (*assets.Blob, error) {
	err := f.Fetch(ctx, digest)
	if blob := f.Find(digest); blob != nil {
		return blob, nil
	}
	return nil, errors.Join(fmt.Errorf("the upload %.12s is missing or damaged in %s", digest, f.path), err)
}

// Stored returns the blob that a stored bundle names, or nil. On a replica the blob may still be
// on its way, and that must delay no other machine, so it is looked for only when it is opened.
func (f *Folder) Stored(digest string) *assets.Blob {
	if f.peers == nil {
		return f.Find(digest)
	}
	return assets.LazyBlob(digest, func() (io.ReadSeekCloser, error) {
		if blob := f.Find(digest); blob != nil {
			return blob.Open()
		}
		return nil, fmt.Errorf("the contents %.12s have not come from another replica yet", digest)
	})
}

// offer returns once each replica that can be reached has fetched the blob.
func (f *Folder) offer(ctx context.Context, digest string) {
	if f.peers == nil {
		return
	}
	var all sync.WaitGroup
	for _, peer := range f.peers.Store.Peers() {
		all.Go(func() {
			err := f.peers.Call(ctx, http.MethodPost, peer.TLSURL+route+digest, func(io.Reader) error { return nil })
			if err != nil {
				f.peers.Log.Warn("a replica did not take an upload, and will fetch it when it can",
					"replica", peer.Name, "error", err)
			}
		})
	}
	all.Wait()
}

// Handler answers the other replicas, and passes all other requests to next. A single server has none.
func (f *Folder) Handler(next http.Handler) http.Handler {
	return f.peers.Route(route, func(w http.ResponseWriter, r *http.Request) {
		switch digest := strings.TrimPrefix(r.URL.Path, route); {
		case r.Method == http.MethodPost:
			err := f.peers.Store.Sync(r.Context()) // the replica that offers may have only just joined
			if err == nil {
				err = f.Fetch(r.Context(), digest)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		case f.Find(digest) == nil:
			http.Error(w, "this replica does not have it", http.StatusNotFound)
		default:
			http.ServeFile(w, r, f.file(digest)) // the peer checks what it gets
		}
	}, next)
}
