//go:build e2e

package provider

import (
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAssetsAndImages(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.URL.Path)) }))
	defer site.Close()
	sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	long := func(text string) string { return fmt.Sprintf("%x", sha512.Sum512([]byte(text))) }
	p := newProject(t, strings.NewReplacer("SITE", site.URL, "INITRD", long("/initrd"), "ROOTFS", sum("/rootfs"), "TOOL", long("/tool")).Replace(`
resource "pilotlight_asset" "kernel" {
  name   = "os/vmlinuz"
  source = "vmlinuz"
}
resource "pilotlight_asset" "initrd" {
  name   = "os/initrd"
  url    = "SITE/initrd"
  sha512 = "INITRD"
}
resource "pilotlight_bundle" "tools" {
  name  = "tools"
  files = [{ path = "/opt/tool", url = "SITE/tool", sha512 = "TOOL" }]
}
resource "pilotlight_profile" "os" {
  name        = "os"
  kernel      = pilotlight_asset.kernel.path
  initrd      = [pilotlight_asset.initrd.path]
  args        = ["rootfs=$${images.rootfs}"]
  images      = { rootfs = { url = "SITE/rootfs", sha256 = "ROOTFS" } }
  secure_boot = true
}
`))
	serves := func(path, want string) {
		t.Helper()
		if got := p.server.Get(path); got.Body != want {
			t.Fatalf("%s is %v, want %q", path, got, want)
		}
	}
	servertest.Contains(t, p.Fail("plan"), "source cannot be read")
	p.Write("vmlinuz", "first")
	p.Must("apply")
	p.ExpectPlan()
	serves("/assets/os/vmlinuz", "first")
	serves("/assets/os/initrd", "/initrd")
	serves("/images/"+sum("/rootfs")+"/rootfs", "/rootfs")
	servertest.Contains(t, p.get("/profiles/os")+p.get("/bundles/tools"), `"secure_boot":true`, long("/tool"))

	p.Write("vmlinuz", "second")
	p.api(http.MethodPut, "/assets/os/initrd?sha256="+sum("drift"), "drift")
	p.ExpectPlan("update pilotlight_asset.initrd", "update pilotlight_asset.kernel")
	p.Must("apply")
	serves("/assets/os/vmlinuz", "second")
	serves("/assets/os/initrd", "/initrd")

	p.Must("state", "rm", "pilotlight_asset.kernel")
	p.Must("import", "pilotlight_asset.kernel", "os/vmlinuz")
	p.edit(long("/initrd"), long("/other"))
	servertest.Contains(t, p.Fail("apply"), "not what its digest says")
	serves("/assets/os/initrd", "/initrd")
	p.Must("destroy")
	if left := p.get("/assets"); strings.Contains(left, "os/") {
		t.Errorf("left: %s", left)
	}
}
