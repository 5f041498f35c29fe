// Package api is the operator's side of the server: /api/v1, whose OpenAPI
// document is generated from the handlers, the dashboard, the metrics and the health checks.
package api

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/media"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/dashboard"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/metrics"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// maxBody bounds a request that is read into memory. Uploads are streamed.
const maxBody = 64 << 20

// Config is what the handlers need.
type Config struct {
	Store      *store.Store
	Catalog    *catalog.Catalog
	AdminToken string
	// DigestKey keys the digests that a read-only token sees. Replicas have the same.
	DigestKey []byte
	// Replica is this server's name, if it is one.
	Replica string
	Links   *Links
	// ReadLog returns the lines that come after an id, in the log of the record that has the address.
	ReadLog func(ctx context.Context, mac groups.MAC, after uint64) steplog.Log
	// ReadBMC asks a BMC now. Media returns a machine's boot media, or with no MAC, that of any machine.
	ReadBMC func(ctx context.Context, id string) (wire.BMCReading, error)
	Media   func(groups.MAC) (media.Image, error)
	// SubnetWarnings says why pools are not being served.
	SubnetWarnings func() definitions.Faults
	// Backup writes a backup of the server.
	Backup  func(io.Writer) error
	Metrics *metrics.Metrics
	Version string
	// Descriptors is how many files the server may have open.
	Descriptors int
	Log         *slog.Logger
}

type server struct {
	Config
	api  huma.API
	open map[string]bool // the routes that need no token
}

// Handler returns the API listener's handler. Waits and streams end when their
// request's context does.
func Handler(cfg Config) http.Handler {
	s, e := &server{Config: cfg, open: map[string]bool{}}, echo.New()
	e.HTTPErrorHandler = s.sendError
	e.Pre(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Request().URL.RawPath = "" // or echo would leave some parameters escaped
			c.Response().Header().Set("X-Content-Type-Options", "nosniff")
			c.Response().Header().Set("Cache-Control", "no-store")
			return next(c)
		}
	})
	e.Use(s.count, s.keepCurrent, s.authenticate, s.conceal)
	anyone := func(path string, handle echo.HandlerFunc) {
		s.open[path] = true
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handle)
	}
	anyone("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	anyone("/readyz", s.ready)
	for _, path := range dashboard.Paths() {
		anyone(path, echo.WrapHandler(dashboard.Handler()))
	}
	e.GET("/metrics", echo.WrapHandler(cfg.Metrics.Handler()))

	config := huma.DefaultConfig("Pilotlight", cfg.Version)
	config.OpenAPIPath = wire.Prefix + "/openapi"
	// huma's own page loads scripts from the Internet, and its links add a field to every reply.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Transformers = []huma.Transformer{withoutValues}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[huma.ErrorModel](), reflect.TypeFor[wire.Problem]())
	s.api = humaecho.NewV4(e, config)

	s.addDefinitions()
	s.addDigests()
	s.addUploads()
	s.addImages()
	s.addMachines()
	s.addPower()
	s.addMedia()
	s.addLeases()
	s.addBootstraps()
	s.addOutputs()
	s.addRollouts()
	s.addEvents()
	s.addTokens()
	s.addSessions()
	s.addBackup()
	s.addReplicas()
	return e
}

// ready need not look at the definitions: the listener answers only once they are active.
func (s *server) ready(c echo.Context) error {
	if err := s.Store.Health().Err; err != nil {
		return c.String(http.StatusServiceUnavailable, store.Reason(err)+"; pilotlight status has the details\n")
	}
	return c.String(http.StatusOK, "ok\n")
}

func (s *server) count(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		began := time.Now()
		if err := next(c); err != nil {
			c.Error(err)
		}
		s.Metrics.HTTP("api", c.Path(), c.Response().Status, time.Since(began))
		return nil
	}
}

// reply is a response that is only a body.
type reply[T any] struct{ Body T }

