//go:build linux

package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

const (
	// BootURL is the boot listener of a Server at ServerAddr.
	BootURL = "http://" + ServerAddr + ":8080"
	// APIURL is a Server's API, from its own Host.
	APIURL = "http://127.0.0.1:8090"
)

// ServerConfig describes a Server. All of it is optional.
type ServerConfig struct {
	Data    string            // a folder whose copy becomes the data directory
	Files   map[string]string // more files for the data directory, by path within it
	Args    []string          // more flags for serve
	Addr    string            // ServerAddr by default
	KeyPath string            // the state folder by default
}

// Server is pilotlight serve on a Host of its own. Its fields may be changed before a Start.
type Server struct {
	*Host
	Binary, DataPath, AssetsPath, StatePath, KeyPath string
	Args                                             []string

	log     *transcript
	process *process
}

// StartServer is NewServer and Start.
func (l *Lab) StartServer(config ServerConfig) *Server {
	l.t.Helper()
	s := l.NewServer(config)
	s.Start()
	return s
}

// NewServer builds cmd/pilotlight, once in each process, and lays out a server's folders, with
// vmlinuz and initrd.img among the assets.
func (l *Lab) NewServer(config ServerConfig) *Server {
	l.t.Helper()
	binary, err := buildServer()
	l.check(err)
	addr, dir := cmp.Or(config.Addr, ServerAddr), l.tempDir("server")
	s := &Server{
		Host:       l.AddHost(HostConfig{Name: "server-" + addr, Addr: addr}),
		Binary:     binary,
		DataPath:   filepath.Join(dir, "data"),
		AssetsPath: filepath.Join(dir, "assets"),
		StatePath:  filepath.Join(dir, "state"),
		KeyPath:    config.KeyPath,
		Args:       config.Args,
	}
	s.log = l.newLog(s.Name)

	l.check(os.Mkdir(s.DataPath, 0o755))
	if config.Data != "" {
		l.check(os.CopyFS(s.DataPath, os.DirFS(config.Data)))
	}
	for path, content := range config.Files {
		s.WriteData(path, content)
	}
	l.check(os.Mkdir(s.AssetsPath, 0o755))
	l.run("cp", l.Kernel(), l.Initrd(), s.AssetsPath)
	return s
}

// WriteData puts a file into the data directory. The server never sees a partly written file.
func (s *Server) WriteData(path, content string) {
	s.lab.t.Helper()
	path = filepath.Join(s.DataPath, path)
	staged := filepath.Join(filepath.Dir(s.DataPath), "staged")
	s.lab.check(os.MkdirAll(filepath.Dir(path), 0o755))
	s.lab.check(os.WriteFile(staged, []byte(content), 0o644))
	s.lab.check(os.Rename(staged, path))
}

// Flags returns the flags that the server is started with.
func (s *Server) Flags() []string {
	return append([]string{
		"--interface", "eth0", "--data-path", s.DataPath, "--assets-path", s.AssetsPath, "--state-path", s.StatePath,
		"--loader-path", s.lab.Loaders(), "--key-path", s.KeyPath,
	}, s.Args...)
}

// Start starts the server, with whatever state it had before, and returns once it is ready.
func (s *Server) Start() {
	s.lab.t.Helper()
	s.Launch()
	s.AwaitReady()
}

// Launch is Start without the wait.
func (s *Server) Launch() {
	l := s.lab
	l.t.Helper()
	if s.process != nil && !s.process.ended() {
		l.t.Fatalf("%s is already running", s.Name)
	}
	args := append([]string{"serve"}, s.Flags()...)
	fmt.Fprintf(s.log, "lab: pilotlight %s\n", strings.Join(args, " "))
	s.process = l.spawn(logTo(s.log, s.Host.Command(s.Binary, args...)))
}

// AwaitReady returns once /readyz answers 200.
func (s *Server) AwaitReady() {
	l := s.lab
	l.t.Helper()
	l.await("the server to be ready", s.process, s.log, func() error {
		_, err := s.get(l.t.Context(), APIURL+"/readyz")
		return err
	})
}

// Stop sends SIGTERM, and fails the test unless the server then exits promptly with status 0.
func (s *Server) Stop() {
	t := s.lab.t
	t.Helper()
	const limit = 20 * time.Second
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.process.done:
	case <-time.After(limit):
		t.Fatalf("the server is still running %s after SIGTERM", limit)
	}
	if status := s.process.wait(); status != 0 {
		t.Fatalf("the server exited with status %d after SIGTERM", status)
	}
}

// Kill sends SIGKILL, and returns once the server is gone.
func (s *Server) Kill() { s.process.kill() }

// Signal sends a signal to the server, which must be running.
func (s *Server) Signal(signal os.Signal) {
	s.lab.t.Helper()
	if s.process == nil || s.process.cmd.Process.Signal(signal) != nil {
		s.lab.t.Fatalf("%s is not running", s.Name)
	}
}

// Log returns all that the server has printed, over all its starts.
func (s *Server) Log() string { return s.log.String() }

// token returns the API's bearer token, which is empty before the first Start.
func (s *Server) token() string {
	token, _ := os.ReadFile(filepath.Join(cmp.Or(s.KeyPath, s.StatePath), statedir.TokenFile))
	return strings.TrimSpace(string(token))
}

// API decodes what a route below /api/v1 answers. It may be called from any goroutine.
func (s *Server) API(ctx context.Context, route string, into any) error {
	body, err := s.get(ctx, APIURL+"/api/v1"+route, "Bearer "+s.token())
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(body), into)
}

// Command prepares a program to run on the server's host, with PILOTLIGHT_URL and PILOTLIGHT_TOKEN set.
func (s *Server) Command(name string, args ...string) *exec.Cmd {
	cmd := s.Host.Command(name, args...)
	cmd.Env = append(cmd.Env, "PILOTLIGHT_URL="+APIURL, "PILOTLIGHT_TOKEN="+s.token())
	return cmd
}

// Run runs a program as Command prepares it.
func (s *Server) Run(name string, args ...string) Result {
	s.lab.t.Helper()
	return s.lab.Start(s.Command(name, args...)).Wait()
}

// StartCLI starts pilotlight with these arguments, and does not wait for it.
func (s *Server) StartCLI(args ...string) *Job {
	s.lab.t.Helper()
	return s.lab.Start(s.Command(s.Binary, args...))
}

// CLI runs pilotlight with these arguments.
func (s *Server) CLI(args ...string) Result {
	s.lab.t.Helper()
	return s.StartCLI(args...).Wait()
}

// MustCLI is CLI for a command that has to succeed. It returns the output, trimmed.
func (s *Server) MustCLI(args ...string) string {
	s.lab.t.Helper()
	return s.CLI(args...).must(s.lab.t, "pilotlight "+strings.Join(args, " "))
}
