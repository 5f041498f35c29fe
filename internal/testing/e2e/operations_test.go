//go:build linux && e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestBackupAtAHalfFullGateFinishesElsewhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, members(2, "{members: 2, command: note run}"))
	first := s.boot(1)
	s.await(lifecycle.Confirmed, first.MAC)
	file := filepath.Join(t.TempDir(), "backup.tar.gz")
	s.server.MustCLI("backup", file)
	lost := s.server
	lost.Kill()
	lost.Unplug()
	s.check(os.RemoveAll(lost.StatePath))

	s.server = s.NewServer(lab.ServerConfig{Data: lost.DataPath})
	s.server.MustCLI("restore", file, "--state-path", s.server.StatePath)
	s.server.Start()
	second := s.boot(2)
	s.await(lifecycle.Ready, first.MAC, second.MAC)
	s.expectTotal("run", 1, first, second)
	if enrolments := s.events(first.MAC, "enrolled"); enrolments != 1 {
		t.Errorf("the first node has enrolled %d times", enrolments)
	}
}

func TestTheDebServesUnderSystemd(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	build := exec.Command(lab.Path(t, "internal/packaging/build"), dist)
	build.Env = append(os.Environ(), "VERSION=1.2.3", "PLATFORMS=linux/"+runtime.GOARCH, "TRIMPATH=false")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	// The machine that is to be the server is itself booted by one, with no bundle.
	s := newSite(t, files{"profiles/bare.yaml": profile + "ignition_id: node.yaml", groupPath(9): "{selector: {mac: '" + mac(9) + "'}, profile: bare}"})
	host := s.BootNode(lab.NodeConfig{MAC: mac(9)})
	s.check(os.Symlink(s.LoadersPackage(), filepath.Join(dist, "ipxe.deb")))
	st.Write(t, filepath.Join(dist, "data"), st.Files(base()).With(members(1, "{members: 1, command: note run}")))
	s.check(exec.Command("tar", "-C", filepath.Join(dist, "data"), "-cf", filepath.Join(dist, "data.tar"), ".").Run())
	downloads := s.AddHost(lab.HostConfig{})
	listener := downloads.Listen(80)
	go func() { _ = http.Serve(listener, http.FileServer(http.Dir(dist))) }()
	deb, archive := "pilotlight_1.2.3_"+runtime.GOARCH+".deb", "pilotlight_1.2.3_linux_"+runtime.GOARCH
	host.Must(fmt.Sprintf("cd /root && curl -fsS --retry 9 --retry-connrefused --remote-name-all 'http://%s/{%s,%s.tar.gz,ipxe.deb,data.tar,checksums.txt}' && "+
		"sha256sum --ignore-missing -c checksums.txt && tar -xf %[3]s.tar.gz", downloads.Addr, deb, archive))
	s.check(mentions(host.Must("cd /root/"+archive+" && ./pilotlight check examples/cluster && ./pilotlight rehearse examples/cluster"), "ready"))

	s.check(mentions(host.Exec("dpkg -i /root/"+deb).String(), "depends on ipxe"))
	host.Must("dpkg -i /root/ipxe.deb && dpkg --configure pilotlight")
	s.expect(host.Machine, "systemctl is-enabled pilotlight; systemctl is-active pilotlight; pilotlight version | cut -d' ' -f2", "enabled\nactive\nv1.2.3")
	host.Must("tar -xf /root/data.tar -C /etc/pilotlight --no-same-owner --no-overwrite-dir && " +
		"sed -i s/^#PILOTLIGHT_INTERFACE/PILOTLIGHT_INTERFACE/ /etc/default/pilotlight && systemctl restart pilotlight")
	const status = "/proc/$(systemctl show --property MainPID --value pilotlight)/status"
	s.expect(host.Machine, "stat -c %U "+status+"; grep -E '^(CapEff|CapBnd|NoNewPrivs)' "+status+" | cut -f2", "pilotlight\n0000000000002400\n0000000000002400\n1")
	s.check(mentions(host.Must("ss -Hlnup"), ":67 ", ":69 ", ":4011 "))

	s.server.Stop()
	node := s.BootNode(lab.NodeConfig{MAC: mac(1), Server: host.Host.Addr})
	host.Must("pilotlight wait node1 --timeout 4m")
	s.expectTotal("run", 1, node)

	// The guides run a server by hand, as root. The service takes over from that one.
	s.check(mentions(host.Exec("pilotlight serve").Stderr, "systemctl stop pilotlight"))
	host.Must("systemctl stop pilotlight; pilotlight serve --data-path /etc/pilotlight --interface eth0 2>/dev/null & " +
		"until pilotlight status --server-only; do sleep 0.2; done; kill $! && wait && systemctl start pilotlight && pilotlight wait node1 --timeout 0")
	host.Must("test -x /usr/share/terraform/plugins/registry.opentofu.org/pilotlight-boot/pilotlight/1.2.3/linux_*/terraform-provider-*")

	// What root restores, the service can use; an upgrade restarts it; a removal keeps its state.
	host.Must("pilotlight backup /root/b && systemctl stop pilotlight && pilotlight restore /root/b --state-path /var/lib/pilotlight-server --replace && " +
		"systemctl start pilotlight && systemctl reload pilotlight && dpkg -i /root/" + deb + " && pilotlight wait node1 --timeout 0")
	const state = " >/dev/null; systemctl is-enabled pilotlight; systemctl is-active pilotlight; true"
	s.expect(host.Machine, "systemctl disable --quiet --now pilotlight && dpkg -i /root/"+deb+state, "disabled\ninactive")
	s.expect(host.Machine, "dpkg --remove pilotlight >/dev/null && dpkg -i /root/"+deb+state, "enabled\nactive")
	s.expect(host.Machine, "dpkg --purge pilotlight >/dev/null 2>&1; systemctl is-active pilotlight; ls /var/lib/pilotlight-server/*.db", "inactive\n/var/lib/pilotlight-server/pilotlight.db")
}
