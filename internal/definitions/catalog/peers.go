package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// keepStocked fetches those, and goes on trying for any that it cannot get.
func (c *Catalog) keepStocked(ctx context.Context) {
	for {
		var warnings definitions.Faults
		for _, digest := range c.Blobs.Missing(c.current.Load().blobsUsed()) {
			if err := c.Blobs.Fetch(ctx, digest); err != nil {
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

// BlobsFolder is the name of the blobs' folder in the state folder.
const BlobsFolder = "blobs"

// KeepingBlobs calls do if all uploaded contents are here, and removes none until it returns.
func (c *Catalog) KeepingBlobs(do func() error) error {
	return c.Blobs.Pinned(func() map[string]bool { return c.current.Load().blobsUsed() }, do)
}

// uploaded finds what a client has uploaded, which may have been to another replica.
func (c *Catalog) uploaded(ctx context.Context, dryRun bool) find {
	return func(digest string) *assets.Blob {
		if !dryRun {
			_ = c.Blobs.Fetch(ctx, digest) // then it is not found
		}
		return c.Blobs.Find(digest)
	}
}
