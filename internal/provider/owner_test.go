//go:build e2e

package provider

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestADestroyAfterARestoreDestroys(t *testing.T) {
	p := newProject(t, oneNode+keptByName)
	p.edit("members = 1", "members = 1\nreset_on_destroy = true")
	p.Write("vmlinuz", "kernel")
	p.Must("apply")
	p.bringUp()
	backup := filepath.Join(p.Dir, "backup")
	p.pilotlight(0, "backup", backup)
	p.Must("destroy")
	p.Must("apply")
	p.server.Stop()
	p.pilotlight(0, "restore", "--replace", "--yes", backup)
	p.server.Start()

	if plan := p.Must("plan"); !strings.Contains(plan, "6 to change") {
		t.Errorf("the plan does not take all six back: %s", plan)
	}
	p.Must("destroy")
	p.expectDefinitions("")
	servertest.Contains(t, p.get("/assets"), "[]")
	if created := p.Must("apply"); strings.Contains(created, "has already run") {
		t.Errorf("the bootstrap was not reset: %s", created)
	}
}

// The first version's provider names no writer, so the server records its writes as plain API calls.
func TestADestroyTakesWhatTheFirstVersionCreated(t *testing.T) {
	p := newProject(t, oneNode)
	p.api(http.MethodPost, "/apply", `{"bundles": [{"id": "pki"}], "profiles": [{"id": "node"}], "bootstraps": [{"id": "cluster", "members": 1, "command": "true"}],
		"groups": [{"id": "node1", "profile": "node", "selector": {"mac": "52:54:00:00:00:01"}}]}`)
	state := servertest.Read(t, "testdata/released-state.json")
	if os.Getenv("TOFU") != "" {
		state = strings.ReplaceAll(state, "registry.opentofu.org", "registry.terraform.io")
	}
	p.Write("terraform.tfstate", state)
	p.Must("destroy")
	p.expectDefinitions("")
}
