package web

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/profiles"
)

// openAsset opens a regular file in the folder. No path or link leads outside
// it, and names that begin with a dot are hidden.
func openAsset(folder, name string) (*os.File, fs.FileInfo, error) {
	if folder == "" || strings.Contains("/"+name, "/.") {
		return nil, nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = root.Close() }()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not block us
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil, errors.Join(fs.ErrNotExist, f.Close())
	}
	return f, info, nil
}

func findAsset(folders []string, name string) (*os.File, fs.FileInfo, error) {
	for _, folder := range folders {
		if f, info, err := openAsset(folder, name); err == nil {
			return f, info, nil
		}
	}
	return nil, nil, fs.ErrNotExist
}

// MissingAssets returns those of a profile's images that /assets/ cannot serve.
func MissingAssets(folders []string, profile *profiles.Profile) []string {
	var missing []string
	for _, name := range profile.Boot.Assets() {
		if f, _, err := findAsset(folders, name); err != nil {
			missing = append(missing, name)
		} else {
			_ = f.Close()
		}
	}
	return missing
}

func (s *server) asset(c echo.Context) error {
	f, info, err := findAsset(s.AssetFolders, strings.TrimPrefix(c.Request().URL.Path, "/assets/"))
	if err != nil {
		return failf(http.StatusNotFound, "there is no such asset")
	}
	defer func() { _ = f.Close() }()
	serveContent(c, info.Name(), info.ModTime(), f)
	return nil
}

func (s *server) loader(c echo.Context) error {
	if s.Loader != nil {
		if content, ok := s.Loader(c.Param("name")); ok {
			// UEFI HTTP Boot goes by the type, or failing that by the extension.
			c.Response().Header().Set("Content-Type", "application/efi")
			serveContent(c, "", time.Time{}, bytes.NewReader(content))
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
