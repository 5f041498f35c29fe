//go:build linux

package ignition

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// rolling is a node that has begun a turn, and has yet to fetch. Its probe fails while its certificate is
// "broken". Its service is the file "served", which on_change copies from the certificate.
func rolling(t *testing.T, certificate string) *scriptNode {
	n := newScriptNode(t)
	n.script = "rollout.sh"
	at := "cd '" + n.path("disk") + "'\n"
	n.write("disk/foreign", "the system's")
	before := n.stage(assets.Bundle{
		Directories: []assets.Directory{{Path: n.path("disk/private"), Attributes: ownAttributes("0750")}},
		Files: []assets.File{
			n.file("certificate", "old", "0644"), n.file("opened", "same", "0644"), n.file("dropped", "old", "0644"),
			n.file("edited", "same", "0644"), n.file("grows", "a file", "0644"),
		},
		Script: at + "echo 1 $(<certificate) >derived",
	})
	n.check(exec.Command("env", append(n.command().Env, "bash", n.path("home/bin/layout.sh"))...).Run())
	n.write("disk/edited", "the user's")
	n.write("served", "old")

	after := n.manifestOf(assets.Bundle{
		Directories: []assets.Directory{{Path: n.path("disk/private"), Attributes: ownAttributes("0700")}},
		Files: []assets.File{
			n.file("certificate", certificate, "0640"), n.file("opened", "same", "0600"), n.file("edited", "same", "0644"),
			n.file("foreign", "ours", "0644"), n.file("grows/deep/"+awkwardName, "\x00\xff", "0400"),
		},
		Script:   at + "echo 2 $(<certificate) >derived",
		OnChange: at + "cat certificate >../served",
	})
	update := after.Update(after.ChangesSince(before.Inventories(), nil))
	blobs := map[string][]byte{after.Revision(): after.Text()}
	for line := range strings.Lines(smallText(update.List) + "-\t-\t-\t-\t-\t" + update.List.Digest + "\t-\n") {
		if blob := update.Blob(strings.Split(line, "\t")[5]); blob != nil {
			blobs[blob.Digest] = []byte(smallText(blob))
		}
	}
	for digest, data := range blobs {
		n.write("server/"+digest, string(data))
	}
	probe := base64.StdEncoding.EncodeToString([]byte(at + "[[ $(<../served) != broken ]] || { echo bad certificate; exit 7; }"))
	n.write("home/state/rollout/request", fmt.Sprintf("update\t%s\nrevision\t%s\nprobes\t%s\nprobe_seconds\t0\n",
		update.List.Digest, after.Revision(), probe))
	n.write("home/state/rollout/phase", "fetch 0\n")
	n.write("run/step.log", "")
	n.tool("curl", `until [[ $1 == --output ]]; do shift; done; url=${*: -1}
if cp "server/${url##*/}" "$2" 2>/dev/null; then printf 200; else printf 404; exit 22; fi`)
	n.tool("systemctl", "echo running")
	n.prelude = "sync() { :; }; sleep() { :; }\n" // only a VM can show a missing sync
	return n
}

func smallText(b *assets.Blob) string {
	data, _ := b.Small()
	return string(data)
}

func (n *scriptNode) finishTurn(outcome string) {
	n.t.Helper()
	n.write("prelude", n.prelude)
	cmd := n.command()
	cmd.Env = append(cmd.Env, "BASH_ENV="+n.path("prelude"))
	if out, err := cmd.CombinedOutput(); err != nil || n.read("home/state/rollout/phase") != outcome+" 0\n" {
		n.t.Fatalf("the turn ended as %q (%v), want %s:\n%s%s",
			n.read("home/state/rollout/phase"), err, outcome, n.read("home/state/rollout/failure"), out)
	}
}

// own returns the node's files, its service, and what it says that it has laid out.
func (n *scriptNode) own() map[string]diskEntry {
	return n.tree("disk", "served", "home/manifest", "home/state/laid")
}

