package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const manifestPath = "/var/lib/pilotlight/manifest"

// withASourceFolder is a cluster of one, whose bundle is the folder bundles/pki.
func withASourceFolder() st.Files {
	return st.Cluster(1).With(st.Files{"bundles/pki.yaml": "files: [{path: /etc/pki, source: pki/}]\n", "bundles/pki/0": "0"})
}

// copyFiles writes files 1 to n into the source folder, as a copy with that gap between them would.
func copyFiles(t *testing.T, dir string, n int, gap time.Duration) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		tick := time.NewTicker(gap)
		defer tick.Stop()
		for i := 1; i <= n && t.Context().Err() == nil; i++ {
			<-tick.C
			if err := os.WriteFile(filepath.Join(dir, "bundles/pki", fmt.Sprint(i)), []byte("key"), 0o644); err != nil {
				t.Error(err)
			}
		}
	}()
}

// stepUntilGranted returns the manifest with which the node is told to run the bootstrap.
func stepUntilGranted(t *testing.T, node *st.Node) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		answer, err := node.Step(ctx)
		st.Must(t, err)
		if answer.Action == "run" {
			return node.Files[manifestPath]
		}
	}
}

func bootedNode(t *testing.T, s *st.Server) *st.Node {
	t.Helper()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	return node
}

// wantShutGate fails unless the node's report is answered with no grant, for that reason.
func wantShutGate(t *testing.T, s *st.Server, node *st.Node, reason string) {
	t.Helper()
	answer, err := node.Step(t.Context())
	st.Must(t, err)
	if answer.Action != "wait" {
		t.Fatalf("the node was told to %s with:\n%s", answer.Action, node.Files[manifestPath])
	}
	st.Contains(t, s.API(http.MethodGet, "/bootstraps/cluster/status", "").Body, reason)
}

func TestNoGateOpensOnACopyUnderWay(t *testing.T) {
	t.Parallel()
	t.Run("with gaps of seconds", func(t *testing.T) {
		t.Parallel()
		s := st.Start(t, withASourceFolder())
		copyFiles(t, s.Config.DataPath, 2, 2*time.Second)
		if n := strings.Count(stepUntilGranted(t, bootedNode(t, s)), "/etc/pki/"); n != 3 {
			t.Errorf("the bootstrap ran with %d of 3 files", n)
		}
	})
	t.Run("that stalled before the start", func(t *testing.T) {
		t.Parallel()
		s := st.Start(t, withASourceFolder().With(st.Files{"bundles/pki/.1.Xk3q9Z": "ha", "bundles/pki/.env.backup": "real", "bundles/pki/.config.sample": "real"}))
		node := bootedNode(t, s)
		if manifest := node.Files[manifestPath]; strings.Contains(manifest, "Xk3q9Z") {
			t.Errorf("a partial file is in the manifest:\n%s", manifest)
		}
		wantShutGate(t, s, node, ".1.Xk3q9Z")
		st.Contains(t, statusOf(s), ".1.Xk3q9Z", "remove it")
		folder := filepath.Join(s.Config.DataPath, "bundles/pki")
		st.Must(t, os.Rename(filepath.Join(folder, ".1.Xk3q9Z"), filepath.Join(folder, "1")))
		st.Contains(t, stepUntilGranted(t, node), "/etc/pki/1", "/etc/pki/.env.backup", "/etc/pki/.config.sample")
	})
}

func TestNoGateOpensWhileAChangeToItsFilesIsNotLoaded(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1))
	st.Write(t, s.Config.DataPath, st.Files{"groups/broken.yaml": "selector: ["})
	st.Write(t, s.Config.DataPath, st.Files{"bundles/pki.yaml": "files: [{path: /etc/pki/new.key, content: new}]\n"})
	awaitStatus(t, s, "broken.yaml")
	node := bootedNode(t, s)
	wantShutGate(t, s, node, "data directory")
	remove(t, s, "groups/broken.yaml")
	st.Contains(t, stepUntilGranted(t, node), "/etc/pki/new.key")
}

func TestADirectoryWithAPartialFileIsNotLoaded(t *testing.T) {
	t.Parallel()
	for _, partial := range []string{"groups/.node3.yaml.b7TqaL", "bundles/pki/1.filepart", "bundles/pki/.~tmp~/1", ".git/index.lock"} {
		t.Run(partial, func(t *testing.T) {
			t.Parallel()
			s := st.Start(t, withASourceFolder())
			st.Write(t, s.Config.DataPath, st.Files{partial: ""})
			st.Write(t, s.Config.DataPath, st.Files{"groups/node2.yaml": st.Group(2, "")})
			partial = strings.TrimSuffix(partial, "/1")
			st.Eventually(t, "the status to name it", func() bool {
				if s.Get(script(2)).Status == http.StatusOK {
					t.Fatal("the directory was loaded")
				}
				return strings.Contains(statusOf(s), partial)
			})
			remove(t, s, partial)
			st.Eventually(t, "the new group", func() bool { return s.Get(script(2)).Status == http.StatusOK })
		})
	}
}

func TestTheStartAndApplyWaitForACopyToEnd(t *testing.T) {
	t.Parallel()
	wantAll := func(t *testing.T, s *st.Server, want int) {
		t.Helper()
		if n := strings.Count(bootedNode(t, s).Files[manifestPath], "/etc/pki/"); n != want {
			t.Errorf("the manifest has %d of %d files", n, want)
		}
	}
	t.Run("the start", func(t *testing.T) {
		t.Parallel()
		s := st.New(t, withASourceFolder())
		copyFiles(t, s.Config.DataPath, 300, 2*time.Millisecond)
		s.Start()
		wantAll(t, s, 301)
	})
	t.Run("apply", func(t *testing.T) {
		t.Parallel()
		s, dir := st.Start(t, nil), t.TempDir()
		st.Write(t, dir, withASourceFolder())
		copyFiles(t, dir, 2, time.Second)
		var out strings.Builder
		process := cli.Process{Args: []string{"pilotlight", "apply", dir, "--state-path", s.Config.StatePath}, Getenv: func(string) string { return "" }, Stdout: &out, Stderr: &out}
		if cli.Run(t.Context(), process) != 0 {
			t.Fatal(out.String())
		}
		wantAll(t, s, 3)

		st.Write(t, dir, st.Files{"bundles/pki/.3.Xk3q9Z": "ha"})
		if cli.Run(t.Context(), process) == 0 {
			t.Error("a folder with a partial file was applied")
		}
		st.Contains(t, out.String(), ".3.Xk3q9Z")
	})
}
