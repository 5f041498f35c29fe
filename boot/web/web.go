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
	"path"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/media"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/attest"
	"github.com/pilotlight-boot/pilotlight/internal/blobs"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Config has what the handlers need.
type Config struct {
	Store    *store.Store
	Renderer *ignition.Renderer
	// AssetFolders are served at /assets/. The first that has a file wins.
	AssetFolders []string
	// Images is served at /images/, and also has the bundles' files that are given by URL.
	Images *assets.Cache
	// Blobs has the large contents that rollouts are bound to.
	Blobs *blobs.Folder
	// Logs gets the lines that nodes send.
	Logs *steplog.Logs
	// Loader returns a boot loader by name. It may be nil.
	Loader func(name string) ([]byte, bool)
	// Media returns a machine's boot media. It may be nil.
	Media func(groups.MAC) (media.Image, error)
	// BootURL and TLSURL return the listeners' URLs for a client that reached
	// the given address of ours. No request header affects them.
	BootURL, TLSURL func(local netip.Addr) string
	// Authority is the PEM certificate that signed the TLS listener's.
	Authority []byte
	// TPMs checks proofs. AnyVendor leaves out a group's tpm.ca, for machines that are only simulated.
	TPMs      attest.Verifier
	AnyVendor bool
	// BootNetworks are the networks whose hosts are trusted to be the machines that they name.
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
	// AnswerAtOnce tells a node with nothing to do to pause, instead of delaying its answer.
	AnswerAtOnce bool
	// Shares bounds the downloads and the long polls, and Pressure is told when there is no room.
	Shares   descriptors.Shares
	Pressure *descriptors.Pressure
	// RateLimit is the requests a second allowed to each address. Zero is no limit.
	RateLimit int
	// Observe is called after each request, with the pattern that it matched on the listener "boot" or "tls".
	Observe func(listener, route string, status int, took time.Duration)
	Log     *slog.Logger
}

type server struct {
	Config
	waitingPolls, readyPolls *polls
	wakes                    *rate.Limiter
	downloads, memory        *semaphore.Weighted

	assetsSeen *lru.Cache[string, time.Time] // when each asset was last found
	scripts    *lru.Cache[scriptKey, compose.Script]
	secrets    secrets
}

func newServer(cfg Config) *server {
	s := &server{Config: cfg}
	s.assetsSeen, _ = lru.New[string, time.Time](1024) // these fail only for a size below one
	s.scripts, _ = lru.New[scriptKey, compose.Script](1024)
	s.secrets.Cache, _ = lru.New[string, *assets.Manifest](rememberedRevisions)
	s.waitingPolls, s.readyPolls = newPolls(cfg.Shares.WaitingPolls), newPolls(cfg.Shares.ReadyPolls)
	s.wakes = rate.NewLimiter(wakesPerSecond, wakesAtOnce)
	s.downloads, s.memory = semaphore.NewWeighted(int64(cfg.Shares.Downloads)), semaphore.NewWeighted(maxHeldBytes)
	return s
}

// Handlers returns the handlers of the plain listener and of the TLS listener.
// Delayed answers are sent when their request's context ends.
func Handlers(cfg Config) (plain, tls http.Handler) {
	s := newServer(cfg)
	limiter := newLimiter(cfg.RateLimit)

	boot := s.newEcho("boot", limiter)
	boot.Pre(cleanPath)
	boot.HTTPErrorHandler = func(err error, c echo.Context) {
		s.noteRefusal(c, err, failureOf(err, c))
		s.sendError(err, c)
	}
	// iPXE sends POST when a script has set parameters.
	read := func(path string, handler echo.HandlerFunc) {
		boot.Match([]string{http.MethodGet, http.MethodHead, http.MethodPost}, path, handler)
	}
	signed := func(path string, handler echo.HandlerFunc, body bodyFunc) {
		read(path, handler)
		read(path+".sig", s.signature(body, false))
		read(path+".asc", s.signature(body, true))
	}
	read("/", func(c echo.Context) error { return send(c, textType, []byte(cmp.Or(cfg.Name, "pilotlight")+"\n")) })
	for _, path := range []string{"/boot.ipxe", "/boot.ipxe.0"} {
		signed(path, func(c echo.Context) error { return send(c, textType, s.firstScript(c)) },
			func(c echo.Context) ([]byte, error) { return s.firstScript(c), nil })
	}
	add := func(path string, step lifecycle.Step, answer route) {
		signed(path, s.forMachine(step, answer), s.bodyOf(answer))
	}
	add("/ipxe", lifecycle.StepScript, s.script(compose.IPXE))
	add("/grub", lifecycle.StepScript, s.script(compose.GRUB))
	add("/ignition", lifecycle.StepConfig, s.config)
	add("/generic", lifecycle.StepTemplate, s.text(definitions.KindGeneric))
	add("/cloud", lifecycle.StepTemplate, s.text(definitions.KindCloud))
	add("/metadata", lifecycle.StepTemplate, s.metadata)
	read(compose.LiveRoute, s.forMachine(lifecycle.StepConfig, s.liveConfig))
	boot.POST(ignition.FailedRoute, s.ignitionFailed)
	boot.POST(pulseRoute, s.pulse)
	read(compose.StrangerRoute, s.stranger)
	read(hardware.LoaderRoute, s.hardware)
	read("/assets", s.asset)
	read("/assets/*", s.asset)
	read("/images/:digest/:name", s.image)
	read("/loaders/:name", s.loader)
	read(mediaRoute, s.media)

	node := s.newEcho("tls", limiter)
	node.GET("/sealed/:spec", s.sealed)
	node.GET("/sealed/files/:name", s.sealedFile)
	node.GET("/sealed/marks/:stage", s.mark)
	node.POST("/node/v1/enrol", s.enrol)
	node.POST("/node/v1/challenge", s.withOffer(s.challenge))
	node.POST("/node/v1/proof", s.withOffer(s.prove))
	node.POST("/node/v1/report", s.report)
	node.GET(blobRoute, s.blob)
	node.POST("/node/v1/outputs/:name", s.output)
	node.POST("/node/v1/stopped", s.stopped)
	node.POST("/node/v1/guard", s.guard)
	node.POST("/node/v1/installed", s.installed)
	return boot, node
}