func rolled(n *scriptNode) map[string]diskEntry {
	revision := strings.Fields(n.read("home/state/rollout/request"))[3]
	return map[string]diskEntry{
		"disk": {fs.ModeDir | 0o700, ""}, "disk/private": {fs.ModeDir | 0o700, ""},
		"disk/certificate": {0o640, "new"}, "disk/opened": {0o600, "same"}, "disk/edited": {0o644, "the user's"},
		"disk/foreign": {0o644, "ours"}, "disk/derived": {0o644, "2 new\n"},
		"disk/grows": {fs.ModeDir | 0o755, ""}, "disk/grows/deep": {fs.ModeDir | 0o755, ""},
		"disk/grows/deep/" + awkwardName: {0o400, "\x00\xff"},
		"served":                         {0o600, "new"}, "home/state/laid": {0o600, revision + "\n"},
		"home/manifest": {0o600, n.read("server/" + revision)},
	}
}

// A power cut leaves only what is on the disk. So a turn is paused before each of its commands, and each state
// of the disk that is new is saved. The node then starts again from each of those, with an empty /run.
func TestATurnThatIsKilledAtEveryStepEndsAllOldOrAllNew(t *testing.T) {
	t.Parallel()
	for certificate, outcome := range map[string]string{"new": "done", "broken": "undone"} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			n := rolling(t, certificate)
			old, want := n.own(), rolled(n)
			if outcome == "undone" {
				want = old
			}
			shell := func(script string) { n.check(exec.Command("bash", "-ec", "cd \"$0\"; "+script, n.dir).Run()) }
			var last map[string]diskEntry
			states, steps := 0, 0
			n.check(n.layOutInSteps(func(step int) bool {
				if now := n.tree("disk", "served", "home/state", "home/manifest"); !maps.Equal(now, last) {
					shell(fmt.Sprintf("mkdir -p saved/%d; cp -a disk served home saved/%[1]d", states))
					last, states = now, states+1
				}
				steps = step
				return true
			}))
			t.Logf("%d commands leave %d states", steps, states)
			if states < 50 {
				t.Fatalf("only %d states were seen, so the script is not being stepped through", states)
			}
			for state := range states {
				shell(fmt.Sprintf("rm -rf disk served home run/*; cp -a saved/%d/* .; : >run/step.log", state))
				n.finishTurn(outcome)
				if got := n.own(); !maps.Equal(got, want) {
					t.Fatalf("from state %d, the node has\n%v\nwant\n%v", state, got, want)
				}
			}
		})
	}
}

func TestServicesWaitAtBootUntilTheFilesAreAllOldOrAllNew(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{"place", "restore"} {
		n := rolling(t, "broken")
		old := n.tree("disk")
		_ = n.layOutInSteps(func(int) bool { // it is killed
			changed := n.read("disk/opened") != "" && n.read("disk/certificate") == map[string]string{"place": "broken", "restore": "old"}[phase]
			return !changed || !strings.HasPrefix(n.read("home/state/rollout/phase"), phase)
		})
		if maps.Equal(n.tree("disk"), old) {
			t.Fatalf("it was not killed in the middle of %s", phase)
		}
		n.check(os.Remove(n.path("run/placed")))
		n.check(n.layOutInSteps(func(int) bool {
			_, err := os.Stat(n.path("run/placed"))
			if err == nil && n.read("disk/derived") != map[string]string{"place": "2 broken\n", "restore": "1 old\n"}[phase] {
				t.Errorf("in %s, the services were let go with %v", phase, n.tree("disk"))
			}
			if err == nil {
				phase = ""
				n.check(os.Remove(n.path("run/placed")))
				n.check(os.Symlink("nowhere/placed", n.path("run/placed"))) // so that it is looked at once
			}
			return true
		}))
		if phase != "" {
			t.Errorf("after %s, the services were never let go", phase)
		}
	}
}

func TestATurnThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	digest := assets.NewBlob([]byte("new")).Digest
	for name, c := range map[string]struct {
		prepare      func(*scriptNode)
		outcome, why string
	}{
		"the rollout was cancelled": {func(n *scriptNode) { n.check(os.Remove(n.path("server/" + digest))) },
			"untouched", "Pilotlight no longer gives it"},
		"no room for the old files": {func(n *scriptNode) { n.tool("cp", `[[ $1 != -aT ]] && real "$@"`) },
			"untouched", "cannot keep a copy of"},
		"no room for the new files": {func(n *scriptNode) { n.tool("cat", `[[ $2 != *`+digest+` ]] && real "$@"`) },
			"undone", "cannot write"},
		"on_change fails": {func(n *scriptNode) {
			n.tool("cat", `[[ $1 != certificate || $(<disk/$1) == old ]] && cd disk && real "$@"`)
		},
			"undone", `the on_change of bundle "test" failed with status 1`},
		"it keeps crashing": {func(n *scriptNode) {
			_ = n.layOutInSteps(func(int) bool { return n.read("served") != "new" }) // it is killed
			n.write("home/state/rollout/phase", "notify 3\n")
		}, "undone", "interrupted three times"},
		"the old files fail too": {func(n *scriptNode) {
			n.tool("cat", `if [[ $1 == certificate ]]; then printf broken; else real "$@"; fi`)
		},
			"unready", "its probe still failed after 0 seconds, with status 7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := rolling(t, "new")
			old := n.tree("disk", "home/manifest", "home/state/laid")
			c.prepare(n)
			n.finishTurn(c.outcome)
			if got := n.tree("disk", "home/manifest", "home/state/laid"); !maps.Equal(got, old) {
				t.Errorf("the node has\n%v\nwant\n%v", got, old)
			}
			if got := n.read("home/state/rollout/failure"); !strings.Contains(got, c.why) {
				t.Errorf("it says %q, want %q", got, c.why)
			}
		})
	}
}

func TestAnAgentIsReplacedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	n := rolling(t, "new")
	agent := Agent()
	archive, _ := agent.Small()
	n.write("server/"+agent.Digest, string(archive))
	n.write("home/state/rollout/request", n.read("home/state/rollout/request")+"agent\t"+agent.Digest+"\n")
	n.write("home/bin/stopped.sh", n.read("home/bin/stopped.sh")+"# the old one\n")
	n.check(os.Mkdir(n.path("units"), 0o755))
	n.check(n.layOutInSteps(func(int) bool {
		if _, err := os.Lstat(n.path("home/agent")); err == nil && (n.read("home/agent/version") != agent.Digest+"\n" ||
			n.read("home/agent/update.sh") != string(embedded("bin/update.sh"))) {
			t.Fatal("the link leads to a part of the new agent")
		}
		return true
	}))
	if got := n.read("units/" + agentUnit); got != string(embedded("units/"+agentUnit)) {
		t.Errorf("its unit is %q", got)
	}
	n.write("home/agent/stopped.sh", "echo the new one")
	n.script = "stopped.sh"
	if out, err := n.command().Output(); err != nil || string(out) != "the new one\n" {
		t.Errorf("the script that systemd starts printed %q (%v)", out, err)
	}
	n.write("home/fresh", "") // a new system has kept this /var
	if out, _ := n.command().Output(); len(out) > 0 {
		t.Errorf("a new system's script led to the earlier system's, which printed %q", out)
	}
}

func TestAgentSendsPulsesUntilOneIsNotTaken(t *testing.T) {
	t.Parallel()
	n := newAgentNode(t, "action\twait\nstage\tready\npause\t600\npulses\t1/a 2/b 3/c 4/d\npulse_url\thttp://s/pulse/m\npulse_every\t90\n")
	n.write("home/state/finished", "yes\n")
	n.tool("curl", `url=${*: -1}
case $url in
*/3/c) echo "$url" >>calls; printf 205 ;;
*/pulse/*) echo "$url" >>calls; printf 204 ;;
*) echo report >>calls; cp answer run/answer; printf 200 ;;
esac`)
	n.startAgent()
	var got []string
	for line := range strings.Lines(n.awaitCalls(2, "report\n")) {
		if !strings.HasPrefix(line, "sleep") {
			got = append(got, strings.TrimPrefix(strings.TrimSpace(line), "http://s/pulse/m/"))
		}
	}
	if want := "report 1/a 2/b 3/c report"; !strings.HasPrefix(strings.Join(got, " "), want) {
		t.Errorf("it sent %v, want %s", got, want)
	}
}
