//go:build e2e

package server_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func twoReplicas(t *testing.T, files st.Files) (a, b *st.Server, etcd *etcdtest.Member) {
	t.Parallel()
	etcd, a = etcdtest.Start(t, "http"), st.New(t, files)
	a.UseEtcd(etcd.URL)
	a.Start()
	b = a.Replica(files)
	b.Start()
	return a, b, etcd
}

// The tests of these two packages all go through a server, so they can run on either store.
func TestTheAPIsAndMatchboxsTestsPassOnEtcd(t *testing.T) {
	tests := exec.Command("go", "test", "-count=1", "../api", "../matchbox")
	tests.Env = append(os.Environ(), st.EtcdVariable+"="+etcdtest.Start(t, "http").URL)
	if out, err := tests.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestWhatOneReplicaAcknowledgesTheOtherServes(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Cluster(1))
	pair := []*st.Server{a, b}
	for i := range 20 {
		writer, reader := pair[i%2], pair[1-i%2]
		name := fmt.Sprint("name", i, "x")
		writer.API("PUT", "/groups/two", `{"selector": {"mac": "`+st.MAC(2)+`"}, "profile": "node", "metadata": {"hostname": "`+name+`"}}`)
		st.Contains(t, reader.Get("/ignition?mac="+st.MAC(2)).Body, name)
		writer.API("PUT", "/templates/generic/t", `{"content": "`+name+`"}`)
		st.Contains(t, reader.API("GET", "/templates/generic/t", "").Body, name)
	}
	token, err := a.Client().CreateToken(t.Context(), "ci", true)
	st.Must(t, err)
	st.Contains(t, b.API("GET", "/machines", "", "Authorization", "Bearer "+token.Secret).Body, "node1")
	st.Contains(t, a.Get("/boot.ipxe").Body, "chain --autofree "+b.BootURL+"/ipxe?")

	waited := make(chan error)
	go func() {
		_, err := b.Client().Wait(t.Context(), client.Wait{Machine: "node1", For: lifecycle.Ready, Timeout: time.Minute})
		waited <- err
	}()
	node := a.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Ignite(t.Context()))
	node.MoveTo(b.Endpoints)
	st.Must(t, node.Enrol(t.Context()))
	for i, stage := 0, ""; stage != "ready"; i++ {
		node.MoveTo(pair[i%2].Endpoints)
		answer, err := node.Step(t.Context())
		stage = answer.Stage
		st.Must(t, err)
	}
	st.Must(t, <-waited)
}

func TestClientsMoveOn(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Cluster(1))
	taught := a.Client()
	_, err := taught.Status(t.Context())
	st.Must(t, err)
	st.Eventually(t, "the list in the state folder", func() bool {
		urls, _ := os.ReadFile(filepath.Join(a.Config.StatePath, "api.url"))
		return strings.Contains(string(urls), b.APIURL)
	})
	a.Stop()
	if m, err := taught.Reprovision(t.Context(), "node1", wire.Reprovision{}); err != nil || m.Attempt != 2 {
		t.Errorf("got %+v and %v", m, err)
	}
	run(t, 0, "machines node1 --state-path "+a.Config.StatePath, "attempt:     2")
	run(t, 0, "replicas list --token "+a.Token+" --url "+a.APIURL+","+b.APIURL, a.APIURL, "(this one)")

	project := tofutest.New(t, exec.Command)
	project.Env = []string{"PILOTLIGHT_URL=" + a.APIURL + "," + b.APIURL, "PILOTLIGHT_TOKEN=" + a.Token}
	project.Write("main.tf", `
terraform {
  required_providers {
    pilotlight = { source = "pilotlight-boot/pilotlight" }
  }
}
resource "pilotlight_profile" "new" { name = "new" }
`)
	project.Must("init")
	project.Must("apply")
	st.Contains(t, b.API("GET", "/profiles/new", "").Body, `"id":"new"`)
}

