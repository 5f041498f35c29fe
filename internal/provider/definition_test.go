//go:build e2e

package provider

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const oneNodeDefinitions = "groups/node1 profiles/node bundles/pki bootstraps/cluster templates/ignition/node.yaml.tmpl"

func updateAll() []string {
	return []string{"update pilotlight_bootstrap.cluster", "update pilotlight_bundle.pki", "update pilotlight_group.node1", "update pilotlight_profile.node"}
}

func TestUpdatesAreInPlace(t *testing.T) {
	p := applied(t, oneNode)
	p.ExpectPlan()
	servertest.Contains(t, p.get("/groups/node1"), `"size":10000000`, `"ratio":0.1`, `"disks":["a",{"ssd":true}]`)

	p.edit("first-key", "second-key", "vmlinuz", "other", `"true"`, `"false"`, `"one"`, `"uno"`)
	p.ExpectPlan(updateAll()...)
	p.Must("apply")
	p.ExpectPlan()
	servertest.Contains(t, p.ignite(), "second-key")
	servertest.Contains(t, p.server.Get("/ignition?mac="+servertest.MAC(1)).Body, "uno")
	if events := p.get("/events"); strings.Contains(events, "deleted") {
		t.Errorf("an update deleted something: %s", events)
	}

	p.edit(`butane  = "{variant: fcos, version: 1.5.0, passwd: {users: [{name: {{.hostname}} }]}}"`,
		"raw_ignition = jsonencode({ ignition = { version = \"3.4.0\" } })\n generic_config = \"{{.hostname}}\"")
	p.Must("apply")
	p.expectDefinitions("groups/node1 profiles/node bundles/pki bootstraps/cluster templates/ignition/node.ign templates/generic/node")
	p.Must("destroy")
	p.expectDefinitions("")
}

func TestRenamesAreInPlace(t *testing.T) {
	p := applied(t, oneNode)
	p.edit(`= "pki"`, `= "keys"`, `= "node"`, `= "server"`, `= "cluster"`, `= "main"`, `= "node1"`, `= "first"`)
	p.ExpectPlan(updateAll()...)
	p.Must("apply")
	p.expectDefinitions("groups/first profiles/server bundles/keys bootstraps/main templates/ignition/server.yaml.tmpl")
	p.ExpectPlan()
}

func TestSpellingCausesNoDiff(t *testing.T) {
	p := newProject(t, oneNode)
	p.edit(`command = "true"`, "command = \"true\"\n after = []\n runs = \"\"")
	p.Must("apply")
	p.edit(`{ mac = "52:54:00:00:00:01" }`, `{ MAC = "5254.0000.0001" }`, "52:54:00:aa:bb:cc", "52-54-00-AA-BB-CC")
	p.ExpectPlan()
	p.edit("5254.0000.0001", "5254.0000.0002")
	p.ExpectPlan("update pilotlight_group.node1")
}

func TestDriftIsUndone(t *testing.T) {
	p := applied(t, oneNode)
	before := p.get("/groups") + p.get("/bundles") + p.get("/bootstraps") + p.get("/templates/ignition")
	p.api(http.MethodPost, "/apply", `{
		"bundles": [{"id": "pki", "files": [{"path": "/etc/pki/ca.key", "content": "swapped", "mode": "0600"}]}],
		"bootstraps": [{"id": "cluster", "members": 2, "command": "true"}],
		"templates": [{"kind": "ignition", "id": "node.yaml.tmpl", "content": "{variant: fcos, version: 1.4.0}"}],
		"groups": [{"id": "node1", "selector": {"mac": "52:54:00:00:00:01"}, "aliases": ["52:54:00:aa:bb:cc"],
			"profile": "node", "bootstrap": "cluster", "metadata": {"hostname": null, "more": [1, {}]}}]}`)
	p.ExpectPlan(updateAll()...)
	p.Must("apply")
	if after := p.get("/groups") + p.get("/bundles") + p.get("/bootstraps") + p.get("/templates/ignition"); after != before {
		t.Errorf("the server has\n%s\nand had\n%s", after, before)
	}
	p.api(http.MethodDelete, "/groups/node1", "")
	p.ExpectPlan("create pilotlight_group.node1")
}

func TestImport(t *testing.T) {
	p := applied(t, oneNode)
	servertest.Must(t, os.Remove(filepath.Join(p.Dir, "terraform.tfstate")))
	var imports string
	for kind, name := range map[string]string{"group": "node1", "profile": "node", "bundle": "pki", "bootstrap": "cluster"} {
		imports += fmt.Sprintf("import {\n to = pilotlight_%s.%s\n id = %[2]q\n}\n", kind, name)
	}
	p.Write("imports.tf", imports)
	servertest.Contains(t, p.Must("apply"), "4 imported, 0 added, 0 changed, 0 destroyed")
	p.ExpectPlan()
}

