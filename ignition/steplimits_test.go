//go:build limits

package ignition

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
)

func TestLimitsOfScriptsAndProbes(t *testing.T) {
	for _, by := range []int{-3, 3} {
		t.Run(fmt.Sprint("a script, by ", by), func(t *testing.T) {
			t.Parallel()
			n := newScriptNode(t)
			n.stage(assets.Bundle{Script: fmt.Sprint("sleep ", 600+by)})
			if out, _ := n.command().CombinedOutput(); strings.Contains(string(out), "did not end in 10 minutes") != (by > 0) {
				t.Errorf("it says %s", out)
			}
		})
		t.Run(fmt.Sprint("an output's command, by ", by), func(t *testing.T) {
			t.Parallel()
			n := newScriptNode(t)
			n.write("home/bin/step.sh", string(embedded("bin/step.sh")))
			n.write("run/step.environment", "")
			n.tool("curl", "printf 204")
			n.write("run/step", "server\tnone\nwanted\tkey:ticket:command:"+base64.StdEncoding.EncodeToString(fmt.Append(nil, "echo key; sleep ", 120+by))+"\n")
			step := n.command("outputs")
			step.Args[1] = n.path("home/bin/step.sh")
			n.check(step.Run())
			if passed := n.read("run/step.status") == "0\n"; passed != (by < 0) {
				t.Errorf("it says %s", n.read("run/step.failure"))
			}
		})
		t.Run(fmt.Sprint("a probe, by ", by), func(t *testing.T) {
			t.Parallel()
			n := newScriptNode(t)
			n.write("home/bin/step.sh", string(embedded("bin/step.sh")))
			n.write("home/state/none", "")
			n.write("run/step.environment", "")
			n.write("run/step", "server\tnone\nprobe\t"+base64.StdEncoding.EncodeToString(fmt.Append(nil, "sleep ", 30+by))+"\n")
			step := n.command("probe")
			step.Args[1] = n.path("home/bin/step.sh")
			n.check(step.Run())
			if passed := n.read("run/step.status") == "0\n"; passed != (by < 0) {
				t.Errorf("it says %s", n.read("run/step.failure"))
			}
		})
	}
}
