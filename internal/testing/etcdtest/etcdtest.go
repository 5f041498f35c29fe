// Package etcdtest runs a real etcd on loopback, for tests and the benchmark.
package etcdtest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Program returns the path of etcd, and fetches it the first time.
var Program = sync.OnceValues(func() (string, error) {
	_, here, _, _ := runtime.Caller(0)
	var said bytes.Buffer
	find := exec.Command(filepath.Join(filepath.Dir(here), "../../../.ci/etcd"))
	find.Stderr = &said
	path, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("etcd is missing, so put one on PATH: %w\n%s", err, &said)
	}
	return strings.TrimSpace(string(path)), nil
})

// Flags returns the flags for one member of a cluster, given the peer URLs of all the members.
func Flags(member int, folder, clientURL string, peerURLs ...string) []string {
	var cluster []string
	for i, url := range peerURLs {
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, url))
	}
	return []string{"--name", fmt.Sprint("m", member), "--data-dir", folder,
		"--initial-cluster", strings.Join(cluster, ","),
		"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
		"--listen-peer-urls", peerURLs[member], "--initial-advertise-peer-urls", peerURLs[member], "--pre-vote"}
}

// Member is an etcd cluster of one member. Its address and its data outlive a Stop.
type Member struct {
	URL, Folder string

	t     testing.TB
	flags []string
	log   string
	cmd   *exec.Cmd
}

func (m *Member) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *Member) freeAddress() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	m.check(err)
	defer l.Close()
	return l.Addr().String()
}

// Start starts an etcd for the rest of the test. The scheme is http, or https if the flags name a certificate.
func Start(t testing.TB, scheme string, flags ...string) *Member {
	root := t.TempDir()
	m := &Member{Folder: filepath.Join(root, "data"), t: t, log: filepath.Join(root, "log")}
	m.URL = scheme + "://" + m.freeAddress()
	m.flags = append(Flags(0, m.Folder, m.URL, "http://"+m.freeAddress()), flags...)
	m.flags = append(m.flags, "--heartbeat-interval=10", "--election-timeout=100")
	t.Cleanup(m.Stop)
	m.Start()
	return m
}

// Start starts a member that is not running, and returns once it takes connections.
func (m *Member) Start() {
	m.t.Helper()
	program, err := Program()
	m.check(err)
	log, err := os.Create(m.log)
	m.check(err)
	defer log.Close()
	m.cmd = exec.Command(program, m.flags...)
	m.cmd.Stderr = log
	m.check(m.cmd.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		said, _ := os.ReadFile(m.log)
		if bytes.Contains(said, []byte("ready to serve client requests")) {
			return
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("etcd did not start:\n%s", said)
		}
	}
}

// AddFlags gives the member more flags from its next start on.
func (m *Member) AddFlags(flags ...string) { m.flags = append(m.flags, flags...) }

// Pause freezes the member for a while. The channel is closed when it runs again.
func (m *Member) Pause(while time.Duration) <-chan struct{} {
	m.check(m.cmd.Process.Signal(syscall.SIGSTOP))
	// Its threads stop one by one, and until the last has, it may still answer.
	_, err := syscall.Wait4(m.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	m.check(err)
	resumed, process := make(chan struct{}), m.cmd.Process
	time.AfterFunc(while, func() {
		_ = process.Signal(syscall.SIGCONT) // it may have been killed
		close(resumed)
	})
	return resumed
}

// Stop kills the member, if it is running.
func (m *Member) Stop() {
	if m.cmd != nil && m.cmd.Process != nil {
		_ = m.cmd.Process.Kill() // it may have ended
		_ = m.cmd.Wait()
		m.cmd = nil
	}
}

// Client returns a client for the rest of the test. The config needs no endpoint.
func (m *Member) Client(config clientv3.Config) *clientv3.Client {
	m.t.Helper()
	config.Endpoints, config.Logger, config.Context = []string{m.URL}, zap.NewNop(), context.Background()
	client, err := clientv3.New(config)
	m.check(err)
	m.t.Cleanup(func() { _ = client.Close() })
	return client
}
