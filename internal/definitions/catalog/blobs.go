package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/store"
)

// blobsUsed returns the digests of the blobs that the bundles, the uploaded assets and the rollouts need.
func (c *Catalog) blobsUsed(s *edition) map[string]bool {
	used := map[string]bool{}
	for _, binding := range c.Store.Bindings() {
		for _, digest := range binding.Large {
			used[digest] = true
		}
	}
	for _, d := range s.owned.All() {
		if contents := definitions.ContentsOf(d.Object); contents != nil {
			for digest := range contents.Blobs() {
				if _, inDocument := d.Blobs[digest]; !inDocument {
					used[digest] = true
				}
			}
		}
	}
	for _, digest := range s.uploads {
		used[digest] = true
	}
	return used
}

// KeepingBlobs calls do if all uploaded contents are here, and removes none until it returns.
func (c *Catalog) KeepingBlobs(do func() error) error {
	return c.Blobs.Pinned(func() map[string]bool { return c.blobsUsed(c.current.Load()) }, do)
}

func (c *Catalog) sweep(e *edition) {
	if err := c.Blobs.Sweep(c.blobsUsed(e)); err != nil {
		c.Log.Warn("cannot remove unused uploads", "error", err)
	}
}

func (c *Catalog) sweepBlobs(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(blobs.GracePeriod):
			c.mu.Lock()
			c.sweep(c.current.Load())
			c.mu.Unlock()
		}
	}
}

// followRollouts has this replica fetch what a new rollout is bound to, in case it was not offered that.
func (c *Catalog) followRollouts(ctx context.Context) {
	var seen store.Version
	for c.Store.Wait(ctx, seen, store.BindingsTopic) {
		c.Store.Read(func(v store.View) { seen = v.Version })
		wake(c.wakeFetch)
	}
}

// fetchBlobs gets the blobs that this replica lacks from the others, and retries those that it cannot get.
func (c *Catalog) fetchBlobs(ctx context.Context) {
	for {
		var warnings definitions.Faults
		var retry <-chan time.Time
		for _, digest := range c.Blobs.Missing(c.blobsUsed(c.current.Load())) {
			if err := c.Blobs.Fetch(ctx, digest); err != nil {
				retry = time.After(retryEvery)
				warnings = append(warnings, definitions.Fault{Warning: true, Message: fmt.Sprintf(
					"the upload %.12s cannot be fetched from another replica (%v); start one that has it, or upload it again",
					digest, err)})
			}
		}
		c.mu.Lock()
		c.linkUploads(c.current.Load())
		c.mu.Unlock()
		c.fetchWarnings.Store(&warnings)
		select {
		case <-ctx.Done():
			return
		case <-c.wakeFetch:
		case <-retry:
		}
	}
}
