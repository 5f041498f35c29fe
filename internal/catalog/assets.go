package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// AssetFolders returns what /assets/ serves: the operator's folder, then uploads.
func AssetFolders(assetsPath, statePath string) []string {
	uploads := filepath.Join(statePath, "assets")
	if assetsPath == "" {
		return []string{uploads}
	}
	return []string{assetsPath, uploads}
}

// AssetFolders returns the catalog's own.
func (c *Catalog) AssetFolders() []string { return AssetFolders(c.AssetsPath, c.StatePath) }

func (c *Catalog) uploadedAssets() string { return AssetFolders("", c.StatePath)[0] }

// statAsset finds a file as /assets/ does: no link leads out of the folder.
func statAsset(folder, name string) (fs.FileInfo, bool) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, false
	}
	defer func() { _ = root.Close() }()
	info, err := root.Stat(name)
	return info, err == nil && info.Mode().IsRegular() && servable(name)
}

func servable(name string) bool {
	return fs.ValidPath(name) && len(name) <= 255 && !strings.Contains("/"+name, "/.") && !strings.ContainsFunc(name, unicode.IsControl)
}

func (c *Catalog) describe(folder, name string, info fs.FileInfo) wire.Asset {
	asset := wire.Asset{Name: name, Size: info.Size()}
	if folder == c.AssetsPath {
		asset.File = filepath.Join(folder, name)
	}
	return asset
}

// Assets lists what /assets/ serves, in order.
func (c *Catalog) Assets() []wire.Asset {
	found := map[string]wire.Asset{}
	for _, folder := range slices.Backward(c.AssetFolders()) {
		// What cannot be read cannot be served either, so it is left out.
		_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, _ error) error {
			if info, ok := statAsset(folder, name); ok {
				found[name] = c.describe(folder, name, info)
			}
			return nil
		})
	}
	return slices.SortedFunc(maps.Values(found), func(a, b wire.Asset) int { return cmp.Compare(a.Name, b.Name) })
}

// Asset describes one asset, with its digest.
func (c *Catalog) Asset(name string) (wire.Asset, error) {
	for _, folder := range c.AssetFolders() {
		if info, ok := statAsset(folder, name); ok {
			blob, err := c.digests.blob(filepath.Join(folder, name))
			if err != nil {
				return wire.Asset{}, err
			}
			asset := c.describe(folder, name, info)
			asset.SHA256 = blob.Digest
			return asset, nil
		}
	}
	return wire.Asset{}, wire.NoSuch("there is no asset %q", name)
}

// AssetWrite names an asset and the state that it must be in. Its ETag is its
// digest, in quotes.
type AssetWrite struct {
	Actor, Name          string
	IfMatch, IfNoneMatch string
}

// admit reports whether writing the digest, empty for a delete, changes anything.
func (c *Catalog) admit(w AssetWrite, digest string) (changes bool, err error) {
	if !servable(w.Name) {
		return false, wire.Problemf(http.StatusUnprocessableEntity, "that cannot be an asset's name").
			With(store.Fault{Field: "name", Message: "must be a relative path of up to 255 bytes, no part of which begins with a dot"})
	}
	if _, taken := statAsset(c.AssetsPath, w.Name); taken {
		return false, wire.Problemf(http.StatusConflict, "the assets folder owns %q; change or remove %s instead", w.Name, filepath.Join(c.AssetsPath, w.Name))
	}
	current, _ := c.Asset(w.Name) // one that cannot be read may be replaced
	if current.SHA256 == digest {
		return false, nil
	}
	if field, message := unmet(w.IfMatch, w.IfNoneMatch, current.SHA256); field != "" {
		return false, errPrecondition(store.Fault{Field: field, Message: message})
	}
	return true, nil
}

// PutAsset stores an upload, which is served only once it is whole and checked.
func (c *Catalog) PutAsset(ctx context.Context, w AssetWrite, digest string, body io.Reader) (wire.Asset, error) {
	if err := checkDigest(digest); err != nil {
		return wire.Asset{}, err
	}
	if _, err := c.admit(w, digest); err != nil { // before gigabytes arrive in vain
		return wire.Asset{}, err
	}
	staged, err := durable.Stage(c.uploadedAssets(), checked(body, digest))
	if err != nil {
		return wire.Asset{}, storageError(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if changes, err := c.admit(w, digest); err != nil || !changes {
		_ = os.Remove(staged) // or else at the next start
		if err != nil {
			return wire.Asset{}, err
		}
		return c.Asset(w.Name)
	}
	err = durable.Rename(staged, filepath.Join(c.uploadedAssets(), w.Name))
	if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return wire.Asset{}, wire.Problemf(http.StatusConflict, "%q would be both a file and a folder of other assets; choose another name", w.Name)
	} else if err != nil {
		return wire.Asset{}, storageError(err)
	}
	if err := c.recordAsset(ctx, w, wire.Updated); err != nil {
		return wire.Asset{}, err
	}
	return c.Asset(w.Name)
}

// DeleteAsset removes an upload that no profile boots.
func (c *Catalog) DeleteAsset(ctx context.Context, w AssetWrite) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if changes, err := c.admit(w, ""); err != nil || !changes {
		return err
	}
	e := c.current.Load()
	var users store.Faults
	for _, id := range IDs(e.snapshot, store.KindProfile) {
		if slices.Contains(e.snapshot.Profiles[id].Boot.Assets(), w.Name) {
			users = append(users, store.Fault{Ref: store.Ref{Kind: store.KindProfile, ID: id}, Field: "boot",
				Message: fmt.Sprintf("still uses asset %q; change or delete this first", w.Name)})
		}
	}
	if users != nil {
		return wire.Problemf(http.StatusConflict, "what is in use cannot be deleted").With(e.dir.Locate(users)...)
	}
	if err := durable.Remove(filepath.Join(c.uploadedAssets(), w.Name)); err != nil {
		return storageError(err)
	}
	// Empty folders go too, so that their names are free.
	for dir := path.Dir(w.Name); dir != "."; dir = path.Dir(dir) {
		_ = os.Remove(filepath.Join(c.uploadedAssets(), dir))
	}
	return c.recordAsset(ctx, w, wire.Deleted)
}

func (c *Catalog) recordAsset(ctx context.Context, w AssetWrite, action wire.Action) error {
	return c.Store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: string(action), Message: fmt.Sprintf("asset %q was %s", w.Name, action), Actor: w.Actor})
		return nil
	})
}
