//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// inMemory is the profile's boot, for a site that serves the lab's release of Flatcar.
var inMemory = strings.Replace(profile, "initrd.img", "flatcar/flatcar_production_pxe_image.cpio.gz", 1)

func withAddress(address string) string {
	return strings.Replace(inMemory, "quiet,", `quiet, "ip=`+address+`:::255.255.255.0:::none",`, 1) + "ignition_id: node.yaml\nbundles: [pki]\n"
}

func (s *site) expectNoSecretOn(console string) {
	s.t.Helper()
	for _, hidden := range []string{secret, st.Digest(secret), "ticket%09"} {
		if strings.Contains(console, hidden) {
			s.t.Errorf("%s is on the console", hidden)
		}
	}
}

// A network boot has the hook, so the problem has Ignition's own line by the time of the emergency.
func TestVMIgnitionFails(t *testing.T) {
	for name, c := range map[string]struct {
		fault, release, stage, line string
	}{
		"an owner that does not exist": {"    - {path: /etc/owned, user: {name: nobody-of-that-name}}\n", "once", "files", "nobody-of-that-name"},
		"a URL that gets 404":          {"    - {path: /opt/a/b/c/d/tool, contents: {source: '" + lab.BootURL + "/assets/tool'}}\n", "always", "files", "resource not found"},
		"a disk that is not there":     {"  disks: [{device: /dev/sdz, wipe_table: true}]\n", "once", "disks", "dev-sdz.device"},
		// This fails after the secrets have been fetched, so only the hook's report frees the claim.
		"a hard link to nothing": {"  links: [{path: /etc/link, target: /etc/absent, hard: true}]\n", "once", "files", "/etc/absent"},
	} {
		if testing.Short() && name != "an owner that does not exist" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := newSite(t, files{groupPath(1): group(1, "release: "+c.release), "ignition/node.yaml": template + c.fault,
				"profiles/node.yaml": withAddress("10.77.0.51")})
			s.serveAsAssets(flatcar, s.Release(flatcar.name))
			s.StartDHCP()
			vm := s.BootVM(lab.VMConfig{MAC: mac(1), Blank: 1})
			vm.WaitConsole("LAB: emergency")
			s.check(mentions(vm.Console(), "Full config:", "pilotlight-agent.service"))
			s.expectNoSecretOn(vm.Console())
			s.check(mentions(s.machine(vm.MAC).Problem, "Ignition failed in its "+c.stage+" stage: ", c.line, "boot it again"))

			vm.PowerOff()
			s.server.WriteData("ignition/node.yaml", template)
			s.server.WriteData("profiles/node.yaml", withAddress("10.77.0.52"))
			s.eventually("the edit", func() error {
				return mentions(s.server.MustCLI("explain", vm.MAC), "10.77.0.52")
			})
			vm.PowerOn()
			s.await(lifecycle.Ready, vm.MAC)
			if m := s.machine(vm.MAC); m.Address != "10.77.0.52" || m.Problem != "" {
				t.Errorf("it is %+v", m)
			}
			s.expect(vm.Machine, "cat "+secretPath, secret)
			s.expectUnseen(secret)
		})
	}
}
