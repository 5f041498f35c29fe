//go:build linux && e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// fetchSealed asks for a machine's sealed config, or one of its files, from a host, which trusts the server as a node does.
func (s *site) fetchSealed(from *lab.Host, route, mac string, enrolled *lab.Node) lab.Result {
	s.t.Helper()
	authority, err := enrolled.ReadFile("/var/lib/pilotlight/ca.crt")
	s.check(err)
	path := filepath.Join(s.t.TempDir(), "ca.crt")
	s.check(os.WriteFile(path, authority, 0o600))
	return from.Run("curl", "--silent", "--show-error", "--cacert", path, "https://"+lab.ServerAddr+":8443/sealed/"+route+"?mac="+mac)
}

func TestReleaseOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1), groupPath(2): group(2), groupPath(3): group(3, "aliases: ['"+mac(4)+"']")})
	stranger := s.AddHost(lab.HostConfig{})
	if strings.Contains(s.fetchConfig(stranger, mac(1)), secret) {
		t.Fatal("/ignition contains the secret")
	}
	first := s.boot(1)
	s.await(lifecycle.Ready, first.MAC)
	s.expect(first.Machine, "cat "+secretPath, secret)

	// After enrolment it is released to no one, not even to the address that had it.
	for _, host := range []*lab.Host{stranger, first.Host} {
		s.check(mentions(s.fetchSealed(host, "files/staged.tar", first.MAC, first).Stdout, "this machine has enrolled"))
		s.awaitProblem(first.MAC, host.Addr, "refused")
	}

	// A stranger who knows the address and asks first is held, and takes nothing from the real machine.
	for _, route := range []string{"3", "files/config", "files/manifest", "files/staged.tar"} {
		s.check(mentions(s.fetchSealed(stranger, route, mac(2), first).Stdout, "which is not this machine's, and is held"))
	}
	s.awaitProblem(mac(2), stranger.Addr, "pilotlight approve")
	second := s.boot(2)
	s.await(lifecycle.Ready, second.MAC)

	// Another of a machine's NICs is evidence too.
	s.check(mentions(s.fetchSealed(s.AddHost(lab.HostConfig{MAC: mac(4)}), "files/staged.tar", mac(3), first).Stdout, secret))

	// A machine that has lost its disk is held until it is reprovisioned.
	second.Wipe()
	second.PowerOn()
	s.awaitProblem(second.MAC, second.Host.Addr, "pilotlight reprovision")
	s.server.MustCLI("reprovision", second.MAC, "--yes")
	s.await(lifecycle.Ready, second.MAC)
	s.expect(second.Machine, "cat "+secretPath, secret)
	s.expectUnseen(secret)
}

// Ignition prints its whole config when a stage fails.
func TestAFailingIgnitionPrintsNoSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1), "ignition/node.yaml": template + "    - {path: /etc/owned, user: {name: nobody-of-that-name}}\n"})
	node := s.boot(1)
	s.check(mentions(node.WaitOff().Error(), "Ignition failed"))
	s.check(mentions(node.Console(), "nobody-of-that-name", "pilotlight-agent.service"))
	s.expectNoSecretOn(node.Console())
	// A container has no hook, and its claim is still free.
	if m := s.awaitProblem(node.MAC, "Ignition failed", "in its files stage"); m.ReleasedTo != "" {
		t.Errorf("its secrets were released: %+v", m)
	}
}

func TestBundlesAreOnDiskWhenIgnitionEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1)}, withUnit("late.service", "Type=oneshot", "ExecStart=pause go", "[Unit]", "Before=pilotlight-agent.service"))
	node := s.boot(1)
	node.WaitUp()
	s.server.Kill()
	node.Must("touch /var/go")
	if got := node.Until("cat " + secretPath); got != secret {
		t.Errorf("with no server, it has laid out %q", got)
	}
}

// curl also trusts a folder of public authorities that is built into it.
func TestANodeTrustsNoOtherAuthority(t *testing.T) {
	t.Parallel()
	s := newSite(t, files{groupPath(1): group(1)})
	node := s.boot(1)
	s.await(lifecycle.Ready, node.MAC)
	const ask = `source /var/lib/pilotlight/bin/common.sh; call blobs/none /dev/null 2>/dev/null; echo "$status"`
	s.expect(node.Machine, ask, "401")
	// The server's authority now stands among the public ones, and the node's own is another.
	hash := strings.TrimSpace(s.server.Run("openssl", "x509", "-noout", "-hash", "-in", filepath.Join(s.server.StatePath, "ca.crt")).Stdout)
	other := s.server.Run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "/dev/null", "-subj", "/CN=another")
	s.check(other.Err())
	node.Must("mkdir -p /etc/ssl/certs && cd /var/lib/pilotlight && mv ca.crt /etc/ssl/certs/" + hash + ".0 && echo '" + other.Stdout + "' >ca.crt")
	s.expect(node.Machine, "curl -s -o /dev/null -w '%{http_code}' --cacert /var/lib/pilotlight/ca.crt https://"+lab.ServerAddr+":8443/node/v1/blobs/none", "401")
	s.expect(node.Machine, ask, "000")
}

func TestARotatedSecretStaysOutOfARepeatedLog(t *testing.T) {
	t.Parallel()
	const script = "script: cat /var/old || cp " + secretPath + " /var/old; cat /var/old; echo it has failed; false"
	s := newSite(t, files{groupPath(1): group(1), "bundles/pki.yaml": pki(secret, script)})
	node := s.boot(1)
	s.awaitProblem(node.MAC, "it has failed", "[bundle contents]")
	s.server.WriteData("bundles/pki.yaml", pki("a-newer-key-77d01b", script))
	node.Until("grep a-newer-key " + secretPath)
	s.awaitRound(node.Machine)
	s.expectUnseen(secret)
	s.awaitProblem(node.MAC, "it has failed", "[bundle contents]")

	// After a restart the old files are not known, so there is no telling what to remove.
	s.server.Stop()
	s.server.Start()
	s.awaitProblem(node.MAC, "its log is withheld")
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
	node := s.boot(1)
	s.awaitNote("run", node)
	s.await(lifecycle.Ready, node.MAC)
	stranger := s.AddHost(lab.HostConfig{})
	s.expectNoSecretOn(s.fetchConfig(stranger, mac(9)))
	s.check(mentions(s.fetchSealed(stranger, "files/staged.tar", mac(9), node).Stdout, secret))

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
