package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func newClient(t *testing.T, url, token string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{URL: url, Token: token, Patience: time.Minute})
	st.Must(t, err)
	return c
}

func TestOnlyTheServersOwn404MeansGone(t *testing.T) {
	s, ref := st.Start(t, nil), definitions.KindGroup.Ref("g")
	for url, gone := range map[string]bool{s.APIURL: true, s.APIURL + "/api/v1/": true, s.BootURL: false, s.APIURL + "/wrong": false} {
		if _, err := newClient(t, url, s.Token).Get(t.Context(), ref); err == nil || client.IsNotFound(err) != gone {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestOnlyIdempotentRequestsAreRetried(t *testing.T) {
	var calls atomic.Int32
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = w.Write([]byte("{}"))
	}))
	defer flaky.Close()
	c := newClient(t, flaky.URL, "t")
	if _, err := c.Reprovision(t.Context(), "m", wire.Reprovision{}); err == nil || calls.Load() != 1 {
		t.Errorf("with no key: %d calls, %v", calls.Load(), err)
	}
	if _, err := c.Reprovision(t.Context(), "m", wire.Reprovision{Key: "key"}); err != nil || calls.Load() != 3 {
		t.Errorf("with a key: %d calls, %v", calls.Load(), err)
	}
}

func TestAnActionIsNotSentOnADeadPooledConnection(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"attempt": 2}`)) }))
	defer other.Close()
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(wire.ReplicaHeader, other.URL)
		_, _ = w.Write([]byte("{}"))
	}))
	defer first.Close()
	c := newClient(t, first.URL, "t")
	_, err := c.Status(t.Context())
	st.Must(t, err)
	st.Must(t, first.Listener.Close())
	if m, err := c.Reprovision(t.Context(), "m", wire.Reprovision{}); err != nil || m.Attempt != 2 {
		t.Errorf("attempt %d, and %v", m.Attempt, err)
	}
}

// New calls nothing, so the hosts here are never reached.
func TestTokenGoesOnlyWhereItIsSafe(t *testing.T) {
	t.Setenv("PILOTLIGHT_TOKEN", "")
	state := st.Start(t, nil).Config.StatePath
	for want, config := range map[string]client.Config{
		"in the clear":     {URL: "http://boot.invalid:8090", Token: "t"},
		"no token for":     {URL: "https://boot.invalid:8090", StatePath: state},
		"not a server's":   {URL: "boot.invalid:8090"},
		"--state-path":     {URL: "http://127.0.0.1:1", StatePath: t.TempDir()},
		"CA certificate: ": {URL: "https://boot.invalid", Token: "t", CACert: state + "/absent"},
	} {
		if _, err := client.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
