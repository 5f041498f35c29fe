package server_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const ignitionAccept = "application/vnd.coreos.ignition+json;version=3.3.0, */*;q=0.1"

func wantReply(t *testing.T, reply st.Reply, status int, parts ...string) {
	t.Helper()
	if reply.Status != status {
		t.Fatalf("status is %d, not %d: %.500s", reply.Status, status, reply.Body)
	}
	st.Contains(t, reply.Body, parts...)
}

// machineWhen waits for a machine's status to pass a test.
func machineWhen(t *testing.T, s *st.Server, name, what string, test func(lifecycle.MachineStatus) bool) (m lifecycle.MachineStatus) {
	t.Helper()
	api := s.Client()
	st.Eventually(t, name+" "+what, func() bool {
		var err error
		m, err = api.Machine(t.Context(), name)
		return err == nil && test(m)
	})
	return m
}

func problemOf(t *testing.T, s *st.Server, name string) string {
	t.Helper()
	return machineWhen(t, s, name, "to have a problem", func(m lifecycle.MachineStatus) bool { return m.Problem != "" }).Problem
}

func TestBootScripts(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"profiles/node.yaml": `
boot: {kernel: /assets/vmlinuz, initrd: [/assets/initrd.img], args: ["ignition.config.url=${pilotlight_url}/ignition"]}
ignition_id: node.yaml`}))
	wantReply(t, s.Get("/boot.ipxe"), 200, "#!ipxe\n", "ipxe?uuid=${uuid}&mac=")

	want := "#!ipxe\nkernel /assets/vmlinuz ignition.config.url=" + s.BootURL + "/ignition initrd=initrd.img " +
		strings.ReplaceAll(strings.Join(ignition.HookArgs(), " "), "${pilotlight_url}", s.BootURL) + "\ninitrd /assets/initrd.img\nboot\n"
	if got := s.Get("/ipxe?mac=52-54-00-00-00-01", "X-Forwarded-Host", "elsewhere").Body; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	st.Contains(t, problemOf(t, s, "node1"), "/assets/vmlinuz", "--assets-path")
	st.Write(t, s.Config.AssetsPath, st.Files{"vmlinuz": "k", "initrd.img": "i"})
	s.Get("/ipxe?mac=" + st.MAC(1))
	machineWhen(t, s, "node1", "to lose its problem", func(m lifecycle.MachineStatus) bool { return m.Problem == "" && m.Stage == lifecycle.Booting })
}

func TestUnknownMachineIsHeldAndDiscovered(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	wantReply(t, s.Get("/ipxe?mac="+st.MAC(9)), 404, "no group")
	wantReply(t, s.Get("/ignition?mac="+st.MAC(9), "Accept", ignitionAccept), 503, "no group")
	m := machineWhen(t, s, st.MAC(9), "to be discovered", func(m lifecycle.MachineStatus) bool { return m.Stage == lifecycle.Discovered })
	st.Contains(t, m.Waiting, "no group matches")
}

func TestConfigThatCannotBeServedIsAProblem(t *testing.T) {
	s := st.Start(t, st.Cluster(2).With(st.Files{"ignition/node.yaml": "variant: fcos\nversion: 1.5.0\n# {{.request.query.rack}}\n"}))
	wantReply(t, s.Get("/ignition?mac="+st.MAC(1)), 503, "ignition/node.yaml:3", "rack")
	st.Contains(t, problemOf(t, s, "node1"), "ignition/node.yaml:3")

	s.Get("/ignition?rack=1&mac="+st.MAC(2), "Accept", ignitionAccept)
	st.Contains(t, problemOf(t, s, "node2"), "reads spec 3.3.0 at most", "3.4.0")
}

func TestAssets(t *testing.T) {
	s := st.Start(t, nil)
	st.Write(t, s.Config.AssetsPath, st.Files{"os/image bin": "0123456789", ".hidden": "x"})
	st.Must(t, os.Symlink("os/image bin", filepath.Join(s.Config.AssetsPath, "current")))
	st.Must(t, os.Symlink(filepath.Join(s.Config.StatePath, "admin.token"), filepath.Join(s.Config.AssetsPath, "out")))

	wantReply(t, s.Get("/assets/os/image%20bin"), 200, "0123456789")
	if part := s.Get("/assets/current", "Range", "bytes=2-4"); part.Status != 206 || part.Body != "234" {
		t.Errorf("a range gives %d %q", part.Status, part.Body)
	}
	if head := s.Do(http.MethodHead, s.BootURL+"/assets/current", ""); head.Header.Get("Content-Length") != "10" {
		t.Errorf("HEAD gives %d %v", head.Status, head.Header)
	}
	for _, path := range []string{"none", ".hidden", "out", "../state/admin.token", "%2e%2e/state/admin.token", "os/../../state/ca.key"} {
		if reply := s.Get("/assets/" + path); reply.Status != 404 {
			t.Errorf("%s gives %d %q", path, reply.Status, reply.Body)
		}
	}
}

