//go:build linux && e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// These tests cover the five failures that Pilotlight exists to prevent.

type definition struct{ path, content string }

// plan returns a cluster's definitions in the order in which Terraform would make them. Each
// member's bootstrap notes the certificates that it finds.
func plan(generation string) []definition {
	all := base()
	steps := []definition{
		{"ignition/node.yaml", all["ignition/node.yaml"]},
		{"bundles/pki.yaml", pki("authority-" + generation)},
		{"profiles/node.yaml", all["profiles/node.yaml"]},
		{"bootstraps/main.yaml", "{members: 2, runs: each, command: note run $(cat " + secretPath + " /etc/cluster/peer)}"},
	}
	for n := 1; n <= 2; n++ {
		steps = append(steps,
			definition{fmt.Sprintf("bundles/peer%d.yaml", n), fmt.Sprintf("files: [{path: /etc/cluster/peer, content: +peer%d-%s}]", n, generation)},
			definition{groupPath(n), group(n, "bootstrap: main", fmt.Sprintf("bundles: [peer%d]", n))})
	}
	return steps
}

func (s *site) apply(steps []definition) {
	s.t.Helper()
	dir := s.t.TempDir()
	for _, step := range steps {
		path := filepath.Join(dir, step.path)
		s.check(os.MkdirAll(filepath.Dir(path), 0o755))
		s.check(os.WriteFile(path, []byte(step.content), 0o644))
	}
	s.server.MustCLI("apply", dir)
}

func TestCancelledApply(t *testing.T) {
	t.Parallel()
	run := sample(t, "after 4, same", "after 6, regenerated")
	for done := range len(plan("")) {
		for _, certificates := range []string{"same", "regenerated"} {
			run(fmt.Sprintf("after %d, %s", done, certificates), func(t *testing.T) {
				s := startSite(t, lab.ServerConfig{})
				generation, firstIsDefined := rand.Text(), false
				if steps := plan(generation)[:done]; done > 0 {
					s.apply(steps)
					for _, step := range steps {
						firstIsDefined = firstIsDefined || step.path == groupPath(1)
					}
				}
				nodes := []*lab.Node{s.boot(1), s.boot(2)}
				if firstIsDefined {
					s.await(lifecycle.Confirmed, mac(1))
					s.expectTimeOut(mac(1), lifecycle.Bootstrapped, "1 of 2")
				} else {
					s.awaitDiscovery(mac(1))
				}
				s.awaitDiscovery(mac(2))
				s.expectTotal("run", 0, nodes...)

				if certificates == "regenerated" {
					generation = rand.Text()
				}
				s.apply(plan(generation))
				s.await(lifecycle.Ready, mac(1), mac(2))
				for i, node := range nodes {
					s.expect(node.Machine, "cat /var/notes/run", fmt.Sprintf("authority-%s+peer%d-%[1]s", generation, i+1))
				}
			})
		}
	}
}

func TestLostHandover(t *testing.T) {
	t.Parallel()
	run := sample(t, "a command stops our units", "a simple unit reboots", "the server is down and the node crashes")
	const (
		stop   = "systemctl stop pilotlight-agent.service pilotlight-assets.target pilotlight-assets.service; note run"
		reboot = "note run; systemctl reboot"
		// The script is still going when the shutdown is under way.
		slowReboot = reboot + "; while systemctl --quiet is-active pilotlight-agent.service; do sleep 0.1; done"
	)
	for name, c := range map[string]struct {
		kind, script string
		boots        int
	}{
		"a command stops our units":                 {"", stop, 1},
		"a oneshot stops our units":                 {"Type=oneshot", stop, 1},
		"a simple unit stops them all":              {"Type=simple", "systemctl stop pilotlight-*; note run", 1},
		"a simple unit that remains stops our unit": {"RemainAfterExit=yes", stop, 1},
		"a command reboots":                         {"", reboot, 2},
		"a oneshot reboots":                         {"Type=oneshot", slowReboot, 2},
		"a simple unit reboots":                     {"Type=simple", slowReboot, 2},
		"a simple unit that remains reboots":        {"RemainAfterExit=yes", slowReboot, 2},
	} {
		run(name, func(t *testing.T) {
			definitions := []files{members(1, fmt.Sprintf("{members: 1, command: %q}", c.script))}
			if c.kind != "" {
				definitions = []files{members(1, "{members: 1, unit: bootstrap.service}"),
					withUnit("bootstrap.service", c.kind, "ExecStart=bash -e -c '"+c.script+"'")}
			}
			s := newSite(t, definitions...)
			node := s.boot(1)
			s.await(lifecycle.Ready, node.MAC)
			node.WaitBoots(c.boots)
			s.expectTotal("run", 1, node)
		})
	}

	for _, then := range []string{"stays up", "crashes"} {
		run("the server is down and the node "+then, func(t *testing.T) {
			s, holder, other := startPausedRun(t)
			s.server.Kill()
			holder.Must("touch /var/go")
			holder.Until("systemctl is-active pilotlight-bootstrap.service")
			if then == "crashes" {
				holder.Crash()
				holder.PowerOn()
			}
			s.server.Start()
			s.await(lifecycle.Ready, holder.MAC, other.MAC)
			s.expectTally("run", []*lab.Node{holder, other}, 1, 0)
		})
	}
}

