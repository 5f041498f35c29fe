//go:build linux && e2e

package e2e

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

func TestGate(t *testing.T) {
	t.Parallel()
	run := sample(t, "once, a unit", "each, a command")
	for name, c := range map[string]struct {
		bootstrap, unit string
		runs            int
	}{
		"once, a unit":    {"runs: once, unit: bootstrap.service", "bootstrap.service", 1},
		"each, a unit":    {"runs: each, unit: bootstrap.service", "bootstrap.service", 2},
		"once, a command": {"runs: once, command: note run", "pilotlight-bootstrap.service", 1},
		"each, a command": {"runs: each, command: note run", "pilotlight-bootstrap.service", 2},
	} {
		run(name, func(t *testing.T) {
			definitions := []files{members(2, "{members: 2, "+c.bootstrap+"}")}
			if c.unit == "bootstrap.service" {
				definitions = append(definitions, withUnit(c.unit, "Type=oneshot", "ExecStart=note run"))
			}
			s := newSite(t, definitions...)
			first := s.boot(1)
			s.await(lifecycle.Confirmed, first.MAC)
			s.expectRefusal(first.Machine, c.unit)
			s.expectTimeOut(first.MAC, lifecycle.Ready, "confirmed", mac(2))
			s.expectTotal("run", 0, first)

			second := s.boot(2)
			s.await(lifecycle.Ready, first.MAC, second.MAC)
			s.expectTotal("run", c.runs, first, second)

			for _, node := range []*lab.Node{first, second} {
				node.Reboot()
				s.expectRefusal(node.Machine, c.unit)
			}
			s.expectTotal("run", c.runs, first, second)
		})
	}
}

func (s *site) expectRefusal(m *lab.Machine, unit string) {
	s.t.Helper()
	if result := m.Exec("systemctl start " + unit); mentions(result.Stderr, "Assertion failed") != nil {
		s.t.Fatalf("on %s, %s did not refuse to start: %s", m.Name, unit, result)
	}
}

// A unit's end is seen in a different way for each of these.
func TestBootstrapUnitKinds(t *testing.T) {
	t.Parallel()
	run := sample(t, "oneshot that remains", "simple")
	const script = "ExecStart=bash -c 'note run; test -e /var/mended'"
	for name, service := range map[string][]string{
		"oneshot that remains": {"Type=oneshot", "RemainAfterExit=yes", script},
		"simple":               {script},
		"simple that remains":  {"RemainAfterExit=yes", script},
		"that restarts itself": {"Type=oneshot", "Restart=on-failure", script},
		"sandboxed":            {"Type=oneshot", "User=etcd", "ProtectSystem=strict", "ReadWritePaths=/var/notes", script},
	} {
		run(name, func(t *testing.T) {
			s := newSite(t, members(1, "{members: 1, unit: bootstrap.service}"), withUnit("bootstrap.service", service...))
			node := s.boot(1)
			s.awaitProblem(node.MAC, "bootstrap.service, failed")
			s.expectStage(lifecycle.Confirmed, node.MAC)
			node.Must("touch /var/mended")
			s.await(lifecycle.Ready, node.MAC)
			if runs := tally("run", node); runs < 2 {
				t.Errorf("it ran %d times, want a failure and then a success", runs)
			}
		})
	}
}

func TestBootstrapCutShortIsNoSuccess(t *testing.T) {
	t.Parallel()
	run := sample(t, "a simple unit is stopped")
	for name, c := range map[string]struct{ kind, cut string }{
		"a oneshot is stopped":                  {"Type=oneshot", "stop"},
		"a simple unit is stopped":              {"Type=simple", "stop"},
		"a simple unit that remains is stopped": {"RemainAfterExit=yes", "stop"},
		"a simple unit that remains is killed":  {"RemainAfterExit=yes", "kill --signal HUP --kill-who main"},
	} {
		run(name, func(t *testing.T) {
			s := newSite(t, members(1, "{members: 1, unit: bootstrap.service}"),
				withUnit("bootstrap.service", c.kind, `ExecStart=bash -c 'trap "exit 0" TERM; note run; pause go; note done'`))
			node := s.boot(1)
			s.awaitNote("run", node)
			node.Must("systemctl " + c.cut + " bootstrap.service")
			s.awaitStatus(node.MAC, "to run it again", func(m lifecycle.MachineStatus) bool {
				return tally("run", node) == 2 || m.Stage != lifecycle.Confirmed
			})
			s.expectStage(lifecycle.Confirmed, node.MAC)
			node.Must("touch /var/go")
			s.await(lifecycle.Ready, node.MAC)
			s.expectTotal("done", 1, node)
		})
	}
}

