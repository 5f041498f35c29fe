//go:build linux

package ignition

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// newAgentNode has an enrolled agent with one file. Its server gives the answer to each report, and
// keeps the reports in the file "calls". Its systemd runs a step in the background. Its clock is
// fake: sleep notes a long pause in "calls" and returns, and every timed wait takes a moment.
func newAgentNode(t *testing.T, answer string) *scriptNode {
	n := newScriptNode(t)
	n.write("home/state/enrolled", "yes\n")
	n.write("home/state/credential", "Authorization: none\n")
	n.stage(assets.Bundle{Files: []assets.File{n.file("key", "secret", "")}})
	n.mustLayOut()
	n.write("answer", "turn\t1\n"+answer)
	n.write("clock", `sleep() { [[ $1 == *.* ]] || echo "sleep $1" >>'`+n.path("calls")+`'; SECONDS=$((SECONDS + 10)); command sleep 0.02; }
read() { if [[ ${2-} == -t ]]; then builtin read -r -t 0.2 "${@:4}"; else builtin read "$@"; fi; }`)
	n.tool("curl", `{ cat run/request; echo end; } >>calls; cp answer run/answer; printf 200`)
	n.tool("systemctl", `case $1 in
restart) echo "start $3" >>calls; name=${3#*@}; bash home/bin/step.sh "${name%.service}" & ;;
show) if [[ -e killed ]]; then echo ActiveState=failed; else printf 'ActiveState=active\nSubState=running\n'; fi ;;
esac`)
	return n
}

// startAgent returns a function that kills the agent alone. Its steps end with the test.
func (n *scriptNode) startAgent() (kill func()) {
	cmd := exec.Command("bash", n.path("home/bin/agent.sh"))
	cmd.Env = append(n.command().Env, "BASH_ENV="+n.path("clock"), "FROM_A_DROP_IN=inherited")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	n.check(cmd.Start())
	n.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return func() { n.check(cmd.Process.Kill()) }
}

// awaitCalls returns the calls from now until the text has been among them so many times.
func (n *scriptNode) awaitCalls(times int, text string) string {
	n.t.Helper()
	before := len(n.read("calls"))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if calls := n.read("calls")[before:]; strings.Count(calls, text) >= times {
			return calls
		} else if time.Now().After(deadline) {
			n.t.Fatalf("%q is not %d times in:\n%.3000s", text, times, calls)
		}
	}
}

func TestAgentSaysWhatItCanDo(t *testing.T) {
	script := embedded("bin/agent.sh")
	_, list, _ := bytes.Cut(script, []byte("\ncapabilities='"))
	list, _, _ = bytes.Cut(list, []byte("'"))
	if can := lifecycle.ParseCapabilities(string(list)); !slices.Equal(can, lifecycle.Actions()) {
		t.Errorf("the agent can %v, and the server knows %v", can, lifecycle.Actions())
	}
	for action := range strings.FieldsSeq(string(list)) {
		if !bytes.Contains(script, []byte("\n    "+action+") ")) {
			t.Errorf("the agent has no case for %s", action)
		}
	}
}

func TestAgentBacksOffFromAnUnknownAction(t *testing.T) {
	t.Parallel()
	n := newAgentNode(t, "action\tteleport\n")
	n.startAgent()
	calls := n.awaitCalls(5, "can\tagain wait")
	if pauses := strings.Count(calls, "end\nsleep 10\n"); pauses < 4 {
		t.Errorf("it paused %d times between 5 reports:\n%s", pauses, calls)
	}
}

func TestAgentReportsWhileItMeasures(t *testing.T) {
	t.Parallel()
	n := newAgentNode(t, "action\tagain\nstage\tenrolled\n")
	n.write("run/placed", "")
	n.tool("stat", `printf x >>stats; until [[ -e go ]]; do /bin/sleep 0.05; done; real "$@"`)
	n.startAgent()
	if calls := n.awaitCalls(3, "busy\tmeasuring its files\n"); strings.Contains(calls, "measured\tyes") || len(n.read("stats")) > 1 {
		t.Errorf("it has measured %d times at once, and reported:\n%s", len(n.read("stats")), calls)
	}
	n.write("go", "")
	n.awaitCalls(1, "measured\tyes\npath\tfile")
}

func TestProbeOutlivesTheAgentAndRunsOnce(t *testing.T) {
	t.Parallel()
	n := newAgentNode(t, "action\tprobe\nprobe\tcHJvYmU=\n") // "probe"; with no stage, no report counts as recorded
	n.write("home/state/finished", "yes\n")
	n.tool("probe", `echo "$FROM_A_DROP_IN" >>probes; until [[ -e go ]]; do /bin/sleep 0.05; done`)
	const probing = "busy\trunning the ready probe\n"
	kill := n.startAgent()
	n.awaitCalls(2, probing)
	kill()
	kill = n.startAgent()
	n.awaitCalls(3, probing)
	kill()

	// The result waits on disk, even through a reboot.
	n.write("answer", "turn\t1\naction\twait\n")
	n.write("go", "")
	for deadline := time.Now().Add(time.Minute); n.read("run/step.status") == "" && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	n.check(os.Rename(n.path("run"), n.path("last-boot")))
	n.startAgent()
	n.awaitCalls(3, "probed\tyes\n")
	if got := n.read("probes"); got != "inherited\n" {
		t.Errorf("the probes noted %q, want one, with the agent's environment", got)
	}
	n.write("next", "turn\t1\naction\twait\nstage\tready\n")
	n.check(os.Rename(n.path("next"), n.path("answer")))
	n.awaitCalls(1, "probed\t\n")
}

func TestKilledStepIsAFailureAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	n := newAgentNode(t, "")
	revision := assets.NewBlob([]byte(n.read("home/manifest"))).Digest
	n.write("answer", fmt.Sprintf("turn\t1\naction\trepair\nstage\tenrolled\nrevision\t%s\n", revision))
	n.write("home/bin/step.sh", "")
	n.write("killed", "")
	n.startAgent()
	calls := n.awaitCalls(3, "start pilotlight-step@layout.service\n")
	if !strings.Contains(calls, "failure\tthe layout step was cut short\n") {
		t.Errorf("no report has the failure:\n%s", calls)
	}
}
