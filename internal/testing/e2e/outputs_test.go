//go:build linux && e2e

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

func TestLogsFollowABootstrap(t *testing.T) {
	t.Parallel()
	// The key is printed long before it is an output. The password does not look like one.
	s := newSite(t, files{"bundles/pki.yaml": pki(secret, "script: echo from the layout")}, members(1, `
members: 1
command: |
  echo first step
  cat `+secretPath+`; echo
  key=$(head -c 16 /dev/urandom | sha256sum | cut -c -32)
  echo "the key is $key"
  tr a-z b-za <<<"bnqqdbs gnqrd" | tee /etc/password
  printf 'a terminal would obey \e[2J this\n%03000d\n' 1
  echo waiting
  pause go
  seq -f 'line %g' 300
  echo "$key" >/etc/key
outputs:
  key: {command: 'cat /etc/key; cat /etc/key >&2; printf "no line break" >&2'}
  password: {path: /etc/password}
`))
	follow := s.server.StartCLI("logs", "node1", "--follow")
	shows := func(words ...string) {
		t.Helper()
		s.eventually("the log", func() error { return mentions(follow.Stdout(), words...) })
	}
	node := s.boot(1)
	shows("from the layout", "== the bootstrap begins", "first step", "the key is [may be a secret]", "(a line of 3000 bytes)", "waiting")
	s.expectStage(lifecycle.Confirmed, node.MAC)
	s.server.Kill()
	s.server.Start()
	node.Must("touch /var/go")
	shows("line 300\n", "== it has succeeded", "no line break", "== the outputs step has succeeded")
	s.await(lifecycle.Ready, node.MAC)
	for _, once := range []string{"first step\n", "line 1\n", "line 299\n"} {
		if n := strings.Count(follow.Stdout(), once); n != 1 {
			t.Errorf("%q was printed %d times", once, n)
		}
	}

	t.Log("the log outlives a power cut and the server")
	node.Crash()
	s.server.Stop()
	s.server.Start()
	node.PowerOn()
	s.eventually("the log to come again", func() error { return mentions(s.server.MustCLI("logs", "node1"), "first step", "line 300") })
	s.check(mentions(s.server.MustCLI("bootstrap", "output", "main", "password"), "correct horse"))
	for _, text := range []string{secret, "correct horse", "\x1b", s.server.MustCLI("bootstrap", "output", "main", "key")} {
		s.expectUnseen(text)
		if strings.Contains(follow.Stdout()+s.server.MustCLI("logs", "node1"), text) {
			t.Errorf("%q is in the log:\n%s", text, follow.Stdout())
		}
	}
}

func TestOutputsThatFailAreTriedAgain(t *testing.T) {
	t.Parallel()
	const bootstrap = "{members: 1, command: note run, outputs: {file: {path: /etc/made}, good: {command: echo good}}}"
	s := newSite(t, members(1, bootstrap))
	node := s.boot(1)
	s.awaitProblem(node.MAC, `cannot read /etc/made for the output "file"`)
	node.Must("touch /etc/made")
	s.awaitProblem(node.MAC, `the output "file" is empty`)
	node.Must("head -c 1048577 /dev/urandom >/etc/large && mv /etc/large /etc/made")
	s.awaitProblem(node.MAC, "over the limit of 1 MiB")
	if b := s.bootstrap("main"); b.State != lifecycle.GateRunning || b.Outputs[1].State != lifecycle.OutputStored {
		t.Errorf("the bootstrap is %+v", b)
	}
	node.Must("truncate --size 1048576 /etc/made")
	node.Crash()
	node.PowerOn()
	s.await(lifecycle.Ready, node.MAC)
	s.expectTotal("run", 1, node)
	made, err := node.ReadFile("/etc/made")
	if got := s.server.CLI("bootstrap", "output", "main", "file").Stdout; err != nil || got != string(made) {
		t.Errorf("the output has %d bytes, which are not the file's: %v", len(got), err)
	}

	t.Log("a command that fails on a ready member is its problem, and shows nothing of what it printed")
	s.server.WriteData("bootstraps/main.yaml", strings.Replace(bootstrap, "echo good", `"tr a-z b-za <<<'nodm rdrzld' | tee /dev/stderr; test -e /var/go"`, 1))
	s.eventually("the edit", func() error { return mentions(s.server.MustCLI("bootstrap", "status", "main"), "stale") })
	read := s.server.StartCLI("bootstrap", "output", "main", "good")
	s.awaitProblem(node.MAC, `the command for the output "good" failed with status 1`)
	s.expectUnseen("open sesame")
	node.Must("touch /var/go")
	s.check(mentions(read.Wait().Stdout, "open sesame"))
	s.awaitStatus(node.MAC, "to have no problem", func(m lifecycle.MachineStatus) bool { return m.Problem == "" })
}

func TestMembersJoinByTurns(t *testing.T) {
	t.Parallel()
	key := rand.Text()
	s := newSite(t, members(3, fmt.Sprintf(`
members: 1
unit: init.service
join: |
  note began
  pause go
  test ! -e /var/broken
  note join "$(ls "$PILOTLIGHT_OUTPUTS") $(<"$PILOTLIGHT_OUTPUTS/key")"
outputs: {key: {command: echo %s}}
`, key)), withUnit("init.service", "Type=oneshot", "ExecStart=/usr/local/bin/note run"))
	first := s.boot(1)
	s.await(lifecycle.Ready, first.MAC)
	others := []*lab.Node{s.boot(2), s.boot(3)}
	broken, sound := s.awaitNote("began", others...), others[0]
	if sound == broken {
		sound = others[1]
	}
	s.awaitStatus(sound.MAC, "to wait for its turn", func(m lifecycle.MachineStatus) bool { return strings.Contains(m.Waiting, "is joining now") })
	s.expectTotal("began", 1, others...)

	broken.Must("touch /var/broken /var/go")
	sound.Must("touch /var/go")
	s.await(lifecycle.Ready, sound.MAC)
	s.expect(sound.Machine, "cat /var/notes/join; test ! -e /run/pilotlight/outputs", "key "+key)
	s.awaitProblem(broken.MAC, "its join failed")
	s.check(mentions(s.bootstrap("main").Problem, "its join is failing"))
	broken.Must("rm /var/broken")
	s.await(lifecycle.Ready, broken.MAC)

	t.Log("the machine that initialised the cluster joins it, once it is reprovisioned")
	s.expectTotal("run", 1, first, broken, sound)
	s.server.MustCLI("reprovision", first.MAC, "--yes")
	first.Wipe()
	first.PowerOn()
	first.Must("touch /var/go")
	s.await(lifecycle.Ready, first.MAC)
	s.expectTotal("run", 0, first, broken, sound)
	s.expectTally("join", []*lab.Node{first, broken, sound}, 1, 1, 1)
}
