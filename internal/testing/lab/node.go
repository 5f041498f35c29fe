//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// NodeConfig describes a Node. Only MAC is required.
type NodeConfig struct {
	MAC    string
	Name   string // in logs, and the host name unless Ignition sets one
	Addr   string // picked by the lab by default
	Server string // the address that it boots from; ServerAddr by default
	// SmallDisks mounts a file system of so many bytes on each of these paths. See Node.Resize.
	SmallDisks map[string]int64
	// Layers are folders whose files its system ships with. The first that has a path wins.
	Layers []string
	// SkipInstaller has it boot as the system that its installer would write, as a container has no disk to install to.
	SkipInstaller bool
	// TPM is the folder of swtpm's state, if it has one.
	TPM string
}

// Node is a machine without firmware or a kernel of its own: the real Ignition, then systemd in a
// container. On its first boot it asks the server for its iPXE script until it gets one, and runs
// Ignition on the URL there. On later boots it asks once, and starts from its disk whatever the answer.
//
// Its disk loses nothing in a crash. Only a VM shows a missing sync.
type Node struct {
	*Machine
	// Host is the node's place on the network, which is there even while the node is off.
	Host *Host

	lab      *Lab
	firmware firmware
	disk     *nodeDisk
}

// BootNode is NewNode and PowerOn. It returns at once, as the server may keep the node waiting.
func (l *Lab) BootNode(config NodeConfig) *Node {
	l.t.Helper()
	n := l.NewNode(config)
	n.PowerOn()
	return n
}

// NewNode makes a node that is off.
func (l *Lab) NewNode(config NodeConfig) *Node {
	l.t.Helper()
	name := l.machineName("node", config.Name, config.MAC)
	n := &Node{lab: l}
	n.Machine = &Machine{Name: name, MAC: config.MAC, t: l.t, console: l.newLog(name + "-console"), boot: n.bootOnce}
	n.Host = l.AddHost(HostConfig{Name: name, Addr: config.Addr, MAC: config.MAC})
	n.firmware = firmware{host: n.Host, mac: n.MAC, uuid: uuidFor(n.MAC), server: cmp.Or(config.Server, ServerAddr)}
	n.firmware.skipInstaller = config.SkipInstaller
	if n.TPM = config.TPM; n.TPM != "" {
		config.Layers = append(slices.Clip(config.Layers), l.tpmLayer())
	}
	n.disk = l.newNodeDisk(config)
	l.onClose(n.PowerOff)
	l.logs = append(l.logs, namedLog{name + "-journal", func() string { return n.Journal() }})
	return n
}

// Crash is PowerOff: every process on the node gets SIGKILL at once.
func (n *Node) Crash() { n.PowerOff() }

// Wipe turns the node off and gives it a fresh disk, so that the next PowerOn is a first boot.
func (n *Node) Wipe() {
	n.t.Helper()
	n.PowerOff()
	n.disk.keeper.kill()
	n.disk = n.lab.newNodeDisk(n.disk.config)
}

// Resize changes the size of one of the SmallDisks, whether the node is on or off.
func (n *Node) Resize(path string, bytes int64) {
	n.t.Helper()
	n.lab.check(n.disk.resize(path, bytes))
}

// ReadFile reads from the node's disk, whether the node is on or off. /run and /tmp are not on it.
func (n *Node) ReadFile(path string) ([]byte, error) { return n.disk.readFile(path) }

// Journal returns the journal of all boots since the last Wipe, whether the node is on or off, or else
// the reason that it cannot. The args are for journalctl, such as "-u", "bootstrap.service".
func (n *Node) Journal(args ...string) string { return n.disk.journal(args) }

func (n *Node) bootOnce(ctx context.Context, up func(shell)) (again bool, err error) {
	if n.disk.ignited {
		if _, err := n.firmware.ask(ctx); err != nil {
			fmt.Fprintln(n.console, "lab: iPXE:", err)
		}
	} else if err := n.ignite(ctx); err != nil {
		return false, err
	}

	tpm, err := n.powerTPM(ctx)
	if err != nil {
		return false, err
	}
	defer tpm.kill()

	args := []string{"systemd", n.Name, n.firmware.uuid}
	// systemd-nspawn expects one path in all hierarchies.
	name := uniqueName()
	for _, hierarchy := range cgroupHierarchies() {
		cgroup := filepath.Join(hierarchy, name)
		if err := os.Mkdir(cgroup, 0o755); err != nil {
			return false, err
		}
		defer func() { _ = removeCgroup(cgroup) }() // else the next process sweeps it
		args = append(args, cgroup)
	}
	nspawn, err := start(ctx, n.bootCommand(args...))
	if err != nil {
		return false, err
	}
	if pid, ok := awaitInit(nspawn); ok {
		up(containerShell(pid, nspawn))
	}

	const rebooted = 133
	status := nspawn.wait()
	if status != 0 && status != rebooted {
		return false, fmt.Errorf("systemd-nspawn exited with status %d:\n%s", status, tail(n.Console(), 10))
	}
	return status == rebooted, nil
}

func (n *Node) ignite(ctx context.Context) error {
	configURL, err := n.firmware.askUntilServed(ctx, n.console)
	if err != nil {
		return err
	}
	if configURL != "" {
		ignition, err := start(ctx, n.bootCommand("ignition", "ignition.config.url="+configURL))
		if err != nil {
			return err
		}
		if ignition.wait() != 0 {
			return fmt.Errorf("its Ignition failed:\n%s", tail(n.Console(), 5))
		}
	}
	n.disk.ignited = true
	return nil
}

func (n *Node) bootCommand(args ...string) *exec.Cmd {
	script := filepath.Join(n.lab.cache.scripts, "node-boot")
	cmd := exec.Command("nsenter", append([]string{
		"--net=" + n.Host.ns.path(), n.disk.enter(), "unshare", "--mount-proc", script,
	}, args...)...)
	cmd.Env = guestEnvironment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	return logTo(n.console, cmd)
}

func guestEnvironment() []string {
	return []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
}
