package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/doctor"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// ask sends a request, and reads no more than the head of its reply.
func ask(t *testing.T, conn net.Conn, path string) *http.Response {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path)
	st.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // its connection is closed
	st.Must(t, err)
	return response
}

func dial(t *testing.T, url string) net.Conn {
	t.Helper()
	_, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", address)
	st.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestStalledDownloadsLeaveRoomAndAreDropped(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	s := st.New(t, st.Cluster(30))
	s.Config.Descriptors = 164 // 20 downloads
	st.Write(t, s.Config.AssetsPath, st.Files{"image": "", "small": "small"})
	st.Must(t, os.Truncate(filepath.Join(s.Config.AssetsPath, "image"), size))
	s.Start()
	statuses := map[int]int{}
	var stalled []io.Reader
	for range 100 {
		response := ask(t, dial(t, s.BootURL), "/assets/image")
		if statuses[response.StatusCode]++; response.StatusCode == http.StatusOK {
			stalled = append(stalled, response.Body)
		}
	}
	if len(statuses) != 2 || statuses[http.StatusOK] < 20 || statuses[http.StatusServiceUnavailable] == 0 {
		t.Errorf("the statuses were %v", statuses)
	}
	wantReply(t, s.Get("/ipxe?mac="+st.MAC(1)), 200)
	wantReply(t, s.Get("/assets/small"), 200)
	wantReply(t, s.Do(http.MethodGet, s.APIURL+"/healthz", ""), 200)
	st.Eventually(t, "room for a download", func() bool { return len(s.Get("/assets/image").Body) == size })
	st.Contains(t, s.Log(), "run out of descriptors for downloads")
	findings := doctor.Examine(t.Context(), doctor.Options{Config: s.Config})
	st.Contains(t, fmt.Sprint(findings), "the limit of 164 open files lets 20 machines download at once", "30 machines need 214")
	dropped := false
	for _, body := range stalled[:20] {
		_, err := io.Copy(io.Discard, body)
		dropped = dropped || err != nil
	}
	if !dropped {
		t.Error("no download was dropped")
	}
}

func TestSilentConnectionsLeaveRoom(t *testing.T) {
	t.Parallel()
	s := st.New(t, st.Cluster(1))
	s.Config.Descriptors = 164
	s.Start()
	for i := range 100 {
		dial(t, []string{s.BootURL, s.TLSURL}[i%2])
	}
	for range 10 {
		dial(t, s.APIURL)
	}
	st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	wantReply(t, s.Do(http.MethodGet, s.APIURL+"/healthz", ""), 200)
	st.Contains(t, s.Log(), "run out of descriptors")
}

func TestLargeConfigsThatNoOneReadsAreBounded(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1).With(st.Files{
		"profiles/node.yaml": "ignition_id: large.ign\ngeneric_id: large",
		"generic/large":      strings.Repeat("x", 6<<20+1000),
		"ignition/large.ign": `{"ignition": {"version": "3.0.0"}, "storage": {"files": [{"path": "/a", "contents": {"source": "data:,` +
			strings.Repeat("x", 6<<20) + `"}}]}}`,
	}))
	// Plain text fills the room. Ignition configs take so long to check that the first would be dropped meanwhile.
	size, first := len(s.Get("/generic?mac="+st.MAC(1)).Body), dial(t, s.BootURL)
	for held, conn := 0, first; ask(t, conn, "/generic?mac="+st.MAC(1)).StatusCode == http.StatusOK; conn = dial(t, s.BootURL) {
		if held += size; held > 100<<20 {
			t.Fatalf("it holds %d MiB of replies", held>>20)
		}
	}
	wantReply(t, s.Get("/ignition?mac="+st.MAC(1)), 503, "other large configs")
	st.Must(t, first.Close())
	wantReply(t, s.Get("/ignition?mac="+st.MAC(1)), 200)
}

func TestAGroupWithAHugeSelectorCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := st.New(t, st.Files{"profiles/p.yaml": "name: p", "groups/rest.yaml": "profile: p"})
	s.Config.RPCHold = time.Hour
	s.Start()
	wantReply(t, s.API(http.MethodPut, "/groups/g", `{"profile": "p", "selector": {"a": "`+strings.Repeat("x", 33_000)+`"}}`), 201)
	if reply := s.API(http.MethodDelete, "/groups/g", ""); reply.Status/100 != 2 {
		t.Fatalf("got %d: %.300s", reply.Status, reply.Body)
	}
	s.Stop()
	s.Start()
	wantReply(t, s.API(http.MethodGet, "/status", ""), 200, "unhold")
}
