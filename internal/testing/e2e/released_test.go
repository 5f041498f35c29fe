//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// A node keeps the scripts and units that it was given for as long as its disk lasts. These
// swap the server's for those of the first version before their agents start, and their curl
// notes the action in each answer to a report.
func TestANodeWithTheFirstReleasesScriptsFinishes(t *testing.T) {
	t.Parallel()
	archive := base64.StdEncoding.EncodeToString([]byte(st.Read(t, lab.Path(t, "internal/testing/promises/testdata/node1.tar.gz"))))
	s := newSite(t, members(2, "{members: 2, runs: each, command: note run, ready: note probe}"), files{"ignition/node.yaml": template + `
    - {path: /etc/released.tar.gz, contents: {source: "data:;base64,` + archive + `"}}
    - path: /usr/local/bin/curl
      mode: 0755
      contents:
        inline: |
          #!/bin/bash
          /usr/bin/curl "$@" || exit
          [[ $* != */report ]] || sed -n 's/^action.//p' /run/pilotlight/answer >>/var/notes/answers
systemd:
  units:
    - name: released.service
      enabled: true
      contents: |
        [Unit]
        Before=pilotlight-agent.service
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=bash -ec 'cd /var/lib/pilotlight; find last -type f -exec mv -t . {} +; mkdir staged; tar -xf staged.tar -C staged; rm -r staged.tar bin last; tar -xzf /etc/released.tar.gz -C /; systemctl daemon-reload; note swapped'
        [Install]
        RequiredBy=pilotlight-agent.service
`})
	first := s.boot(1)
	s.await(lifecycle.Confirmed, first.MAC)
	s.server.WriteData("bundles/pki.yaml", pki("another-key", "script: note script")) // which it has to fetch
	s.awaitNote("script", first)
	second := s.boot(2)
	s.await(lifecycle.Ready, first.MAC, second.MAC)
	s.expect(first.Machine, "cat "+secretPath, "another-key")
	for _, note := range []string{"swapped", "run", "probe"} {
		s.expectTally(note, []*lab.Node{first, second}, 1, 1)
	}

	// Each of these keeps the first node's agent under watch for as long as the second needs to get ready.
	s.expectFewReports(first, "an edit and a reprovision of another machine", func() {
		s.server.WriteData("bundles/pki.yaml", pki("a-third-key"))
		s.awaitStatus(first.MAC, "to be behind", func(m lifecycle.MachineStatus) bool { return m.Behind })
		refused := s.server.CLI("rollout", "start", "main", "--yes")
		s.check(mentions(refused.Stderr, "LEFT OUT: node1", "the first version's agent", "pilotlight reprovision", "nothing was started"))
		s.awaitHealth(first, lifecycle.Unknown)
		second.Wipe()
		s.server.MustCLI("reprovision", second.MAC, "--yes")
		second.PowerOn()
		s.await(lifecycle.Ready, second.MAC)
	})
	s.expectFewReports(first, "a restart of the server and a reset", func() {
		s.server.Stop()
		s.server.Start()
		s.server.MustCLI("bootstrap", "reset", "main", "--yes")
		s.await(lifecycle.Ready, first.MAC, second.MAC)
	})
	s.expect(first.Machine, "cat "+secretPath, "a-third-key")
	s.expectTally("run", []*lab.Node{first, second}, 2, 2)
}

// expectFewReports fails if a first version's agent has been asked for an action that it does not
// know, or if it reports more often during act than the events account for.
func (s *site) expectFewReports(node *lab.Node, what string, act func()) {
	s.t.Helper()
	countEvents := func() int { return len(ask[[]lifecycle.Event](s, "events")) }
	reports, events, began := tally("answers", node), countEvents(), time.Now()
	act()
	// The server also answers a waiting node every 10 seconds, so a slow machine only raises the limit.
	limit := 2 + countEvents() - events + int(time.Since(began)/(10*time.Second))
	answers, err := node.ReadFile("/var/notes/answers")
	s.check(err)
	actions := strings.Fields(string(answers))
	s.t.Logf("%s took %d reports, of %d allowed", what, len(actions)-reports, limit)
	if len(actions)-reports > limit {
		s.t.Errorf("during %s it reported too often, and was answered: %.300s", what, strings.Join(actions[reports:], " "))
	}
	for _, action := range actions {
		if !slices.Contains([]string{"again", "repair", "wait", "run", "watch", "stop", "probe"}, action) {
			s.t.Fatalf("it was asked for %q, which it does not know", action)
		}
	}
}
