//go:build e2e

package provider

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func (p *project) expectMachine(words ...string) {
	p.t.Helper()
	servertest.Contains(p.t, p.get("/machines/"+servertest.MAC(1)), words...)
}

func TestWaitFailsWithTheCauseAndBlocksOnlyOnCreate(t *testing.T) {
	p := newProject(t, oneNode+waitForNode)
	p.edit(`"2m"`, `"1s"`)
	servertest.Contains(t, p.Fail("apply"), "node1 (52:54:00:00:00:01)", "its stage is expected", "power it on")

	node := p.server.Node(servertest.MAC(1), "127.0.0.1")
	servertest.Must(t, node.Boot(t.Context()))
	_, err := node.Report(t.Context(), "laid\t", "failure\tcannot write /etc/pki/ca.key")
	servertest.Must(t, err)
	servertest.Contains(t, p.Fail("apply"), "its stage is enrolled", "problem: cannot write /etc/pki/ca.key")
	p.ExpectPlan("create pilotlight_wait.node1")

	servertest.Must(t, node.StepUntil(t.Context(), "ready"))
	p.Must("apply")
	p.expectMachine(`"attempt":1`)

	p.api(http.MethodPost, "/machines/node1/reprovision", "{}")
	p.edit("pilotlight_group.node1.mac", `"52-54-00-00-00-01"`, `"1s"`, `"2s"`)
	p.ExpectPlan("update pilotlight_wait.node1")
	p.Must("apply")
}

func TestAWaitResourceSurvivesARestart(t *testing.T) {
	p := applied(t, oneNode)
	target, err := url.Parse(p.server.APIURL)
	servertest.Must(t, err)
	var waiting, refused atomic.Bool
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			waiting.CompareAndSwap(false, r.In.URL.Query().Has("seen"))
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			refused.Store(true)
			panic(http.ErrAbortHandler) // drops the connection, as the server has
		},
	})
	defer proxy.Close()
	p.Env = append(p.Env, "PILOTLIGHT_URL="+proxy.URL)
	p.Write("wait.tf", waitForNode)
	var out strings.Builder
	apply := p.Command("apply")
	apply.Stdout, apply.Stderr = &out, &out
	servertest.Must(t, apply.Start())
	defer func() { _ = apply.Process.Signal(os.Interrupt) }()

	servertest.Eventually(t, "the wait to begin", waiting.Load)
	p.server.Stop()
	servertest.Eventually(t, "the wait to miss the server", refused.Load)
	p.server.Start()
	p.bringUp()
	if err := apply.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestRetryingNeverReprovisions(t *testing.T) {
	p := applied(t, oneNode)
	p.bringUp()
	p.Write("main.tf", oneNode+waitForNode)
	p.Must("apply")

	p.edit(`timeout = "2m"`, `timeout = "0s"
  attempt = pilotlight_reprovision.node1.attempt
}
resource "pilotlight_reprovision" "node1" {
  machine = pilotlight_group.node1.name
  key     = "new disk"`)
	servertest.Contains(t, p.Fail("apply"), "node1 will be reprovisioned", "its stage is expected")
	p.ExpectPlan("create pilotlight_wait.node1")
	p.Fail("apply")
	p.Must("state", "rm", "pilotlight_reprovision.node1") // as if the apply had been killed before it noted that
	p.bringUp()
	p.Must("apply")
	p.expectMachine(`"attempt":2`, `"stage":"ready"`)

	p.edit("new disk", "another")
	p.ExpectPlan("delete+create pilotlight_reprovision.node1", "delete+create pilotlight_wait.node1")
	servertest.Contains(t, p.Must("plan"), "node1 will be reprovisioned")
	p.Fail("apply")
	p.expectMachine(`"attempt":3`)
}

func TestDestroyResetsOnlyWhenAsked(t *testing.T) {
	p := applied(t, oneNode)
	p.bringUp()
	p.Must("destroy")
	p.edit(`members = 1`, "members = 1\n reset_on_destroy = true")
	servertest.Contains(t, p.Must("apply"), `Bootstrap "cluster" has already run`, "pilotlight bootstrap reset --reprovision cluster")

	servertest.Contains(t, p.Fail("apply", "-replace=pilotlight_bootstrap.cluster"), "still uses")
	p.expectMachine(`"attempt":1`, `"stage":"ready"`)

	p.Must("destroy")
	if out := p.Must("apply"); strings.Contains(out, "has already run") {
		t.Errorf("the record was kept: %s", out)
	}
	p.expectMachine(`"attempt":2`, `"stage":"expected"`)
}