func TestLargeContentsPassBetweenReplicasAndStayOutOfEtcd(t *testing.T) {
	a, b, etcd := twoReplicas(t, st.Cluster(1))
	late := a.Replica(st.Cluster(1))
	large, kernel := strings.Repeat("large", 1<<18), strings.Repeat("kernel", 1<<18)
	a.API("PUT", "/blobs/"+st.Digest(large), large)
	a.API("PUT", "/assets/os/kernel?sha256="+st.Digest(kernel), kernel)
	a.Stop()
	st.Contains(t, b.API("POST", "/apply", `{"bundles": [{"id": "large", "files": [{"path": "/large", "sha256": "`+st.Digest(large)+`"}]}],
		"groups": [{"id": "two", "selector": {"mac": "`+st.MAC(2)+`"}, "profile": "node", "bundles": ["large"], "metadata": {"hostname": "b"}}]}`).Body, "created")
	if b.Get("/assets/os/kernel").Body != kernel || b.Do("GET", b.TLSURL+"/peer/v1/blobs/"+st.Digest(large), "").Status != http.StatusUnauthorized {
		t.Error("the asset is not served, or a stranger is taken for a peer")
	}
	b.Stop()

	late.Start() // with no one to fetch from, it serves all else
	node := late.Node(st.MAC(2), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Eventually(t, "a warning", func() bool { return strings.Contains(late.API("GET", "/status", "").Body, "cannot be fetched") })
	st.Contains(t, late.API("GET", "/backup", "").Body, "no backup was taken")
	b.Start()
	st.Eventually(t, "the contents", func() bool {
		reply, _ := node.Call(t.Context(), "GET", "/node/v1/blobs/"+st.Digest(large), "")
		return reply.Body == large && late.Get("/assets/os/kernel").Body == kernel
	})
	status, err := etcd.Client(clientv3.Config{}).Status(t.Context(), etcd.URL)
	st.Must(t, err)
	if status.DbSize > 1<<20 {
		t.Errorf("etcd has %d bytes", status.DbSize)
	}
}

func TestAReplicaWithAnotherDirectoryGoesOutOfService(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Cluster(1))
	expectOutOfService := func(s, other *st.Server) {
		t.Helper()
		awaitReadiness(t, s, "data directory differs")
		awaitReadiness(t, other, "ok")
		if s.Get("/ipxe?mac="+st.MAC(1)).Status != 503 || s.API("PUT", "/profiles/p", "{}").Status != 503 || other.Get("/ipxe?mac="+st.MAC(1)).Status != 200 {
			t.Fatal("the wrong one is serving")
		}
		st.Contains(t, other.API("GET", "/replicas", "").Body, "differs from the active one")
	}
	edit := st.Files{"groups/node2.yaml": st.Group(2, "")}
	st.Write(t, a.Config.DataPath, edit)
	expectOutOfService(b, a)
	st.Write(t, b.Config.DataPath, st.Files{"groups/node2.yaml": "# the same, in other words\n" + edit["groups/node2.yaml"]})
	awaitReadiness(t, b, "ok")

	a.Stop()
	st.Must(t, os.Remove(filepath.Join(a.Config.DataPath, "groups/node2.yaml")))
	a.Start() // as if from an old copy
	expectOutOfService(a, b)
	b.Stop()
	run(t, 1, "status --url "+a.APIURL+" --token "+a.Token, "replicas forget")
	run(t, 0, "replicas forget --yes "+strings.TrimPrefix(b.TLSURL, "https://")+" --state-path "+a.Config.StatePath)
	awaitReadiness(t, a, "ok")
}

