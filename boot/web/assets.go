package web

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// hasAsset is true of a fetch that is not of an asset. It trusts for a second that a file is still there.
func (s *server) hasAsset(f profiles.Fetch) bool {
	_, isAsset := f.Asset()
	if at, found := s.assetsSeen.Peek(f.Path); !isAsset || found && time.Since(at) < time.Second {
		return true
	}
	found := compose.HasAsset(s.AssetFolders, f)
	if found {
		s.assetsSeen.Add(f.Path, time.Now())
	}
	return found
}

// serveImage serves a kernel or another file of a boot, and records that it was asked for, and that it arrived.
func (s *server) serveImage(c echo.Context, name string, info fs.FileInfo, f io.ReadSeeker) error {
	return s.download(c, info.Size(), func() error {
		r := c.Request()
		mac := whoIsAt(s.Store, peer(c))
		s.Store.See(imageSighting(mac, peer(c), r.URL.Path, false))
		serveContent(c, name, info.ModTime(), f)
		// A cache on the way is sent nothing if it has the file.
		cached := r.Header.Get("If-Modified-Since") != ""
		if sent, _ := f.Seek(0, io.SeekCurrent); r.Method != http.MethodHead && (sent == info.Size() || cached) {
			s.Store.See(imageSighting(mac, peer(c), r.URL.Path, true))
		}
		return nil
	})
}

func imageSighting(guess groups.MAC, from netip.Addr, path string, fetched bool) lifecycle.Sighting {
	seen := lifecycle.Sighting{MAC: guess, Guessed: true, Step: lifecycle.StepImage, Address: from, Path: path,
		Fetched: fetched, Reached: lifecycle.GotKernel, Message: fmt.Sprintf("asked for %.200q", path)}
	if fetched {
		seen.Message = fmt.Sprintf("got %.200q", path)
	}
	return seen
}

func (s *server) asset(c echo.Context) error {
	asked := c.Request().URL.Path
	name := strings.TrimLeft(strings.TrimPrefix(asked, "/assets"), "/")
	if f, info, err := compose.OpenAsset(s.AssetFolders, name); err == nil {
		defer f.Close()
		return s.serveImage(c, info.Name(), info, f)
	} else if descriptors.RanOut(err) {
		return s.ranOut(c)
	}
	names, found := compose.ListAssets(s.AssetFolders, name)
	switch {
	case !found:
		return failf(http.StatusNotFound, "there is no such asset; put it in the folder that --assets-path names")
	case !strings.HasSuffix(asked, "/"):
		return c.Redirect(http.StatusMovedPermanently, (&url.URL{Path: asked + "/"}).String())
	}
	page := []byte("<!doctype html>\n<pre>\n")
	for _, name := range names {
		link := url.URL{Path: name}
		page = fmt.Appendf(page, "<a href=\"%s\">%s</a>\n", html.EscapeString(link.String()), html.EscapeString(name))
	}
	return send(c, "text/html; charset=utf-8", append(page, "</pre>\n"...))
}

func (s *server) loader(c echo.Context) error {
	var content []byte
	if s.Loader != nil {
		content, _ = s.Loader(c.Param("name"))
	}
	if content == nil {
		return failf(http.StatusNotFound, "there is no such loader")
	}
	return s.download(c, int64(len(content)), func() error {
		// UEFI HTTP Boot goes by the type, or failing that by the extension.
		c.Response().Header().Set("Content-Type", "application/efi")
		serveContent(c, "", time.Time{}, bytes.NewReader(content))
		s.Store.See(lifecycle.Sighting{Step: lifecycle.StepLoader, Address: peer(c),
			Reached: lifecycle.GotLoader, Message: "got " + c.Param("name")})
		return nil
	})
}

// serveContent bypasses echo's Response, which lacks ReadFrom and so would
// copy each byte instead of using sendfile.
func serveContent(c echo.Context, name string, modified time.Time, content io.ReadSeeker) {
	c.Response().Committed = true
	http.ServeContent(c.Response().Writer, c.Request(), name, modified, content)
}
