//go:build linux

// These tests need several addresses on loopback.

package server_test

import (
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func hasSecret(n *st.Node) bool {
	return slices.Contains(slices.Collect(maps.Values(n.Files)), st.Secret)
}

func refusedConfig(t *testing.T, n *st.Node, why string) {
	t.Helper()
	err := n.Ignite(t.Context())
	if err == nil || hasSecret(n) {
		t.Fatalf("the sealed config was released (%v)", err)
	}
	st.Contains(t, err.Error(), "status 503", why)
}

func TestReleaseOnce(t *testing.T) {
	s, mac := st.Start(t, st.Cluster(1)), st.MAC(1)
	if open := s.Get("/ignition?mac=" + mac); open.Status != 200 || strings.Contains(open.Body, st.Secret) {
		t.Fatalf("/ignition gives %d %s", open.Status, open.Body)
	}
	node, other := s.Node(mac, "127.0.0.2"), s.Node(mac, "127.0.0.3")
	st.Must(t, node.Ignite(t.Context())) // so fetching /ignition above claimed nothing
	s.Stop()
	s.Start()
	refusedConfig(t, other, "another address")
	st.Contains(t, problemOf(t, s, mac), "127.0.0.3", "127.0.0.2")

	again := s.Node(mac, "127.0.0.2")
	st.Must(t, again.Boot(t.Context()))
	if !hasSecret(again) {
		t.Error("the first address did not get the secret again")
	}
	refusedConfig(t, s.Node(mac, "127.0.0.2"), "reprovision")
	if node.Enrol(t.Context()) == nil {
		t.Error("a second key enrolled")
	}

	_, err := s.Client().Reprovision(t.Context(), mac, wire.Reprovision{})
	st.Must(t, err)
	st.Must(t, other.Boot(t.Context()))
	if _, err := again.Report(t.Context()); err == nil {
		t.Error("the old attempt's key was heard")
	}
}

func TestReleaseApproved(t *testing.T) {
	s, mac := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "release: approved")})), st.MAC(1)
	node, other := s.Node(mac, "127.0.0.2"), s.Node(mac, "127.0.0.3")
	refusedConfig(t, other, "approve")
	refusedConfig(t, node, "approve")
	if _, err := s.Client().Approve(t.Context(), mac, wire.Approve{}); err == nil || !strings.Contains(err.Error(), "several") {
		t.Errorf("approving one of two by guess: %v", err)
	}
	_, err := s.Client().Approve(t.Context(), "node1", wire.Approve{Address: "127.0.0.2"})
	st.Must(t, err)
	refusedConfig(t, other, "approve")
	st.Must(t, node.Boot(t.Context()))
	if !hasSecret(node) {
		t.Error("the approved address did not get the secret")
	}
}

func TestReleaseAlways(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "release: always")}))
	if config := s.Get("/ignition?mac=" + st.MAC(1)); config.Status != 200 || strings.Contains(config.Body, st.Secret) {
		t.Errorf("/ignition, which Ignition may print, is %v", config)
	}
	for _, address := range []string{"127.0.0.2", "127.0.0.3"} {
		node := s.Node(st.MAC(1), address)
		st.Must(t, node.Boot(t.Context()))
		st.Must(t, node.StepUntil(t.Context(), "ready"))
		if !hasSecret(node) {
			t.Errorf("%s did not get the bundle", address)
		}
	}
}

func TestCredentialIsForOneNode(t *testing.T) {
	const own = "only-for-node2"
	s := st.Start(t, st.Cluster(2).With(st.Files{
		"groups/node2.yaml": st.Group(2, "bootstrap: cluster\nbundles: [own]"), "bundles/own.yaml": "files: [{path: /own, content: " + own + "}]",
	}))
	one, two := s.Node(st.MAC(1), "127.0.0.2"), s.Node(st.MAC(2), "127.0.0.3")
	st.Must(t, one.Boot(t.Context()))
	st.Must(t, two.Boot(t.Context()))
	call := func(n *st.Node, method, path, body string) st.Reply {
		reply, err := n.Call(t.Context(), method, path, body)
		st.Must(t, err)
		return reply
	}
	blob := "/node/v1/blobs/" + assets.NewBlob([]byte(own)).Digest
	wantReply(t, call(two, http.MethodGet, blob, ""), 200, own)
	wantReply(t, call(one, http.MethodGet, blob, ""), 404)
	wantReply(t, s.API(http.MethodGet, "/machines", "", "Authorization", one.Credential), 401)

	one.Credential = strings.Replace(one.Credential, st.MAC(1), st.MAC(2), 1)
	wantReply(t, call(one, http.MethodGet, blob, ""), 401)
	wantReply(t, call(one, http.MethodPost, "/node/v1/report", two.NextReport()), 401)
	wantReply(t, call(one, http.MethodPost, "/node/v1/enrol", ""), 409)
}

func TestReplayedReportChangesNothing(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	old := node.NextReport("failure\tan old failure")
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	reply, err := node.Call(t.Context(), http.MethodPost, "/node/v1/report", old)
	st.Must(t, err)
	wantReply(t, reply, 200, "action\tagain")
	if m, err := s.Client().Machine(t.Context(), "node1"); err != nil || m.Stage != lifecycle.Ready || m.Problem != "" {
		t.Errorf("%+v, %v", m, err)
	}
}

func TestContentsAppearNowhere(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	_, err := node.Report(t.Context(), "failure\tthe script failed", "log\t"+base64.StdEncoding.EncodeToString([]byte("+ KEY="+st.Secret+"\nno such user")))
	st.Must(t, err)
	st.Contains(t, problemOf(t, s, "node1"), "no such user")

	var said strings.Builder
	for _, body := range []string{
		`{"files":[{"path":"/k","content":"SECRET"}],"script":"echo SECRET"}`, `{"files":[{"path":"k","content":"SECRET"}]}`,
		`{"files":[{"path":"/k","contnet":"SECRET"}]}`, `{"files":[{"path":"/k","content":["SECRET"]}]}`, `{"files":"SECRET"}`,
		`{"files":[{"path":"/k","content_base64":"SECRET"}]}`, `{"files":[{"content":"SECRET"`, `SECRET`,
	} {
		body = strings.ReplaceAll(body, "SECRET", st.Secret)
		said.WriteString(s.API(http.MethodPut, "/bundles/b", body).Body)
		said.WriteString(s.API(http.MethodPost, "/apply", `{"bundles":[`+strings.Replace(body, "{", `{"id":"c",`, 1)+`]}`).Body)
	}
	st.Write(t, s.Config.DataPath, st.Files{"bundles/pki.yaml": "files:\n  - path: /k\n    content: |\n    " + st.Secret + ": [\n"})
	st.Eventually(t, "the fault", func() bool { return strings.Contains(s.API(http.MethodGet, "/status", "").Body, `"errors"`) })
	for _, path := range []string{"/bundles", "/bundles/b", "/bundles/pki", "/machines", "/events", "/status", "/bootstraps/cluster/status"} {
		reply := s.API(http.MethodGet, path, "")
		wantReply(t, reply, 200)
		said.WriteString(reply.Body)
	}
	said.WriteString(s.Log())
	for _, secret := range []string{st.Secret, base64.StdEncoding.EncodeToString([]byte(st.Secret))[:20], s.Token, node.Credential[len(node.Credential)-20:]} {
		if before, _, found := strings.Cut(said.String(), secret); found {
			t.Errorf("%s appears after: %s", secret, before[max(0, len(before)-300):])
		}
	}
}
