package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// Peers are the other replicas. Large contents stay out of the store, and pass between them.
type Peers interface {
	// Fetch gives keep the contents from one after another, until it takes them.
	Fetch(ctx context.Context, digest string, keep func(io.Reader) error) error
	// Offer returns once each that can be reached has fetched them.
	Offer(ctx context.Context, digest string)
}

// OpenBlob returns uploaded contents that this server has.
func (c *Catalog) OpenBlob(digest string) (io.ReadCloser, error) {
	if blob := c.blobs.find(digest); blob != nil {
		return blob.Open()
	}
	return nil, errors.New("this replica does not have it")
}

// FetchBlob gets uploaded contents from another replica, unless this one has them.
func (c *Catalog) FetchBlob(ctx context.Context, digest string) error {
	if err := checkDigest(digest); err != nil || c.blobs.want(digest) != nil {
		return err
	}
	_, err, _ := c.fetching.Do(digest, func() (any, error) {
		return nil, c.Peers.Fetch(ctx, digest, func(body io.Reader) error {
			return durable.Write(filepath.Join(c.blobs.path, digest), checked(body, digest))
		})
	})
	return err
}

// uploaded finds what a client has uploaded, which may have been to another replica.
func (c *Catalog) uploaded(ctx context.Context, dryRun bool) find {
	return func(digest string) *assets.Blob {
		if c.Peers != nil && !dryRun {
			_ = c.FetchBlob(ctx, digest) // then it is not found
		}
		return c.blobs.find(digest)
	}
}

// storedBlob finds what a stored bundle names. On a replica it may still be on its way,
// which must hold up no other machine.
func (c *Catalog) storedBlob(digest string) *assets.Blob {
	if c.Peers == nil {
		return c.blobs.find(digest)
	}
	return assets.LateBlob(digest, func() (io.ReadSeekCloser, error) {
		if blob := c.blobs.find(digest); blob != nil {
			return blob.Open()
		}
		return nil, fmt.Errorf("the contents %.12s have not come from another replica yet", digest)
	})
}

func (c *Catalog) offer(ctx context.Context, digest string) {
	if c.Peers != nil {
		c.Peers.Offer(ctx, digest)
	}
}

// lacking returns the digests of the uploads that definitions name and this server does not have.
func (c *Catalog) lacking() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.current.Load().blobsUsed())), func(digest string) bool { return c.blobs.find(digest) != nil })
}

// keepStocked fetches those, and goes on trying for any that it cannot get.
func (c *Catalog) keepStocked(ctx context.Context) {
	for {
		var warnings definitions.Faults
		for _, digest := range c.lacking() {
			if err := c.FetchBlob(ctx, digest); err != nil {
				warnings = append(warnings, definitions.Fault{Warning: true, Message: fmt.Sprintf(
					"the upload %.12s cannot be fetched from another replica (%v); start one that has it, or upload it again", digest, err)})
			}
		}
		c.mu.Lock()
		c.placeOrWarn(c.current.Load())
		c.mu.Unlock()
		var retry <-chan time.Time
		if c.unstocked.Store(&warnings); warnings != nil {
			retry = time.After(retryEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.restock:
		case <-retry:
		}
	}
}
