//go:build e2e

package provider

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const build = `
resource "terraform_data" "build" {
  triggers_replace = "first"
  provisioner "local-exec" { command = "printf ${self.triggers_replace} >built" }
}
`

func TestAModulesSourcesAreReadAfterWhatItsCallDependsOn(t *testing.T) {
	p := newProject(t, "")
	required, _, _ := strings.Cut(versions, `provider "`)
	p.Write("outer/main.tf", `module "inner" { source = "../inner" }`)
	p.Write("inner/main.tf", required+`
resource "pilotlight_asset" "kernel" {
  name   = "vmlinuz"
  source = "built"
}
resource "pilotlight_bundle" "extra" {
  name  = "extra"
  files = [{ path = "/built", source = "built" }]
}`)
	p.Write("given/main.tf", required+`
variable "after" {}
resource "pilotlight_asset" "initrd" {
  name       = "initrd"
  source     = "built"
  depends_on = [var.after]
}`)
	p.Write("main.tf", build+`
module "outer" {
  source     = "./outer"
  depends_on = [terraform_data.build]
}
module "given" {
  source = "./given"
  after  = terraform_data.build.id
}`)
	p.Write("built", "first")
	p.Must("init")
	p.Must("apply")
	p.edit("first", "second")
	p.Must("apply")
	servertest.Contains(t, p.server.Get("/assets/vmlinuz").Body+" "+p.server.Get("/assets/initrd").Body+p.get("/bundles/extra"),
		"second second", servertest.Digest("second"))
}

func TestOneBundlesDependencyLeavesTheOthersPlansClean(t *testing.T) {
	p := newProject(t, build+`
resource "pilotlight_bundle" "node" {
  for_each   = toset(["a"])
  name       = "node-${each.key}"
  files      = [{ path = "/built", source = "built" }]
  depends_on = [terraform_data.build]
}
resource "pilotlight_bundle" "sourceless" {
  for_each   = toset(["b"])
  name       = each.key
  files      = [{ path = "/text", content = "text" }]
  depends_on = [terraform_data.build]
}
resource "pilotlight_bundle" "plain" {
  count = 1
  name  = "plain${count.index}"
  files = [{ path = "/plain", source = "built" }]
}`)
	p.Write("built", "first")
	p.Must("apply")
	p.ExpectPlan(`update pilotlight_bundle.node["a"]`)
}

func TestAnEntryThatCannotBeTracedNeedsAMode(t *testing.T) {
	p := newProject(t, `
variable "files" { default = [] }
locals { read = yamldecode(file("read.yaml")) }
resource "pilotlight_bundle" "given" {
  name  = "given"
  files = var.files
}
resource "pilotlight_bundle" "read" {
  for_each    = toset(["read"])
  name        = each.key
  files       = [for f in local.read.files : merge(f, { owner = "core" })]
  directories = local.read.directories
}
resource "pilotlight_bundle" "traced" {
  name  = "traced"
  files = [for f in local.read.files : { path = "/traced${f.path}", content = f.content }]
}`)
	write := func(mode string) {
		p.Write("given.tfvars", `files = [{ path = "/given", content = "key", `+mode+` = "0600" }]`)
		p.Write("read.yaml", `{files: [{path: /read, content: key, `+mode+`: "0600"}], directories: [{path: /d, `+mode+`: "0700"}]}`)
	}
	write("mod")
	servertest.Contains(t, p.Fail("plan", "-var-file=given.tfvars"),
		`files[0] of bundle "given" has no mode`, `files[0] of bundle "read" has no mode`, `directories[0] of bundle "read" has no mode`, "main.tf:6")
	write("mode")
	p.Must("plan", "-var-file=given.tfvars")
}
