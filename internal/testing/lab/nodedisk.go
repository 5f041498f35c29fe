//go:build linux

package lab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// nodeRoot is where guest/node-disk mounts the disk, in its own mount namespace.
const nodeRoot = "/run/node/root"

// nodeDisk is an overlay, in memory, on the guest's root. It lasts as long as its keeper runs.
type nodeDisk struct {
	keeper  *process
	config  NodeConfig
	ignited bool
}

func (l *Lab) newNodeDisk(config NodeConfig) *nodeDisk {
	l.t.Helper()
	layers, small := append(slices.Clip(config.Layers), filepath.Join(l.cache.container, "rootfs")), config.SmallDisks
	args := []string{strings.Join(layers, ":")}
	// Sorting mounts a folder before those inside it.
	for _, path := range slices.Sorted(maps.Keys(small)) {
		args = append(args, path, strconv.FormatInt(small[path], 10))
	}
	cmd := exec.Command(filepath.Join(l.cache.scripts, "node-disk"), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	return &nodeDisk{keeper: l.spawnUntil("ready\n", &transcript{}, cmd), config: config}
}

// enter returns the flag with which nsenter sees the disk.
func (d *nodeDisk) enter() string { return fmt.Sprintf("--mount=/proc/%d/ns/mnt", d.keeper.pid()) }

// readFile follows links as the node would, so that none leads out of its root.
func (d *nodeDisk) readFile(path string) ([]byte, error) {
	root, err := os.Open(fmt.Sprintf("/proc/%d/root%s", d.keeper.pid(), nodeRoot))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for {
		fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue // a rename or a mount anywhere on this machine can disturb the look-up
		}
		if err != nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		file := os.NewFile(uintptr(fd), path)
		defer file.Close()
		return io.ReadAll(file)
	}
}

func (d *nodeDisk) resize(path string, bytes int64) error {
	if _, ok := d.config.SmallDisks[path]; !ok {
		return fmt.Errorf("%s is not among the node's SmallDisks", path)
	}
	_, err := output(exec.Command("nsenter", d.enter(), "chroot", nodeRoot,
		"mount", "-o", fmt.Sprintf("remount,size=%d", bytes), "small", path))
	return err
}

func (d *nodeDisk) journal(args []string) string {
	text, err := output(exec.Command("nsenter", append([]string{
		d.enter(), "journalctl", "--directory=" + nodeRoot + "/var/log/journal", "--no-pager", "--no-hostname", "--quiet",
	}, args...)...))
	if err != nil {
		return err.Error()
	}
	return text
}
