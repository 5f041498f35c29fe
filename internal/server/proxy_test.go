//go:build linux

package server_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// Go reads the proxy variables once, so this takes a process of its own.
func TestDownloadsGoThroughTheProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.RequestURI)) }))
	defer proxy.Close()
	const url = "http://images.invalid/vmlinuz"
	s := st.New(t, st.Files{"profiles/p.yaml": "images: {k: {url: '" + url + "', sha256: " + st.Digest(url) + "}}"})
	p := newProcess(t, s)
	p.kill()
	p.env = []string{"HTTP_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
	p.start()
	if got := s.Get("/images/" + st.Digest(url) + "/vmlinuz"); got.Body != url {
		t.Errorf("got %v", got)
	}
}
