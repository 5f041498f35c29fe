package api

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A browser never keeps a token. It trades one, or a link's code, for a session, which it
// sends as it would a token. That is not a cookie, which would go to the host's other
// ports too. A session is signed and not stored, so it outlives a restart.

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

func (s *server) sessionSecret(token store.Token, expires int64) string {
	mac := hmac.New(sha256.New, []byte(s.AdminToken))
	_, _ = fmt.Fprintf(mac, "session %d %s", expires, token.Digest)
	return fmt.Sprintf("%s%d_%x", sessionPrefix, expires, mac.Sum(nil))
}

// isSessionOf reports whether a secret is a session of the token that has not ended.
func (s *server) isSessionOf(token store.Token, secret string) bool {
	text, _, _ := strings.Cut(strings.TrimPrefix(secret, sessionPrefix), "_")
	expires, err := strconv.ParseInt(text, 10, 64)
	return err == nil && time.Now().Unix() < expires && hmac.Equal([]byte(secret), []byte(s.sessionSecret(token, expires)))
}

func (s *server) addSessions() {
	created := func(op *huma.Operation) { op.DefaultStatus = http.StatusCreated }
	route(s, "POST "+linksPath, "create-link", "Make a link that signs a browser in to the dashboard, once",
		func(ctx context.Context, _ *struct{}) (*reply[wire.Link], error) {
			return replyWith(s.Links.add(callerOf(ctx).Digest), nil)
		}, created)
	route(s, "POST "+sessionsPath, "create-session", "Trade a token, or a link's code, for a session",
		func(ctx context.Context, _ *struct{}) (*reply[wire.Session], error) {
			who, expires := callerOf(ctx), time.Now().Add(sessionLasts).UTC().Truncate(time.Second)
			return replyWith(wire.Session{Name: who.Name, ReadOnly: who.ReadOnly, Expires: expires, Secret: s.sessionSecret(who.Token, expires.Unix())}, nil)
		}, created)
}
