package catalog

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// AssetFolders returns what /assets/ serves: the operator's folder, then uploads.
func AssetFolders(assetsPath, statePath string) []string {
	uploads := filepath.Join(statePath, statedir.UploadsFolder)
	if assetsPath == "" {
		return []string{uploads}
	}
	return []string{assetsPath, uploads}
}

// AssetFolders returns the folders that this server's /assets/ serves.
func (c *Catalog) AssetFolders() []string { return AssetFolders(c.AssetsPath, c.StatePath) }

func (c *Catalog) uploadedAssets() string { return AssetFolders("", c.StatePath)[0] }

// statAsset finds a file as /assets/ does: no link leads out of the folder.
func statAsset(folder, name string) (fs.FileInfo, bool) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, false
	}
	defer root.Close()
	info, err := root.Stat(name)
	return info, err == nil && info.Mode().IsRegular() && servable(name)
}

func servable(name string) bool {
	return fs.ValidPath(name) && len(name) <= 255 &&
		!strings.Contains("/"+name, "/.") && !strings.ContainsFunc(name, unicode.IsControl)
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
			asset := c.describe(folder, name, info)
			if folder != c.AssetsPath {
				asset.SHA256 = c.current.Load().uploads[name]
				return asset, nil
			}
			blob, err := c.Blobs.Hash(asset.File)
			if err != nil {
				return wire.Asset{}, err
			}
			asset.SHA256 = blob.Digest
			return asset, nil
		}
	}
	return wire.Asset{}, definitions.NotFound.Refusef("there is no asset %q", name)
}
