//go:build e2e

package provider

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const secondNode = `
resource "pilotlight_group" "node2" {
  name      = "node2"
  selector  = { mac = "52:54:00:00:00:02" }
  profile   = pilotlight_profile.node.name
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = "two" }
}
`

func (p *project) bringUpSecond() {
	p.t.Helper()
	node := p.server.Node(servertest.MAC(2), "127.0.0.1")
	servertest.Must(p.t, node.Boot(p.t.Context()))
	servertest.Must(p.t, node.StepUntil(p.t.Context(), "ready"))
}

func TestRenamingABootstrapResourceKeepsItsRecord(t *testing.T) {
	p := applied(t, oneNode+strings.Replace(secondNode, "bootstrap.cluster", "bootstrap.workers", 1)+`
resource "pilotlight_bootstrap" "workers" {
  name    = "workers"
  members = 1
  command = "true"
  after   = [pilotlight_bootstrap.cluster.name]
}`)
	p.bringUp()
	p.edit(`= "cluster"`, `= "main"`)
	p.Must("apply")
	p.ExpectPlan()
	if status := p.get("/bootstraps/main/status"); !strings.Contains(status, `"state":"ready"`) {
		t.Fatalf("the record did not follow: %s", status)
	}
	p.bringUpSecond()
	p.expectMachine(`"attempt":1`, `"stage":"ready"`, `"bootstrap":"main"`)
}

func TestADestroyResetsTheMembersThatItNamed(t *testing.T) {
	p := newProject(t, oneNode+secondNode+strings.NewReplacer("node2", "node3", ":02", ":03").Replace(secondNode))
	p.edit("members = 1", "members = 1\n reset_on_destroy = true")
	p.Must("apply")
	p.bringUp()
	p.bringUpSecond()
	p.edit(secondNode, "")
	p.Must("apply")

	out := p.Must("destroy")
	servertest.Contains(t, out, "overwrite their disks: node1 (52:54:00:00:00:01); node3 (52:54:00:00:00:03).")
	for n, attempt := range map[int]string{1: `"attempt":2`, 2: `"attempt":1`, 3: `"attempt":2`} {
		servertest.Contains(t, p.get("/machines/"+servertest.MAC(n)), attempt)
	}
}

func TestADestroyOnAStalePlanResetsNothing(t *testing.T) {
	p := newProject(t, oneNode)
	p.edit("members = 1", "members = 1\n reset_on_destroy = true")
	p.Must("apply")
	p.Must("plan", "-destroy", "-out=plan")
	p.bringUp()
	servertest.Contains(t, p.Fail("apply", "plan"), "has succeeded on "+servertest.MAC(1))
	p.expectMachine(`"attempt":1`)
}

func TestAKeyFiresOnceForGood(t *testing.T) {
	p := applied(t, oneNode+`
resource "pilotlight_reprovision" "node1" {
  machine = pilotlight_group.node1.mac
  key     = "long ago"
}`)
	p.api(http.MethodPost, "/machines/node1/reprovision", "{}")
	p.bringUp()
	p.Must("destroy")
	servertest.Contains(t, p.Must("apply"), "was not reprovisioned", "stays in attempt 3")
	p.expectMachine(`"attempt":3`, `"stage":"ready"`)
}