func TestMalformedRequestsStopNoListener(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/any.yaml": "selector: {}\nprofile: plain", "profiles/plain.yaml": "boot: {kernel: k}"}))
	for _, url := range []string{s.BootURL, s.TLSURL, s.APIURL} {
		for _, junk := range []string{"\x00\xff\x16\x03\x01", "GET /%zz HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", 1<<16)} {
			conn, err := net.Dial("tcp", url[strings.Index(url, "//")+2:])
			st.Must(t, err)
			_, _ = conn.Write([]byte(junk)) // the server may hang up first
			st.Must(t, conn.Close())
		}
	}
	// None may fall to the group that takes any machine.
	for _, query := range []string{"mac=52:54", "mac=%zz", "a=" + strings.Repeat("x", 3000)} {
		wantReply(t, s.Get("/ipxe?"+query), 400)
	}
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	for body, status := range map[string]int{"turn\tx": 400, strings.Repeat("x", 40<<20+1): 413} {
		reply, err := node.Call(t.Context(), http.MethodPost, "/node/v1/report", body)
		st.Must(t, err)
		wantReply(t, reply, status)
	}
	st.Must(t, node.StepUntil(t.Context(), "ready"))
}

func TestInstallOnce(t *testing.T) {
	mac := st.MAC(1)
	for name, profile := range map[string]string{
		"a unit":           "boot: {kernel: installer-kernel}\nignition_id: live.ign\ninstaller: installer.service",
		"kernel arguments": "boot: {kernel: installer-kernel, args: [coreos.inst.ignition_url=x, coreos.inst.install_dev=/dev/sda]}\nignition_id: live.ign\ninstaller: coreos-installer.service",
	} {
		t.Run(name, func(t *testing.T) {
			s := st.Start(t, st.Files{
				"groups/any.yaml": "selector: {}\nprofile: install", "profiles/install.yaml": profile, "ignition/live.ign": `{"ignition":{"version":"3.3.0"},"systemd":{"units":[{"name":"installer.service"}]}}`,
			})
			report := func(attempt, body string) st.Reply {
				return s.Do(http.MethodPost, s.TLSURL+"/node/v1/installed?mac="+mac+"&attempt="+attempt, body)
			}
			wantReply(t, s.Get("/ipxe?mac="+mac), 200, "installer-kernel")
			wantReply(t, s.Get("/ipxe"), 503, "no mac")
			wantReply(t, report("1", "failure\tthe disk is gone"), 204)
			st.Contains(t, problemOf(t, s, mac), "the disk is gone")
			wantReply(t, s.Get("/ipxe?mac="+mac), 200, "installer-kernel")

			wantReply(t, report("1", ""), 204)
			s.Stop()
			s.Start()
			if script := s.Get("/ipxe?mac=" + mac).Body; strings.Contains(script, "kernel") || !strings.Contains(script, "exit") {
				t.Errorf("an installed machine got\n%s", script)
			}
			wantReply(t, s.Get("/ignition?mac="+mac), 503, "installed already")
			wantReply(t, s.Get("/installer.ign?mac="+mac), 503)

			_, err := s.Client().Reprovision(t.Context(), mac, wire.Reprovision{})
			st.Must(t, err)
			wantReply(t, report("1", ""), 409, "attempt 1")
			wantReply(t, s.Get("/ipxe?mac="+mac), 200, "installer-kernel")
		})
	}
}

func TestAliasesAreOneMachine(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "aliases: ["+st.MAC(7)+"]")}))
	node := s.Node(st.MAC(7), "127.0.0.1")
	st.Must(t, node.Ignite(t.Context()))
	st.Contains(t, node.Files["/var/lib/pilotlight/config"], "mac\t"+st.MAC(1))
	machines, err := s.Client().Machines(t.Context(), client.MachineFilter{})
	if err != nil || len(machines) != 1 || machines[0].Stage != lifecycle.Booting {
		t.Errorf("%+v, %v", machines, err)
	}
}
