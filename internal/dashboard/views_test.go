//go:build e2e

package dashboard_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestEmptyViews(t *testing.T) {
	s := st.Start(t, nil)
	b := signedIn(t, s)
	see := func(name, route string, parts ...string) {
		b.visit(route)
		b.await("main", parts...)
		b.look("empty-" + name)
	}
	see("fleet", "#/", "No machine yet")
	see("bootstraps", "#/bootstraps", "No bootstrap is defined")
	see("attention", "#/attention", "No machine is waiting", "no error", "has a group")
	see("unknown", "#/machines/nobody", "neither a MAC address nor")
	s.API("POST", "/apply", `{"bootstraps": [{"id": "a+b c", "members": 3, "command": "true"}], "profiles": [{"id": "bare"}],
		"groups": [{"id": "node1", "profile": "bare", "selector": {"mac": "`+st.MAC(1)+`"}}]}`)
	see("bootstrap", "#/bootstraps/a%2Bb%20c", "0 of 3 members", "It has no member")
	see("machine", "#/machines/node1", "Nothing has happened yet", "nothing to measure")
}

// rack has a control plane that is ready, and workers in every other state.
func rack(t *testing.T) *st.Server {
	files := st.Cluster(3).With(st.Files{
		"bootstraps/workers.yaml": "{members: 4, runs: each, command: /opt/join, after: [cluster]}",
		"bundles/pki.yaml": "directories: [{path: /var/lib/etcd, mode: '0700'}]\nfiles:\n- {path: /etc/kubernetes/pki/ca.crt, content: a}\n" +
			"- {path: /etc/kubernetes/kubeconfig, content: b, mode: '0600'}\n",
	})
	for n := 4; n <= 8; n++ {
		files[fmt.Sprintf("groups/worker%d.yaml", n-3)] = st.Group(n, map[bool]string{true: "release: approved\n"}[n == 7]+"bootstrap: workers")
	}
	s := st.Start(t, files)
	var nodes []*st.Node
	for n := 1; n <= 7; n++ {
		s.Get(fmt.Sprintf("/ipxe?mac=%s&arch=x86_64&serial=CZ30%d", st.MAC(n), n))
		nodes = append(nodes, node(s, n))
		if err := nodes[n-1].Boot(t.Context()); (err != nil) != (n == 7) {
			t.Fatalf("machine %d did not get as far as it should", n)
		}
	}
	for _, n := range nodes[:4] {
		st.Must(t, n.StepUntil(t.Context(), "confirmed"))
	}
	for _, i := range []int{2, 1, 0} {
		st.Must(t, nodes[i].StepUntil(t.Context(), "ready"))
	}
	_, err := nodes[4].Report(t.Context(), "path\tfile\t644\t0\t0\troot\troot\t-\te3b0c44298fc1c14\t/etc/kubernetes/kubeconfig",
		"failure\tcannot place /etc/kubernetes/kubeconfig; check that /etc has room", "log\t"+base64.StdEncoding.EncodeToString([]byte("cat: write error: No space left on device")))
	st.Must(t, err)
	s.Get("/ipxe?mac=3c:ec:ef:10:22:9b&arch=x86_64")
	return s
}

func TestFullViews(t *testing.T) {
	s := rack(t)
	b := signedIn(t, s)
	see := func(name, route string, parts ...string) {
		b.visit(route)
		b.await("main", parts...)
		b.look(name)
	}
	see("fleet", "#/", "3 of 8 machines ready", "3c:ec:ef:10:22:9b")
	b.await("tbody tr:nth-child(1)", "worker2", "cannot place")
	b.await("tbody tr:nth-child(2)", "worker4", "Approve")
	b.press("view", "Approve…")
	b.look("dialog")
	b.press("dialog", "Cancel")
	see("ready", "#/machines/node3", "granted bootstrap", "in all", "3 of 3 paths matched", "mac="+st.MAC(3))
	see("problem", "#/machines/worker2", "No space left", "has other contents", "file 0644 0:0 e3b0c44298fc", "since the last step")
	see("stranger", "#/machines/3c:ec:ef:10:22:9b", "No group matches its labels", "save this as groups/")
	see("bootstraps", "#/bootstraps", "It is ready.", "1 confirmed and 0 ready; it needs 4")
	see("bootstrap", "#/bootstraps/workers", "has 1 of 4 members confirmed", "missing")
	st.Write(t, s.Config.DataPath, st.Files{"groups/worker6.yaml": "profile: node\nselecter: {}\n"})
	b.await("#notice", "1 error")
	see("attention", "#/attention", "groups/worker6.yaml:2", "worker4", "3c:ec:ef:10:22:9b")

	light := b.eval("getComputedStyle(document.body).backgroundColor")
	b.press("top", "Theme")
	b.until(fmt.Sprintf("getComputedStyle(document.body).backgroundColor !== %q", light))
}

func TestAReplicaThatDiffersIsShown(t *testing.T) {
	s := st.New(t, st.Cluster(1))
	s.UseEtcd(etcdtest.Start(t, "http").URL)
	s.Start()
	s.Replica(st.Cluster(2)).Start()
	b := signedIn(t, s)
	b.visit("#/attention")
	b.await("main", "serves this page", "differs from the active one")
	b.look("replicas")
}

func TestOutputsJoinsAndLogs(t *testing.T) {
	s := st.Start(t, st.WithOutputs())
	b := signedIn(t, s)
	first, second, worker := node(s, 1), node(s, 2), node(s, 3)
	first.Outputs = st.Files{"admin": "the admin's own key", "token": "the token's own text"}
	st.Must(t, errors.Join(first.Boot(t.Context()), second.Boot(t.Context()), worker.Boot(t.Context())))
	b.visit("#/machines/node3")
	b.await("main", `it waits for the output "token" of bootstrap "cluster"`, "output cluster/token")
	b.visit("#/bootstraps/cluster")
	b.await("main", "admin", "token", "missing")

	st.Must(t, errors.Join(first.StepUntil(t.Context(), "ready"), second.StepUntil(t.Context(), "confirmed")))
	b.await("main", "stored", "Joining", "pilotlight bootstrap output cluster NAME")
	b.look("outputs")
	b.press("view", "Release…")
	b.await("dialog", "node2", "lets the next member join")

	_, err := second.Report(t.Context(), "line\t1767225600000000\t<b>joining</b> with the token's own text")
	st.Must(t, err)
	b.visit("#/machines/node2")
	b.await("main", "<b>joining</b> with [bundle contents]")
	b.look("log")
}
