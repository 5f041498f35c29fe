//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// ServerAddr is where a Server is, unless its config says otherwise.
	ServerAddr = "10.77.0.2"

	dhcpAddr = "10.77.0.1"
	// The addresses that the lab picks start at firstHost. The site's DHCP server has those from 100.
	firstHost = 10

	// patience bounds every wait for which the caller gives no time. It is long because emulated
	// machines share a few cores, and it is spent only when a test is about to fail.
	patience = 5 * time.Minute

	requestTimeout = 5 * time.Second
)

// Lab is a private network and all that is on it.
type Lab struct {
	t      T
	cache  *cache
	system string // the folder of what its VMs boot
	dir    string
	bridge *netns

	plugged      []*Host
	ports, hosts int
	closers      []func()
	logs         []namedLog
}

type namedLog struct {
	name string
	read func() string
}

// New makes an empty network, which is taken down when t ends. It first builds the guest if the cache
// lacks it, which takes minutes.
func New(t T) *Lab {
	t.Helper()
	l := &Lab{t: t}
	t.Cleanup(l.close)

	var err error
	l.cache, err = openCache()
	l.check(err)
	l.system = l.cache.system
	l.dir, err = os.MkdirTemp(l.cache.scratch, "lab")
	l.check(err)
	l.onClose(func() { _ = os.RemoveAll(l.dir) })

	l.bridge, err = newNetns()
	l.check(err)
	l.onClose(l.bridge.close)
	l.check(l.bridge.ip("link add br0 up type bridge mcast_snooping 0"))
	return l
}

// UseSELinux gives the lab's later servers and VMs a guest that has Debian's policy, which it first builds.
func (l *Lab) UseSELinux() {
	l.t.Helper()
	l.system = l.run(filepath.Join(l.cache.scripts, "prepare"), "selinux")
}

// Release returns a folder with the guest laid out as a release of "flatcar" or "fedora-coreos". That runs from
// memory, and has a stand-in for the system's installer. The folder is shared: do not write to it.
func (l *Lab) Release(system string) string { return filepath.Join(l.system, system) }

// OlderRelease is Release for a guest with an older kernel, which it first builds.
func (l *Lab) OlderRelease(system string) string {
	l.t.Helper()
	return filepath.Join(l.run(filepath.Join(l.cache.scripts, "prepare"), "older"), system)
}

// UseUSB gives the lab's releases a kernel that can see a USB stick, which it first builds.
func (l *Lab) UseUSB() {
	l.t.Helper()
	l.system = l.run(filepath.Join(l.cache.scripts, "prepare"), "usb")
}

// Kernel and Initrd return the files that boot a VM from the network, with its root on its disk.
// A Server has copies among its assets.
func (l *Lab) Kernel() string { return filepath.Join(l.system, "vmlinuz") }
func (l *Lab) Initrd() string { return filepath.Join(l.system, "initrd.img") }

// Loaders returns a folder of iPXE builds, laid out as Debian's /usr/lib/ipxe. It is shared: do not write to it.
func (l *Lab) Loaders() string { return filepath.Join(l.cache.boot, "loaders") }

// LoadersPackage returns the deb that the Loaders came in.
func (l *Lab) LoadersPackage() string { return filepath.Join(l.cache.boot, "ipxe.package") }

// OtherFirmware returns a folder with the signed shim and GRUB of two Debian versions, in bookworm and trixie,
// and with kea-dhcp4, dhcpd, vmlinuz-arm64 and initrd-arm64.img. It first fetches those, and installs QEMU for arm64.
func (l *Lab) OtherFirmware() string {
	l.t.Helper()
	return l.run(filepath.Join(l.cache.scripts, "prepare"), "firmware")
}

// Kubernetes returns a layer for the nodes of a real cluster, and a folder with what examples/kubernetes
// downloads, each file named as it is on a node. It first installs Kubernetes. Do not write to them.
func (l *Lab) Kubernetes() (layer, downloads string) {
	l.t.Helper()
	part := l.run(filepath.Join(l.cache.scripts, "prepare"), "kubernetes")
	return filepath.Join(part, "layer"), filepath.Join(part, "downloads")
}

// SignForTestKey copies an EFI program, with a signature that the firmware TestKey trusts.
func (l *Lab) SignForTestKey(from, to string) {
	l.t.Helper()
	l.OtherFirmware() // which installs sbsign
	const published = "/usr/share/ovmf/PkKek-1-snakeoil"
	key := filepath.Join(l.tempDir("key"), "key")
	l.run("openssl", "pkey", "-in", published+".key", "-passin", "pass:snakeoil", "-out", key)
	l.run("sbsign", "--key", key, "--cert", published+".pem", "--output", to, from)
}

// run returns the output of a command that has to succeed.
func (l *Lab) run(name string, args ...string) string {
	l.t.Helper()
	text, err := output(exec.Command(name, args...))
	l.check(err)
	return text
}

// spawn starts a command, which is killed when the lab ends.
func (l *Lab) spawn(cmd *exec.Cmd) *process {
	l.t.Helper()
	p, err := start(context.Background(), cmd)
	l.check(err)
	l.onClose(p.kill)
	return p
}

// spawnUntil is spawn, and then waits until the command has printed the text.
func (l *Lab) spawnUntil(text string, log *transcript, cmd *exec.Cmd) *process {
	l.t.Helper()
	p := l.spawn(logTo(log, cmd))
	l.await(cmd.String()+" to start", p, log, func() error {
		if !strings.Contains(log.String(), text) {
			return fmt.Errorf("it has not printed %q", text)
		}
		return nil
	})
	return p
}

// await is Eventually for a process that is starting: it gives up at once if the process ends.
func (l *Lab) await(what string, p *process, log *transcript, check func() error) {
	l.t.Helper()
	Eventually(l.t, time.Minute, what, func() error {
		l.t.Helper()
		if p.ended() {
			l.t.Fatalf("waited for %s, but it exited with status %d:\n%s", what, p.wait(), tail(log.String(), 20))
		}
		return check()
	})
}

func (l *Lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %v", err)
	}
}

func (l *Lab) newPort() string {
	l.ports++
	return fmt.Sprintf("port%d", l.ports)
}

func (l *Lab) tempDir(name string) string {
	l.t.Helper()
	dir, err := os.MkdirTemp(l.dir, name)
	l.check(err)
	return dir
}

func (l *Lab) newLog(name string) *transcript {
	log := &transcript{}
	l.logs = append(l.logs, namedLog{name, log.plain})
	return log
}

func (l *Lab) onClose(f func()) { l.closers = append(l.closers, f) }

func (l *Lab) close() {
	if l.t.Failed() && len(l.logs) > 0 {
		l.showLogs()
	}
	for _, f := range slices.Backward(l.closers) {
		f()
	}
}

// showLogs prints the end of every log, and keeps the whole logs until a test of this name next fails.
func (l *Lab) showLogs() {
	dir := filepath.Join(l.cache.root, "failed", strings.ReplaceAll(l.t.Name(), "/", "_"))
	err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700))
	for _, log := range l.logs {
		text := log.read()
		l.t.Logf("==== %s\n%s", log.name, tail(text, 60))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, log.name+".log"), []byte(text), 0o600))
	}
	if err != nil {
		l.t.Logf("keeping the whole logs: %v", err)
		return
	}
	l.t.Logf("the whole logs are in %s", dir)
}
