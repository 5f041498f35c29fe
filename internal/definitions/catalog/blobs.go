package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// BlobsFolder is the name, in the state folder, of that which holds uploaded contents.
const BlobsFolder = "blobs"

const (
	maxUpload = 16 << 30
	// unusedKept is how long an upload may wait for a bundle to name it.
	unusedKept = time.Hour
)

// digestCache spares hashing a large file that has not changed.
type digestCache struct {
	blobs *lru.Cache[string, *assets.Blob]
}

func newDigestCache() *digestCache {
	blobs, _ := lru.New[string, *assets.Blob](4096) // fails only for a size below one
	return &digestCache{blobs}
}

func (d *digestCache) blob(file string) (*assets.Blob, error) {
	previous, _ := d.blobs.Get(file)
	blob, err := assets.FileBlob(file, previous)
	if err == nil {
		if _, small := blob.Small(); !small {
			d.blobs.Add(file, blob)
		}
	}
	return blob, err
}

// blobFolder holds assets' and bundles' large contents, each in a file named by its digest.
type blobFolder struct {
	path    string
	digests *digestCache

	kept sync.RWMutex // read-locked while nothing may be removed

	mu     sync.Mutex
	wanted map[string]time.Time // when a client last uploaded or asked after each
}

func newBlobFolder(path string, digests *digestCache) *blobFolder {
	return &blobFolder{path: path, digests: digests, wanted: map[string]time.Time{}}
}

func (f *blobFolder) find(digest string) *assets.Blob {
	if !assets.IsDigest(digest) {
		return nil
	}
	if blob, err := f.digests.blob(filepath.Join(f.path, digest)); err == nil && blob.Digest == digest {
		return blob
	}
	return nil
}

// want is find for a client that is about to name the contents in a bundle.
func (f *blobFolder) want(digest string) *assets.Blob {
	if _, err := os.Stat(filepath.Join(f.path, filepath.Base(digest))); err != nil {
		return nil
	}
	f.mu.Lock()
	f.wanted[digest] = time.Now()
	f.mu.Unlock()
	return f.find(digest)
}

// keepLarge writes out the contents that are too large for the database.
func (f *blobFolder) keepLarge(contents *assets.Contents, written func(digest string)) error {
	for digest, blob := range contents.Blobs() {
		if _, small := blob.Small(); small || f.find(digest) != nil {
			continue
		}
		r, err := blob.Open()
		if err == nil {
			err = errors.Join(durable.Write(filepath.Join(f.path, digest), checked(r, digest)), r.Close())
		}
		if err != nil {
			return storageError(err)
		}
		written(digest)
	}
	return nil
}

func (f *blobFolder) sweep(used map[string]bool) error {
	if !f.kept.TryLock() {
		return nil // the next sweep will do
	}
	defer f.kept.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, err := os.ReadDir(f.path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		digest := entry.Name()
		info, statErr := entry.Info()
		if statErr == nil && assets.IsDigest(digest) && !used[digest] &&
			time.Since(info.ModTime()) > unusedKept && time.Since(f.wanted[digest]) > unusedKept {
			err = errors.Join(err, os.Remove(filepath.Join(f.path, digest)))
			delete(f.wanted, digest)
		}
	}
	return err
}

// KeepingBlobs runs f if all uploaded contents are here, and removes none meanwhile.
func (c *Catalog) KeepingBlobs(f func() error) error {
	c.blobs.kept.RLock()
	defer c.blobs.kept.RUnlock()
	if lacking := c.lacking(); len(lacking) > 0 {
		return fmt.Errorf("the upload %.12s is missing or damaged in %s; upload it again", lacking[0], c.blobs.path)
	}
	return f()
}

// Blob describes uploaded contents.
func (c *Catalog) Blob(digest string) (wire.Blob, error) {
	blob := c.blobs.want(digest)
	if blob == nil {
		return wire.Blob{}, wire.NoSuch("no contents with that digest have been uploaded")
	}
	return wire.Blob{SHA256: digest, Size: blob.Size}, nil
}

// PutBlob keeps contents for a bundle to name by their digest.
func (c *Catalog) PutBlob(ctx context.Context, digest string, body io.Reader) (wire.Blob, error) {
	if err := checkDigest(digest); err != nil {
		return wire.Blob{}, err
	}
	var err error
	if c.blobs.want(digest) != nil { // a served blob's file must stay the same file
		err = checked(body, digest)(io.Discard)
	} else {
		err = durable.Write(filepath.Join(c.blobs.path, digest), checked(body, digest))
	}
	if err != nil {
		return wire.Blob{}, storageError(err)
	}
	c.offer(ctx, digest)
	return c.Blob(digest)
}

func checkDigest(digest string) error {
	if assets.IsDigest(digest) {
		return nil
	}
	return wire.Problemf(http.StatusUnprocessableEntity, "an upload needs its digest").
		With(definitions.Fault{Field: "sha256", Message: "must be 64 hex digits in lower case"})
}

// checked returns a function that copies an upload, and fails unless it is whole.
func checked(body io.Reader, digest string) func(io.Writer) error {
	return func(w io.Writer) error {
		hash := sha256.New()
		size, err := io.Copy(io.MultiWriter(w, hash), io.LimitReader(body, maxUpload+1))
		_, ours := errors.AsType[*os.PathError](err)
		switch got := hex.EncodeToString(hash.Sum(nil)); {
		case ours:
			return err
		case err != nil:
			return wire.Problemf(http.StatusBadRequest, "the upload was cut short after %d bytes; send it again", size)
		case size > maxUpload:
			return wire.Problemf(http.StatusRequestEntityTooLarge, "the upload is over the limit of %d GiB", maxUpload>>30)
		case got != digest:
			return wire.Problemf(http.StatusUnprocessableEntity, "the upload is not what its digest says, and was dropped").
				With(definitions.Fault{Field: "sha256", Message: fmt.Sprintf("the %d bytes that arrived have the digest %s", size, got)})
		}
		return nil
	}
}

func storageError(err error) error {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	return wire.Problemf(http.StatusInsufficientStorage, "the server cannot write to its state folder (%v); make room there", err)
}

// removePartials clears away uploads that a crash cut short.
func (c *Catalog) removePartials() {
	partials, _ := filepath.Glob(filepath.Join(c.blobs.path, durable.TempPrefix+"*"))
	for _, partial := range partials {
		_ = os.Remove(partial) // it is never served, so it only wastes room
	}
}
