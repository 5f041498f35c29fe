// Package web is what a booting machine talks to over HTTP: boot scripts,
// configs and images in the clear, and sealed configs and reports over TLS.
package web

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Config is what the handlers need.
type Config struct {
	Store    *store.Store
	Renderer *ignition.Renderer
	// AssetFolders are behind /assets/. The first that has a file serves it.
	AssetFolders []string
	// Images is behind /images/, and behind the bundles' files that have a URL.
	Images *assets.Cache
	// Loader returns a boot loader by name. It may be nil.
	Loader func(name string) ([]byte, bool)
	// BootURL and TLSURL return the listeners' URLs for a client that reached
	// the given address of ours. No header of the request has a say in them.
	BootURL, TLSURL func(local netip.Addr) string
	// Authority is the PEM certificate that vouches for the TLS listener.
	Authority []byte
	// BootNetworks are those whose hosts are believed to be the machines that they name.
	// OnLoopback is true if the TLS listener is on loopback, which then counts as one.
	BootNetworks []netip.Prefix
	OnLoopback   bool
	// Sign returns a detached signature, armoured or not. It may be nil.
	Sign func(body []byte, armoured bool) ([]byte, error)
	// Name is what / answers, if not "pilotlight".
	Name string
	// WaitForGroup keeps a machine that no group matches asking, where it would
	// otherwise go on to its next boot device.
	WaitForGroup bool
	// AnswerAtOnce tells a node with nothing to do to pause, where its answer would be held.
	AnswerAtOnce bool
	// RateLimit is the requests a second allowed to each address. Zero is no limit.
	RateLimit int
	// Observe is told of each request, with the pattern that it matched on the listener "boot" or "tls".
	Observe func(listener, route string, status int, took time.Duration)
	Log     *slog.Logger
}

type server struct {
	Config
	held chan struct{} // a slot for each report whose answer is being held
	// assetsSeen says when each was last found.
	assetsSeen *lru.Cache[string, time.Time]
	scripts    *lru.Cache[scriptKey, compose.Script]
	secrets    secrets
}

func newServer(cfg Config) *server {
	s := &server{Config: cfg, secrets: newSecrets()}
	s.assetsSeen, _ = lru.New[string, time.Time](1024) // these fail only for a size below one
	s.scripts, _ = lru.New[scriptKey, compose.Script](1024)
	if !cfg.AnswerAtOnce {
		s.held = make(chan struct{}, maxHeld)
	}
	return s
}

// Handlers returns the handlers of the plain listener and of the TLS listener.
// Answers that are being held go out when their request's context ends.
func Handlers(cfg Config) (plain, tls http.Handler) {
	s := newServer(cfg)
	limiter := newLimiter(cfg.RateLimit)

	boot := s.newEcho("boot", limiter)
	boot.Match(reads(), "/", func(c echo.Context) error { return send(c, textType, []byte(cmp.Or(cfg.Name, "pilotlight")+"\n")) })
	for _, path := range []string{"/boot.ipxe", "/boot.ipxe.0"} {
		boot.Match(reads(), path, func(c echo.Context) error { return send(c, textType, s.firstScript()) })
		s.addSignatures(boot, path, func(echo.Context) ([]byte, error) { return s.firstScript(), nil })
	}
	add := func(path string, step lifecycle.Step, answer route) {
		boot.Match(reads(), path, s.forMachine(step, answer))
		s.addSignatures(boot, path, s.bodyOf(answer))
	}
	add("/ipxe", lifecycle.StepScript, s.script(compose.IPXE))
	add("/grub", lifecycle.StepScript, s.script(compose.GRUB))
	add("/ignition", lifecycle.StepConfig, s.config)
	add("/generic", lifecycle.StepTemplate, s.text(definitions.KindGeneric))
	add("/cloud", lifecycle.StepTemplate, s.text(definitions.KindCloud))
	add("/metadata", lifecycle.StepTemplate, s.metadata)
	boot.Match(reads(), compose.LiveRoute, s.forMachine(lifecycle.StepConfig, s.liveConfig))
	boot.Match(reads(), compose.StrangerRoute, s.stranger)
	boot.Match(reads(), "/assets", s.asset)
	boot.Match(reads(), "/assets/*", s.asset)
	boot.Match(reads(), "/images/:digest/:name", s.image)
	boot.Match(reads(), "/loaders/:name", s.loader)

	node := s.newEcho("tls", limiter)
	node.GET("/sealed/:spec", s.sealed)
	node.GET("/sealed/files/:name", s.sealedFile)
	node.POST("/node/v1/enrol", s.enrol)
	node.POST("/node/v1/report", s.report)
	node.GET("/node/v1/blobs/:digest", s.blob)
	node.POST("/node/v1/guard", s.guard)
	node.POST("/node/v1/installed", s.installed)
	return boot, node
}

