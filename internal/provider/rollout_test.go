//go:build e2e

package provider

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAChangedKeyAndItsDeliveryAreOneApply(t *testing.T) {
	p := applied(t, oneNode+`
resource "pilotlight_bundle" "own" {
  name      = "own"
  files     = [{ path = "/etc/own.key", content_wo = "first-own-key" }]
  on_change = "reload"
}
resource "pilotlight_group" "node2" {
  name      = "node2"
  selector  = { mac = "52:54:00:00:00:02" }
  profile   = pilotlight_profile.node.name
  bundles   = [pilotlight_bundle.own.name]
  bootstrap = pilotlight_bootstrap.cluster.name
  metadata  = { hostname = "two" }
}
resource "pilotlight_rollout" "own" {
  bootstrap = pilotlight_group.node2.bootstrap
  triggers  = pilotlight_bundle.own.digests
  timeout   = "1s"
}
output "updated" { value = join(" ", pilotlight_rollout.own.machines) }`)
	p.ExpectPlan()
	nodes := p.server.BringUp(2)

	t.Log("the other member is down, so the time-out names both")
	p.edit("first-own-key", "second-own-key")
	stop := nodes[1].KeepReporting(t)
	servertest.Contains(t, p.Fail("apply"), "timed out after 1s", "waits to take node2", "node1", "has yet to report")

	t.Log("the next apply waits for the same rollout")
	p.edit(`"1s"`, `"2m"`)
	nodes[0].KeepReporting(t)
	shown := p.Must("apply")
	stop()
	servertest.Contains(t, p.get("/rollouts/bootstrap/cluster"), `"number":1`, `"state":"done"`, `"total":1`)
	if got := nodes[1].Fetched; got["/etc/own.key"] != "second-own-key" || got["own"] != "reload" || len(got) != 2 {
		t.Errorf("it got %v", got)
	}
	p.ExpectPlan()

	t.Log("a failed turn fails the apply, and the next one tries again")
	nodes[1].TurnFails = "its probe failed"
	stop = nodes[1].KeepReporting(t)
	p.edit("second-own-key", "third-own-key")
	servertest.Contains(t, p.Fail("apply"), "on node2", "its probe failed", "old files back")
	stop()
	nodes[1].TurnFails = ""
	nodes[1].KeepReporting(t)
	shown += p.Must("apply")
	servertest.Contains(t, shown, `updated = "52:54:00:00:00:02"`)
	if strings.Contains(shown+p.Read("terraform.tfstate"), "-own-key") {
		t.Error("a key is in the output or the state")
	}

	p.edit(`timeout   = "2m"`, "reprovision = true")
	servertest.Contains(t, p.Must("plan"), "Outdated machines will be reprovisioned", "node1 (52:54:00:00:00:01)")
	p.Must("apply")
	if strings.Contains(p.Must("plan"), "will be reprovisioned") {
		t.Error("a plan that starts no rollout warns of one")
	}
	p.edit("third-own-key", "fourth-own-key")
	servertest.Contains(t, p.Must("plan"), "Outdated machines will be reprovisioned")
	p.edit("reprovision = true", `profile = "node"`)
	servertest.Contains(t, p.Fail("plan"), "a bootstrap or a profile, but not both")
}
