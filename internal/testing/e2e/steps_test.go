//go:build linux && e2e

package e2e

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

func TestReportsGoOnDuringLongSteps(t *testing.T) {
	t.Parallel()
	// A second copy of the script could not get the lock. What it leaves running must stay.
	const script = `script: "flock -n /var/script.lock bash -c 'note script; pause laid' || note twice; pause ever &"`
	s := newSite(t, members(1, "{members: 1, command: note run, ready: pause probed}"),
		files{"bundles/pki.yaml": pki(secret, script)})
	node := s.boot(1)
	awaitReport := func(doing string) {
		t.Helper()
		last := s.machine(node.MAC).LastSeen
		s.awaitStatus(node.MAC, "to report that it is "+doing, func(m lifecycle.MachineStatus) bool {
			return m.LastSeen.After(last) && m.Problem == "" && mentions(m.Waiting, "it is "+doing) == nil
		})
	}
	const inScript = `running the script of bundle "pki"`
	s.awaitNote("script", node)
	awaitReport(inScript)

	node.Must("systemctl restart pilotlight-agent.service")
	awaitReport(inScript)
	s.expectTotal("script", 1, node)

	node.Crash()
	node.PowerOn()
	node.Until("[ $(wc -l </var/notes/script) = 2 ]")
	node.Must("systemctl kill --signal KILL --kill-who main pilotlight-step@layout.service")
	node.Until("[ $(wc -l </var/notes/script) = 3 ]")
	s.expectStage(lifecycle.Enrolled, node.MAC)

	node.Must("touch /var/laid")
	s.await(lifecycle.Bootstrapped, node.MAC)
	awaitReport("running the ready probe")
	node.Must("touch /var/probed")
	s.await(lifecycle.Ready, node.MAC)
	node.Must("grep -qa 'pause.eve[r]' /proc/[0-9]*/cmdline")
	for note, want := range map[string]int{"script": 3, "twice": 0, "run": 1} {
		s.expectTally(note, []*lab.Node{node}, want)
	}
}
