//go:build e2e

package provider

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestLocalFilesAreCarriedAndWarningsArePlanned(t *testing.T) {
	files := t.TempDir()
	p := newProject(t, `
resource "pilotlight_profile" "node" {
  name      = "node"
  files_dir = "`+filepath.ToSlash(files)+`"
  butane    = <<-EOT
    variant: flatcar
    version: 1.0.0
    storage:
      files:
        - {path: "/{{.name}}", contents: {local: motd}}
        - {path: /b, mode: 644}
  EOT
}
resource "pilotlight_group" "node" {
  name     = "node"
  profile  = pilotlight_profile.node.name
  metadata = { name = "a" }
}
`)
	for _, motd := range []string{"first", "second"} {
		servertest.Write(t, files, servertest.Files{"motd": motd})
		servertest.Contains(t, p.Must("plan"), `"node.yaml.tmpl":6: warning: storage.files.1.mode`, "files_digest")
		p.Must("apply")
		p.ExpectPlan()
		servertest.Contains(t, p.server.Get("/ignition").Body, "data:,"+motd)
	}
	p.server.API(http.MethodPut, "/templates/ignition/node.yaml.tmpl", `{"content": "{variant: flatcar, version: 1.0.0}"}`)
	servertest.Contains(t, p.Must("plan"), "files_digest", "1 to change")
}
