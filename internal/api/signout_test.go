package api_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func asBearer(s *st.Server, secret, method, path string) st.Reply {
	return s.API(method, path, "", "Authorization", "Bearer "+secret)
}

func newSession(t *testing.T, s *st.Server, token string) string {
	var session wire.Session
	st.Must(t, json.Unmarshal([]byte(asBearer(s, token, "POST", "/sessions").Body), &session))
	return session.Secret
}

func TestSigningOutEndsThatSessionForGood(t *testing.T) {
	s := st.Start(t, nil)
	token, err := s.Client().CreateToken(t.Context(), "watcher", true)
	st.Must(t, err)
	ended, kept := newSession(t, s, token.Secret), newSession(t, s, token.Secret)
	asBearer(s, ended, "DELETE", "/sessions/current")
	want(t, asBearer(s, ended, "GET", "/status"), 401)
	want(t, s.API("DELETE", "/sessions/current", ""), 409, "token revoke")
	s.Stop()
	s.Start()
	want(t, asBearer(s, ended, "GET", "/status"), 401)
	want(t, asBearer(s, kept, "GET", "/status"), 200)

	s.Stop()
	st.Must(t, os.WriteFile(filepath.Join(s.Config.StatePath, "admin.token"), []byte("another-token-of-some-length"), 0o600))
	s.Start()
	want(t, asBearer(s, kept, "GET", "/status"), 401)
}

func TestATokensOldestSessionMakesRoom(t *testing.T) {
	s := st.Start(t, nil)
	token, err := s.Client().CreateToken(t.Context(), "watcher", true)
	st.Must(t, err)
	anothers, oldest, second := newSession(t, s, s.Token), newSession(t, s, token.Secret), newSession(t, s, token.Secret)
	for range 99 {
		newSession(t, s, token.Secret)
	}
	want(t, asBearer(s, oldest, "GET", "/status"), 401)
	want(t, asBearer(s, second, "GET", "/status"), 200)
	want(t, asBearer(s, anothers, "GET", "/status"), 200)
}
