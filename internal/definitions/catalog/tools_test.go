//go:build e2e

package catalog_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func runTool(t *testing.T, dir string, args ...string) (output string, err error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := command.CombinedOutput()
	return string(out), err
}

func mustRun(t *testing.T, dir string, args ...string) {
	t.Helper()
	if out, err := runTool(t, dir, args...); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
}

// wantNoFall runs a change that renames the file of machine 1's group, while that machine asks.
func wantNoFall(t *testing.T, s *st.Server, change func()) {
	t.Helper()
	poller := s.Poll(script(1))
	change()
	st.Eventually(t, "the renamed group", func() bool { return s.API(http.MethodGet, "/groups/renamed", "").Status == http.StatusOK })
	served, _ := poller.Stop()
	for body, times := range served {
		if !strings.Contains(body, "invalid/own") {
			t.Errorf("the machine was served this %d times:\n%s", times, body)
		}
	}
}

func renamed(files, more st.Files) st.Files {
	files = files.With(more).With(st.Files{"groups/renamed.yaml": st.Group(1, "")})
	delete(files, groupFile(1))
	return files
}

func TestRsyncWithDeleteNeverServesTheCatchAll(t *testing.T) {
	t.Parallel()
	s, next := startHolding(t, besideACatchAll(1)), t.TempDir()
	st.Write(t, next, renamed(besideACatchAll(1), st.Files{"bundles/large/file": strings.Repeat(rand.Text(), 20_000)}))
	wantNoFall(t, s, func() { mustRun(t, next, "rsync", "-a", "--delete-before", "--bwlimit=250", "./", s.Config.DataPath) })
}

func TestGitCheckoutNeverServesTheCatchAll(t *testing.T) {
	t.Parallel()
	s := newHolding(t, besideACatchAll(1))
	git := func(args ...string) {
		// The filter is as slow as one that fetches or decrypts a file.
		mustRun(t, s.Config.DataPath, append([]string{"git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", "-c", "filter.slow.smudge=sleep 1; cat"}, args...)...)
	}
	git("init", "--initial-branch=before")
	git("add", ".")
	git("commit", "-m", "before")
	git("checkout", "-b", "after")
	remove(t, s, groupFile(1))
	st.Write(t, s.Config.DataPath, renamed(st.Files{}, st.Files{".gitattributes": "renamed.yaml filter=slow\n"}))
	git("add", ".")
	git("commit", "-m", "after")
	git("checkout", "before")
	s.Start()
	wantNoFall(t, s, func() { git("checkout", "after") })
}

func TestAHalfDoneRsyncIsNotBootstrapped(t *testing.T) {
	t.Parallel()
	s, from, files := st.Start(t, withASourceFolder()), t.TempDir(), st.Files{}
	for i := 1; i <= 300; i++ {
		files[fmt.Sprint(i)] = strings.Repeat(rand.Text(), 100)
	}
	st.Write(t, from, files)
	folder, copied := filepath.Join(s.Config.DataPath, "bundles/pki"), make(chan error, 1)
	go func() {
		_, err := runTool(t, from, "rsync", "-a", "--bwlimit=200", "./", folder)
		copied <- err
	}()
	manifest := stepUntilGranted(t, bootedNode(t, s))
	st.Must(t, <-copied)
	if n := strings.Count(manifest, "/etc/pki/"); n != 301 || strings.Contains(manifest, "/etc/pki/.") {
		t.Errorf("the bootstrap ran with %d of 301 files", n)
	}
}
