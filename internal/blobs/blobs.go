// Package blobs keeps the contents that are too large for the database: uploaded assets and
// bundles' large files. Each is a file named by its digest, and replicas pass them to each other.
package blobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/peers"
)

const (
	// MaxUpload is in bytes.
	MaxUpload = 16 << 30
	// GracePeriod is how long an upload may wait for a bundle to name it.
	GracePeriod = time.Hour
)

// ErrTooLarge refuses an upload of more than MaxUpload.
var ErrTooLarge = definitions.TooLarge.Refusef("the upload is over the limit of %d GiB", MaxUpload>>30)

// Folder is one server's blobs. It is safe for concurrent use.
type Folder struct {
	running  context.Context // hashing stops when it ends
	path     string
	peers    *peers.Peers // nil for a single server
	hashed   *lru.Cache[string, *assets.Blob]
	fetching singleflight.Group
	pinned   sync.RWMutex // read-locked while nothing may be removed

	mu     sync.Mutex
	wanted map[string]time.Time // when a client last uploaded or asked for each
}

// Open returns the folder at path, and removes the uploads that a crash cut short. Only one
// server may have it open. A single server passes nil for others.
func Open(ctx context.Context, path string, others *peers.Peers) *Folder {
	partials, _ := filepath.Glob(filepath.Join(path, durable.TempPrefix+"*"))
	for _, partial := range partials {
		_ = os.Remove(partial) // it is never served, so it only wastes room
	}
	hashed, _ := lru.New[string, *assets.Blob](4096) // fails only for a size below one
	return &Folder{running: ctx, path: path, peers: others, hashed: hashed, wanted: map[string]time.Time{}}
}

func (f *Folder) file(digest string) string { return filepath.Join(f.path, digest) }

// Hash returns the blob of a file anywhere. A large file is hashed again only if it has changed.
func (f *Folder) Hash(file string) (*assets.Blob, error) {
	previous, _ := f.hashed.Get(file)
	blob, err := assets.FileBlob(f.running, file, previous)
	if err != nil {
		return nil, err
	}
	if _, small := blob.Small(); !small {
		f.hashed.Add(file, blob)
	}
	return blob, nil
}

// Find returns the blob with this digest, or nil if it is missing or damaged.
func (f *Folder) Find(digest string) *assets.Blob {
	if !assets.IsDigest(digest) {
		return nil
	}
	if blob, err := f.Hash(f.file(digest)); err == nil && blob.Digest == digest {
		return blob
	}
	return nil
}

// Want is Find for a client that is about to name the blob in a bundle. It restarts the GracePeriod.
func (f *Folder) Want(digest string) *assets.Blob {
	if _, err := os.Stat(f.file(filepath.Base(digest))); err != nil {
		return nil
	}
	f.mu.Lock()
	f.wanted[digest] = time.Now()
	f.mu.Unlock()
	return f.Find(digest)
}

// Put stores an upload if it has this digest, and returns once the replicas that can be reached have it.
func (f *Folder) Put(ctx context.Context, digest string, body io.Reader) (err error) {
	if err := checkDigest(digest); err != nil {
		return err
	}
	if f.Want(digest) != nil { // a file that is being served must not be replaced
		err = verifiedCopy(body, digest)(io.Discard)
	} else {
		err = f.write(digest, body)
	}
	if err != nil {
		return storageError(err)
	}
	f.offer(ctx, digest)
	return nil
}

// PutLarge stores those of the contents, by digest, that are too large for the database.
func (f *Folder) PutLarge(ctx context.Context, contents map[string]*assets.Blob) error {
	for digest, blob := range contents {
		if _, small := blob.Small(); small || f.Find(digest) != nil {
			continue
		}
		body, err := blob.Open()
		if err == nil {
			err = errors.Join(f.write(digest, body), body.Close())
		}
		if err != nil {
			return storageError(err)
		}
		f.offer(ctx, digest)
	}
	return nil
}

func (f *Folder) write(digest string, body io.Reader) error {
	return durable.Write(f.file(digest), verifiedCopy(body, digest))
}

// Missing returns, in order, those of the digests whose blobs are missing or damaged.
func (f *Folder) Missing(digests map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(digests)), func(digest string) bool { return f.Find(digest) != nil })
}

// Pinned calls do if all the blobs that used names are here, and removes none until it returns.
func (f *Folder) Pinned(used func() map[string]bool, do func() error) error {
	f.pinned.RLock()
	defer f.pinned.RUnlock()
	if missing := f.Missing(used()); len(missing) > 0 {
		return fmt.Errorf("the upload %.12s is missing or damaged in %s; upload it again", missing[0], f.path)
	}
	return do()
}

// Sweep removes the blobs that are not in use and are past their GracePeriod.
func (f *Folder) Sweep(used map[string]bool) error {
	if !f.pinned.TryLock() {
		return nil // the next sweep will do
	}
	defer f.pinned.Unlock()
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
			time.Since(info.ModTime()) > GracePeriod && time.Since(f.wanted[digest]) > GracePeriod {
			err = errors.Join(err, os.Remove(f.file(digest)))
			delete(f.wanted, digest)
		}
	}
	return err
}

// Link makes folder contain a hard link to the blob of each name, and nothing else. A name whose
// blob is missing is left out, so that its earlier contents are not served.
func (f *Folder) Link(folder string, digests map[string]string) (err error) {
	var stale []string
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, _ error) error { // it may not exist yet
		if digests[name] == "" && name != "." {
			stale = append(stale, name)
		}
		return nil
	})
	for _, name := range slices.Backward(stale) {
		_ = os.Remove(filepath.Join(folder, name)) // fails for a subfolder that is in use
	}
	for name, digest := range digests {
		link := filepath.Join(folder, name)
		if _, missing := os.Stat(f.file(digest)); missing != nil {
			err = errors.Join(err, durable.Remove(link))
		} else {
			err = errors.Join(err, durable.Link(f.file(digest), link))
		}
	}
	return storageError(err)
}

func checkDigest(digest string) error {
	if assets.IsDigest(digest) {
		return nil
	}
	return definitions.Invalid.Refusef("an upload needs its digest").
		With(definitions.Fault{Field: "sha256", Message: "must be 64 hex digits in lower case"})
}

// verifiedCopy returns a function that copies an upload, and fails unless it has the digest.
func verifiedCopy(body io.Reader, digest string) func(io.Writer) error {
	return func(w io.Writer) error {
		hash := sha256.New()
		size, err := io.Copy(io.MultiWriter(w, hash), io.LimitReader(body, MaxUpload+1))
		_, onDisk := errors.AsType[*os.PathError](err)
		switch got := hex.EncodeToString(hash.Sum(nil)); {
		case onDisk:
			return err
		case err != nil:
			return definitions.Truncated.Refusef("the upload was cut short after %d bytes; send it again", size)
		case size > MaxUpload:
			return ErrTooLarge
		case got != digest:
			message := fmt.Sprintf("the %d bytes that arrived have the digest %s", size, got)
			return definitions.Invalid.Refusef("the upload is not what its digest says, and was dropped").
				With(definitions.Fault{Field: "sha256", Message: message})
		}
		return nil
	}
}

func storageError(err error) error {
	if _, refused := errors.AsType[*definitions.Refusal](err); refused || err == nil {
		return err
	}
	return definitions.NoRoom.Refusef("the server cannot write to its state folder (%v); make room there", err)
}
