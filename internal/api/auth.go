package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// adminName is the actor of what is done with admin.token.
const adminName = "admin"

// caller is the token that a request came with.
type caller struct {
	name, digest string
	readOnly     bool
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

func digestOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func (s *server) identify(digest string) (who caller, known bool) {
	tokens := []store.Token{{Name: adminName, Digest: digestOf(s.AdminToken)}}
	s.Store.Read(func(v store.View) { tokens = append(tokens, v.Tokens()...) })
	for _, token := range tokens {
		if subtle.ConstantTimeCompare([]byte(digest), []byte(token.Digest)) == 1 {
			return caller{token.Name, digest, token.ReadOnly}, true
		}
	}
	return caller{}, false
}

// authenticate guards every route but the health checks, before any body is read.
func (s *server) authenticate(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			return next(c)
		}
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		who, known := s.identify(digestOf(strings.TrimSpace(secret)))
		switch {
		case !strings.EqualFold(scheme, "Bearer") || !known:
			c.Response().Header().Set("WWW-Authenticate", `Bearer realm="pilotlight"`)
			return wire.Problemf(http.StatusUnauthorized, "the token is missing, wrong or revoked; the first one is %s in the server's state folder", keys.TokenFile)
		// A token that could make tokens would outlive its own revocation.
		case strings.HasPrefix(c.Path(), wire.Prefix+"/tokens") && who.name != adminName:
			return wire.Problemf(http.StatusForbidden, "only %s may manage tokens", keys.TokenFile)
		case who.readOnly && r.Method != http.MethodGet:
			return wire.Problemf(http.StatusForbidden, "token %q is read-only; use one that may write", who.name)
		}
		c.SetRequest(r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
		return next(c)
	}
}

func (s *server) addTokens() {
	route(s, "GET /tokens", "list-tokens", "List the named tokens", s.listTokens)
	route(s, "POST /tokens", "create-token", "Make a token", s.createToken,
		func(op *huma.Operation) { op.DefaultStatus = http.StatusCreated })
	route(s, "DELETE /tokens/{name}", "revoke-token", "Revoke a token", s.revokeToken)
}

func showToken(t store.Token) wire.Token {
	return wire.Token{Name: t.Name, ReadOnly: t.ReadOnly, Created: t.Created}
}

func (s *server) listTokens(context.Context, *struct{}) (*reply[wire.List[wire.Token]], error) {
	var tokens []wire.Token
	s.Store.Read(func(v store.View) {
		for _, token := range v.Tokens() {
			tokens = append(tokens, showToken(token))
		}
	})
	return list(tokens)
}

func (s *server) createToken(ctx context.Context, in *struct{ Body wire.Token }) (*reply[wire.Token], error) {
	secret := keys.NewToken()
	token := store.Token{Name: in.Body.Name, ReadOnly: in.Body.ReadOnly, Digest: digestOf(secret)}
	err := s.act(ctx, func(tx *store.Tx) error {
		if token.Name == adminName || tx.HasToken(token.Name) {
			return wire.Problemf(http.StatusConflict, "there is a token of that name").
				With(store.Fault{Field: "name", Message: fmt.Sprintf("%q is taken; choose another, or revoke it first", token.Name)})
		}
		token.Created = tx.Now
		tx.PutToken(token)
		tokenEvent(tx, "created", token.Name)
		return nil
	})
	shown := showToken(token)
	shown.Secret = secret
	return replyWith(shown, err)
}

func (s *server) revokeToken(ctx context.Context, in *struct {
	Name string `path:"name"`
}) (*struct{}, error) {
	return nil, s.act(ctx, func(tx *store.Tx) error {
		if in.Name == adminName {
			return wire.Problemf(http.StatusConflict, "to replace the admin token, remove %s and restart the server", keys.TokenFile)
		}
		if tx.HasToken(in.Name) {
			tx.DeleteToken(in.Name)
			tokenEvent(tx, "revoked", in.Name)
		}
		return nil
	})
}

func tokenEvent(tx *store.Tx, kind, name string) {
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: kind, Message: fmt.Sprintf("token %q was %s", name, kind), Actor: tx.Actor})
}
