package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAPrivateKeyFromAURLIsServedOnlyWithAMode(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
	for name, c := range map[string]struct {
		contents, mode string
		status         int
	}{
		"a key with no mode": {key, "", http.StatusServiceUnavailable},
		"a key with a mode":  {key, "0644", http.StatusOK},
		"any other file":     {"public", "", http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, c.contents) }))
			t.Cleanup(site.Close)
			from := fmt.Sprintf("url: %q, sha256: %q", site.URL, st.Digest(c.contents))
			s := st.Start(t, st.Cluster(1).With(st.Files{
				"groups/node1.yaml": st.Group(1, "bundles: [tls]"),
				"bundles/tls.yaml":  fmt.Sprintf(`files: [{path: /etc/copy, mode: "0600", %s}, {path: /etc/tls.key, mode: %q, %[1]s}]`, from, c.mode),
			}))
			node := s.Node(st.MAC(1), "127.0.0.1")
			st.Must(t, node.Boot(t.Context()))
			reply, err := node.Call(t.Context(), http.MethodGet, "/node/v1/blobs/"+st.Digest(c.contents), "")
			st.Must(t, err)
			if reply.Status != c.status || (reply.Body == c.contents) != (c.status == http.StatusOK) {
				t.Fatalf("the node got %+v", reply)
			}
			if c.status != http.StatusOK {
				status := func() string { return s.API(http.MethodGet, "/machines/"+st.MAC(1), "").Body }
				st.Eventually(t, "the problem", func() bool { return strings.Contains(status(), "give it a mode") })
				st.Contains(t, status(), "/etc/tls.key")
			}
		})
	}
}
