//go:build e2e

package provider

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

const (
	versions = `
terraform {
  required_providers {
    pilotlight = { source = "pilotlight-boot/pilotlight" }
  }
}
provider "pilotlight" {
  retry_timeout = "0s"
}
`
	// oneNode is a whole cluster, for servertest's machine 1.
	oneNode = `
resource "pilotlight_bundle" "pki" {
  name  = "pki"
  files = [{ path = "/etc/pki/ca.key", content_wo = "first-key", mode = "0600" }]
}
resource "pilotlight_profile" "node" {
  name    = "node"
  kernel  = "http://images.invalid/vmlinuz"
  butane  = "{variant: fcos, version: 1.5.0, passwd: {users: [{name: {{.hostname}} }]}}"
  bundles = [pilotlight_bundle.pki.name]
}
resource "pilotlight_bootstrap" "cluster" {
  name    = "cluster"
  members = 1
  command = "true"
}
resource "pilotlight_group" "node1" {
  name      = "node1"
  selector  = { mac = "52:54:00:00:00:01" }
  aliases   = ["52:54:00:aa:bb:cc"]
  profile   = pilotlight_profile.node.name
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = "one", size = 10000000, ratio = 0.1, disks = ["a", { ssd = true }] }
}
`
	waitForNode = `
resource "pilotlight_wait" "node1" {
  machine = pilotlight_group.node1.mac
  timeout = "2m"
}
`
)

// project is a root module with a server of its own.
type project struct {
	*tofutest.Project
	t      *testing.T
	server *servertest.Server
}

func newProject(t *testing.T, config string) *project {
	t.Helper()
	t.Parallel()
	p := &project{tofutest.New(t, exec.Command), t, servertest.Start(t, nil)}
	p.Env = []string{"PILOTLIGHT_URL=" + p.server.APIURL, "PILOTLIGHT_TOKEN=" + p.server.Token}
	p.Write("versions.tf", versions)
	p.Write("main.tf", config)
	p.Must("init")
	return p
}

func applied(t *testing.T, config string) *project {
	t.Helper()
	p := newProject(t, config)
	p.Must("apply")
	return p
}

// edit replaces each old text of the configuration with the one after it.
func (p *project) edit(pairs ...string) {
	p.t.Helper()
	config := p.Read("main.tf")
	for i := 0; i < len(pairs); i += 2 {
		servertest.Contains(p.t, config, pairs[i])
		config = strings.ReplaceAll(config, pairs[i], pairs[i+1])
	}
	p.Write("main.tf", config)
}

// api makes a request that has to succeed.
func (p *project) api(method, path, body string) string {
	p.t.Helper()
	reply := p.server.API(method, path, body)
	if reply.Status/100 != 2 {
		p.t.Fatalf("%s %s: %+v", method, path, reply)
	}
	return reply.Body
}

func (p *project) get(path string) string {
	p.t.Helper()
	return p.api(http.MethodGet, path, "")
}

// expectDefinitions fails unless the server has just these, as in "groups/node1".
func (p *project) expectDefinitions(want string) {
	p.t.Helper()
	var got []string
	for _, kind := range []string{"groups", "profiles", "bundles", "bootstraps", "templates/ignition", "templates/generic"} {
		var list struct{ Items []struct{ ID string } }
		servertest.Must(p.t, json.Unmarshal([]byte(p.get("/"+kind)), &list))
		for _, item := range list.Items {
			got = append(got, kind+"/"+item.ID)
		}
	}
	if strings.Join(got, " ") != want {
		p.t.Fatalf("the server has %q, want %q", got, want)
	}
}

// ignite returns every file that machine 1 gets, as one text.
func (p *project) ignite() string {
	p.t.Helper()
	node := p.server.Node(servertest.MAC(1), "127.0.0.1")
	servertest.Must(p.t, node.Ignite(p.t.Context()))
	all, err := json.Marshal(node.Files)
	servertest.Must(p.t, err)
	return string(all)
}

// bringUp takes machine 1 to ready.
func (p *project) bringUp() {
	p.t.Helper()
	node := p.server.Node(servertest.MAC(1), "127.0.0.1")
	servertest.Must(p.t, node.Boot(p.t.Context()))
	servertest.Must(p.t, node.StepUntil(p.t.Context(), "ready"))
}
