package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const startKept = `{"bootstrap": "cluster"}`

// finishRollout has the nodes report until it is done.
func finishRollout(t *testing.T, s *st.Server, nodes ...*st.Node) {
	t.Helper()
	for _, node := range nodes {
		defer node.KeepReporting(t)()
	}
	status, err := s.Client().Rollout(t.Context(), st.KeptScope)
	st.Must(t, err)
	_, err = s.Client().AwaitRollout(t.Context(), status, client.RolloutWait{
		Timeout: time.Minute, Progress: func(lifecycle.RolloutStatus) {}, OnOutage: func(error) {},
	})
	st.Must(t, err)
}

// largeKey is too large to be kept in the rollout's own record.
func largeKey(word string) string { return strings.Repeat(word, 1<<20) }

func TestARolloutKeepsItsContentsThroughEditsAndARestore(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(2, ""))
	nodes := s.BringUp(2)
	s.Edit(st.PKI("the-next-key", "  - {path: /etc/large, source: src/large}").With(st.Files{"bundles/src/large": largeKey("next")}))
	wantReply(t, s.API("POST", "/rollouts", startKept), http.StatusOK, `"state":"running"`)
	st.Must(t, os.RemoveAll(filepath.Join(s.Config.DataPath, "bundles/src")))
	s.Edit(st.PKI("a-later-key", ""))
	takeBackup(t, s)()
	wantReply(t, s.API("GET", "/rollouts/bootstrap/cluster", ""), http.StatusOK, `"state":"stopped"`, "the records were restored")
	wantReply(t, act(s, "/rollouts/bootstrap/cluster/resume"), http.StatusOK, `"state":"running"`)
	finishRollout(t, s, nodes...)
	for _, node := range nodes {
		if node.Fetched["/etc/pki/ca.key"] != "the-next-key" || node.Fetched["/etc/large"] != largeKey("next") {
			t.Errorf("%s got %.200v", node.MAC, node.Fetched)
		}
		shows(t, s, node.MAC)
	}
	wantReply(t, s.API("POST", "/rollouts", `{"bootstrap": "cluster", "dry_run": true}`), http.StatusOK,
		`"total":2`, `{"path":"/etc/large","change":"removed"}`, `{"path":"/etc/pki/ca.key","change":"changed"}`)
}

func TestARolloutThatFollowsACopyWaitsForIt(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, ""))
	node := s.BringUp(1)[0]
	st.Write(t, s.Config.DataPath, st.PKI("the-next-key", "").With(st.Files{"bundles/.pki.yaml.Xk29aB": "half of a copy"}))
	st.Eventually(t, "the copy to be noticed", func() bool { return strings.Contains(s.API("GET", "/status", "").Body, "Xk29aB") })
	wantReply(t, s.API("POST", "/rollouts", startKept), http.StatusConflict, "may still be changing", "Xk29aB")
	st.Must(t, os.Remove(filepath.Join(s.Config.DataPath, "bundles/.pki.yaml.Xk29aB")))
	wantReply(t, s.API("POST", "/rollouts", startKept), http.StatusOK, `"total":1`)
	finishRollout(t, s, node)
	if got := node.Fetched["/etc/pki/ca.key"]; got != "the-next-key" {
		t.Errorf("it got %q", got)
	}
}