func TestWithoutAQuorumInstalledMachinesGoToTheirDisksAndTheRestAreHeld(t *testing.T) {
	group := func(n int, profile string) string {
		return strings.Replace(st.Group(n, ""), "profile: node", "profile: "+profile, 1)
	}
	const boot = "boot: {kernel: http://images.invalid/vmlinuz}\n"
	a, b, etcd := twoReplicas(t, st.Cluster(1).With(st.Files{
		"profiles/plain.yaml": boot + "ignition_id: node.yaml", "profiles/install.yaml": boot + "ignition_id: node.yaml\ninstaller: installer.service",
		"profiles/wipe.yaml": boot + "ignition_id: wipe.yaml", "ignition/wipe.yaml": "{variant: fcos, version: 1.5.0, storage: {disks: [{device: /dev/sda, wipe_table: true}]}}",
		"groups/2.yaml": group(2, "plain"), "groups/3.yaml": group(3, "install"), "groups/4.yaml": group(4, "install"), "groups/5.yaml": group(5, "wipe"),
		"groups/6.yaml": st.Group(6, "release: always"), "groups/on-disk.yaml": `{selector: {mac: "` + st.MAC(4) + `", os: installed}, profile: node, release: always, metadata: {hostname: a}}`,
		"groups/rest.yaml": "{profile: plain, metadata: {hostname: any}}",
	}))
	b.Do("POST", b.TLSURL+"/node/v1/installed?attempt=1&mac="+st.MAC(4), "")
	b.Get("/ignition?mac=" + st.MAC(7))
	node := a.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Eventually(t, "the sighting", func() bool { return a.API("GET", "/machines/"+st.MAC(7), "").Status == 200 })
	etcd.Stop()
	a.Stop()
	a.Start() // from its own copy
	awaitReadiness(t, a, "no quorum")
	for n, want := range map[int][2]int{1: {503, 503}, 2: {503, 503}, 3: {503, 503}, 4: {200, 503}, 5: {503, 503}, 6: {503, 503}, 7: {503, 503}, 8: {503, 503}} {
		script, config := a.Get("/ipxe?mac="+st.MAC(n)), a.Get("/ignition?mac="+st.MAC(n))
		if [2]int{script.Status, config.Status} != want || strings.Contains(config.Body, st.Secret) || n == 4 && !strings.Contains(script.Body, "from its disk") {
			t.Errorf("machine %d got %d and %d, not %v: %s", n, script.Status, config.Status, want, script.Body)
		}
	}
	if reply := a.Get("/ignition?os=installed&mac=" + st.MAC(4)); reply.Status != 503 {
		t.Errorf("an installed machine's bundles got %d", reply.Status)
	}
	for _, call := range [][2]string{{"GET", "/sealed/3?mac=" + st.MAC(1)}, {"GET", "/node/v1/blobs/" + st.Digest(st.Secret)}, {"POST", "/node/v1/report"}} {
		if reply, err := node.Call(t.Context(), call[0], call[1], ""); err != nil || reply.Status != 503 || strings.Contains(reply.Body, "127.0.0.1") {
			t.Errorf("%s gave %+v and %v", call[1], reply, err)
		}
	}
	run(t, 1, "machines --state-path "+a.Config.StatePath, "no quorum", etcd.URL)
	backup := "backup " + filepath.Join(t.TempDir(), "b") + " --state-path " + a.Config.StatePath
	run(t, 1, backup, "--stale")
	run(t, 0, backup+" --stale")
	etcd.Start()
	awaitReadiness(t, a, "ok")
	st.Must(t, node.StepUntil(t.Context(), "ready"))
}

