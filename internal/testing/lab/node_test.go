//go:build linux && e2e

package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// These tests check what scenarios take on trust: if a node's crash were gentle, or its reboot kept
// /run, they would pass and prove nothing.

const (
	testMAC = "52:54:00:00:00:01"
	// countBoots adds a line to /var/boots at each boot.
	countBoots = `{"ignition": {"version": "3.3.0"}, "passwd": {"users": [{"name": "core"}]},
		"systemd": {"units": [{"name": "count.service", "enabled": true, "contents":
		"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sh -c 'echo boot >>/var/boots; echo counted'\nExecStop=touch /var/stopped\n[Install]\nWantedBy=multi-user.target"}]}}`
)

// serveConfig stands in for the server, and counts the requests for the config.
func serveConfig(l *Lab, config string) *atomic.Int32 {
	fetches := new(atomic.Int32)
	mux := http.NewServeMux()
	mux.HandleFunc("/ipxe", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "#!ipxe\nkernel /vmlinuz ignition.config.url=http://${next-server}:8080/config/${mac:hexhyp}\nboot")
	})
	mux.HandleFunc("/config/52-54-00-00-00-01", func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		fmt.Fprint(w, config)
	})
	listener := l.AddHost(HostConfig{Addr: ServerAddr}).Listen(8080)
	go func() { _ = http.Serve(listener, mux) }()
	return fetches
}

func TestNodeLifetime(t *testing.T) {
	t.Parallel()
	l := New(t)
	node := l.BootNode(NodeConfig{MAC: testMAC})
	node.WaitConsole("lab: iPXE:")
	fetches := serveConfig(l, countBoots)
	expectBoots := func(want int) {
		t.Helper()
		node.Until("systemctl is-active count.service")
		if got, err := node.ReadFile("/var/boots"); strings.Count(string(got), "boot") != want {
			t.Fatalf("/var/boots contains %q (%v), want %d boots", got, err, want)
		}
	}

	expectBoots(1)
	if got, want := node.Exec("id -un core; echo no >&2; exit 3"), (Result{"core\n", "no\n", 3}); got != want {
		t.Errorf("Exec returned %#v, want %#v", got, want)
	}
	node.Must("journalctl --sync")
	node.Crash()
	if _, err := node.ReadFile("/var/stopped"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a crash let a unit stop in order: %v", err)
	}
	if journal := node.Journal("-u", "count.service"); !strings.Contains(journal, "counted") {
		t.Errorf("the journal of a crashed node is %q", journal)
	}

	node.PowerOn()
	expectBoots(2)
	node.Must("touch /run/old")
	node.Reboot()
	expectBoots(3)
	node.Must("test ! -e /run/old && test -e /var/stopped")
	if n := fetches.Load(); n != 1 {
		t.Errorf("Ignition fetched its config %d times in three boots, want once", n)
	}

	node.Wipe()
	node.PowerOn()
	expectBoots(1)
}

func TestNodeFaults(t *testing.T) {
	t.Parallel()
	l := New(t)
	serveConfig(l, countBoots)
	node := l.BootNode(NodeConfig{MAC: testMAC, SmallDisks: map[string]int64{"/srv/small": 1 << 20}})

	const fill = "head -c 2M /dev/zero >/srv/small/file"
	if result := node.Exec(fill); !strings.Contains(result.Stderr, "No space left") {
		t.Errorf("overfilling a small disk: %s", result)
	}
	node.Resize("/srv/small", 4<<20)
	node.Must(fill)

	const reach = "curl -sf --max-time 0.3 " + BootURL + "/ipxe"
	node.Host.Unplug()
	if node.Exec(reach).Status == 0 {
		t.Error("an unplugged node reached the server")
	}
	node.Host.Plug()
	node.Until(reach)

	node.Must("test ! -w /proc/sys/kernel/panic && test ! -w /sys/kernel && ! mknod /tmp/null c 1 3")
	node.Must("! grep -E '^(/dev/|fusectl)[^ ]* [^ ]+ [^ ]+ rw' /proc/mounts")
}

func TestNodeStopsWhenIgnitionFails(t *testing.T) {
	t.Parallel()
	l := New(t)
	serveConfig(l, "not a config")
	if err := l.BootNode(NodeConfig{MAC: testMAC}).WaitOff(); !strings.Contains(err.Error(), "Ignition failed") {
		t.Errorf("the node stopped because %v", err)
	}
}