func replyWith[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

func list[T any](items []T) (*reply[wire.List[T]], error) {
	return replyWith(wire.List[T]{Items: append([]T{}, items...)}, nil)
}

// listOr is like list, for a call that may have failed.
func listOr[T any](items []T, err error) (*reply[wire.List[T]], error) {
	out, _ := list(items)
	return out, err
}

// route registers a handler, given as "METHOD /path".
func route[I, O any](
	s *server, pattern, id, summary string, handle func(context.Context, *I) (*O, error), adjust ...func(*huma.Operation),
) {
	method, path, _ := strings.Cut(pattern, " ")
	tag, _, _ := strings.Cut(path[1:], "/")
	op := huma.Operation{
		Method: method, Path: wire.Prefix + path, OperationID: id, Summary: summary, Tags: []string{tag},
		MaxBodyBytes: maxBody, BodyReadTimeout: -1, // the listener times bodies out
	}
	for _, change := range adjust {
		change(&op)
	}
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.problem(err)
		}
		return out, nil
	})
}

func (s *server) problem(err error) *wire.Problem {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	if refusal, ok := errors.AsType[*definitions.Refusal](err); ok {
		problem := wire.Problemf(statusOf(refusal.Reason), "%s", refusal.Detail).With(refusal.Faults...)
		if unconfirmed, ok := errors.AsType[*catalog.Unconfirmed](err); ok {
			problem.Type, problem.Victims = wire.TypeUnconfirmed, unconfirmed.Victims
		} else if refusal.Reason == definitions.NotFound {
			problem.Type = wire.TypeNoSuchObject
		}
		return problem
	}
	routing, fromEcho := errors.AsType[*echo.HTTPError](err)
	switch {
	case fromEcho:
		return wire.Problemf(routing.Code, "there is no such route; %s/openapi.json lists them", wire.Prefix)
	case errors.Is(err, lifecycle.ErrRefused):
		return wire.Problemf(http.StatusConflict, "%v", err)
	case errors.Is(err, store.ErrInDoubt):
		return wire.Problemf(http.StatusGatewayTimeout, "%v; check whether it took effect before you send it again", err)
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, context.Canceled):
		return wire.Problemf(http.StatusServiceUnavailable, "%v; nothing was changed", err)
	}
	s.Log.Error("an API request failed", "error", err)
	return wire.Problemf(http.StatusInternalServerError, "%v", err)
}

func statusOf(reason definitions.Reason) int {
	switch reason {
	case definitions.Invalid:
		return http.StatusUnprocessableEntity
	case definitions.Conflict:
		return http.StatusConflict
	case definitions.NotFound:
		return http.StatusNotFound
	case definitions.Stale:
		return http.StatusPreconditionFailed
	case definitions.Truncated:
		return http.StatusBadRequest
	case definitions.TooLarge:
		return http.StatusRequestEntityTooLarge
	case definitions.NoRoom:
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}

func (s *server) sendError(err error, c echo.Context) {
	if problem := s.problem(err); !c.Response().Committed {
		c.Response().Header().Set("Content-Type", wire.ProblemType)
		_ = c.JSON(problem.Status, problem) // the client has gone
	}
}

// withoutValues turns huma's errors into ours. Its own quote the invalid value,
// which may be a bundle's contents.
func withoutValues(_ huma.Context, _ string, body any) (any, error) {
	model, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	problem := wire.Problemf(model.Status, "%s", model.Detail)
	for _, detail := range model.Errors {
		if detail != nil {
			field := strings.TrimPrefix(detail.Location, "body.")
			problem = problem.With(definitions.Fault{Field: field, Message: detail.Message})
		}
	}
	return problem, nil
}

func invalid(field string, err error) error {
	return wire.Problemf(http.StatusUnprocessableEntity, "the request is invalid").
		With(definitions.Fault{Field: field, Message: err.Error()})
}

// act runs an operator's action, in the name of the request's token.
func (s *server) act(ctx context.Context, decide func(*store.Tx) error) error {
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		tx.Actor = callerOf(ctx).Name
		return decide(tx)
	})
}
