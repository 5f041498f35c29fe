package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addTokens() {
	route(s, "GET /tokens", "list-tokens", "List the named tokens", s.listTokens)
	route(s, "POST /tokens", "create-token", "Create a token", s.createToken, answers201)
	route(s, "DELETE /tokens/{name}", "revoke-token", "Revoke a token", s.revokeToken)
}

func answers201(op *huma.Operation) { op.DefaultStatus = http.StatusCreated }

type byName struct {
	Name string `path:"name"`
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
			message := fmt.Sprintf("%q is taken; choose another, or revoke it first", token.Name)
			return wire.Problemf(http.StatusConflict, "the token already exists").
				With(definitions.Fault{Field: "name", Message: message})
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

func (s *server) revokeToken(ctx context.Context, in *byName) (*struct{}, error) {
	return nil, s.act(ctx, func(tx *store.Tx) error {
		if in.Name == adminName {
			return wire.Problemf(http.StatusConflict,
				"to replace the admin token, remove %s and restart the server", statedir.TokenFile)
		}
		if tx.HasToken(in.Name) {
			tx.DeleteToken(in.Name)
			tokenEvent(tx, "revoked", in.Name)
		}
		return nil
	})
}

func tokenEvent(tx *store.Tx, kind, name string) {
	message := fmt.Sprintf("token %q was %s", name, kind)
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: kind, Message: message, Actor: tx.Actor})
}
