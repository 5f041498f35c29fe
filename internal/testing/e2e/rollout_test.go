//go:build linux && e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

const (
	// served is what a stand-in service has loaded. It is ready unless that is a broken key.
	served = "/var/served"
	// keptCluster is a bootstrap whose members load their key when they are probed first.
	keptCluster = "members: 1\ncommand: note run\n" +
		"ready: cp -n " + secretPath + " " + served + "; ! grep broken " + served + "\n" +
		"health: if [ -e /var/sick ]; then echo the service is sick; exit 3; fi\n"
	reload = "on_change: note reload; [ ! -e /var/slow ] || pause go; cp " + secretPath + " " + served
)

// bringUp boots machines 1 to count, and returns once they are healthy.
func (s *site) bringUp(count int) (nodes []*lab.Node) {
	s.t.Helper()
	for n := 1; n <= count; n++ {
		nodes = append(nodes, s.boot(n))
	}
	s.awaitHealthy(nodes...)
	return nodes
}

func (s *site) awaitHealthy(nodes ...*lab.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.server.MustCLI("wait", node.MAC, "--for", "ready", "--healthy", "--timeout", patience.String())
	}
}

// changeKey returns once the server has the bundle.
func (s *site) changeKey(behind *lab.Node, key string, more ...string) {
	s.t.Helper()
	s.server.WriteData("bundles/pki.yaml", pki(key, more...))
	s.eventually("the edit to be served", func() error {
		return mentions(s.server.MustCLI("rollout", "start", "main", "--dry-run"), "whose", secretPath)
	})
	s.awaitStatus(behind.MAC, "to be behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
}

func (s *site) startRollout(args ...string) *lab.Job {
	return s.server.StartCLI(append([]string{"rollout", "start", "main", "--yes", "--wait", "--timeout", patience.String()}, args...)...)
}

func (s *site) awaitRollout(words ...string) {
	s.t.Helper()
	s.eventually("the rollout's status", func() error { return mentions(s.server.CLI("rollout", "status", "main").Stdout, words...) })
}

func (s *site) expectKey(key string, nodes ...*lab.Node) {
	s.t.Helper()
	for _, node := range nodes {
		s.expect(node.Machine, "cat "+secretPath+" "+served+"; stat -c ' %a %U' "+secretPath, key+key+" 400 etcd")
	}
}

// expectOneAtATime fails unless the events show so many turns, of which none began before the last had ended.
func (s *site) expectOneAtATime(turns int) {
	s.t.Helper()
	var kinds []string
	for _, e := range ask[[]lifecycle.Event](s, "events", "--limit", "0") {
		if e.Kind == "turn" || e.Kind == "turn-done" {
			kinds = append(kinds, e.Kind)
		}
	}
	if !slices.Equal(kinds, slices.Repeat([]string{"turn", "turn-done"}, turns)) {
		s.t.Errorf("want %d turns in a row, and the events are %q", turns, kinds)
	}
}

func TestARolloutChangesOneMachineAtATime(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, keptCluster), files{"bundles/pki.yaml": pki(secret, "- {path: /etc/cluster/gone, content: old}")})
	nodes := s.bringUp(2)
	s.changeKey(nodes[1], "the-second-key-91d3", "- {path: /etc/added/file, content: new}", reload)
	s.expectKey(secret, nodes...)

	t.Log("the server dies in the first turn, and the node in hand loses power")
	nodes[0].Must("touch /var/slow")
	rollout := s.startRollout()
	s.awaitNote("reload", nodes[0])
	s.awaitRollout("is on node1", `running the on_change of bundle "pki"`)
	s.check(mentions(s.server.CLI("rollout", "start", "--profile", "node", "--yes").Stderr, "is running on the same machines"))
	nodes[0].Must("rm /var/slow")
	s.server.Kill()
	nodes[0].Crash()
	nodes[0].PowerOn()
	nodes[0].Until("grep second " + served) // with no server
	s.expectKey(secret, nodes[1])
	s.server.Start()
	s.check(rollout.Wait().Err())
	s.expectKey("the-second-key-91d3", nodes...)
	s.expectOneAtATime(2)
	for _, node := range nodes {
		s.expect(node.Machine, "test ! -e /etc/cluster/gone && cat /etc/added/file", "new")
	}
	s.awaitHealthy(nodes...)
	s.server.MustCLI("status")

	t.Log("a broken key stops at the first machine, which gets its old one back")
	s.changeKey(nodes[1], "a-broken-key-55e0", reload)
	failed := s.startRollout("--probe-timeout", "2s").Wait()
	s.check(mentions(failed.Stderr, "on node1", "its probe still failed", "it has its old files back"))
	s.expectKey("the-second-key-91d3", nodes...)
	s.expect(nodes[0].Machine, "cat /etc/added/file", "new")
	s.expectTally("reload", nodes, 4, 1)
	s.expectTotal("run", 1, nodes...)
	for _, key := range []string{secret, "the-second-key-91d3", "a-broken-key-55e0"} {
		s.expectUnseen(key)
		if shown := failed.String() + s.server.MustCLI("logs", nodes[0].MAC); strings.Contains(shown, key) {
			t.Errorf("%s is in:\n%s", key, shown)
		}
		if key != "the-second-key-91d3" {
			nodes[0].Until("! grep -r " + key + " /var/lib/pilotlight --exclude='log*'")
		}
	}
}

