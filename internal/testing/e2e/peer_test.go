//go:build linux && e2e && peers

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// peerInstaller returns the real flatcar-install, and a release whose image it can unpack.
func peerInstaller(t *testing.T, l *lab.Lab) (installer, release string) {
	installer, release = os.Getenv("PEER_FLATCAR_INSTALL"), t.TempDir()
	if installer == "" {
		t.Fatal("set PEER_FLATCAR_INSTALL to the path of bin/flatcar-install, from github.com/flatcar/init")
	}
	const recompress = `cp -L "$0"/* "$1"; zstd -d <"$0/$2" | bzip2 -1 >"$1/$2"`
	st.Must(t, exec.Command("bash", "-ec", recompress, l.Release(flatcar.name), release, flatcar.files()[2]).Run())
	return installer, release
}

// The machine is held for its disk while the real installer takes the place of the stand-in.
func TestPeerFlatcarInstall(t *testing.T) {
	l := lab.New(t)
	installer, release := peerInstaller(t, l)
	s := newInstallSite(t, l, flatcar, release)
	s.check(os.WriteFile(s.server.AssetsPath+"/install", s.read(installer), 0o644))
	d := bootWithDrives(s, lab.VMConfig{MAC: flatcar.mac, Drives: []lab.Drive{sataDisk, largeNVMe, smallNVMe}}, smallNVMe, "{}")
	d.expectHeld("it has 3 disks")
	d.vm.Must("curl --fail --silent " + lab.BootURL + "/assets/install | install /dev/stdin /usr/local/bin/flatcar-install")
	s.selectDisk("{serial: NVME1}")
	s.check(s.startWait(flatcar.mac, lifecycle.Installed, 10*time.Minute).Wait().Err())
	d.expectInstalled()
	s.check(mentions(d.vm.Console(), "Success! Flatcar Container Linux"))
}

// The real flatcar-install first meets an image that its key has not signed, and then one that it has.
func TestPeerFlatcarInstallInAnOwnInstaller(t *testing.T) {
	const flatcarMirror = lab.BootURL + "/assets/flatcar"
	l := lab.New(t)
	installer, release := peerInstaller(t, l)
	s := &site{l, t, l.NewServer(lab.ServerConfig{Data: lab.Path(t, ownInstaller)})}
	s.edit("groups/node1-install.yaml", "# mirror:", "mirror:")
	mirror := s.serveAsAssets(flatcar, release)
	image := filepath.Join(mirror, "1.0.0/flatcar_production_image.bin.bz2")
	key, err := openpgp.NewEntity("test", "", "", nil)
	s.check(err)
	sign := func(content []byte) {
		var signature bytes.Buffer
		s.check(openpgp.DetachSign(&signature, key, bytes.NewReader(content), nil))
		s.check(os.WriteFile(image+".sig", signature.Bytes(), 0o644))
	}
	// The installer tells gpg to trust Flatcar's key, and a gpg that lacks it would look for a keyserver.
	keys, err := assets.ReadKeys(s.read(installer))
	s.check(err)
	var public bytes.Buffer
	for _, k := range append(keys, key) {
		s.check(k.Serialize(&public))
	}
	s.check(os.WriteFile(mirror+"/key", public.Bytes(), 0o644))
	s.check(os.WriteFile(mirror+"/install", s.read(installer), 0o644))
	const config = "ignition/flatcar-install.yaml"
	s.edit(config, "  files:\n", `  files:
    - {path: /usr/local/bin/flatcar-install, mode: 0755, contents: {source: "`+flatcarMirror+`/install"}}
    - {path: /opt/key, contents: {source: "`+flatcarMirror+`/key"}}
`)
	s.edit(config, "flatcar-install -d", "flatcar-install -k /opt/key -d")

	sign([]byte("another image"))
	s.server.Start()
	s.StartDHCP()
	vm := s.BootVM(lab.VMConfig{MAC: flatcar.mac, Blank: 1})
	lab.Eventually(t, 10*time.Minute, "the installer to fail", func() error {
		return mentions(s.machine(vm.MAC).Problem, "installer.service, failed")
	})
	s.check(mentions(s.machine(vm.MAC).Problem, "BAD signature", "GPG signature verification failed"))
	s.expect(vm.Machine, "wipefs /dev/sda", "") // so no firmware will start what was written

	sign(s.read(image))
	vm.Reboot()
	s.check(s.startWait(vm.MAC, lifecycle.Ready, 10*time.Minute).Wait().Err())
	s.expectBoots(vm, 2, 1)
	s.expect(vm.Machine, "cat /etc/hostname", "node1")
}
