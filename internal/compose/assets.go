package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// openIn opens a regular file or a subfolder of the folder. No path or link leads
// outside the folder, and names that begin with a dot are hidden, except installerFiles.
func openIn(folder, name string) (*os.File, fs.FileInfo, error) {
	if folder == "" || hidden(name) {
		return nil, nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	const flags = os.O_RDONLY | syscall.O_NONBLOCK // opening a pipe must not block
	f, err := root.OpenFile(cmp.Or(name, "."), flags, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// A Root refuses an absolute link even if it leads back inside.
		if target := resolved(folder, name); target != "" && !hidden(target) {
			f, err = root.OpenFile(target, flags, 0)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return nil, nil, errors.Join(fs.ErrNotExist, f.Close())
	}
	return f, info, nil
}

// installerFiles are what Anaconda, Debian's and Ubuntu's installers and Alpine read in an install tree.
var installerFiles = []string{".treeinfo", ".discinfo", ".composeinfo", ".disk", ".alpine-release", ".boot_repository"}

func hidden(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if strings.HasPrefix(part, ".") && !slices.Contains(installerFiles, part) {
			return true
		}
	}
	return false
}

// resolved returns where a name's links lead, as a path from the folder, or "".
func resolved(folder, name string) string {
	folder, _ = filepath.Abs(folder) // fails only with no working directory
	top, topErr := filepath.EvalSymlinks(folder)
	target, err := filepath.EvalSymlinks(filepath.Join(folder, name))
	if topErr != nil || err != nil {
		return ""
	}
	target, _ = filepath.Rel(top, target)
	return target
}

// OpenAsset opens the named file in the first folder that has it. The caller must close it.
func OpenAsset(folders []string, name string) (*os.File, fs.FileInfo, error) {
	for _, folder := range folders {
		if f, info, err := openIn(folder, name); err == nil {
			if !info.IsDir() {
				return f, info, nil
			}
			_ = f.Close()
		} else if descriptors.RanOut(err) {
			return nil, nil, err
		}
	}
	return nil, nil, fs.ErrNotExist
}

// ListAssets returns what can be fetched from a subfolder of any of the folders.
// The name of a folder ends in a slash.
func ListAssets(folders []string, subfolder string) (names []string, found bool) {
	for _, folder := range folders {
		dir, info, err := openIn(folder, subfolder)
		if err != nil {
			continue
		}
		found = found || info.IsDir()
		entries, _ := dir.Readdirnames(0)
		_ = dir.Close()
		for _, name := range entries {
			if f, info, err := openIn(folder, path.Join(subfolder, name)); err == nil {
				_ = f.Close()
				if info.IsDir() {
					name += "/"
				}
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), found
}

// HasAsset reports whether /assets/ can serve a fetch. A kernel or an initrd must be a file, and an argument
// may name a folder. Of a path with a variable in it, only the folder is looked for.
// What cannot be looked for, for want of a descriptor, is not called missing.
func HasAsset(folders []string, fetch profiles.Fetch) bool {
	name, _ := fetch.Asset()
	mayBeFolder := fetch.Role == profiles.Config
	if strings.HasSuffix(name, profiles.Wildcard) {
		name, mayBeFolder = path.Dir(name), true
	}
	return slices.ContainsFunc(folders, func(folder string) bool {
		f, info, err := openIn(folder, strings.TrimPrefix(path.Clean("/"+name), "/"))
		return descriptors.RanOut(err) || err == nil && f.Close() == nil && (mayBeFolder || !info.IsDir())
	})
}

// MissingAssets returns the fetches of assets that none of the folders has.
func MissingAssets(folders []string, fetches []profiles.Fetch) []profiles.Fetch {
	return slices.DeleteFunc(slices.Clone(fetches), func(f profiles.Fetch) bool {
		_, isAsset := f.Asset()
		return !isAsset || HasAsset(folders, f)
	})
}

// HiddenAssets returns up to limit of the names in a folder that are not served because they begin with a dot.
func HiddenAssets(folder string, limit int) (names []string) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		switch {
		case len(names) == limit:
			return fs.SkipAll
		case name == "." || !hidden(name) || entry.Name() == ".gitkeep" || entry.Name() == ".gitignore":
			return nil
		}
		names = append(names, name)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return names
}
