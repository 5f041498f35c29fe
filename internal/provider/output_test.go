//go:build e2e

package provider

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestOutputsInTerraform(t *testing.T) {
	p := applied(t, strings.Replace(oneNode, `command = "true"`, `command = "true"
  join      = "true"
  min_ready = 1
  outputs   = { admin = { path = "/etc/admin" }, blob = { command = "make", max_age = "12h" } }`, 1)+`
resource "pilotlight_bundle" "join" {
  name  = "join"
  files = [{ path = "/etc/join", output = "${pilotlight_bootstrap.cluster.name}/admin" }]
}`)
	p.ExpectPlan()
	const admin = "the-admins-own-key"
	p.Write("read.tf", `
ephemeral "pilotlight_output" "admin" {
  bootstrap = "cluster"
  name      = "admin"
  timeout   = "0s"
}
resource "terraform_data" "file" {
  provisioner "local-exec" {
    command     = "printf %s $TEXT >admin"
    environment = { TEXT = ephemeral.pilotlight_output.admin.value }
  }
}`)
	servertest.Contains(t, p.Fail("plan"), `Cannot read the output "admin"`, "has not succeeded yet")
	node := p.server.Node(servertest.MAC(1), "127.0.0.1")
	node.Outputs = servertest.Files{"admin": admin, "blob": "\xff\x00"}
	servertest.Must(t, node.Boot(t.Context()))
	servertest.Must(t, node.StepUntil(t.Context(), "ready"))
	shown := p.Must("plan", "-out=plan") + p.Must("show", "-json", "plan") + p.Must("apply") + p.Read("terraform.tfstate")
	if p.Read("admin") != admin || strings.Contains(shown, admin) {
		t.Errorf("the file has %q, and Terraform shows %s", p.Read("admin"), shown)
	}

	t.Log("a rename takes the bundle and the outputs along")
	p.Write("read.tf", `
data "pilotlight_output" "both" {
  for_each  = toset(["admin", "blob"])
  bootstrap = pilotlight_bootstrap.cluster.name
  name      = each.key
}
output "values" {
  value     = [for o in data.pilotlight_output.both : [o.value, o.value_base64]]
  sensitive = true
}`)
	p.edit(`name    = "cluster"`, `name    = "renamed"`)
	if shown := p.Must("apply"); strings.Contains(shown, admin) {
		t.Errorf("the apply shows the output: %s", shown)
	}
	servertest.Contains(t, p.Must("output", "-json", "values"), `["`+admin+`",`, `[null,"/wA="]`)
	servertest.Contains(t, p.get("/bundles/join"), "renamed/admin")
	p.ExpectPlan()
	p.Must("destroy")
	p.expectDefinitions("")
}