func TestLostStateTakesOver(t *testing.T) {
	p := applied(t, oneNode)
	servertest.Must(t, os.Remove(filepath.Join(p.Dir, "terraform.tfstate")))
	p.edit("first-key", "second-key")
	out := p.Must("apply")
	servertest.Contains(t, out, `Took over bundle "pki"`)
	if strings.Count(out, "Took over") != 1 {
		t.Errorf("what had not changed was warned of: %s", out)
	}
	servertest.Contains(t, p.ignite(), "second-key")
}

func TestOnlyNoSuchObjectMeansGone(t *testing.T) {
	p := applied(t, oneNode)
	ours := p.Env
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	for setting, why := range map[string]string{
		"PILOTLIGHT_URL=" + stranger.URL: "not as Pilotlight's API does",
		"PILOTLIGHT_TOKEN=wrong":         "the token is missing, wrong or revoked",
	} {
		p.Env = append(ours[:2:2], setting)
		servertest.Contains(t, p.Fail("destroy"), why)
	}
	p.Env = ours
	p.server.Stop()
	servertest.Contains(t, p.Fail("destroy"), "cannot reach the server")
	p.server.Start()
	p.ExpectPlan()
}

func TestRemovingWhatIsInUse(t *testing.T) {
	const extra = "resource \"pilotlight_bundle\" \"extra\" {\n name = \"extra\"\n}\n"
	p := applied(t, extra+strings.Replace(oneNode, "pki.name]", "pki.name, pilotlight_bundle.extra.name]", 1))
	using := p.Read("main.tf")
	p.Write("main.tf", oneNode)
	servertest.Contains(t, p.Fail("apply"), `profile "node"`, `still uses bundle "extra"`, "create_before_destroy")

	p.Write("main.tf", using)
	p.edit(`name = "extra"`, "name = \"extra\"\n lifecycle { create_before_destroy = true }")
	// Its successor is made first, under the same name, and must outlive it.
	p.Must("apply", "-replace=pilotlight_bundle.extra")
	p.ExpectPlan()
	p.Write("main.tf", oneNode)
	p.Must("apply")
	p.expectDefinitions(oneNodeDefinitions)
}

func TestFaultsAreNamed(t *testing.T) {
	p := newProject(t, oneNode)
	for _, c := range []struct{ command, old, with, want string }{
		{"plan", "52:54:00:00:00:01", "52:54", `group "node1": selector.mac: "52:54" is not a MAC address`},
		{"plan", `"0600"`, `"0699"`, `bundle "pki": files[0].mode`},
		{"plan", `mode = "0600"`, `content = "x"`, "files[0]: needs exactly one of"},
		{"plan", `content_wo = "first-key"`, `source = "first-key"`, "files[0].source: names no file or folder"},
		{"plan", `["52:54:00:aa:bb:cc"]`, "[null]", "aliases contains a null"},
		{"plan", "  butane ", "  ignition_id = \"x\"\n  butane ", "butane: is the profile's second ignition template"},
		{"apply", "passwd:", "paswd:", `ignition "node.yaml.tmpl"`},
	} {
		p.Write("main.tf", oneNode)
		p.edit(c.old, c.with)
		servertest.Contains(t, p.Fail(c.command), c.want)
	}
}

func TestEveryKindOfContents(t *testing.T) {
	p := newProject(t, oneNode+`
variable "secret" {
  default   = "ephemeral-secret"
  ephemeral = true
}
resource "terraform_data" "late" {
  input = "known-late"
}`)
	large := strings.Repeat("large", 1<<18)
	p.Write("folder/deep/file", "from-a-folder")
	p.Write("large", large)
	p.edit(`mode = "0600" }]`, `mode = "0600" },
		{ path = "/a", content = terraform_data.late.output }, { path = "/empty", content = "" },
		{ path = "/b", content_base64 = base64encode("in-base64") }, { path = "/c", content_base64_wo = base64encode("encoded-${var.secret}") },
		{ path = "/d", tree = { "x/y" = "in-a-tree" } }, { path = "/e", tree_wo = { z = "tree-${var.secret}" } },
		{ path = "/f", source = "folder" }, { path = "/g", source = "large" }]
		directories = [{ path = "/h", owner = 232 }]
		script = "echo scripted"`)
	p.Must("apply")
	p.ExpectPlan()
	servertest.Contains(t, p.ignite(), "first-key", "known-late", "in-base64", "encoded-ephemeral-secret", "in-a-tree",
		"tree-ephemeral-secret", "from-a-folder", "/f/deep/file", "echo scripted", `\t/g\n`, `232\t0\t-\t-\t/h`)
	state := p.Read("terraform.tfstate")
	servertest.Contains(t, state, "in-a-tree")
	for _, secret := range []string{"first-key", "ephemeral-secret", "ZW5jb2RlZC", "from-a-folder", "largelarge"} {
		if strings.Contains(state, secret) {
			t.Errorf("the state contains %q", secret)
		}
	}

	servertest.Contains(t, p.Must("plan", "-var=secret=another"), `~ "/c" =`, `~ "/e/z" =`, "1 to change")
	p.Write("folder/deep/file~", "an editor's leftover")
	p.Write("folder/.git/config", "version control's")
	p.ExpectPlan()
	p.Write("large", large+"r")
	p.ExpectPlan("update pilotlight_bundle.pki")
}
