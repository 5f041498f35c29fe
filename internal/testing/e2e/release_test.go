//go:build linux && e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// system is an operating system, with the example that installs it.
type system struct{ name, mac string }

var (
	flatcar = system{"flatcar", "52:54:00:a1:9c:21"}
	fedora  = system{"fedora-coreos", "52:54:00:a1:9c:31"}
)

// These are files of its example.
func (sys system) profile() string { return "profiles/" + sys.name + ".yaml" }
func (sys system) config() string  { return "ignition/" + sys.name + ".yaml" }

// files has the names of those of a release.
func (sys system) files() []string {
	if sys == fedora {
		return []string{"kernel", "initramfs.img", "rootfs.img"}
	}
	return []string{"flatcar_production_pxe.vmlinuz", "flatcar_production_pxe_image.cpio.gz", "flatcar_production_image.bin.bz2"}
}

// downloadSite stands in for both systems' own, on the loopback of the server's host.
type downloadSite struct {
	*site
	folder string
	key    *openpgp.Entity
}

const downloadURL = "http://127.0.0.1:8098"

func (s *site) startDownloadSite() *downloadSite {
	key, err := openpgp.NewEntity("a publisher", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	s.check(err)
	d := &downloadSite{s, s.t.TempDir(), key}
	var public strings.Builder
	block, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	s.check(err)
	s.check(errors.Join(key.Serialize(block), block.Close()))
	st.Write(s.t, d.folder, st.Files{"keys": public.String()})
	listener := s.server.Listen(8098)
	go func() { _ = (&http.Server{Handler: http.FileServer(http.Dir(d.folder))}).Serve(listener) }()
	return d
}

// env has assets pull use the site.
func (d *downloadSite) env() []string {
	return []string{"PILOTLIGHT_MIRROR=" + downloadURL, "PILOTLIGHT_KEYS=" + downloadURL + "/keys",
		fmt.Sprintf("PILOTLIGHT_FINGERPRINT=%x", d.key.PrimaryKey.Fingerprint)}
}

// standIns returns a release that nothing could boot.
func (d *downloadSite) standIns(sys system) string {
	folder := d.t.TempDir()
	for _, name := range sys.files() {
		st.Write(d.t, folder, st.Files{name: "a stand-in for " + name})
	}
	return folder
}

// publish makes the files in a folder the current version of a system's stable channel.
func (d *downloadSite) publish(sys system, version, release string) {
	files := st.Files{}
	add := func(folder, name string, sum hash.Hash) (digest string) {
		at := path.Join(folder, version, name)
		d.check(os.MkdirAll(filepath.Join(d.folder, path.Dir(at)), 0o755))
		d.check(os.Symlink(filepath.Join(release, name), filepath.Join(d.folder, at)))
		content, err := os.Open(filepath.Join(release, name))
		d.check(err)
		defer content.Close()
		var signature bytes.Buffer
		d.check(openpgp.DetachSign(&signature, d.key, io.TeeReader(content, sum), nil))
		files[at+".sig"], files[at+".DIGESTS"] = signature.String(), fmt.Sprintf("%x  %s\n", sum.Sum(nil), name)
		return fmt.Sprintf("%x", sum.Sum(nil))
	}
	var artifacts []string
	for i, name := range sys.files() {
		if sys == flatcar {
			add("amd64-usr", name, sha512.New())
			files["amd64-usr/current/version.txt"] = "FLATCAR_VERSION=" + version + "\n"
			continue
		}
		artifacts = append(artifacts, fmt.Sprintf(`%q: {"location": "%s/builds/%s/%s", "sha256": %q}`,
			[]string{"kernel", "initramfs", "rootfs"}[i], downloadURL, version, name, add("builds", name, sha256.New())))
		files["streams/stable.json"] = fmt.Sprintf(`{"stream": "stable", "architectures": {"x86_64": {"artifacts":
			{"metal": {"release": %q, "formats": {"pxe": {%s}}}}}}}`, version, strings.Join(artifacts, ","))
	}
	st.Write(d.t, d.folder, files)
}

// pin has the running server pull the current version, and writes it into a file.
func (d *downloadSite) pin(sys system, file string) {
	d.t.Helper()
	pull := d.server.Command(d.server.Binary, "assets", "pull", sys.name, "stable", "--pin", file)
	pull.Env = append(pull.Env, d.env()...)
	d.check(d.Start(pull).Wait().Err())
}

// pinStandIns is for a server whose machines are not VMs.
func (s *site) pinStandIns(file string) {
	d := s.startDownloadSite()
	d.publish(flatcar, "1.0.0", d.standIns(flatcar))
	d.pin(flatcar, file)
}

// newInstallSite has a system's example, pinned to a release. Its server is stopped.
func newInstallSite(t *testing.T, l *lab.Lab, sys system, release string) *site {
	t.Helper()
	s := &site{l, t, l.StartServer(lab.ServerConfig{Data: lab.Path(t, "examples/"+sys.name+"-install")})}
	d := s.startDownloadSite()
	d.publish(sys, "1.0.0", release)
	d.pin(sys, filepath.Join(s.server.DataPath, sys.profile()))
	s.server.Stop()
	return s
}

func installSite(t *testing.T, sys system) *site {
	t.Helper()
	l := lab.New(t)
	return newInstallSite(t, l, sys, l.Release(sys.name))
}

// selectDisk gives the group of an example's machine a disk selector.
func (s *site) selectDisk(selector string) {
	const group = "groups/node1.yaml"
	text, _, _ := strings.Cut(string(s.read(filepath.Join(s.server.DataPath, group))), "disk: ")
	s.server.WriteData(group, text+"disk: "+selector+"\n")
}

// ownInstaller has two groups for a machine, and an installer in its own config that runs flatcar-install.
const ownInstaller = "internal/testing/testdata/own-installer"

// serveAsAssets puts a release's files below /assets/SYSTEM, and Flatcar's where flatcar-install looks on a mirror.
func (s *site) serveAsAssets(sys system, release string) (folder string) {
	s.t.Helper()
	folder = filepath.Join(s.server.AssetsPath, sys.name)
	s.check(exec.Command("cp", "--recursive", "--dereference", "--no-target-directory", release, folder).Run())
	if sys == flatcar {
		st.Write(s.t, folder, st.Files{"current/version.txt": "FLATCAR_VERSION=1.0.0\n"})
		s.check(exec.Command("bash", "-ec", `cd "$0"; mkdir 1.0.0; mv *.bz2 1.0.0`, folder).Run())
	}
	return folder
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