// reads has POST, which iPXE sends when a script has set parameters.
func reads() []string { return []string{http.MethodGet, http.MethodHead, http.MethodPost} }

// addSignatures serves a signature of what the path would serve now. Every body
// follows from the definitions, the records and the query, so the two agree.
func (s *server) addSignatures(e *echo.Echo, path string, body func(echo.Context) ([]byte, error)) {
	for suffix, contentType := range map[string]string{".sig": echo.MIMEOctetStream, ".asc": textType} {
		e.Match(reads(), path+suffix, func(c echo.Context) error {
			if s.Sign == nil {
				return failf(http.StatusNotFound, "this server signs nothing; start it with --key-ring-path")
			}
			signed, err := body(c)
			if err != nil {
				return err
			}
			signature, err := s.Sign(signed, suffix == ".asc")
			if err != nil {
				return err
			}
			return send(c, contentType, signature)
		})
	}
}

const (
	textType = "text/plain; charset=utf-8"
	jsonType = "application/json"
)

// failure is an error with the status that it is sent under. Ignition tries
// again after a 503 and gives the boot up after any 4xx, so whatever an operator
// can mend is a 503.
type failure struct {
	status  int
	message string
}

func (f failure) Error() string { return f.message }

func failf(status int, format string, args ...any) error {
	return failure{status, fmt.Sprintf(format, args...)}
}

func (s *server) newEcho(listener string, limiter *limiter) *echo.Echo {
	e := echo.New()
	e.HTTPErrorHandler = s.sendError
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			began := time.Now()
			if !limiter.allow(peer(c)) {
				c.Error(failf(http.StatusServiceUnavailable, "this address is over the limit of %d requests a second; see --rate-limit", s.RateLimit))
			} else if err := next(c); err != nil {
				c.Error(err)
			}
			s.Observe(listener, c.Path(), c.Response().Status, time.Since(began))
			return nil
		}
	})
	return e
}

func (s *server) sendError(err error, c echo.Context) {
	f, known := errors.AsType[failure](err)
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		f = failure{routing.Code, http.StatusText(routing.Code)}
	} else if isNotDefined(err) {
		f = failure{http.StatusNotFound, err.Error()}
	} else if errors.Is(err, errNoGroup) {
		f = failure{noGroupStatus(c), err.Error()}
	} else if errors.Is(err, lifecycle.ErrUnknownKey) {
		f = failure{http.StatusUnauthorized, err.Error()}
	} else if errors.Is(err, lifecycle.ErrRefused) {
		f = failure{http.StatusConflict, err.Error()}
	} else if errors.Is(err, store.ErrUnavailable) {
		f = failure{http.StatusServiceUnavailable, store.Reason(err)} // the store has logged the rest
	} else if !known {
		f = failure{http.StatusServiceUnavailable, err.Error()}
	}
	s.Log.Debug("request refused", "path", c.Request().URL.Path, "from", peer(c), "status", f.status, "reason", f.message)
	if !c.Response().Committed {
		c.Response().Header().Set("X-Content-Type-Options", "nosniff")
		_ = c.Blob(f.status, textType, []byte(f.message+"\n")) // the client has gone
	}
}

// send gives the length, so that a client can tell a body that was cut short.
// With no type, the body shows its own, and a range of it may be asked for.
func send(c echo.Context, contentType string, body []byte) error {
	header := c.Response().Header()
	header.Set("Cache-Control", "no-store")
	if contentType == "" {
		header.Set("Content-Security-Policy", "sandbox") // it may be HTML, with a query's value in it
		serveContent(c, "", time.Time{}, bytes.NewReader(body))
		return nil
	}
	header.Set("Content-Length", strconv.Itoa(len(body)))
	return c.Blob(http.StatusOK, contentType, body)
}

func peer(c echo.Context) netip.Addr {
	address, _ := netip.ParseAddrPort(c.Request().RemoteAddr)
	return address.Addr().Unmap()
}

func local(c echo.Context) netip.Addr {
	address, _ := c.Request().Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return address.AddrPort().Addr().Unmap()
}

// readLabels reads a query, and names the machine by its own address whichever
// of its NICs it used.
func readLabels(query string, snapshot *definitions.Snapshot) (groups.Labels, error) {
	labels, err := groups.ParseLabels(query)
	if err != nil {
		return nil, failf(http.StatusBadRequest, "%v", err)
	}
	if primary := snapshot.Index.Primary(labels.MAC()); primary != labels.MAC() {
		labels = labels.WithMAC(primary)
	}
	return labels, nil
}
