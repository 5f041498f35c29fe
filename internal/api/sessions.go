package api

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A browser never keeps a token. It trades one, or a link's code, for a session, which it
// sends as it would a token. That is not a cookie, which would go to the host's other
// ports too. A session holds only while the store has it, so signing out ends it everywhere.

const (
	linkLasts    = 10 * time.Minute
	sessionLasts = 7 * 24 * time.Hour

	codePrefix    = "link_"
	sessionPrefix = "session_"
)

// Links are the one-time links that have not been used.
type Links struct{ unused *lru.Cache[string, link] }

type link struct {
	digest  string // of the token that made it
	expires time.Time
}

// NewLinks returns none.
func NewLinks() *Links {
	unused, _ := lru.New[string, link](256) // fails only for a size below one
	return &Links{unused}
}

// For makes a link that signs in as a token.
func (l *Links) For(token string) wire.Link { return l.add(digestOf(token)) }

// add puts the code in the URL's fragment, which a browser sends to no one.
func (l *Links) add(digest string) wire.Link {
	code, expires := codePrefix+rand.Text(), time.Now().Add(linkLasts)
	l.unused.Add(code, link{digest, expires})
	return wire.Link{URL: "/#sign-in=" + code, Expires: expires.UTC().Truncate(time.Second)}
}

// use returns the digest of the token that a code stands for, or "".
func (l *Links) use(code string) string {
	if found, _ := l.unused.Peek(code); l.unused.Remove(code) && time.Now().Before(found.expires) {
		return found.digest
	}
	return ""
}

// seal ties a session to its token and to admin.token, so that replacing either ends it.
func (s *server) seal(token store.Token, secret string) []byte {
	mac := hmac.New(sha256.New, []byte(s.AdminToken))
	_, _ = fmt.Fprintf(mac, "session %s %s", secret, token.Digest)
	return mac.Sum(nil)
}

// sessionOf returns the one of the tokens that a session stands for, unless the session has ended.
func (s *server) sessionOf(tokens []store.Token, secret string) (who caller, known bool) {
	session, found := s.Store.Session(digestOf(secret))
	for _, token := range tokens {
		if found && token.Name == session.Token && hmac.Equal(session.Seal, s.seal(token, secret)) {
			return caller{token, secret, true}, true
		}
	}
	return caller{}, false
}

func (s *server) signIn(ctx context.Context, _ *struct{}) (*reply[wire.Session], error) {
	who, secret := callerOf(ctx), sessionPrefix+rand.Text()
	expires := time.Now().Add(sessionLasts).UTC()
	err := s.Store.BeginSession(ctx, store.Session{Digest: digestOf(secret), Token: who.Name, Seal: s.seal(who.Token, secret), Expires: expires})
	return replyWith(wire.Session{Name: who.Name, ReadOnly: who.ReadOnly, Expires: expires.Truncate(time.Second), Secret: secret}, err)
}

func (s *server) signOut(ctx context.Context, _ *struct{}) (*struct{}, error) {
	who := callerOf(ctx)
	if !who.session {
		return nil, wire.Problemf(http.StatusConflict, "this request came with a token, and not a session; to end a token, run pilotlight token revoke %s", who.Name)
	}
	return nil, s.Store.EndSession(ctx, digestOf(who.secret))
}

func (s *server) addSessions() {
	created := func(op *huma.Operation) { op.DefaultStatus = http.StatusCreated }
	route(s, "POST "+linksPath, "create-link", "Make a link that signs a browser in to the dashboard, once",
		func(ctx context.Context, _ *struct{}) (*reply[wire.Link], error) {
			return replyWith(s.Links.add(callerOf(ctx).Digest), nil)
		}, created)
	route(s, "POST "+sessionsPath, "create-session", "Trade a token, or a link's code, for a session", s.signIn, created)
	route(s, "DELETE "+ownSessionPath, "end-session", "End the session that the request came with", s.signOut)
}