func TestANodeFetchesOnlyWhatChangesAndOnlyInItsTurn(t *testing.T) {
	t.Parallel()
	const other = "  - {path: /etc/pki/other, content: an-unchanged-key}"
	s := st.Start(t, st.Kept(2, "").With(st.PKI(st.Secret, other)))
	nodes := s.BringUp(2)
	expect := func(when string, node *st.Node, contents string, status int) {
		t.Helper()
		if reply, err := node.Call(t.Context(), "GET", "/node/v1/blobs/"+st.Digest(contents), ""); err != nil || reply.Status != status {
			t.Errorf("%s, %s gets %d for %s: %v", when, node.MAC, reply.Status, contents, err)
		}
	}
	s.Edit(st.PKI("the-next-key", other))
	expect("before the rollout", nodes[0], "the-next-key", http.StatusNotFound)
	s.API("POST", "/rollouts", startKept)
	stop := nodes[1].KeepReporting(t)
	var turn st.Answer
	st.Eventually(t, "its turn", func() bool {
		turn, _ = nodes[0].Report(t.Context())
		return turn.Action == "roll"
	})
	stop()
	expect("in its turn", nodes[0], "the-next-key", http.StatusOK)
	expect("in its turn", nodes[0], "an-unchanged-key", http.StatusNotFound)
	expect("in another's turn", nodes[1], "the-next-key", http.StatusNotFound)
	st.Must(t, nodes[0].TakeTurn(t.Context(), turn))
	finishRollout(t, s, nodes...)
	expect("afterwards", nodes[0], "the-next-key", http.StatusNotFound)
}

func TestAReadOnlyTokenSeesRolloutsAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, ""))
	s.BringUp(1)
	s.StartRollout("the-next-key")
	token, err := s.Client().CreateToken(t.Context(), "viewer", true)
	st.Must(t, err)
	as := []string{"Authorization", "Bearer " + token.Secret}
	wantReply(t, s.API("GET", "/rollouts", "", as...), http.StatusOK, `"state":"running"`)
	for _, path := range []string{"/rollouts", "/rollouts/bootstrap/cluster/cancel", "/machines/node1/forget", "/machines/node1/replace", "/reprovision/cancel"} {
		wantReply(t, s.API("POST", path, "{}", as...), http.StatusForbidden)
	}
	wantReply(t, s.API("POST", "/rollouts/bootstrap/cluster/cancel", `{"number": 7}`), http.StatusConflict, "another rollout")
}

func TestWebhooksTellOfHealthAndRollouts(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, "health: check"))
	node, r := s.BringUp(1)[0], newReceiver(t, s.Config.StatePath)
	s.Config.WebhookURLs = []string{r.url}
	s.StartRollout("the-next-key")
	act(s, "/rollouts/bootstrap/cluster/pause")
	act(s, "/rollouts/bootstrap/cluster/resume")
	finishRollout(t, s, node)
	for _, c := range []struct {
		why    string
		health lifecycle.Health
	}{{"its check fails", lifecycle.Failing}, {"", lifecycle.Up}} {
		node.Unhealthy = c.why
		stop := node.KeepReporting(t)
		machineWhen(t, s, "node1", "to be "+string(c.health), func(m lifecycle.MachineStatus) bool { return m.Health == c.health })
		stop()
	}
	_, messages := r.await(t, 0, 7)
	var types []string
	for _, message := range messages {
		kind, _, _ := strings.Cut(message, ":")
		types = append(types, kind)
	}
	if want := strings.Fields("rollout.started rollout.paused rollout.resumed rollout.done machine.health machine.problem machine.health"); !slices.Equal(types, want) {
		t.Errorf("it was told %q", messages)
	}
}

func TestNodesAreToldWhereTheServerIsMoving(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(2, ""))
	nodes := s.BringUp(2)
	s.Config.MovingTo = "192.0.2.7:9443"
	s.Edit(nil)
	answer, err := nodes[0].Report(t.Context(), "probed\tyes")
	st.Must(t, err)
	if told := sim.Field(answer.Body, "replicas"); told != s.TLSURL+" https://192.0.2.7:9443" {
		t.Errorf("it is to keep %q", told)
	}
	wantReply(t, s.API("GET", "/status", ""), http.StatusOK, `"told":1`, `"not_told":["node2 (`+st.MAC(2))
	s.Stop()
	s.Config.MovingTo = "https://192.0.2.7/"
	startFails(t, s, "--moving-to", "write it like")
}