func TestMachineDataSources(t *testing.T) {
	p := applied(t, oneNode)
	p.bringUp()
	p.server.Get("/ipxe?mac=" + servertest.MAC(9))
	servertest.Eventually(t, "the stranger to be noted", func() bool { return strings.Contains(p.get("/machines"), "discovered") })
	p.Write("data.tf", `
data "pilotlight_machine" "one" { machine = "node1" }
data "pilotlight_machines" "new" { stage = "discovered" }
data "pilotlight_machines" "none" { group = "other" }
output "seen" {
  value = join(" ", concat([data.pilotlight_machine.one.stage, data.pilotlight_machine.one.address],
    data.pilotlight_machines.new.machines[*].mac, [length(data.pilotlight_machines.none.machines)]))
}`)
	servertest.Contains(t, p.Must("apply"), `seen = "ready 127.0.0.1 52:54:00:00:00:09 0"`)
	p.Write("data.tf", `data "pilotlight_machine" "one" { machine = "nobody" }`)
	servertest.Contains(t, p.Fail("plan"), `"nobody" is neither a MAC address nor the id of a group`)
}

func TestMovedFromMatchbox(t *testing.T) {
	p := applied(t, `
resource "pilotlight_profile" "p" {
  name   = "p"
  kernel = "http://images.invalid/vmlinuz"
  args   = ["quiet"]
  butane = "{variant: fcos, version: 1.5.0}"
}
resource "pilotlight_group" "g" {
  name     = "g"
  profile  = pilotlight_profile.p.name
  selector = { mac = "52:54:00:AA:00:01" }
  metadata = tomap({ hostname = "one" })
}`)
	p.server.ForgetWriters() // or they would be another resource's
	// The CLI wants the old provider installed, and asks it nothing that ours cannot answer.
	mirror := t.TempDir()
	builds, err := filepath.Glob(filepath.Join(p.Plugins(), "registry.terraform.io/*/*/*/*/*"))
	servertest.Must(t, err)
	for _, host := range []string{"registry.terraform.io", "registry.opentofu.org"} {
		folder := filepath.Join(mirror, host, "poseidon/matchbox/0.5.4", filepath.Base(filepath.Dir(builds[0])))
		servertest.Must(t, os.MkdirAll(folder, 0o755))
		servertest.Must(t, os.Symlink(builds[0], filepath.Join(folder, "terraform-provider-matchbox")))
	}
	p.UseMirrors(mirror)
	const provider = `"mode": "managed", "provider": "provider[\"registry.terraform.io/poseidon/matchbox\"]"`
	p.Write("terraform.tfstate", `{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "moved", "resources": [
		{`+provider+`, "type": "matchbox_profile", "name": "p", "instances": [{"schema_version": 0, "attributes": {
			"id": "p", "name": "p", "kernel": "http://images.invalid/vmlinuz", "initrd": [], "args": ["quiet"],
			"container_linux_config": "{variant: fcos, version: 1.5.0}", "raw_ignition": null, "generic_config": ""}}]},
		{`+provider+`, "type": "matchbox_group", "name": "g", "instances": [{"schema_version": 0, "attributes": {
			"id": "g", "name": "g", "profile": "p", "selector": {"mac": "52:54:00:aa:00:01"}, "metadata": {"hostname": "one"}}}]}]}`)
	p.Write("moved.tf", "moved {\n from = matchbox_profile.p\n to = pilotlight_profile.p\n}\nmoved {\n from = matchbox_group.g\n to = pilotlight_group.g\n}\n")
	p.Must("init")
	servertest.Contains(t, p.Must("apply", "-refresh=false"), "matchbox_group.g has moved to", "matchbox_profile.p has moved to", "0 added, 0 changed, 0 destroyed")
	p.ExpectPlan()
}
