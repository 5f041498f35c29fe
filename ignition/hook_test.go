package ignition

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAnInstallersFailureIsReportedAgainAfterA503(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	taken := make(chan string, 9)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); tries.Add(1) <= 2 {
			http.Error(w, "the store is unavailable", http.StatusServiceUnavailable)
		} else {
			taken <- string(body)
		}
	}))
	defer server.Close()
	n := newScriptNode(t)
	n.write("home/bin/hook.sh", string(embedded("bin/hook.sh")))
	n.write("home/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	n.write("home/config", "url\t"+server.URL+"\nmac\t52:54:00:00:00:01\n")
	n.write("run/attempt", "1")
	n.tool("journalctl", "echo no disk")
	hook := n.command("installer", "stopped", "installer.service")
	hook.Args[1] = n.path("home/bin/hook.sh")
	if out, err := hook.CombinedOutput(); err != nil || len(taken) != 1 || !strings.Contains(<-taken, "installer.service, failed") {
		t.Errorf("after %d tries it ended with %v: %s", tries.Load(), err, out)
	}
}
