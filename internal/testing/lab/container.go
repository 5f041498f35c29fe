//go:build linux

package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// awaitInit returns the process id of the container's systemd once it has booted, or false if it ends first.
func awaitInit(nspawn *process) (pid string, ok bool) {
	for {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", nspawn.pid()))
		for pid := range strings.FieldsSeq(string(children)) {
			if _, err := os.Stat("/proc/" + pid + "/root/run/lab-booted"); err == nil {
				return pid, true
			}
		}
		select {
		case <-nspawn.done:
			return "", false
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func containerShell(pid string, nspawn *process) shell {
	return func(ctx context.Context, command string) (Result, error) {
		down := Result{Status: -1, Stderr: "the node went down\n"}
		if nspawn.ended() {
			return down, nil
		}
		// A command gets no more power over this machine than the container's systemd has.
		capabilities, err := boundingSet(pid)
		if err != nil {
			return down, nil
		}
		cmd := exec.Command("nsenter", "--target="+pid, "--all",
			"setpriv", "--bounding-set="+capabilities, "bash", "-c", command)
		cmd.Env = guestEnvironment()
		return capture(ctx, cmd)
	}
}

// boundingSet returns the capabilities that a process may have, as setpriv takes them.
func boundingSet(pid string) (string, error) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil {
		return "", err
	}
	_, rest, _ := strings.Cut(string(status), "CapBnd:")
	var mask uint64
	_, err = fmt.Sscanf(rest, "%x", &mask)
	list := "-all"
	for bit := range 64 {
		if mask&(1<<bit) != 0 {
			list += fmt.Sprintf(",+cap_%d", bit)
		}
	}
	return list, err
}