func TestWaitingOnEveryone(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(3, "{members: 3, runs: each, command: note run, ready: note probe}"),
		files{"bundles/pki.yaml": pki(secret, "script: note script")})
	others, changed := []*lab.Node{s.boot(1), s.boot(2)}, s.boot(3)
	s.await(lifecycle.Ready, mac(1), mac(2), mac(3))
	activity := func() [3]int {
		return [3]int{tally("script", others...), tally("run", others...), tally("probe", others...)}
	}
	before := activity()

	// With their cables out, a wait on them can only be reading the server's record.
	expectOthersReady := func() {
		t.Helper()
		for _, node := range others {
			node.Host.Unplug()
			s.check(s.startWait(node.MAC, lifecycle.Ready, 30*time.Second).Wait().Err())
			node.Host.Plug()
		}
	}
	for _, node := range others {
		node.Must("chown root " + secretPath) // as months of use might
	}

	t.Log("adding a machine")
	s.server.WriteData(groupPath(4), group(4, "bootstrap: main"))
	s.eventually("the group to load", func() error { return mentions(s.server.MustCLI("machines"), mac(4)) })
	expectOthersReady()
	added := s.boot(4)
	s.await(lifecycle.Ready, added.MAC)

	t.Log("reprovisioning one")
	s.server.MustCLI("reprovision", changed.MAC, "--yes")
	expectOthersReady()
	changed.Must("systemctl restart pilotlight-agent.service") // its old system is still up, and reports
	changed.Until("journalctl -u pilotlight-agent.service | grep 'not enrolled'")
	s.expectTimeOut(changed.MAC, lifecycle.Ready, "expected")
	wait := s.startWait(changed.MAC, lifecycle.Ready, patience)
	changed.Wipe()
	changed.PowerOn()
	s.check(wait.Wait().Err())
	s.expectTally("run", []*lab.Node{changed, added}, 1, 1)

	t.Log("removing one")
	added.PowerOff()
	s.check(os.Remove(filepath.Join(s.server.DataPath, groupPath(4))))
	s.awaitStatus(added.MAC, "to lose its group", func(m lifecycle.MachineStatus) bool { return m.Profile == "" })
	expectOthersReady()

	s.awaitRound(others[0].Machine, others[1].Machine)
	if after := activity(); after != before {
		t.Errorf("the others' scripts, bootstraps and probes have run %v times, and had run %v", after, before)
	}
	for _, node := range others {
		s.expect(node.Machine, "stat -c %U "+secretPath, "root")
	}
}

