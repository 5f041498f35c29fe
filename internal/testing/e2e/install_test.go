//go:build linux && e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// A live system keeps nothing, so it must not go down before the server has heard. These power
// off where a real one would reboot, as a container would come back with its installer.
func TestInstallerWaitsForTheServer(t *testing.T) {
	t.Parallel()
	run := sample(t, "Type=simple")
	for _, kind := range []string{"Type=oneshot", "Type=simple", "RemainAfterExit=yes"} {
		run(kind, func(t *testing.T) {
			s := newSite(t,
				files{groupPath(1): group(1), "profiles/node.yaml": profile + "ignition_id: node.yaml\ninstaller: installer.service"},
				withUnit("installer.service", kind, "ExecStart=bash -c 'note began; pause go; systemctl poweroff'"))
			node := s.boot(1)
			s.awaitProblem(node.MAC, "no fixed disk") // as a container has none
			s.expectTotal("began", 0, node)
			s.server.MustCLI("reprovision", node.MAC, "--yes")
			s.awaitNote("began", node)
			s.expectStage(lifecycle.Booting, node.MAC)
			s.server.Stop()
			node.Exec("touch /var/go")
			s.eventually("the report to fail", func() error { return mentions(node.Journal(), "cannot tell Pilotlight") })

			s.server.Start()
			s.check(mentions(node.WaitOff().Error(), "powered itself off"))
			if m := s.machine(node.MAC); !m.Installed {
				t.Fatalf("it went down, and is %+v", m)
			}
			s.check(mentions(node.Host.Run("curl", "--silent", lab.BootURL+"/ipxe?mac="+node.MAC).Stdout, "boots from its disk"))
		})
	}
}

func TestAnOwnInstallerStopsBeforeTheDisk(t *testing.T) {
	t.Parallel()
	s := startSite(t, lab.ServerConfig{Data: lab.Path(t, ownInstaller)})
	s.server.Stop()
	s.check(os.Remove(filepath.Join(s.server.DataPath, "groups/node1.yaml")))
	s.server.Start()
	s.server.MustCLI("reprovision", "52:54:00:a1:9c:21", "--yes") // a container has no disk for the guard to find blank
	s.server.MustCLI("unhold", "node1", "--yes")
	node := s.BootNode(lab.NodeConfig{MAC: "52:54:00:a1:9c:21"})
	// A container has no kernel arguments, so the installer fails until it is given some.
	s.awaitProblem(node.MAC, "installer.service, failed")
	node.Must("touch /run/arguments && mount --bind /run/arguments /proc/cmdline")
	for url, why := range map[string][]string{
		"/ignition?mac=" + mac(9):                                      {"installer.service, failed", "error: 404"},
		"/ignition?mac=" + node.MAC + "&os=installed&pilotlight=defer": {"gives it the installer's own", "os=installed"},
	} {
		// Without --no-block, the restart itself fails whenever the script does so before the unit counts as started.
		node.Must("echo 'installer.config_url=" + lab.BootURL + url + "' >/run/arguments && systemctl restart --no-block installer.service")
		s.awaitProblem(node.MAC, why...)
	}
	// The stand-in for flatcar-install begins by looking for its mirror.
	if journal := node.Journal("-u", "installer.service"); mentions(journal, "flatcar.invalid") == nil || s.machine(node.MAC).Installed {
		t.Errorf("the installer went on to the disk:\n%s", journal)
	}
}
