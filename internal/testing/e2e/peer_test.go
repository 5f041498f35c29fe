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
)

// The real flatcar-install first meets an image that its key has not signed, and then one that it has.
func TestPeerFlatcarInstall(t *testing.T) {
	installer := os.Getenv("PEER_FLATCAR_INSTALL")
	if installer == "" {
		t.Fatal("set PEER_FLATCAR_INSTALL to the path of bin/flatcar-install, from github.com/flatcar/init")
	}
	s := installSite(t, flatcar)
	mirror := filepath.Join(s.server.AssetsPath, "flatcar")
	image := filepath.Join(mirror, "1.0.0/flatcar_production_image.bin.bz2")
	s.check(exec.Command("bash", "-ec", `zstd -d <"$0" | bzip2 -1 >"$0.new"; mv "$0.new" "$0"`, image).Run())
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
