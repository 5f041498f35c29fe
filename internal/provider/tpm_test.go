//go:build e2e

package provider

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAGroupWithATPM(t *testing.T) {
	tpm := sim.NewTPM()
	p := applied(t, strings.Replace(oneNode, "  aliases ", "  release = \"tpm\"\n  tpm = { diskless = true, ek = \"\" }\n  aliases ", 1)+`
data "pilotlight_machine" "node1" { machine = pilotlight_group.node1.mac }
output "ek" { value = data.pilotlight_machine.node1.tpm_ek }
`)
	p.ExpectPlan()
	node := p.server.Node(servertest.MAC(1), "127.0.0.1")
	node.TPM = tpm
	servertest.Must(t, node.Boot(t.Context()))
	servertest.Contains(t, p.Must("apply"), tpm.Hash())

	p.edit(`ek = ""`, "ekk = 1")
	servertest.Contains(t, p.Fail("plan"), `has no key "ekk"`)
	p.edit("ekk = 1", fmt.Sprintf(`ek = %q, ca = "vendor.pem"`, strings.ToUpper(tpm.Hash())))
	servertest.Contains(t, p.Fail("plan"), "with file()")
	p.Write("vendor.pem", servertest.SelfSigned(t, t.TempDir()).PEM)
	p.edit(`"vendor.pem"`, `file("vendor.pem")`)
	p.Must("apply")
	servertest.Contains(t, p.get("/groups/node1"), "BEGIN CERTIFICATE", `"diskless":true`)
	servertest.Contains(t, p.get("/machines/node1"), `"pinned_by":"group"`)

	p.Must("state", "rm", "pilotlight_group.node1")
	p.Must("import", "pilotlight_group.node1", "node1")
	servertest.Contains(t, p.Must("state", "show", "pilotlight_group.node1"), strings.ToUpper(tpm.Hash()), `"diskless" = "true"`)
}
