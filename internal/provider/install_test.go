//go:build e2e

package provider

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func installing(t *testing.T) *project {
	p := newProject(t, oneNode)
	p.edit("  bundles = [", "  install = { os = \"fedora-coreos\", disk = { pick = \"largest\" } }\n  metadata = { zone = 1 }\n  bundles = [",
		"  aliases ", "  disk = { rotational = false, max_size = \"1TB\" }\n  aliases ")
	return p
}

func TestAnInstallAndItsDiskReachTheServerAndDriftIsUndone(t *testing.T) {
	p := installing(t)
	p.Must("apply")
	p.ExpectPlan()
	const disk = `"disk":{"max_size":"1TB","rotational":false}`
	servertest.Contains(t, p.get("/profiles/node"), `"install":{"os":"fedora-coreos","disk":{"pick":"largest"}}`, `"zone":1`)
	servertest.Contains(t, p.get("/groups/node1"), disk)

	p.server.Survey(servertest.MAC(1), "node", "fedora-coreos", "", append(servertest.Disks(4000, 480), "model C100")...)
	p.Write("data.tf", `
data "pilotlight_machines" "all" {}
locals { m = data.pilotlight_machines.all.machines[0] }
output "seen" { value = join(" ", [local.m.disk, local.m.hardware.model, length(local.m.hardware.nics)], local.m.hardware.disks[*].size) }`)
	servertest.Contains(t, p.Must("apply"), `seen = "/dev/disk/by-id/ata-480 C100 0 4000100000000 480100000000"`)

	for path, change := range map[string][2]string{
		"/groups/node1": {disk, `"disk":{"serial":"other"}`}, "/profiles/node": {`"largest"`, `"smallest"`},
	} {
		p.api(http.MethodPut, path, strings.Replace(p.get(path), change[0], change[1], 1))
	}
	p.ExpectPlan("update pilotlight_group.node1", "update pilotlight_profile.node")
	p.Must("apply")
	servertest.Contains(t, p.get("/groups/node1"), disk)
}

func TestAMisspeltSelectorIsNeverDropped(t *testing.T) {
	p := installing(t)
	config := p.Read("main.tf")
	for want, change := range map[string][2]string{
		`did you mean "max_size"`: {"max_size", "max_szie"}, `did you mean "disk"`: {`", disk =`, `", dsik =`},
		"write true or false": {"= false", `= "no"`}, "is not a size": {"1TB", "1T"},
		`has no key "serail"`: {`{ pick = "largest" }`, `jsondecode("{\"serail\": \"a\"}")`},
	} {
		p.Write("main.tf", config)
		p.edit(change[:]...)
		servertest.Contains(t, p.Fail("plan"), want)
	}
}
