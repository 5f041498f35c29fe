//go:build linux

package lab

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// portShell talks to lab-shell in a VM, for one boot. That script describes the protocol.
type portShell struct {
	port *os.File
	down chan struct{}

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan<- []string
}

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("making a VM's shell port: %w", err)
	}
	return os.NewFile(uintptr(fds[0]), "shell"), os.NewFile(uintptr(fds[1]), "shell"), nil
}

func newPortShell(port *os.File) *portShell {
	return &portShell{port: port, down: make(chan struct{}), waiting: map[string]chan<- []string{}}
}

// serve delivers replies until QEMU has ended.
func (s *portShell) serve(up func(shell)) {
	defer close(s.down)
	reader := bufio.NewReader(s.port)
	for {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if fields[0] == "hello" {
			up(s.exec)
			continue
		}
		s.mu.Lock()
		if reply, ok := s.waiting[fields[0]]; ok {
			reply <- fields[1:]
			delete(s.waiting, fields[0])
		}
		s.mu.Unlock()
	}
}

func (s *portShell) exec(ctx context.Context, command string) (Result, error) {
	reply := make(chan []string, 1)
	s.mu.Lock()
	s.lastID++
	id := strconv.Itoa(s.lastID)
	s.waiting[id] = reply
	s.mu.Unlock()

	// A write fails only when QEMU has ended, which closes down.
	_, _ = fmt.Fprintln(s.port, id, base64.StdEncoding.EncodeToString([]byte(command)))
	select {
	case fields := <-reply:
		return parseReply(fields)
	case <-s.down:
		return Result{Status: -1, Stderr: "the VM went down\n"}, nil
	case <-ctx.Done():
		return Result{Status: -1}, ctx.Err()
	}
}

func parseReply(fields []string) (Result, error) {
	if len(fields) != 3 {
		return Result{Status: -1}, fmt.Errorf("the VM's shell sent a reply of %d fields", len(fields))
	}
	status, statusErr := strconv.Atoi(fields[0])
	stdout, stdoutErr := base64.StdEncoding.DecodeString(fields[1])
	stderr, stderrErr := base64.StdEncoding.DecodeString(fields[2])
	err := errors.Join(statusErr, stdoutErr, stderrErr)
	return Result{Status: status, Stdout: string(stdout), Stderr: string(stderr)}, err
}
