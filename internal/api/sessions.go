package api

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A browser never stores a token. It exchanges one, or a link's code, for a session, which it sends as a
// bearer token: a cookie would also go to the host's other ports. A session is valid only while the store
// has it, so signing out ends it on every replica.

const (
	linkLifetime    = 10 * time.Minute
	sessionLifetime = 7 * 24 * time.Hour

	codePrefix    = "link_"
	sessionPrefix = "session_"
)

// Links are the one-time links that have not been used.
type Links struct{ unused *lru.Cache[string, link] }

type link struct {
	digest  string // of the token that made it
	expires time.Time
}

// NewLinks returns an empty set of links.
func NewLinks() *Links {
	unused, _ := lru.New[string, link](256) // fails only for a size below one
	return &Links{unused}
}

// For creates a link that signs a browser in with a token's rights.
func (l *Links) For(token string) wire.Link { return l.add(digestOf(token)) }

// add puts the code in the URL's fragment, which a browser never sends to a server.
func (l *Links) add(digest string) wire.Link {
	code, expires := codePrefix+rand.Text(), time.Now().Add(linkLifetime)
	l.unused.Add(code, link{digest, expires})
	return wire.Link{URL: "/#sign-in=" + code, Expires: expires.UTC().Truncate(time.Second)}
}

// use consumes a code, and returns the digest of its token, or "" if the code is used or expired.
func (l *Links) use(code string) string {
	found, _ := l.unused.Peek(code)
	first := l.unused.Remove(code)
	if first && time.Now().Before(found.expires) {
		return found.digest
	}
	return ""
}

// seal binds a session to its token and to admin.token, so that replacing either ends it.
func (s *server) seal(token store.Token, secret string) []byte {
	mac := hmac.New(sha256.New, []byte(s.AdminToken))
	_, _ = fmt.Fprintf(mac, "session %s %s", secret, token.Digest)
	return mac.Sum(nil)
}

// sessionOf returns the token that created a session, unless the session has ended.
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
	expires := time.Now().Add(sessionLifetime).UTC()
	stored := store.Session{Digest: digestOf(secret), Token: who.Name, Seal: s.seal(who.Token, secret), Expires: expires}
	shown := wire.Session{Name: who.Name, ReadOnly: who.ReadOnly, Expires: expires.Truncate(time.Second), Secret: secret}
	return replyWith(shown, s.Store.BeginSession(ctx, stored))
}

func (s *server) signOut(ctx context.Context, _ *struct{}) (*struct{}, error) {
	who := callerOf(ctx)
	if !who.session {
		return nil, wire.Problemf(http.StatusConflict,
			"this request has a token, not a session; to end a token, run pilotlight token revoke %s", who.Name)
	}
	return nil, s.Store.EndSession(ctx, digestOf(who.secret))
}

func (s *server) createLink(ctx context.Context, _ *struct{}) (*reply[wire.Link], error) {
	return replyWith(s.Links.add(callerOf(ctx).Digest), nil)
}

func (s *server) addSessions() {
	route(s, "POST "+linksPath, "create-link", "Create a one-time link to the dashboard", s.createLink, answers201)
	route(s, "POST "+sessionsPath, "create-session", "Exchange a token or link code for a session", s.signIn, answers201)
	route(s, "DELETE "+ownSessionPath, "end-session", "End the request's own session", s.signOut)
}
