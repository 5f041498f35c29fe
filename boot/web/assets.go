package web

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// openAsset opens a regular file or a folder in the folder. No path or link leads
// outside it, and names that begin with a dot are hidden.
func openAsset(folder, name string) (*os.File, fs.FileInfo, error) {
	if folder == "" || hidden(name) {
		return nil, nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = root.Close() }()
	const flags = os.O_RDONLY | syscall.O_NONBLOCK // a pipe must not block us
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

func hidden(name string) bool { return strings.Contains("/"+name, "/.") }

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

func findAsset(folders []string, name string) (*os.File, fs.FileInfo, error) {
	for _, folder := range folders {
		if f, info, err := openAsset(folder, name); err == nil && !info.IsDir() {
			return f, info, nil
		} else if err == nil {
			_ = f.Close()
		}
	}
	return nil, nil, fs.ErrNotExist
}

// listAssets returns what can be fetched from a subfolder of any of the folders.
// The name of a folder ends in a slash.
func listAssets(folders []string, subfolder string) (names []string, found bool) {
	for _, folder := range folders {
		dir, info, err := openAsset(folder, subfolder)
		if err != nil {
			continue
		}
		entries, _ := dir.Readdirnames(0)
		found, _ = found || info.IsDir(), dir.Close()
		for _, name := range entries {
			if f, info, err := openAsset(folder, path.Join(subfolder, name)); err == nil {
				if _ = f.Close(); info.IsDir() {
					name += "/"
				}
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), found
}

// MissingAssets returns those of the images that /assets/ cannot serve.
func MissingAssets(folders []string, boot profiles.Boot) []string {
	return slices.DeleteFunc(boot.Assets(), func(name string) bool { return hasAsset(folders, name) })
}

func hasAsset(folders []string, name string) bool {
	f, _, err := findAsset(folders, name)
	return err == nil && f.Close() == nil
}

// missingAssets trusts for a second that a file is still there.
func (s *server) missingAssets(names []string) (missing []string) {
	for _, name := range names {
		if at, found := s.assetsSeen.Peek(name); found && time.Since(at) < time.Second {
			continue
		}
		if hasAsset(s.AssetFolders, name) {
			s.assetsSeen.Add(name, time.Now())
		} else {
			missing = append(missing, name)
		}
	}
	return missing
}

func (s *server) asset(c echo.Context) error {
	asked := c.Request().URL.Path
	name := strings.TrimLeft(strings.TrimPrefix(asked, "/assets"), "/")
	if f, info, err := findAsset(s.AssetFolders, name); err == nil {
		defer func() { _ = f.Close() }()
		s.sawImage(peer(c), "/assets/"+name)
		serveContent(c, info.Name(), info.ModTime(), f)
		return nil
	}
	names, found := listAssets(s.AssetFolders, name)
	switch {
	case !found:
		return failf(http.StatusNotFound, "there is no such asset")
	case !strings.HasSuffix(asked, "/"):
		return c.Redirect(http.StatusMovedPermanently, (&url.URL{Path: asked + "/"}).String())
	}
	page := []byte("<!doctype html>\n<pre>\n")
	for _, name := range names {
		page = fmt.Appendf(page, "<a href=\"%s\">%s</a>\n", html.EscapeString((&url.URL{Path: name}).String()), html.EscapeString(name))
	}
	return send(c, "text/html; charset=utf-8", append(page, "</pre>\n"...))
}

func (s *server) loader(c echo.Context) error {
	if s.Loader != nil {
		if content, ok := s.Loader(c.Param("name")); ok {
			// UEFI HTTP Boot goes by the type, or failing that by the extension.
			c.Response().Header().Set("Content-Type", "application/efi")
			serveContent(c, "", time.Time{}, bytes.NewReader(content))
			s.Store.See(lifecycle.Sighting{Step: lifecycle.StepLoader, Address: peer(c), Reached: lifecycle.GotLoader, Message: "got " + c.Param("name")})
			return nil
		}
	}
	return failf(http.StatusNotFound, "there is no such loader")
}

// serveContent goes round echo's Response, which lacks ReadFrom and so would
// copy each byte instead of using sendfile.
func serveContent(c echo.Context, name string, modified time.Time, content io.ReadSeeker) {
	c.Response().Committed = true
	http.ServeContent(c.Response().Writer, c.Request(), name, modified, content)
}
