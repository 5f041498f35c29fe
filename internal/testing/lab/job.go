//go:build linux

package lab

import (
	"os"
	"os/exec"
	"time"
)

// Job is a command that runs beside the test, and is killed when the lab ends.
type Job struct {
	t              T
	process        *process
	stdout, stderr transcript
}

// Start starts a command that Host.Command or Server.Command has prepared.
func (l *Lab) Start(cmd *exec.Cmd) *Job {
	l.t.Helper()
	j := &Job{t: l.t}
	cmd.Stdout, cmd.Stderr = &j.stdout, &j.stderr
	j.process = l.spawn(cmd)
	return j
}

// Done returns a channel that is closed when the command has ended.
func (j *Job) Done() <-chan struct{} { return j.process.done }

// Stdout returns what the command has printed so far.
func (j *Job) Stdout() string { return j.stdout.String() }

// Signal sends a signal to the command, unless it has ended.
func (j *Job) Signal(signal os.Signal) { _ = j.process.cmd.Process.Signal(signal) }

// Kill sends SIGKILL to the command and to all that it has started.
func (j *Job) Kill() { j.process.kill() }

// Wait returns once the command has ended.
func (j *Job) Wait() Result {
	j.t.Helper()
	// The limit is above the ten minutes for which the CLI waits, because its own message is the better one.
	return j.WaitFor(11 * time.Minute)
}

// WaitFor is Wait for a command that may take up to the limit.
func (j *Job) WaitFor(limit time.Duration) Result {
	j.t.Helper()
	select {
	case <-j.Done():
	case <-time.After(limit):
		j.t.Fatalf("waited %s for %s:\n%s%s", limit, j.process.cmd, &j.stdout, &j.stderr)
	case <-j.t.Context().Done():
		j.t.Fatalf("interrupted while waiting for %s", j.process.cmd)
	}
	return Result{Status: j.process.wait(), Stdout: j.stdout.String(), Stderr: j.stderr.String()}
}
