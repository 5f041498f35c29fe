//go:build linux && e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/lab"
)

// fetchSealed asks for a machine's sealed config from a host, which trusts the server as a node does.
func (s *site) fetchSealed(from *lab.Host, mac string, enrolled *lab.Node) lab.Result {
	s.t.Helper()
	authority, err := enrolled.ReadFile("/var/lib/pilotlight/ca.crt")
	s.check(err)
	path := filepath.Join(s.t.TempDir(), "ca.crt")
	s.check(os.WriteFile(path, authority, 0o600))
	return from.Run("curl", "--silent", "--show-error", "--cacert", path, "https://"+lab.ServerAddr+":8443/sealed/3?mac="+mac)
}

func TestReleaseOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1), groupPath(2): group(2)})
	stranger := s.AddHost(lab.HostConfig{})
	if strings.Contains(s.fetchConfig(stranger, mac(1)), secret) {
		t.Fatal("/ignition holds the secret")
	}
	first := s.boot(1)
	s.await(lifecycle.Ready, first.MAC)
	s.expect(first.Machine, "cat "+secretPath, secret)

	// After enrolment it is released to no one, not even to the address that had it.
	for _, host := range []*lab.Host{stranger, first.Host} {
		s.check(mentions(s.fetchSealed(host, first.MAC, first).Stdout, "this machine has enrolled"))
		s.awaitProblem(first.MAC, host.Addr, "refused")
	}

	// A stranger who is first gets it, and that shows when the real machine asks.
	s.check(mentions(s.fetchSealed(stranger, mac(2), first).Stdout, secret))
	second := s.boot(2)
	s.awaitProblem(second.MAC, stranger.Addr, second.Host.Addr, "refused")
	s.expectStage(lifecycle.Booting, second.MAC)
	s.server.MustCLI("approve", second.MAC, "--ip", second.Host.Addr)
	s.await(lifecycle.Ready, second.MAC)

	// A machine that has lost its disk is held until it is reprovisioned.
	second.Wipe()
	second.PowerOn()
	s.awaitProblem(second.MAC, second.Host.Addr, "pilotlight reprovision")
	s.server.MustCLI("reprovision", second.MAC, "--yes")
	s.await(lifecycle.Ready, second.MAC)
	s.expect(second.Machine, "cat "+secretPath, secret)
	s.expectUnseen(secret)
}

func TestReleaseApproved(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1, "release: approved")})
	node := s.NewNode(lab.NodeConfig{MAC: mac(1)})
	for range 2 { // an approval is for one attempt
		node.PowerOn()
		s.awaitStatus(node.MAC, "to be held", func(m lifecycle.MachineStatus) bool { return slices.Contains(m.Asking, node.Host.Addr) })
		s.expectTimeOut(node.MAC, lifecycle.Enrolled, node.Host.Addr, "pilotlight approve")
		if _, err := node.ReadFile("/var/lib/pilotlight"); !os.IsNotExist(err) {
			t.Fatalf("a machine that is held has got its sealed config (%v)", err)
		}
		s.server.MustCLI("approve", node.MAC)
		s.await(lifecycle.Ready, node.MAC)
		s.expect(node.Machine, "cat "+secretPath, secret)
		node.Wipe()
		s.server.MustCLI("reprovision", node.MAC, "--yes")
	}
	s.expectUnseen(secret)
}

func TestReleaseAlways(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{"groups/any.yaml": "{profile: node, bootstrap: main, release: always}"})
	s.check(mentions(s.fetchConfig(s.AddHost(lab.HostConfig{}), mac(9)), secret))
	node := s.boot(1)
	s.awaitNote("run", node)
	s.await(lifecycle.Ready, node.MAC)

	// A diskless machine starts from nothing at each boot, and needs no operator for that.
	node.Wipe()
	node.PowerOn()
	s.awaitStatus(node.MAC, "to be ready again", func(lifecycle.MachineStatus) bool { return s.events(node.MAC, "ready") == 2 })
	s.expect(node.Machine, "cat "+secretPath, secret)
	s.expectTotal("run", 0, node)
}

func TestCredentialIsForOneNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, "{members: 3, command: note run}"), files{
		groupPath(2):       group(2, "bootstrap: main", "bundles: [own]"),
		"bundles/own.yaml": "files: [{path: /etc/own, content: second-only}]",
	})
	first, second := s.boot(1), s.boot(2)
	s.await(lifecycle.Confirmed, first.MAC, second.MAC)
	status := func(node *lab.Node, claimed string) string {
		return node.Must(`cd /var/lib/pilotlight && curl -s -o /dev/null -w '%{http_code}' --cacert ca.crt ` +
			`-H "$(sed s/` + node.MAC + `/` + claimed + `/ state/credential)" ` +
			`https://` + lab.ServerAddr + `:8443/node/v1/blobs/$(printf second-only | sha256sum | head -c 64)`)
	}
	got := []string{status(second, second.MAC), status(first, first.MAC), status(first, second.MAC)}
	s.server.MustCLI("reprovision", second.MAC, "--yes")
	got = append(got, status(second, second.MAC))
	if want := []string{"200", "404", "401", "401"}; !slices.Equal(got, want) {
		t.Errorf("its owner, a peer, a peer in its name and its owner's old attempt got %v, want %v", got, want)
	}
}
