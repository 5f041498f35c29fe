package cli_test

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// slowOperator answers yes, after something has happened behind the prompt.
type slowOperator struct {
	meanwhile func()
	once      sync.Once
}

func (o *slowOperator) Read(p []byte) (int, error) {
	o.once.Do(o.meanwhile)
	return copy(p, "y\n"), io.EOF
}

func TestACommandIsRefusedIfWhatItShowedHasChanged(t *testing.T) {
	type site struct {
		*st.Server
		holder, other *st.Node
	}
	post := func(path, body string) func(site) { return func(s site) { s.API("POST", path, body) } }
	report := func(node *st.Node) { _, _ = node.Report(t.Context()) } // the command's output shows whether it counted
	for line, c := range map[string]struct {
		meanwhile      func(site)
		prompt, answer string
	}{
		"bootstrap reset cluster": {func(s site) { report(s.holder) }, "HOLDS THE GRANT", "has succeeded on " + st.MAC(1)},
		"bootstrap release cluster": {func(s site) {
			post("/bootstraps/cluster/release", "")(s)
			_, _ = s.holder.Report(t.Context(), "succeeded\t", "measured\t")
			report(s.other)
		}, "node1 (" + st.MAC(1) + ") holds the grant", "now held by " + st.MAC(2)},
		"bootstrap reset cluster --reprovision": {post("/machines/node3/reprovision", ""), "node3 (" + st.MAC(3) + ")", "now in attempt 2"},
		"reprovision node2":                     {post("/machines/node2/reprovision", ""), "node2", "now in attempt 2"},
		"reprovision node1 node2":               {post("/machines/node2/reprovision", ""), "HOLDS THE GRANT", "now in attempt 2"},
		"approve node3 --ip 192.0.2.2":          {post("/machines/node3/reprovision", ""), "192.0.2.1 is already approved", "now in attempt 2"},
	} {
		t.Run(line, func(t *testing.T) {
			s := site{Server: st.Start(t, st.Cluster(3).With(st.Files{"bootstraps/cluster.yaml": "{members: 1, command: init}"}))}
			s.holder, s.other = s.Node(st.MAC(1), "127.0.0.1"), s.Node(st.MAC(2), "127.0.0.1")
			st.Must(t, s.holder.Boot(t.Context()))
			st.Must(t, s.other.Boot(t.Context()))
			_, err := s.holder.Step(t.Context())
			st.Must(t, err)
			post("/machines/node3/approve", `{"address": "192.0.2.1"}`)(s)

			var said st.Buffer
			status := cli.Run(t.Context(), cli.Process{
				Args: append(strings.Fields("pilotlight "+line), "--state-path", s.Config.StatePath), Getenv: func(string) string { return "" },
				Stdin: &slowOperator{meanwhile: func() { c.meanwhile(s) }}, Stdout: &said, Stderr: &said,
			})
			st.Contains(t, said.String(), c.prompt, "nothing was done", c.answer)
			if status != 1 {
				t.Errorf("it exits with %d", status)
			}
			st.Contains(t, s.API("GET", "/machines/node1", "").Body, `"attempt":1`)
		})
	}
}

func TestAVariableChoosesNoMachineToReprovision(t *testing.T) {
	term := at(t, st.Start(t, st.Cluster(2)))
	term.env["PILOTLIGHT_BOOTSTRAP"] = "cluster"
	term.run("reprovision --yes", 2, "name the machines")
	term.run("reprovision node1 --yes", 0, "attempt 2")
	if m := term.machine("node2"); m.Attempt != 1 {
		t.Errorf("the other member is %+v", m)
	}
}
