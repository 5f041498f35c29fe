//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// startTPM runs swtpm for one boot, and returns once ready succeeds. To kill it is to cut its power.
func startTPM(ctx context.Context, cmd *exec.Cmd, log *transcript, ready func() error) (*process, error) {
	tpm, err := start(ctx, logTo(log, cmd))
	if err != nil {
		return nil, err
	}
	for tick := time.Tick(10 * time.Millisecond); ready() != nil; <-tick {
		if tpm.ended() {
			return nil, errors.New("swtpm has ended")
		}
	}
	return tpm, nil
}

// powerTPM returns QEMU's arguments for the VM's TPM, if it has one.
func (vm *VM) powerTPM(ctx context.Context) (tpm *process, qemuArgs []string, err error) {
	if vm.TPM == "" {
		return nil, nil, nil
	}
	socket := vm.file("tpm")
	_ = os.Remove(socket) // there is none before the first boot
	args := []string{"socket", "--tpmstate", "dir=" + vm.TPM, "--ctrl", "type=unixio,path=" + socket}
	if !vm.config.OldTPM {
		args = append(args, "--tpm2")
	}
	tpm, err = startTPM(ctx, exec.Command("swtpm", args...), vm.console, func() error {
		_, err := os.Stat(socket)
		return err
	})
	return tpm, []string{"-chardev", "socket,id=tpm,path=" + socket, "-tpmdev", "emulator,id=tpm0,chardev=tpm",
		"-device", "tpm-tis,tpmdev=tpm0"}, err
}

// A container has no driver for a TPM, so its agent finds one on its own loopback.
const nodeTPMPort = 2321

// tpmLayer returns the files that tell a node's agent so.
func (l *Lab) tpmLayer() string {
	l.t.Helper()
	layer := l.tempDir("tpm")
	folder := filepath.Join(layer, "usr/lib/systemd/system/pilotlight-agent.service.d")
	l.check(errors.Join(os.MkdirAll(folder, 0o755), os.Chmod(layer, 0o755)))
	dropIn := fmt.Sprintf("[Service]\nEnvironment=TPM2TOOLS_TCTI=swtpm:host=127.0.0.1,port=%d\n", nodeTPMPort)
	l.check(os.WriteFile(filepath.Join(folder, "lab.conf"), []byte(dropIn), 0o644))
	return layer
}

func (n *Node) powerTPM(ctx context.Context) (*process, error) {
	if n.TPM == "" {
		return nil, nil
	}
	cmd := n.Host.Command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+n.TPM,
		"--flags", "not-need-init,startup-clear",
		"--server", fmt.Sprint("type=tcp,port=", nodeTPMPort), "--ctrl", fmt.Sprint("type=tcp,port=", nodeTPMPort+1))
	return startTPM(ctx, cmd, n.console, func() error {
		conn, err := n.Host.dial(ctx, "tcp", fmt.Sprint("127.0.0.1:", nodeTPMPort+1))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}
