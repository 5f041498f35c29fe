//go:build peers

package matchbox_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const stockHead = `
terraform {
  required_providers {
    matchbox = { source = "poseidon/matchbox" }
  }
}
provider "matchbox" {
  endpoint    = %q
  client_cert = file(%q)
  client_key  = file(%q)
  ca          = file(%q)
}
`

const stockBody = `
resource "matchbox_profile" "install" {
  name         = "install"
  kernel       = "http://images.invalid/installer"
  initrd       = ["--name main http://images.invalid/initrd"]
  args         = ["url=http://boot.invalid/ignition?mac=$${mac:hexhyp}&os=installed"]
  raw_ignition = %q
}
resource "matchbox_group" "install" {
  name     = "install"
  profile  = matchbox_profile.install.name
  selector = { mac = "52:54:00:a1:9c:ae" }
}
resource "matchbox_profile" "node" {
  name                   = "node"
  container_linux_config = "variant: fcos\nversion: 1.5.0\npasswd: {users: [{name: {{.user}}}]} # %s\n"
  generic_config         = "I am {{.user}}"
}
resource "matchbox_group" "node" {
  name       = "node"
  profile    = matchbox_profile.node.name
  selector   = { mac = "52:54:00:a1:9c:ae", os = "installed" }
  metadata   = { user = %q }
}
`

// stock is a project that uses Matchbox's own provider.
type stock struct {
	*tofutest.Project
	s *site
}

func newStock(t *testing.T, s *site) stock {
	p, mirror := tofutest.New(t, exec.Command), t.TempDir()
	for _, host := range []string{"registry.opentofu.org", "registry.terraform.io"} {
		folder := filepath.Join(mirror, host, "poseidon/matchbox/0.5.4", runtime.GOOS+"_"+runtime.GOARCH)
		st.Must(t, os.MkdirAll(folder, 0o700))
		st.Must(t, os.Symlink(peer(t, "PEER_MATCHBOX_PROVIDER"), filepath.Join(folder, "terraform-provider-matchbox_v0.5.4")))
	}
	p.UseMirrors(mirror)
	p.Write("provider.tf", fmt.Sprintf(stockHead, s.Config.RPCAddress, s.who.CertFile, s.who.KeyFile, s.own.CertFile))
	p.Must("init")
	return stock{p, s}
}

// apply writes a revision of the profile and the group, and checks that the plan is then clean.
func (p stock) apply(revision, user string) {
	p.Write("main.tf", fmt.Sprintf(stockBody, config("install"), revision, user))
	p.Must("apply")
	p.ExpectPlan()
}

func TestPeerProviderNeverHasAnotherGroupServed(t *testing.T) {
	s := newSite(t, nil)
	p := newStock(t, s)
	p.apply("0", "node0")
	s.serves(installed, "node0")
	expect(t, s.Server, "/generic?os=installed&mac="+mac, http.StatusOK, "I am node0")

	poller := s.Poll(installed)
	for i, change := range [][2]string{{"1", "node0"}, {"1", "node1"}, {"2", "node0"}, {"3", "node1"}} { // the profile, the group, then both
		p.apply(change[0], change[1])
		s.serves(installed, change[1])
		t.Logf("change %d is applied, and plans clean", i+1)
	}
	p.Must("destroy")
	served, refused := poller.Stop()
	t.Logf("the poller was served %v, and refused with %v", served, refused)
	if len(served) != 2 || served[config("node0")] == 0 || served[config("node1")] == 0 || len(refused) != 1 || refused[http.StatusServiceUnavailable] == 0 {
		t.Error("that is not its own two configs, and 503")
	}
	for _, kind := range []string{"groups", "profiles", "templates/ignition", "templates/generic"} {
		if reply := s.API(http.MethodGet, "/"+kind, ""); reply.Status != http.StatusOK || len(reply.Body) > len(`{"items":[]}`)+1 {
			t.Errorf("left of %s: %d %s", kind, reply.Status, reply.Body)
		}
	}
}

// The steps of docs/guides/replacing-matchbox.md, and then those of the move to our own provider.
func TestPeerProjectMovesOver(t *testing.T) {
	s := &site{Server: st.New(t, nil), t: t}
	s.own, s.who = s.EnableRPC()
	s.Config.RPCAddress = freeAddress(t)
	_, stop := startMatchbox(t, s.Server, "-rpc-address", s.Config.RPCAddress, "-cert-file", s.own.CertFile, "-key-file", s.own.KeyFile, "-ca-file", s.who.CertFile)
	p := newStock(t, s)
	p.apply("0", "node0")
	stop()

	s.start()
	s.serves(installed, "node0")
	p.ExpectPlan()
	p.Write("main.tf", fmt.Sprintf(stockBody, config("install"), "1", "node1"))
	st.Contains(t, p.Fail("apply"), "pilotlight adopt")
	s.serves(installed, "node0")
	if adopted, err := s.Client().Adopt(t.Context(), wire.Adopt{}); err != nil || len(adopted) != 7 {
		t.Fatalf("adopted %v: %v", adopted, err)
	}
	p.apply("1", "node1")
	s.serves(installed, "node1")

	p.Env = []string{"PILOTLIGHT_URL=" + s.APIURL, "PILOTLIGHT_TOKEN=" + s.Token}
	p.Write("provider.tf", "terraform {\n required_providers {\n matchbox = { source = \"poseidon/matchbox\" }\n pilotlight = { source = \"pilotlight-boot/pilotlight\" }\n }\n}\n")
	main := ourTypes.Replace(p.Read("main.tf"))
	for _, address := range []string{"profile.install", "profile.node", "group.install", "group.node"} {
		main += fmt.Sprintf("moved {\n from = matchbox_%s\n to = pilotlight_%[1]s\n}\n", address)
	}
	p.Write("main.tf", main)
	poller := s.Poll(installed)
	p.Must("init")
	p.Must("apply")
	p.ExpectPlan()
	if served, refused := poller.Stop(); len(served) != 1 || served[config("node1")] == 0 || len(refused) > 0 {
		t.Errorf("during the move, the poller was served %v, and refused with %v", served, refused)
	}
}

var ourTypes = strings.NewReplacer("matchbox_", "pilotlight_", "container_linux_config", "butane")

func TestPeerBootcmd(t *testing.T) {
	s, folder := newSite(t, nil), t.TempDir()
	st.Write(t, folder, st.Files{
		"group.json": ownGroup[:1] + `"id": "node", ` + ownGroup[1:], "profile.json": `{"id": "node", "ignition_id": "node.ign", "boot": {"kernel": "k"}}`,
		"node.ign": config("node"), "text": "text",
	})
	for _, step := range [][2]string{
		{"group create -f group.json"}, {"profile create -f profile.json"}, {"ignition create -f node.ign"}, {"generic create -f text"},
		{"group list", mac}, {"group describe node", mac}, {"profile list", "node.ign"}, {"profile describe node", "node.ign"},
	} {
		cmd := exec.Command(peer(t, "PEER_BOOTCMD"), append(strings.Fields(step[0]),
			"--endpoints", s.Config.RPCAddress, "--ca-file", s.own.CertFile, "--cert-file", s.who.CertFile, "--key-file", s.who.KeyFile)...)
		cmd.Dir = folder
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", step[0], err, out)
		}
		st.Contains(t, string(out), step[1])
	}
	s.serves(installed, "node")
}
