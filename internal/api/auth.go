package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// adminName is the name of the token in admin.token.
const adminName = "admin"

// These routes have their own access rules.
const (
	tokensPath     = "/tokens"
	backupPath     = "/backup"
	linksPath      = "/links"
	sessionsPath   = "/sessions"
	ownSessionPath = "/sessions/current"
)

// caller is a request's token, or the token that created its session.
type caller struct {
	store.Token
	secret  string
	session bool
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

func digestOf(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func secretOf(r *http.Request) string {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

// identify returns who has a secret. A link's code is accepted, and used up, only on the route that creates a session.
func (s *server) identify(secret, route string) (who caller, known bool) {
	tokens := []store.Token{{Name: adminName, Digest: digestOf(s.AdminToken)}}
	s.Store.Read(func(v store.View) { tokens = append(tokens, v.Tokens()...) })
	digest := digestOf(secret)
	if strings.HasPrefix(secret, codePrefix) && route == sessionsPath {
		digest = s.Links.use(secret)
	}
	for _, token := range tokens {
		if subtle.ConstantTimeCompare([]byte(digest), []byte(token.Digest)) == 1 {
			return caller{token, secret, false}, true
		}
	}
	if strings.HasPrefix(secret, sessionPrefix) {
		return s.sessionOf(tokens, secret)
	}
	return caller{}, false
}

// forbidden says why the caller may not use a route, or returns nil.
func (who caller) forbidden(method, route string) error {
	// Anyone who could create a token, or read admin.token from a backup, would keep access after being revoked.
	adminOnly := strings.HasPrefix(route, tokensPath) || route == backupPath
	signsIn := route == linksPath || route == sessionsPath
	switch {
	case who.session && (adminOnly || signsIn || route == outputRoute):
		return wire.Problemf(http.StatusForbidden, "a session may not do this; use a token")
	case adminOnly && who.Name != adminName:
		return wire.Problemf(http.StatusForbidden, "only %s may manage tokens or take a backup", statedir.TokenFile)
	case who.ReadOnly && (route == outputRoute || method != http.MethodGet && !signsIn && route != ownSessionPath):
		return wire.Problemf(http.StatusForbidden, "token %q is read-only; use a read-write token", who.Name)
	}
	return nil
}

// authenticate guards every route that is not open, before any body is read.
func (s *server) authenticate(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.open[c.Path()] {
			return next(c)
		}
		r, route := c.Request(), strings.TrimPrefix(c.Path(), wire.Prefix)
		who, known := s.identify(secretOf(r), route)
		if !known {
			c.Response().Header().Set("WWW-Authenticate", `Bearer realm="pilotlight"`)
			return wire.Problemf(http.StatusUnauthorized,
				"the token is missing, wrong or revoked; the first token is %s in the server's state folder", statedir.TokenFile)
		}
		if err := who.forbidden(r.Method, route); err != nil {
			return err
		}
		s.nameReplicas(c.Response().Header())
		c.SetRequest(r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
		return next(c)
	}
}
