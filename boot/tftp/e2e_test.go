//go:build e2e && linux

package tftp

import (
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestBlocksFitASmallMTU(t *testing.T) {
	// The MTU is changed in a child process with a network namespace of its own.
	const hostVariable = "PILOTLIGHT_TEST_HOST_NETNS"
	own, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	if host := os.Getenv(hostVariable); host == "" || host == own {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
		child.Env = append(os.Environ(), hostVariable+"="+own)
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("in a new network namespace, which needs root: %v\n%s", err, out)
		}
		return
	}

	must(t, exec.Command("ip", "link", "set", "lo", "up", "mtu", "1420").Run())
	f := serve(t)
	serve(t, func(c *Config) { c.Address = netip.MustParseAddrPort("0.0.0.0:69") })
	for _, address := range []netip.AddrPort{f.Address(), netip.MustParseAddrPort("127.0.0.5:69")} {
		c := dial(t, address)
		content, agreed := c.fetch("ipxe.efi", "blksize", "1468")
		if content != f.loader || agreed["blksize"] != "1388" || c.peer.Addr() != address.Addr() {
			t.Errorf("%s: got %d bytes from %s with options %v", address, len(content), c.peer, agreed)
		}
	}
}
