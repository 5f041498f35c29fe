//go:build e2e

package provider

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const (
	keptByName = `
resource "pilotlight_asset" "kernel" {
  name   = "vmlinuz"
  source = "vmlinuz"
  lifecycle { create_before_destroy = true }
}
resource "pilotlight_bundle" "extra" {
  name = "extra"
  lifecycle { create_before_destroy = true }
}
`
	// failsLater comes between a successor's create and its predecessor's destroy.
	failsLater = `
resource "terraform_data" "fails" {
  input = [pilotlight_asset.kernel.path, pilotlight_bundle.extra.id]
  provisioner "local-exec" { command = "false" }
}
`
)

// pilotlight runs a command against the project's server, and answers no question.
func (p *project) pilotlight(status int, args ...string) string {
	p.t.Helper()
	var out strings.Builder
	args = append([]string{"pilotlight"}, append(args, "--state-path", p.server.Config.StatePath)...)
	got := cli.Run(p.t.Context(), cli.Process{Args: args, Getenv: func(string) string { return "" }, Stdin: strings.NewReader(""), Stdout: &out, Stderr: &out})
	if got != status {
		p.t.Fatalf("%s: exit status %d, not %d\n%s", args, got, status, &out)
	}
	return out.String()
}

func (p *project) expectKept() {
	p.t.Helper()
	if asset, bundle := p.server.Get("/assets/vmlinuz"), p.server.API(http.MethodGet, "/bundles/extra", ""); asset.Status+bundle.Status != 2*http.StatusOK {
		p.t.Fatalf("the asset answers %d, and the bundle %d", asset.Status, bundle.Status)
	}
}

func TestReplacingAnAssetKeepsIt(t *testing.T) {
	p := newProject(t, keptByName)
	p.Write("vmlinuz", "kernel")
	p.Must("apply")
	p.Must("apply", "-replace=pilotlight_asset.kernel")
	p.expectKept()
}

func TestADeposedObjectLeavesItsSuccessor(t *testing.T) {
	p := newProject(t, keptByName)
	p.Write("vmlinuz", "kernel")
	p.Must("apply")
	p.Write("fails.tf", failsLater)
	p.Fail("apply", "-replace=pilotlight_asset.kernel", "-replace=pilotlight_bundle.extra")
	p.Write("fails.tf", "")
	servertest.Contains(t, p.Must("apply"), "pilotlight_asset.kernel (deposed", "pilotlight_bundle.extra (deposed")
	p.expectKept()
	p.Must("destroy")
	p.expectDefinitions("")
	servertest.Contains(t, p.get("/assets"), "[]")
}

func TestTerraformAndApplyLeaveEachOthersObjects(t *testing.T) {
	p := newProject(t, keptByName)
	p.Write("vmlinuz", "kernel")
	p.Write("other", "another kernel")
	p.Write("one/bundles/mine.yaml", "script: mine")
	p.Write("two/bundles/extra.yaml", "script: taken")
	p.Must("apply")
	p.pilotlight(0, "apply", "--prune", filepath.Join(p.Dir, "one"))
	p.expectKept()
	for _, args := range [][]string{{"apply", filepath.Join(p.Dir, "two")}, {"delete", "bundle", "extra"}, {"delete", "asset", "vmlinuz"},
		{"assets", "push", filepath.Join(p.Dir, "other"), "vmlinuz"}} {
		servertest.Contains(t, p.pilotlight(1, args...), "belongs to Terraform")
	}

	p.pilotlight(0, "assets", "push", filepath.Join(p.Dir, "other"))
	p.Write("more.tf", "resource \"pilotlight_bundle\" \"mine\" {\n name = \"mine\"\n}\nresource \"pilotlight_asset\" \"other\" {\n name = \"other\"\n source = \"vmlinuz\"\n}")
	servertest.Contains(t, p.Fail("apply"), `bundle "mine" belongs to pilotlight apply`, `asset "other" belongs to a plain API call`)
	p.Write("more.tf", "resource \"pilotlight_bundle\" \"mine\" {\n name = \"mine\"\n}\nimport {\n to = pilotlight_bundle.mine\n id = \"mine\"\n}")
	servertest.Contains(t, p.Must("apply"), `writer = "apply" -> "terraform"`)

	p.pilotlight(0, "apply", "--yes", filepath.Join(p.Dir, "two"))
	servertest.Contains(t, p.Must("destroy"), `Kept bundle "extra"`)
	p.expectDefinitions("bundles/extra")
}