func TestOnlyTheRightKeysAndDatabaseJoin(t *testing.T) {
	a, b, _ := twoReplicas(t, nil)
	single := st.Start(t, st.Cluster(1))
	st.Must(t, single.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	single.Stop()
	stranger := a.Replica(nil)
	stranger.Config.KeyPath = t.TempDir()
	startFails(t, stranger, "--key-path", "there are replicas already")
	stranger.Config.KeyPath = single.Config.StatePath
	startFails(t, stranger, "other keys")
	single.Config.Etcd, single.Config.KeyPath = a.Config.Etcd, a.Config.KeyPath
	startFails(t, single, "a single server's", "backup and restore")
	b.Stop()
	stranger.Config.KeyPath, stranger.Config.Etcd.Prefix = a.Config.KeyPath, "/misspelt"
	startFails(t, stranger, "has nothing below /misspelt/")
	b.Config.Etcd.Endpoints = nil
	startFails(t, b, "are in etcd")
	b.Config.KeyPath = ""
	startFails(t, b, "a replica's copy")
}

func TestABackupMovesIntoEtcdAndOutAgain(t *testing.T) {
	t.Parallel()
	etcd, s, file := etcdtest.Start(t, "http"), st.Start(t, st.Cluster(2)), filepath.Join(t.TempDir(), "backup")
	first, second := s.Node(st.MAC(1), "127.0.0.1"), s.Node(st.MAC(2), "127.0.0.1")
	st.Must(t, first.Boot(t.Context()))
	st.Must(t, first.StepUntil(t.Context(), "confirmed"))
	s.API("PUT", "/assets/k?sha256="+st.Digest("kernel"), "kernel")
	state := " --state-path " + s.Config.StatePath
	run(t, 0, "backup "+file+state)
	s.Stop()

	s.UseEtcd(etcd.URL)
	into := " --replace --etcd-endpoints " + etcd.URL + " --etcd-prefix " + s.Config.Etcd.Prefix + " --key-path " + s.Config.KeyPath
	run(t, 0, "restore "+file+state+into)
	run(t, 1, "restore "+file+state+into, "another --etcd-prefix")
	forgetful := st.New(t, nil)
	forgetful.Config.StatePath = s.Config.StatePath
	startFails(t, forgetful, "--etcd-endpoints")
	s.Start()
	other := s.Replica(st.Cluster(2))
	other.Start()
	second.MoveTo(other.Endpoints)
	st.Must(t, second.Boot(t.Context()))
	if answer, err := second.Step(t.Context()); err != nil || answer.Stage != "confirmed" {
		t.Fatalf("got %+v and %v", answer, err)
	}
	st.Eventually(t, "the asset", func() bool { return other.Get("/assets/k").Body == "kernel" })
	run(t, 0, "backup --replace "+file+" --state-path "+other.Config.StatePath)
	other.Stop()
	s.Stop()

	s.Config.Etcd.Endpoints, s.Config.KeyPath, s.Config.StatePath = nil, "", t.TempDir()
	run(t, 0, "restore "+file+" --state-path "+s.Config.StatePath)
	s.Start()
	second.MoveTo(s.Endpoints)
	finished := make(chan error)
	go func() { finished <- first.StepUntil(t.Context(), "ready") }()
	st.Must(t, second.StepUntil(t.Context(), "ready"))
	st.Must(t, <-finished)
	st.Contains(t, s.Get("/assets/k").Body+s.API("GET", "/replicas", "").Body, `kernel{"items":[]}`)
}

func TestEtcdWithTLSAndAUser(t *testing.T) {
	t.Parallel()
	server, user := st.SelfSigned(t, filepath.Join(t.TempDir(), "etcd")), st.SelfSigned(t, filepath.Join(t.TempDir(), "root"))
	etcd := etcdtest.Start(t, "https", "--cert-file", server.CertFile, "--key-file", server.KeyFile, "--trusted-ca-file", user.CertFile, "--enable-grpc-gateway=false", "--bcrypt-cost=4")
	admin, ctx := etcd.Client(clientv3.Config{TLS: &tls.Config{RootCAs: server.Roots, Certificates: []tls.Certificate{user.Pair}}}), t.Context()
	must := func(_ any, err error) { st.Must(t, err) }
	for _, name := range []string{"root", "pilotlight"} {
		must(admin.RoleAdd(ctx, name))
		must(admin.UserAdd(ctx, name, "password"))
		must(admin.UserGrantRole(ctx, name, name))
	}
	must(admin.RoleGrantPermission(ctx, "pilotlight", "/ours/", clientv3.GetPrefixRangeEnd("/ours/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(admin.AuthEnable(ctx))

	s := st.New(t, st.Cluster(1))
	s.UseEtcd(etcd.URL)
	e := &s.Config.Etcd
	startFails(t, s, "certificate")
	e.CAFile, e.CertFile, e.KeyFile, e.Username, e.Password = server.CertFile, user.CertFile, user.KeyFile, "pilotlight", "wrong"
	startFails(t, s, "PILOTLIGHT_ETCD_PASSWORD")
	e.Password = "password"
	startFails(t, s, "--etcd-prefix")
	e.Prefix = "/ours"
	s.Start()
	etcd.Stop() // which ends its sessions
	etcd.Start()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Eventually(t, "a boot", func() bool { return node.Boot(ctx) == nil })
	st.Must(t, node.StepUntil(ctx, "ready"))
}

func TestOneReplicaSendsWebhooksAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	a := st.New(t, st.Cluster(1))
	a.UseEtcd(etcdtest.Start(t, "http").URL)
	r := newReceiver(t, a.Config.KeyPath)
	a.Config.WebhookURLs = []string{r.url}
	a.Start()
	b := a.Replica(st.Cluster(1))
	b.Start()
	node := b.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Eventually(t, "the first two", func() bool { return strings.Contains(scrape(a), `result="delivered"} 2`) })
	a.Stop()
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	if _, got := r.await(t, 0, 5); strings.Join(got, " ") != "booting enrolled confirmed bootstrapped ready" {
		t.Errorf("it was told: %v", got)
	}
}

func TestEtcdIsNotReachedThroughTheProxyForDownloads(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the proxy was asked for %s", r.Host)
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "none.invalid")
	// This address leads to loopback, and does not look like it.
	endpoint := strings.Replace(etcdtest.Start(t, "http").URL, "127.0.0.1", "0.0.0.0", 1)
	s := st.New(t, st.Cluster(1))
	newProcess(t, s, "--etcd-endpoints", endpoint)
	st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
}

func TestAReadyMachineMakesNoEntryOnceTheReplicasHaveMet(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Cluster(1))
	node := a.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	commits := regexp.MustCompile(`pilotlight_store_commit_duration_seconds_count \d+`)
	lastSeen := func(s *st.Server) time.Time {
		m, err := s.Client().Machine(t.Context(), node.MAC)
		st.Must(t, err)
		return m.LastSeen
	}
	st.Eventually(t, "a report that makes no commit", func() bool {
		before, seen := commits.FindString(scrape(a)), lastSeen(a)
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		reporter := *node
		go func() { _, _ = reporter.Report(ctx) }()
		st.Eventually(t, "the report", func() bool { return lastSeen(a).After(seen) })
		return commits.FindString(scrape(a)) == before
	})
	st.Eventually(t, "the other replica to hear of it", func() bool { return lastSeen(a).Sub(lastSeen(b)).Abs() < time.Second })
}

func TestARolloutGoesOnWithoutTheReplicaThatStartedIt(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Kept(2, ""))
	nodes := b.BringUp(2)
	next := st.PKI("the-next-key", "  - {path: /etc/large, source: src/large}").With(st.Files{"bundles/src/large": largeKey("next")})
	for _, s := range []*st.Server{a, b} {
		st.Write(t, s.Config.DataPath, next)
	}
	for _, s := range []*st.Server{a, b} {
		machineWhen(t, s, "node1", "to be behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
	}
	wantReply(t, a.API("POST", "/rollouts", startKept), http.StatusOK, `"state":"running"`)
	wantReply(t, b.API("POST", "/rollouts", startKept), http.StatusConflict, "is running on the same machines")
	a.Stop()
	finishRollout(t, b, nodes...)
	if got := nodes[1].Fetched; got["/etc/pki/ca.key"] != "the-next-key" || got["/etc/large"] != largeKey("next") {
		t.Errorf("it got %.200v", got)
	}
}