// Such a unit leaves a mark when it is done, and is skipped while the mark is there.
func TestBootstrapUnitWithCondition(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(1, "{members: 1, unit: bootstrap.service}"),
		files{"bundles/pki.yaml": pki(secret, "script: touch /var/done")},
		withUnit("bootstrap.service", "Type=oneshot", "ExecStart=bash -c 'touch /var/done; note run; pause ever'",
			"[Unit]", "ConditionPathExists=!/var/done"))
	node := s.boot(1)
	s.awaitProblem(node.MAC, "was skipped")
	node.Must("rm /var/done")
	s.awaitNote("run", node)
	node.Crash()
	node.PowerOn()
	s.await(lifecycle.Ready, node.MAC)
	s.expectTotal("run", 1, node)
}

func TestRepairUntilBootstrapped(t *testing.T) {
	t.Parallel()
	bundle := func(key string) string {
		return pki(key, "- {path: /etc/cluster/missing, content: a}", "- {path: /etc/cluster/damaged, content: b}",
			"- {path: /etc/cluster/opened, content: c, mode: '0600'}", "script: note script")
	}
	const (
		harm = "cd /etc/cluster && rm missing && printf X >damaged && chmod 666 opened && chown etcd opened"
		show = "cd /etc/cluster && cat key missing damaged 2>/dev/null; stat -c ' %a %U' opened"
	)
	s := newSite(t, members(2, "{members: 2, command: note run}"), files{"bundles/pki.yaml": bundle("first")})
	first := s.boot(1)
	s.await(lifecycle.Confirmed, first.MAC)
	first.Until(`[ -z "$(ls /var/lib/pilotlight/staged)" ]`) // so a repair has to fetch

	first.Must(harm)
	first.Until(`[ "$(` + show + `)" = "firstab 600 root" ]`)
	s.server.WriteData("bundles/pki.yaml", bundle("second"))
	first.Until(`[ "$(` + show + `)" = "secondab 600 root" ]`)

	nodes := []*lab.Node{first, s.boot(2)}
	s.await(lifecycle.Ready, mac(1), mac(2))
	scripts := tally("script", nodes...)
	s.server.WriteData("bundles/pki.yaml", bundle("third"))
	for _, node := range nodes {
		s.awaitStatus(node.MAC, "to be shown as behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
		node.Must(harm)
	}
	first.Reboot()
	first.Until("systemctl is-active pilotlight-assets.target")
	s.awaitRound(nodes[0].Machine, nodes[1].Machine)
	for _, node := range nodes {
		s.expect(node.Machine, show, "secondX 666 etcd")
	}
	s.expectStage(lifecycle.Ready, mac(1), mac(2))
	s.expectTotal("script", scripts, nodes...)
}

// startPausedRun boots two members, and returns once one of them has paused in the middle of the bootstrap.
func startPausedRun(t *testing.T) (s *site, holder, other *lab.Node) {
	t.Helper()
	s = newSite(t, members(2, "{members: 2, command: note run; pause go; note done}"))
	holder, other = s.boot(1), s.boot(2)
	if s.awaitNote("run", holder, other) == other {
		holder, other = other, holder
	}
	return s, holder, other
}

func TestGrantStaysWithItsHolder(t *testing.T) {
	t.Parallel()
	s, holder, other := startPausedRun(t)
	holder.Crash()
	s.server.Kill()
	s.server.Start()
	s.awaitRound(other.Machine)

	holder.PowerOn()
	holder.Must("touch /var/go")
	s.await(lifecycle.Ready, holder.MAC, other.MAC)
	s.expectTally("run", []*lab.Node{holder, other}, 2, 0)
}

func TestReleaseMovesTheGrant(t *testing.T) {
	t.Parallel()
	s, holder, other := startPausedRun(t)
	s.server.MustCLI("bootstrap", "release", "main", "--yes")
	s.awaitNote("run", other)
	if state := holder.Exec("systemctl is-active pilotlight-bootstrap.service").Stdout; state != "failed\n" && state != "inactive\n" {
		t.Fatalf("another member has started while the former holder's run is %s", state)
	}
	other.Must("touch /var/go")
	s.await(lifecycle.Ready, holder.MAC, other.MAC)
	s.expectTally("done", []*lab.Node{holder, other}, 0, 1)
}

func TestOnlyResetRunsItAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, "{members: 2, command: note run}"))
	first, second := s.boot(1), s.boot(2)
	s.await(lifecycle.Ready, first.MAC, second.MAC)

	s.server.Stop()
	s.server.WriteData("bootstraps/main.yaml", "{members: 2, command: note edited $(cat "+secretPath+")}")
	s.server.Start()
	second.Wipe()
	s.server.MustCLI("reprovision", second.MAC, "--yes")
	second.PowerOn()
	s.await(lifecycle.Ready, second.MAC)
	s.expectTotal("edited", 0, first, second)

	first.Must("rm " + secretPath)
	second.Must("rm " + secretPath)
	s.server.MustCLI("bootstrap", "reset", "main", "--yes")
	runner := s.awaitNote("edited", first, second)
	s.await(lifecycle.Ready, first.MAC, second.MAC)
	s.expect(runner.Machine, "cat /var/notes/edited", secret)
	s.expectTotal("edited", 1, first, second)
}