func TestASourceThatIsRewrittenDuringTheApply(t *testing.T) {
	p := newProject(t, `
resource "terraform_data" "build" {
  triggers_replace = "first"
  provisioner "local-exec" { command = "printf ${self.triggers_replace} >built" }
}
resource "pilotlight_asset" "kernel" {
  name       = "vmlinuz"
  source     = "built"
  depends_on = [terraform_data.build]
}
resource "pilotlight_bundle" "extra" {
  name       = "extra"
  files      = [{ path = "/built", source = "built" }]
  depends_on = [terraform_data.build]
}`)
	p.Write("built", "first")
	p.Must("apply")
	rebuild := func(old, next string) {
		t.Helper()
		p.edit(old, next)
		p.Must("apply")
		servertest.Contains(t, p.server.Get("/assets/vmlinuz").Body+p.get("/bundles/extra"), next, servertest.Digest(next))
	}
	rebuild("first", "second")
	p.edit("depends_on = [terraform_data.build]", "source_trigger = terraform_data.build.id")
	rebuild("second", "third")
	p.ExpectPlan()
}

func TestAMachineWithTwoGroupsChangesItsAddresses(t *testing.T) {
	p := applied(t, `
locals {
  first  = { mac = "52:54:00:00:00:01", alias = "52:54:00:00:00:02" }
  second = local.first
}
resource "pilotlight_profile" "os" {
  for_each = toset(["install", "installed"])
  name     = each.key
  kernel   = "http://images.invalid/${each.key}.img"
}
resource "pilotlight_group" "install" {
  name     = "install"
  selector = { mac = local.first.mac }
  aliases  = [local.first.alias]
  profile  = pilotlight_profile.os["install"].name
}
resource "pilotlight_group" "installed" {
  name     = "installed"
  selector = { mac = local.second.mac, os = "installed" }
  aliases  = [local.second.alias]
  profile  = pilotlight_profile.os["installed"].name
}`)
	expect := func(mac string) {
		t.Helper()
		servertest.Contains(t, p.get("/groups/install"), `"mac":"`+mac)
		servertest.Contains(t, p.get("/groups/installed"), `"mac":"`+mac)
		servertest.Contains(t, p.server.Get("/ipxe?os=installed&mac="+servertest.MAC(2)).Body, "installed.img")
	}
	p.edit(`mac = "52:54:00:00:00:01"`, `mac = "52:54:00:00:00:03"`)
	p.Must("apply", "-target=pilotlight_group.install") // as a run that is cut short
	expect(servertest.MAC(1))
	p.Must("apply")
	expect(servertest.MAC(3))

	p.edit(`"52:54:00:00:00:03", alias = "52:54:00:00:00:02"`, `"52:54:00:00:00:02", alias = "52:54:00:00:00:03"`)
	p.Must("apply", "-parallelism=1")
	expect(servertest.MAC(2))
	p.ExpectPlan()

	p.edit("second = local.first", `second = { mac = "52:54:00:00:00:04", alias = local.first.alias }`)
	servertest.Contains(t, p.Fail("plan"), "change all of a machine's groups together")
}

func TestAMisspeltAttributeOfAnEntryIsAnError(t *testing.T) {
	p := newProject(t, "")
	p.Write("child/versions.tf", "terraform {\n required_providers {\n pilotlight = { source = \"pilotlight-boot/pilotlight\" }\n }\n}")
	p.Write("child/main.tf", "variable \"files\" {}\nresource \"pilotlight_bundle\" \"b\" {\n name = \"child\"\n files = var.files\n}")
	p.Write("more.tf.json", `{"resource": {"pilotlight_bundle": {"j": {"name": "j", "files": [{"path": "/j", "content": "", "grop": "x"}]}}}}`)
	p.Write("main.tf", `
locals {
  keys  = { a = { text = "key" } }
  files = [for name, key in local.keys : { path = "/${name}", content = key.text, ownr = "core" }]
}
resource "pilotlight_bundle" "b" {
  name        = "b"
  files       = concat([{ path = "/k", content = "key", mod = "0600" }], local.files)
  directories = flatten([[{ path = "/d", permissions = "0700" }]])
}
resource "pilotlight_profile" "p" {
  name   = "p"
  images = { k = { url = "http://images.invalid/k", sha256 = sha256("k"), sha521 = "" } }
}
module "child" {
  source = "./child"
  files  = [merge({ path = "/c", content = "" }, { selinx = "etc_t" })]
}`)
	p.Must("init")
	servertest.Contains(t, p.Fail("plan"), `main.tf:8: an entry of files has no attribute "mod"; did you mean "mode"?`,
		`"ownr"`, `"permissions"`, `"sha521"`, `"selinx"`, `"grop"`)
	p.Write("more.tf.json", "{}")
	p.edit("mod =", "mode =", "ownr", "owner", "permissions", "mode", `, sha521 = ""`, "", "selinx", "selinux")
	p.Must("plan")
}

