//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// netns is a network namespace that lasts while its file is open or something runs in it.
type netns struct{ file *os.File }

const threadNetns = "/proc/thread-self/ns/net"

func newNetns() (*netns, error) {
	ns := &netns{}
	return ns, onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		// Without this an address is unusable for its first second. A kernel without IPv6 has no such file.
		_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0)
		ns.file, err = os.Open(threadNetns)
		return err
	})
}

// path returns the name by which other processes can open the namespace.
func (ns *netns) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

func (ns *netns) close() { _ = ns.file.Close() }

// do calls f in the namespace. A socket that f opens stays there.
func (ns *netns) do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return f()
	})
}

func (ns *netns) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + ns.path(), "--", name}, args...)...)
	cmd.Env = environment()
	return cmd
}

// ip runs each line as the arguments of ip(8).
func (ns *netns) ip(lines ...string) error {
	cmd := ns.command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if _, err := output(cmd); err != nil {
		return fmt.Errorf("%q: %w", lines, err)
	}
	return nil
}

// onSpareThread calls f on a thread whose network namespace f may change.
func onSpareThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNetns)
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		result <- f()
		// A thread that cannot return to its namespace stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}
