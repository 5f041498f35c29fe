//go:build e2e && linux

package dhcp

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// isolated runs a test in a child process with a network namespace of its own,
// which ends with it. The host's network is never touched.
func isolated(t *testing.T, test func()) {
	t.Helper()
	const hostVariable = "PILOTLIGHT_TEST_HOST_NETNS"
	own, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Fatal(err)
	}
	if host := os.Getenv(hostVariable); host != "" && host != own {
		test()
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
	child.Env = append(os.Environ(), hostVariable+"="+own)
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("in a new network namespace, which needs root: %v\n%s", err, out)
	}
}

func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, out)
	}
	return nil
}

// neighbour is another host, at the far end of one of our interfaces.
type neighbour chan func()

// cable adds an interface with the address SUBNET.2, and a neighbour at SUBNET.9.
func cable(t *testing.T, name, subnet string) neighbour {
	t.Helper()
	n := make(neighbour)
	go func() {
		runtime.LockOSThread() // Never unlocked, so nothing else runs in its namespace.
		for job := range n {
			job()
		}
	}()
	t.Cleanup(func() { close(n) })
	var thread int
	n.do(t, func() error {
		thread = unix.Gettid()
		return unix.Unshare(unix.CLONE_NEWNET)
	})
	if err := ip(
		fmt.Sprintf("link add %s type veth peer name far netns %d", name, thread),
		fmt.Sprintf("address add %s.2/24 dev %s", subnet, name),
		"link set "+name+" up",
	); err != nil {
		t.Fatal(err)
	}
	n.do(t, func() error {
		return ip("address add "+subnet+".9/24 dev far", "link set far up", "route add default dev far")
	})
	return n
}

func (n neighbour) do(t *testing.T, job func() error) {
	t.Helper()
	done := make(chan error)
	n <- func() { done <- job() }
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func (n neighbour) listen(t *testing.T, address string) (conn net.PacketConn) {
	t.Helper()
	n.do(t, func() (err error) {
		conn, err = net.ListenPacket("udp4", address)
		return err
	})
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