func TestWriteOnlyContentsArePrivate(t *testing.T) {
	p := newProject(t, oneNode)
	p.edit(`, mode = "0600" }`, ` }, { path = "/t", tree_wo = { a = "b" } }, { path = "/public", content = "c" }`)
	p.Must("apply")
	servertest.Contains(t, p.get("/machines/node1/files"), `ca.key","want":"file 0600`, `/t/a","want":"file 0600`, `/public","want":"file 0644`)
	p.ExpectPlan()
	// This is how the first version's provider left it.
	p.api(http.MethodPut, "/bundles/pki", strings.ReplaceAll(p.get("/bundles/pki"), `,"mode":"0600"`, ""))
	p.ExpectPlan("update pilotlight_bundle.pki")
}

func (p *project) expectNoPlainDigest(secrets ...string) {
	p.t.Helper()
	shown := p.Must("plan", "-out=plan") + p.Must("show", "-json", "plan")
	for _, digest := range secrets {
		if strings.Contains(shown, digest) {
			p.t.Errorf("the plan shows %s", digest)
		}
	}
}

func TestAPlanConfirmsNoGuess(t *testing.T) {
	p := applied(t, oneNode)
	_, revision, _ := strings.Cut(p.get("/machines/node1"), `"revision":"`)
	p.Write("data.tf", "data \"pilotlight_machine\" \"one\" { machine = \"node1\" }\noutput \"revision\" { value = data.pilotlight_machine.one.revision }")
	p.edit("first-key", "second-key")
	p.expectNoPlainDigest(servertest.Digest("first-key"), servertest.Digest("second-key"), revision[:64])

	reader, err := p.server.Client().CreateToken(t.Context(), "reader", true)
	servertest.Must(t, err)
	p.Env = append(p.Env, "PILOTLIGHT_TOKEN="+reader.Secret)
	servertest.Contains(t, p.Must("plan"), "1 to change", "Cannot compare the contents")
}

func TestAHiddenPasswordIsNoDrift(t *testing.T) {
	p := newProject(t, oneNode)
	p.edit("http://images", "http://me:hunter2@images", `"one"`, `"one", proxy = "http://me:hunter3@proxy.invalid/?a=1&b=2"`)
	p.Must("apply")
	if shown := p.get("/profiles") + p.get("/groups"); strings.Contains(shown, "hunter") {
		t.Errorf("the API shows %s", shown)
	}
	p.edit(`= "pki"`, `= "keys"`, `= "cluster"`, `= "main"`) // which sends the profile and the group back
	p.Must("apply", "-target=pilotlight_bundle.pki", "-target=pilotlight_bootstrap.cluster")
	p.ExpectPlan()
	p.api(http.MethodPut, "/profiles/node", strings.ReplaceAll(p.get("/profiles/node"), "PASSWORD-HIDDEN", "other"))
	p.ExpectPlan("update pilotlight_profile.node")
}

// testdata/released-state.json is what the first version's provider wrote for oneNode.
func TestTheFirstVersionsStateGoesOnWorking(t *testing.T) {
	p := applied(t, oneNode)
	p.server.ForgetWriters()
	servertest.Must(t, os.Remove(filepath.Join(p.Dir, "terraform.tfstate")))
	state := servertest.Read(t, "testdata/released-state.json")
	if os.Getenv("TOFU") != "" {
		state = strings.ReplaceAll(state, "registry.opentofu.org", "registry.terraform.io")
	}
	p.Write("terraform.tfstate", state)
	p.ExpectPlan()
	p.edit("first-key", "second-key")
	p.expectNoPlainDigest(servertest.Digest("first-key"))
	servertest.Contains(t, p.Must("apply"), "1 changed")
	servertest.Contains(t, p.ignite(), "second-key")
	p.Must("destroy")
	p.expectDefinitions("")
}
