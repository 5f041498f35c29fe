package web

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// missingAssets trusts for a second that a file is still there.
func (s *server) missingAssets(names []string) (missing []string) {
	for _, name := range names {
		if at, found := s.assetsSeen.Peek(name); found && time.Since(at) < time.Second {
			continue
		}
		if compose.HasAsset(s.AssetFolders, name) {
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
	if f, info, err := compose.OpenAsset(s.AssetFolders, name); err == nil {
		defer f.Close()
		s.sawImage(peer(c), "/assets/"+name)
		serveContent(c, info.Name(), info.ModTime(), f)
		return nil
	}
	names, found := compose.ListAssets(s.AssetFolders, name)
	switch {
	case !found:
		return failf(http.StatusNotFound, "there is no such asset")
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
	if s.Loader != nil {
		if content, ok := s.Loader(c.Param("name")); ok {
			// UEFI HTTP Boot goes by the type, or failing that by the extension.
			c.Response().Header().Set("Content-Type", "application/efi")
			serveContent(c, "", time.Time{}, bytes.NewReader(content))
			s.Store.See(lifecycle.Sighting{Step: lifecycle.StepLoader, Address: peer(c),
				Reached: lifecycle.GotLoader, Message: "got " + c.Param("name")})
			return nil
		}
	}
	return failf(http.StatusNotFound, "there is no such loader")
}

// serveContent bypasses echo's Response, which lacks ReadFrom and so would
// copy each byte instead of using sendfile.
func serveContent(c echo.Context, name string, modified time.Time, content io.ReadSeeker) {
	c.Response().Committed = true
	http.ServeContent(c.Response().Writer, c.Request(), name, modified, content)
}