func TestNamelessTimeOut(t *testing.T) {
	t.Parallel()
	run := sample(t, "a full disk", "a failing script", "a failing unit", "a missing kernel")
	const (
		// It prints the secret too, which must not reach the server's records.
		failing = "test -e /var/mended || { cat " + secretPath + "; echo; echo the last words; exit 7; }"
		small   = "/srv/small"
	)
	large := files{
		"bundles/src/large": strings.Repeat("0123456789abcdef", 3<<16),
		"bundles/pki.yaml":  pki(secret, "- {path: "+small+"/large, source: src/large}"),
	}
	shell := func(command string) func(*site, *lab.Node) {
		return func(_ *site, node *lab.Node) { node.Must(command) }
	}
	grow := func(path string) func(*site, *lab.Node) {
		return func(_ *site, node *lab.Node) { node.Resize(path, 16<<20) }
	}
	for name, c := range map[string]struct {
		definitions []files
		disks       map[string]int64
		harm, mend  func(*site, *lab.Node)
		stage       lifecycle.Stage
		words       []string
	}{
		"an unknown owner": {
			definitions: []files{{"bundles/pki.yaml": pki(secret, "- {path: /etc/cluster/theirs, content: x, owner: stranger}")}},
			mend:        shell("useradd stranger"),
			stage:       lifecycle.Enrolled, words: []string{"/etc/cluster/theirs", "stranger"},
		},
		"a full disk": {
			definitions: []files{large}, disks: map[string]int64{small: 1 << 20}, mend: grow(small),
			stage: lifecycle.Enrolled, words: []string{small + "/large", "No space left"},
		},
		"a full disk under our own files": {
			definitions: []files{large}, disks: map[string]int64{assets.NodeDir: 1 << 20}, mend: grow(assets.NodeDir),
			stage: lifecycle.Enrolled, words: []string{small + "/large", "has room"},
		},
		"a missing asset": {
			definitions: []files{large},
			harm: func(s *site, _ *lab.Node) {
				s.check(os.Remove(filepath.Join(s.server.DataPath, "bundles/src/large")))
			},
			mend:  func(s *site, _ *lab.Node) { s.server.WriteData("bundles/src/large", large["bundles/src/large"]) },
			stage: lifecycle.Enrolled, words: []string{"cannot fetch " + small + "/large"},
		},
		"a failing script": {
			definitions: []files{{"bundles/pki.yaml": pki(secret, fmt.Sprintf("script: %q", failing))}},
			mend:        shell("touch /var/mended"),
			stage:       lifecycle.Enrolled, words: []string{`bundle "pki"`, "status 7", "the last words"},
		},
		"a failing unit": {
			definitions: []files{
				{"bootstraps/main.yaml": "{members: 1, unit: bootstrap.service}"},
				withUnit("bootstrap.service", "Type=oneshot", "ExecStart=bash -c '"+failing+"'"),
			},
			mend:  shell("touch /var/mended"),
			stage: lifecycle.Confirmed, words: []string{"bootstrap.service", "status 7", "the last words"},
		},
		"a missing unit": {
			definitions: []files{{"bootstraps/main.yaml": "{members: 1, unit: bootstrap.service}"}},
			mend:        shell(`printf '[Service]\nExecStart=true\n' >/etc/systemd/system/bootstrap.service`),
			stage:       lifecycle.Confirmed, words: []string{"bootstrap.service not found"},
		},
		"a failing probe": {
			definitions: []files{{"bootstraps/main.yaml": fmt.Sprintf("{members: 1, command: note run, ready: %q}", failing)}},
			mend:        shell("touch /var/mended"),
			stage:       lifecycle.Bootstrapped, words: []string{"probe", "status 7", "the last words"},
		},
	} {
		run(name, func(t *testing.T) {
			s := newSite(t, append(c.definitions, files{groupPath(1): group(1, "bootstrap: main")})...)
			node := s.NewNode(lab.NodeConfig{MAC: mac(1), SmallDisks: c.disks})
			if c.harm != nil {
				c.harm(s, node)
			}
			node.PowerOn()
			s.awaitProblem(node.MAC, c.words...)
			s.expectTimeOut(node.MAC, lifecycle.Ready, append(c.words, string(c.stage))...)
			s.expectUnseen(secret)

			c.mend(s, node)
			s.await(lifecycle.Ready, node.MAC)
			if problem := s.machine(node.MAC).Problem; problem != "" {
				t.Errorf("the problem has outlived its cause: %s", problem)
			}
		})
	}

	run("a missing kernel", func(t *testing.T) {
		s := newSite(t, files{groupPath(1): group(1)})
		s.check(os.Remove(filepath.Join(s.server.AssetsPath, "vmlinuz")))
		s.check(s.AddHost(lab.HostConfig{}).Run("curl", "--silent", lab.BootURL+"/ipxe?mac="+mac(1)).Err())
		s.awaitProblem(mac(1), "/assets/vmlinuz")
		s.expectTimeOut(mac(1), lifecycle.Ready, "booting", "/assets/vmlinuz")
	})
}

func TestDoneButNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, "{members: 2, command: note run, ready: test -e /var/serving}"), files{
		"bootstraps/join.yaml": "{members: 1, runs: each, after: [main], command: note join}",
		groupPath(3):           group(3, "bootstrap: join"),
	})
	first, second, worker := s.boot(1), s.boot(2), s.boot(3)
	s.await(lifecycle.Bootstrapped, first.MAC, second.MAC)
	s.await(lifecycle.Confirmed, worker.MAC)
	s.expectTimeOut(first.MAC, lifecycle.Ready, "bootstrapped", "probe")

	first.Must("touch /var/serving")
	s.await(lifecycle.Ready, first.MAC)
	s.awaitRound(worker.Machine)
	s.expectStage(lifecycle.Bootstrapped, second.MAC)
	s.expectTimeOut(worker.MAC, lifecycle.Bootstrapped, `after bootstrap "main"`, second.MAC)
	s.expectTotal("join", 0, worker)

	second.Must("touch /var/serving")
	s.await(lifecycle.Ready, second.MAC, worker.MAC)
	s.expectTotal("join", 1, worker)
	s.expectTotal("run", 1, first, second)
}
