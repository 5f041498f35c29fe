//go:build linux && e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// system is an operating system, with the example that installs it.
type system struct {
	name, mac string
	// diskIn is the example's file that names the disk, and configIn the installed system's config.
	diskIn, configIn string
}

var (
	flatcar = system{"flatcar", "52:54:00:a1:9c:21", "groups/node1-install.yaml", "ignition/flatcar.yaml"}
	fedora  = system{"fedora-coreos", "52:54:00:a1:9c:31", "profiles/fedora-coreos-install.yaml", "ignition/fedora-coreos.yaml"}
)

const flatcarMirror = lab.BootURL + "/assets/flatcar"

// newInstallSite has a system's example and the lab's release of it. Its server is not started yet.
func newInstallSite(t *testing.T, l *lab.Lab, sys system, release string) *site {
	t.Helper()
	s := &site{l, t, l.NewServer(lab.ServerConfig{Data: lab.Path(t, "examples/"+sys.name+"-install")})}
	s.serveRelease(sys, release)
	if sys == flatcar {
		s.edit(sys.diskIn, "# mirror:", "mirror:")
	}
	return s
}

func installSite(t *testing.T, sys system) *site {
	t.Helper()
	l := lab.New(t)
	return newInstallSite(t, l, sys, l.Release(sys.name))
}

// serveRelease puts a release's files where the examples name them, and where flatcar-install looks on a mirror.
func (s *site) serveRelease(sys system, release string) {
	s.t.Helper()
	folder := filepath.Join(s.server.AssetsPath, sys.name)
	s.check(exec.Command("cp", "--recursive", "--dereference", "--no-target-directory", release, folder).Run())
	if sys != flatcar {
		return
	}
	_, version, _ := strings.Cut(string(s.read(filepath.Join(folder, "version.txt"))), "FLATCAR_VERSION=")
	version, _, _ = strings.Cut(version, "\n")
	images, _ := filepath.Glob(filepath.Join(folder, "flatcar_production_image.*"))
	for to, names := range map[string][]string{"current": {filepath.Join(folder, "version.txt")}, version: images} {
		s.check(os.Mkdir(filepath.Join(folder, to), 0o755))
		for _, name := range names {
			s.check(os.Rename(name, filepath.Join(folder, to, filepath.Base(name))))
		}
	}
}

// edit replaces text in a file of the data directory, which must have it.
func (s *site) edit(path, from, to string) {
	s.t.Helper()
	text := string(s.read(filepath.Join(s.server.DataPath, path)))
	s.check(mentions(text, from))
	s.server.WriteData(path, strings.Replace(text, from, to, 1))
}

// expectBoots fails unless the VM has run from memory, and from its disk, so many times.
func (s *site) expectBoots(vm *lab.VM, live, disk int) {
	s.t.Helper()
	console := vm.Console()
	if l, d := strings.Count(console, "LAB: live boot"), strings.Count(console, "LAB: disk boot"); l != live || d != disk {
		s.t.Fatalf("it has booted the installer %d times and its disk %d, want %d and %d", l, d, live, disk)
	}
}