func TestARolloutGoesOnWhenItsReplicaDies(t *testing.T) {
	t.Parallel()
	r := newReplicated(t, 2, 1, members(2, keptCluster))
	nodes := r.bringUp(2)
	for _, r.server = range []*lab.Server{r.replicas[1], r.replicas[0]} {
		r.server.WriteData("bundles/pki.yaml", pki("the-second-key", reload))
	}
	r.changeKey(nodes[1], "the-second-key", reload)
	nodes[0].Must("touch /var/slow")
	r.server.MustCLI("rollout", "start", "main", "--yes")
	r.awaitNote("reload", nodes[0])
	r.replicas[0].Kill()
	r.replicas[0].Unplug()
	r.server = r.replicas[1]
	nodes[0].Must("touch /var/go")
	r.server.MustCLI("rollout", "status", "main", "--wait", "--timeout", patience.String())
	r.expectKey("the-second-key", nodes...)
	r.expectOneAtATime(2)
}

// The node is made to say that it has another agent, which is all that the server goes by.
func TestARolloutReplacesTheAgent(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(1, keptCluster))
	node := s.bringUp(1)[0]
	const bin = "/var/lib/pilotlight/bin/"
	node.Must("echo an-earlier-one >" + bin + "version && systemctl restart pilotlight-agent")
	s.eventually("the preview", func() error {
		return mentions(s.server.MustCLI("rollout", "start", "main", "--agents", "--dry-run"), "node1", "a new agent")
	})
	s.check(s.startRollout("--agents").Wait().Err())
	s.check(mentions(s.server.MustCLI("rollout", "start", "main", "--agents", "--dry-run"), "no machine to take"))

	t.Log("only the new scripts run, also after a reboot")
	node.Must("for script in " + bin + "{health,rollout,turn,update}.sh; do echo exit 9 >$script; done")
	node.Reboot()
	s.changeKey(node, "the-second-key", reload)
	s.check(s.startRollout().Wait().Err())
	s.expectKey("the-second-key", node)
	s.awaitHealthy(node)
}

func (s *site) awaitHealth(node *lab.Node, health lifecycle.Health) lifecycle.MachineStatus {
	s.t.Helper()
	return s.awaitStatus(node.MAC, fmt.Sprint("to be ", health), func(m lifecycle.MachineStatus) bool { return m.Health == health })
}

func TestHealthFollowsTheCommandAndTheAgent(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(1, keptCluster))
	node := s.bringUp(1)[0]
	if m := s.machine(node.MAC); !strings.HasPrefix(m.OS, "Debian") || m.Kernel != node.Must("uname -r") {
		t.Errorf("it is %+v", m)
	}
	node.Must("touch /var/sick")
	m := s.awaitHealth(node, lifecycle.Failing)
	s.check(mentions(m.Problem, "fails with status 3", "the service is sick"))
	s.await(lifecycle.Ready, node.MAC)
	s.check(mentions(s.server.CLI("wait", node.MAC, "--for", "ready", "--healthy", "--timeout", "1s").Stderr, "the service is sick"))
	s.check(mentions(s.server.CLI("status").Stderr, "1 failing"))
	node.Must("rm /var/sick")
	s.awaitHealth(node, lifecycle.Up)

	node.Must("systemctl stop pilotlight-agent")
	if m := s.machine(node.MAC); m.Health != lifecycle.Unknown || m.Problem != "" {
		t.Errorf("with its agent stopped, it is %+v", m)
	}
	node.Must("systemctl start pilotlight-agent")
	s.awaitHealth(node, lifecycle.Up)
	node.Must("systemctl restart pilotlight-agent")
	node.Reboot()
	s.awaitHealthy(node)
	if n := s.events(node.MAC, "stopped"); n != 1 {
		t.Errorf("a restart or a reboot was taken for a stop: there are %d", n)
	}
}

func TestAMachineThatIsOffHoldsARolloutAndGoesSilent(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(3, keptCluster))
	nodes := s.bringUp(3)
	s.changeKey(nodes[0], "the-second-key", reload)
	nodes[2].PowerOff()
	rollout := s.startRollout()
	s.awaitRollout("waits to take node1", "node3 ("+nodes[2].MAC+") has yet to report")
	heard := s.machine(nodes[2].MAC).LastSeen
	s.check(mentions(s.awaitHealth(nodes[2], lifecycle.Silent).Problem, "pilotlight forget"))
	s.awaitRollout("is silent, and max-unavailable is 1")
	s.expectTotal("reload", 0, nodes...)
	s.eventually("an event", func() error {
		for _, e := range ask[[]lifecycle.Event](s, "events", nodes[2].MAC) {
			if e.Health == lifecycle.Silent {
				t.Logf("the event came %s after its last report", e.Time.Sub(heard))
				return nil
			}
		}
		return fmt.Errorf("none says that %s is silent", nodes[2].Name)
	})

	t.Log("after a restart of the server, it is still silent, and no other is")
	s.server.Kill()
	s.server.Start()
	if silent := ask[[]lifecycle.MachineStatus](s, "machines", "--health", "silent"); len(silent) != 1 || string(silent[0].MAC) != nodes[2].MAC {
		t.Fatalf("the silent machines are %+v", silent)
	}
	nodes[2].PowerOn()
	s.check(rollout.Wait().Err())
	s.expectKey("the-second-key", nodes...)
	s.expectOneAtATime(3)
	if n := s.events(nodes[0].MAC, "problem") + s.events(nodes[1].MAC, "problem"); n != 0 {
		t.Errorf("the healthy machines have had %d problems", n)
	}
}
