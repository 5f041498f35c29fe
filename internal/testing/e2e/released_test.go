//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// A node keeps the scripts and units that it was given for as long as its disk lasts. This one
// swaps the server's for those of the first release before its agent starts.
func TestANodeWithTheFirstReleasesScriptsFinishes(t *testing.T) {
	t.Parallel()
	archive := base64.StdEncoding.EncodeToString([]byte(st.Read(t, lab.Path(t, "internal/testing/promises/testdata/node1.tar.gz"))))
	s := newSite(t, members(2, "{members: 2, runs: each, command: note run, ready: note probe}"), files{"ignition/node.yaml": template + `
    - {path: /etc/released.tar.gz, contents: {source: "data:;base64,` + archive + `"}}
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
        ExecStart=bash -ec 'cd /var/lib/pilotlight; mkdir staged; tar -xf staged.tar -C staged; rm -r staged.tar bin; tar -xzf /etc/released.tar.gz -C /; systemctl daemon-reload; note swapped'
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
}