type bodyFunc func(echo.Context) ([]byte, error)

// signature serves a signature of what a route would serve now. Every body follows
// from the definitions, the records and the query, so the two agree.
func (s *server) signature(body bodyFunc, armoured bool) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.Sign == nil {
			return failf(http.StatusNotFound, "this server signs nothing; start it with --key-ring-path")
		}
		data, err := body(c)
		if err == nil {
			data, err = s.Sign(data, armoured)
		}
		if err != nil {
			return err
		}
		if armoured {
			return send(c, textType, data)
		}
		return send(c, echo.MIMEOctetStream, data)
	}
}

const (
	textType = "text/plain; charset=utf-8"
	jsonType = "application/json"

	blobRoute = "/node/v1/blobs/:digest"
)

// failure is an error with the status that it is sent under. Ignition retries after a 503
// and abandons the boot after any 4xx, so whatever an operator can fix is a 503.
type failure struct {
	status  int
	message string
}

func (f failure) Error() string { return f.message }

func failf(status int, format string, args ...any) error {
	return failure{status, fmt.Sprintf(format, args...)}
}

var errOverLimit = errors.New("this address is over the limit")

// cleanPath takes //assets//a/./b, which scripts make as they join a base URL and a path, to be /assets/a/b.
func cleanPath(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		u := c.Request().URL
		if clean := path.Clean(u.Path); clean != u.Path && strings.HasPrefix(clean, "/") {
			if strings.HasSuffix(u.Path, "/") && strings.HasPrefix(clean, "/assets") {
				clean += "/"
			}
			u.Path, u.RawPath = clean, ""
		}
		return next(c)
	}
}

func (s *server) newEcho(listener string, limiter *limiter) *echo.Echo {
	e := echo.New()
	e.HTTPErrorHandler = s.sendError
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			began := time.Now()
			if !limiter.allow(peer(c)) {
				c.Error(fmt.Errorf("%w of %d requests a second; see --rate-limit", errOverLimit, s.RateLimit))
			} else if err := next(c); err != nil {
				c.Error(err)
			}
			s.Observe(listener, c.Path(), c.Response().Status, time.Since(began))
			return nil
		}
	})
	return e
}

// failureOf chooses the status of an error.
func failureOf(err error, c echo.Context) failure {
	f := failure{http.StatusServiceUnavailable, err.Error()}
	routing, unrouted := errors.AsType[*echo.HTTPError](err)
	switch {
	case unrouted:
		f = failure{routing.Code, http.StatusText(routing.Code)}
	case isNotDefined(err):
		f.status = http.StatusNotFound
	case errors.Is(err, errNoGroup) && announcedSpec(c.Request()) == nil:
		f.status = http.StatusNotFound // Ignition gets 503 and retries, as the group may be about to be written
	case errors.Is(err, lifecycle.ErrUnknownKey):
		f.status = http.StatusUnauthorized
	case errors.Is(err, lifecycle.ErrRefused):
		f.status = http.StatusConflict
	case errors.Is(err, store.ErrUnavailable):
		f.message = store.Reason(err) // the store has logged the rest
	default:
		errors.As(err, &f)
	}
	return f
}

func isNotDefined(err error) bool { return errors.As(err, new(compose.NotDefinedError)) }

func (s *server) sendError(err error, c echo.Context) {
	f := failureOf(err, c)
	asked := c.Request().URL.Path
	if c.Path() == blobRoute { // a digest would confirm a guess at a secret
		asked = blobRoute
	}
	s.Log.Debug("request refused", "path", asked, "from", peer(c), "status", f.status, "reason", f.message)
	if !c.Response().Committed {
		c.Response().Header().Set("X-Content-Type-Options", "nosniff")
		_ = c.Blob(f.status, textType, []byte(f.message+"\n")) // the client has gone
	}
}

// send sets the length, so that a client can detect a truncated body. With no
// content type, the type is sniffed, and the client may ask for a range.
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

// readLabels returns what it could read, even with an error.
func readLabels(query string, snapshot *definitions.Snapshot) (groups.Labels, error) {
	labels, err := snapshot.ReadLabels(query)
	if err != nil {
		err = failf(http.StatusBadRequest, "%v", err)
	}
	return labels, err
}
