//go:build e2e

package server_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// snapshot returns a function that winds etcd back to the present.
func snapshot(t *testing.T, etcd *etcdtest.Member) (restore func()) {
	saved := filepath.Join(t.TempDir(), "saved")
	etcd.Stop()
	st.Must(t, os.CopyFS(saved, os.DirFS(etcd.Folder)))
	etcd.Start()
	return func() {
		etcd.Stop()
		st.Must(t, os.RemoveAll(etcd.Folder))
		st.Must(t, os.CopyFS(etcd.Folder, os.DirFS(saved)))
		etcd.Start()
	}
}

func reprovision(t *testing.T, s *st.Server, machine string) {
	t.Helper()
	st.Eventually(t, "a reprovision", func() bool {
		return s.API("POST", "/machines/"+machine+"/reprovision", `{"key": "test"}`).Status == 200
	})
}

func voided(t *testing.T, s *st.Server, machine string) bool {
	t.Helper()
	reply := s.API("GET", "/events?machine="+machine, "")
	wantReply(t, reply, 200)
	return strings.Contains(reply.Body, `"voided"`)
}

func TestAReplicaThatCannotRuleOutARewindVoidsReprovisions(t *testing.T) {
	for name, start := range map[string]func(t *testing.T, a, b *st.Server) *st.Server{
		"it has lost its copy": func(t *testing.T, a, _ *st.Server) *st.Server {
			remove(t, a.Config.StatePath, "pilotlight.db")
			return a
		},
		"it had seen less": func(_ *testing.T, _, b *st.Server) *st.Server { return b },
		"it is new":        func(_ *testing.T, a, _ *st.Server) *st.Server { return a.Replica(st.Cluster(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b, etcd := twoReplicas(t, st.Cluster(2))
			b.Stop()
			reprovision(t, a, "node1")
			restore := snapshot(t, etcd)
			st.Eventually(t, "a boot", func() bool { return a.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()) == nil })
			a.Stop()
			restore()
			s := start(t, a, b)
			s.Start()
			if !voided(t, s, st.MAC(1)) {
				t.Error("the reprovision that was used is valid again")
			}
		})
	}
}

func TestAReplicaThatSeesARewindTellsTheOthersOnce(t *testing.T) {
	a, b, etcd := twoReplicas(t, st.Cluster(2))
	reprovision(t, b, "node1")
	b.Stop()
	restore := snapshot(t, etcd)
	st.Eventually(t, "a boot", func() bool { return a.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()) == nil })
	a.Stop()
	restore()
	b.Start()
	a.Start()
	awaitReadiness(t, a, "no quorum")
	if !voided(t, b, st.MAC(1)) {
		t.Fatal("the reprovision that was used is valid again")
	}
	st.Contains(t, b.API("GET", "/events", "").Body, "etcd has gone back", "--stale")
	reprovision(t, b, "node2")
	a.Stop()
	a.Start()
	if voided(t, b, st.MAC(2)) {
		t.Error("a later reprovision was voided too")
	}
}

func TestOrdinaryStartsOfReplicasVoidNothing(t *testing.T) {
	a, b, _ := twoReplicas(t, st.Cluster(2))
	b.Stop()
	reprovision(t, a, "node1")
	b.Start()
	c := a.Replica(st.Cluster(2))
	c.Start()
	b.Stop()
	c.Stop()
	wantReply(t, a.API("GET", "/machines", ""), 200)
	a.Stop()
	a.Start()
	if voided(t, a, st.MAC(1)) {
		t.Error("the reprovision was voided")
	}
}

func TestARestoreIntoEtcdVoidsReprovisions(t *testing.T) {
	t.Parallel()
	etcd, s, file := etcdtest.Start(t, "http"), st.Start(t, st.Cluster(1)), filepath.Join(t.TempDir(), "backup")
	reprovision(t, s, "node1")
	run(t, 0, "backup "+file+" --state-path "+s.Config.StatePath)
	s.Stop()
	s.UseEtcd(etcd.URL)
	startWith := s.Replica(nil)
	startWith.Config.KeyPath = s.Config.StatePath
	startFails(t, startWith, "has nothing below", "begin-empty") // a single server's keys begin no store
	run(t, 0, "restore "+file+" --replace --state-path "+s.Config.StatePath+" --etcd-endpoints "+etcd.URL+
		" --etcd-prefix "+s.Config.Etcd.Prefix+" --key-path "+s.Config.KeyPath, "voided", st.MAC(1))
	s.Start()
	if !voided(t, s, st.MAC(1)) {
		t.Error("the reprovision is still valid")
	}
}

func TestSigningOutOnOneReplicaSignsOutOnTheOther(t *testing.T) {
	a, b, _ := twoReplicas(t, nil)
	_, secret, _ := strings.Cut(a.API("POST", "/sessions", "").Body, `"secret":"`)
	secret, _, _ = strings.Cut(secret, `"`)
	wantReply(t, b.API("GET", "/machines", "", "Authorization", "Bearer "+secret), 200)
	b.API("DELETE", "/sessions/current", "", "Authorization", "Bearer "+secret)
	wantReply(t, a.API("GET", "/machines", "", "Authorization", "Bearer "+secret), 401)
}
