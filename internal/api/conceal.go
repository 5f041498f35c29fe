package api

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// conceal removes passwords from every reply, and plain digests from replies to a read-only token.
// It filters the encoded reply, so it covers errors and streams too.
func (s *server) conceal(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, route := c.Request(), strings.TrimPrefix(c.Path(), wire.Prefix)
		filter := assets.HidePasswords
		if callerOf(r.Context()).ReadOnly && !keysItsOwnDigests(route) {
			filter = func(data []byte) []byte { return s.keyJSON(r.URL.Path, assets.HidePasswords(data)) }
		}
		c.Response().Writer = filteringWriter{c.Response().Writer, filter}
		return next(c)
	}
}

// filteringWriter needs each JSON document, and each event, to come in one Write.
type filteringWriter struct {
	http.ResponseWriter
	filter func([]byte) []byte
}

func (w filteringWriter) Write(data []byte) (int, error) {
	if kind := w.Header().Get("Content-Type"); !strings.Contains(kind, "json") && kind != "text/event-stream" {
		return w.ResponseWriter.Write(data)
	}
	if _, err := w.ResponseWriter.Write(w.filter(data)); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Unwrap lets http.ResponseController flush and set deadlines.
func (w filteringWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
