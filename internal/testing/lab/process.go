//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Status is the exit status, or -1 if the command was killed or its machine went down under it.
	Status int
}

// Err returns nil if the command succeeded, and otherwise an error with its status and output.
func (r Result) Err() error {
	if r.Status == 0 {
		return nil
	}
	return errors.New(r.String())
}

func (r Result) String() string {
	return strings.TrimSpace(fmt.Sprintf("exit status %d\n%s%s", r.Status, r.Stdout, r.Stderr))
}

// must returns the output, trimmed, of a command that has to succeed.
func (r Result) must(t T, what string) string {
	t.Helper()
	if r.Status != 0 {
		t.Fatalf("%s: %s", what, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// process is a child that cannot outlive this one.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// start starts cmd, which is killed when ctx ends.
func start(ctx context.Context, cmd *exec.Cmd) (*process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	// Its own group keeps Ctrl-C from it, and lets kill reach what it has forked.
	cmd.SysProcAttr.Setpgid = true
	cmd.WaitDelay = time.Second

	p := &process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the thread that forked ends, so that thread has to last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			defer context.AfterFunc(ctx, p.kill)()
			_ = cmd.Wait() // wait reports the status
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wait returns the exit status, which is -1 after a signal.
func (p *process) wait() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// kill returns once the process is gone. The process may be nil.
func (p *process) kill() {
	if p == nil {
		return
	}
	if !p.ended() {
		_ = syscall.Kill(-p.pid(), syscall.SIGKILL) // fails only if it has just ended
	}
	<-p.done
}

// capture runs cmd to its end. The error is for a command that could not start, or that ctx cut short.
func capture(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := start(ctx, cmd)
	if err != nil {
		return Result{Status: -1}, err
	}
	status := p.wait()
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}, ctx.Err()
}

// output runs one of the lab's own commands, which has to succeed, and returns its trimmed output.
func output(cmd *exec.Cmd) (string, error) {
	result, err := capture(context.Background(), cmd)
	if err = errors.Join(err, result.Err()); err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(result.Stdout), nil
}

func logTo(w io.Writer, cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdout, cmd.Stderr = w, w
	return cmd
}

// environment returns this process's variables, without those that would point a command at a proxy or at the
// user's own server.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "PILOTLIGHT_")
	})
}
