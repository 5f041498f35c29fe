package catalog_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const catchAll = "groups/rest.yaml"

// besideACatchAll returns machines 1 to n, each with a group of its own, and a group for all others.
func besideACatchAll(n int) st.Files {
	files := st.Files{
		"profiles/node.yaml": "boot: {kernel: http://images.invalid/own}\n",
		"profiles/rest.yaml": "boot: {kernel: http://images.invalid/rest}\n",
		catchAll:             "profile: rest\n",
	}
	for i := 1; i <= n; i++ {
		files[groupFile(i)] = st.Group(i, "")
	}
	return files
}

func groupFile(n int) string {
	return "groups/node" + strings.ReplaceAll(st.MAC(n)[12:], ":", "") + ".yaml"
}

func groupID(n int) string { return strings.TrimSuffix(filepath.Base(groupFile(n)), ".yaml") }

func script(n int) string { return "/ipxe?mac=" + st.MAC(n) }

// newHolding lays out a server whose holds outlast the test.
func newHolding(t *testing.T, files st.Files) *st.Server {
	t.Helper()
	s := st.New(t, files)
	s.Config.RPCHold = time.Hour
	return s
}

func startHolding(t *testing.T, files st.Files) *st.Server {
	t.Helper()
	s := newHolding(t, files)
	s.Start()
	return s
}

func remove(t *testing.T, s *st.Server, names ...string) {
	t.Helper()
	for _, name := range names {
		st.Must(t, os.RemoveAll(filepath.Join(s.Config.DataPath, name)))
	}
}

func statusOf(s *st.Server) string { return s.API(http.MethodGet, "/status", "").Body }

func awaitStatus(t *testing.T, s *st.Server, text string) {
	t.Helper()
	st.Eventually(t, "the status to say "+text, func() bool { return strings.Contains(statusOf(s), text) })
}

// awaitHold fails at once if the machine is given the catch-all instead.
func awaitHold(t *testing.T, s *st.Server, path string, reason ...string) {
	t.Helper()
	var reply st.Reply
	st.Eventually(t, "the machine to be held", func() bool {
		if reply = s.Get(path); strings.Contains(reply.Body, "invalid/rest") {
			t.Fatalf("%s fell to the catch-all", path)
		}
		return reply.Status == http.StatusServiceUnavailable && strings.Contains(reply.Body, "unhold")
	})
	st.Contains(t, reply.Body, reason...)
}

func awaitKernel(t *testing.T, s *st.Server, path, kernel string) {
	t.Helper()
	st.Eventually(t, path+" to boot "+kernel, func() bool { return strings.Contains(s.Get(path).Body, "invalid/"+kernel) })
}

func write(t *testing.T, s *st.Server, method, path, body string) {
	t.Helper()
	if reply := s.API(method, path, body); reply.Status/100 != 2 {
		t.Fatalf("%s %s got %d: %s", method, path, reply.Status, reply.Body)
	}
}
