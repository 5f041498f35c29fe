package cli_test

import (
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func keepReporting(t *testing.T, nodes ...*st.Node) {
	for _, node := range nodes {
		node.KeepReporting(t)
	}
}

func TestARolloutShowsWhatItWillChangeAndAsks(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(2, ""))
	nodes, term := s.BringUp(2), at(t, s)
	term.run("rollout start cluster", 0, "has no machine to take")
	term.run("status", 0, "2 of 2 ready")
	s.Edit(st.PKI("the-next-key", "  - {path: /etc/pki/more, content: more-contents}\non_change: reload"))
	term.run("status", 1, "2 behind")
	term.run("status --server-only", 0)
	term.run("machines", 0, "up", "Stand-in 1.0", "behind")

	shown := term.run("rollout start cluster --dry-run", 0, "changes 2 machines, with at most 1 down", "node1 ("+st.MAC(1), "node2 ("+st.MAC(2),
		"whose on_change runs", "changed  /etc/pki/ca.key", "added    /etc/pki/more")
	shown += term.run("rollout start cluster --dry-run --json", 0)
	for _, secret := range []string{"the-next-key", "more-contents", st.Secret, st.Digest("the-next-key")[:12]} {
		if strings.Contains(shown, secret) {
			t.Errorf("the preview has %q", secret)
		}
	}
	term.typed = "n\n"
	term.run("rollout start cluster", 1, "/etc/pki/ca.key", "Continue?")
	term.run("rollout status cluster", 1, "there has been no rollout")

	term.typed = "y\n"
	term.run("rollout start cluster", 0, "0 of 2 machines updated")
	term.run("rollout start cluster --yes", 1, "is running on the same machines", "pilotlight rollout cancel cluster")
	term.run("rollout start --profile node --yes", 1, "is running on the same machines")
	term.run("rollout status cluster --wait --timeout 0s", 1, "timed out", "waits to take node1", "node2 ("+st.MAC(2)+") has yet to report")
	term.run("rollout pause cluster", 0, "is paused")
	keepReporting(t, nodes...)
	term.run("rollout resume cluster --wait", 0, "is done, with 2 of 2 machines updated")
	term.run("rollout status", 0, "bootstrap/cluster", "done", "2/2")
	term.run("rollout cancel cluster", 1, "is done, so there is nothing to cancel")
	term.run("status", 0)
}

func TestARolloutNamesTheMachinesThatItCannotTake(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(2, ""))
	old := s.Node(st.MAC(2), "127.0.0.1")
	nodes, term := s.BringUp(1), at(t, s)
	old.FirstVersion = true
	st.Must(t, old.Boot(t.Context()))
	st.Must(t, old.StepUntil(t.Context(), "ready"))
	term.run("machines --health unknown", 0, "node2")
	s.Edit(st.PKI("the-next-key", ""))
	keepReporting(t, nodes[0], old)
	term.run("rollout start cluster --dry-run", 0, "changes 1 machine", "LEFT OUT: node2", "first version's agent", "pilotlight reprovision "+st.MAC(2))
	term.run("rollout start cluster --yes --wait", 1, "has left out node2")
	if term.machine("node1").Behind || !term.machine("node2").Behind {
		t.Error("it should have updated node1, and only that")
	}
	term.run("rollout start cluster --yes", 1, "nothing was started")
}

func TestARolloutThatCouldNeverTakeAMachineIsRefused(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, "min_ready: 1"))
	s.BringUp(1)
	s.Edit(st.PKI("the-next-key", ""))
	term := at(t, s)
	term.run("rollout start cluster --yes", 1, "none may be taken down", "lower min_ready")
	s.Edit(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: init}", "groups/node1.yaml": strings.Replace(st.Cluster(1)["groups/node1.yaml"], "hostname: node1", "hostname: other", 1)})
	term.run("machines node1", 0, "outdated", "its config")
	term.run("rollout start cluster --reprovision --yes", 1, "has one member, whose cluster would be lost")
	term.run("rollout start nothing", 1, `there is no bootstrap "nothing"`)
	for _, line := range []string{"start", "start cluster --profile node", "start cluster --max-unavailable 0", "start cluster --probe-timeout 0s", "status --wait"} {
		term.run("rollout "+line, 2)
	}
}

func TestAStoppedRolloutGivesTheCauseAndTheWayOn(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(2, ""))
	nodes, term := s.BringUp(2), at(t, s)
	s.Edit(st.PKI("the-next-key", ""))
	nodes[0].TurnFails = "its probe failed"
	stop := nodes[0].KeepReporting(t)
	keepReporting(t, nodes[1])
	term.run("rollout start cluster --yes --wait", 1, "on node1", "its probe failed; it has its old files back", "pilotlight rollout resume cluster")
	term.run("status", 1, "has stopped")
	if !term.machine("node2").Behind {
		t.Error("it went on to node2")
	}
	stop()
	nodes[0].TurnFails = ""
	keepReporting(t, nodes[0])
	term.run("rollout resume cluster --wait", 0, "2 of 2")
}

func TestForgetReplaceAndCancel(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(3, ""))
	nodes, term := s.BringUp(3), at(t, s)
	reports := func(node *st.Node) bool {
		reply, err := node.Call(t.Context(), "POST", "/node/v1/report", "turn\t0\n")
		st.Must(t, err)
		return reply.Status == 200
	}

	term.run("reprovision node1 node2 --yes", 0)
	term.run("reprovision --cancel node1 node3", 1, "has no reprovision in force")
	if reports(nodes[0]) {
		t.Error("a cancel that was refused for one machine was done for another")
	}
	st.Must(t, s.Node(st.MAC(2), "127.0.0.1").Ignite(t.Context()))
	term.run("reprovision --cancel node2", 1, "has begun to boot for attempt 2")
	term.run("reprovision --cancel --bootstrap cluster", 0, "node1 ("+st.MAC(1)+") is back in attempt 1, and is ready", "node2 ("+st.MAC(2)+") has acted")

	term.run("replace node1 node3 --yes", 1, "has a system of its own")
	term.run("replace node1 "+st.MAC(9)+" --yes", 0, "No group selects it yet")
	s.Edit(st.Files{"groups/node1.yaml": strings.ReplaceAll(st.Cluster(1)["groups/node1.yaml"], st.MAC(1), st.MAC(9))})
	if m := term.machine("node1"); string(m.MAC) != st.MAC(9) || m.Stage != "ready" || m.Behind || m.Outdated || !reports(nodes[0]) {
		t.Errorf("on its new board, it is %+v", m)
	}
	if list := term.run("machines", 0); strings.Contains(list, st.MAC(1)) {
		t.Errorf("the old board is listed:\n%s", list)
	}

	term.typed = "y\n"
	term.run("forget node3", 0, "STILL RUNNING", "is forgotten", "would be given its secrets again")
	s.Edit(nil)
	if m := term.machine("node3"); m.Stage != "expected" || reports(nodes[2]) {
		t.Errorf("once forgotten, it is %+v", m)
	}
	term.run("bootstrap status cluster", 0, "succeeded:")
}
