//go:build linux

package server_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

var kills = flag.Int("kills", 20, "how many times TestKilledUnderLoad kills the server")

// TestMain lets a test run this binary as pilotlight, or as matchbox.
func TestMain(m *testing.M) {
	if os.Args[0] == "matchbox" || len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Run(context.Background(), cli.Process{Args: os.Args, Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr}))
	}
	os.Exit(m.Run())
}

// process is a server that can be killed.
type process struct {
	t    *testing.T
	host string
	// args begins with the name that it runs under.
	args, env []string
	cmd       *exec.Cmd
}

// ownLoopback returns an address that no other test process has, so that nothing takes
// a server's ports while it is down.
func ownLoopback() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d", 1+pid>>16, pid>>8&0xff, pid&0xff)
}

func newProcess(t *testing.T, s *st.Server, more ...string) *process {
	host := ownLoopback()
	p := &process{t: t, host: host, args: append([]string{
		"pilotlight", "serve", "--data-path", s.Config.DataPath, "--assets-path", s.Config.AssetsPath, "--state-path", s.Config.StatePath, "--log-level", "error",
		"--address", host + ":18080", "--tls-address", host + ":18443", "--api-address", host + ":18090",
	}, more...)}
	t.Cleanup(p.kill)
	p.start()
	s.Endpoints = st.ReadEndpoints(t, s.Config.StatePath, "http://"+host+":18080", "https://"+host+":18443", "http://"+host+":18090")
	return p
}

func (p *process) start() {
	p.cmd = exec.Command(os.Args[0])
	p.cmd.Args, p.cmd.Env = p.args, append(os.Environ(), p.env...)
	p.cmd.Stderr, p.cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	st.Must(p.t, p.cmd.Start())
	st.Eventually(p.t, "the server to start", func() bool {
		response, err := http.Get("http://" + net.JoinHostPort(p.host, "18090") + "/readyz")
		return err == nil && response.Body.Close() == nil
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be dead already
	_ = p.cmd.Wait()
}

// ledger is what the nodes were told, which no crash may undo.
type ledger struct {
	t            *testing.T
	acknowledged atomic.Int64

	mu        sync.Mutex
	holders   map[string]string // by grant
	succeeded map[string]bool
}

// run takes a node from wherever it is to ready.
func (l *ledger) run(ctx context.Context, api *client.Client, node *st.Node, random *rand.Rand) {
	for ctx.Err() == nil {
		turn := node.Turn
		l.mu.Lock()
		spent := l.succeeded[node.Succeeded]
		l.mu.Unlock()
		// A node may hang up on a long poll at any time.
		brief, cancel := context.WithTimeout(ctx, time.Second)
		answer, err := node.Report(brief)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			// If a kill took the answer that said ready, every later poll lasts longer than we wait.
			if m, err := api.Machine(ctx, node.MAC); err == nil && m.Stage == lifecycle.Ready {
				return
			}
		}
		if err != nil {
			if strings.Contains(err.Error(), "status 401") {
				l.t.Errorf("the enrolment of %s was lost", node.MAC)
				return
			}
			awaitRetry(ctx)
			continue
		}
		if node.Turn < turn {
			l.t.Errorf("%s was acknowledged up to report %d, and the server is back at %d", node.MAC, turn, node.Turn)
		}
		if answer.Stage != "" {
			l.acknowledged.Add(1)
		}
		l.mu.Lock()
		if answer.Action == "run" {
			if holder, taken := l.holders[answer.Grant]; taken && holder != node.MAC || spent && answer.Grant == node.Succeeded {
				l.t.Errorf("%s was told to run, with %s the holder and success acknowledged: %v", node.MAC, holder, spent)
			}
			l.holders[answer.Grant] = node.MAC
			if random.IntN(4) == 0 { // most runs are cut short
				node.Succeeded = answer.Grant
			}
		} else if answer.Stage == "ready" {
			l.succeeded[node.Succeeded] = true
		}
		l.mu.Unlock()
		if answer.Stage == "ready" {
			return
		}
	}
}

func awaitRetry(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Millisecond):
	}
}

// cycle enrols a cluster, and then bootstraps and resets it again and again.
func (l *ledger) cycle(ctx context.Context, s *st.Server, api *client.Client, gate int) {
	var nodes []*st.Node
	for i := range 3 {
		node := s.Node(st.MAC(3*gate+i), "127.0.0.1")
		for _, step := range []func(context.Context) error{node.Ignite, node.Enrol} {
			for step(ctx) != nil && ctx.Err() == nil {
				awaitRetry(ctx)
			}
		}
		nodes = append(nodes, node)
	}
	for round := uint64(0); ctx.Err() == nil; round++ {
		var members sync.WaitGroup
		for i, node := range nodes {
			members.Go(func() { l.run(ctx, api, node, rand.New(rand.NewPCG(round, uint64(3*gate+i)))) })
		}
		members.Wait()
		for ctx.Err() == nil {
			if _, err := api.Reset(ctx, fmt.Sprint("gate", gate), wire.Reset{}); err == nil {
				break
			}
			awaitRetry(ctx)
		}
	}
}

func TestKilledUnderLoad(t *testing.T) {
	const gates = 8
	files := st.Cluster(1)
	delete(files, "bootstraps/cluster.yaml")
	for n := range 3 * gates {
		files[fmt.Sprintf("groups/node%d.yaml", n)] = st.Group(n, fmt.Sprint("bootstrap: gate", n/3))
		files[fmt.Sprintf("bootstraps/gate%d.yaml", n/3)] = "members: 3\ncommand: x\n"
	}
	s := st.New(t, files)
	server := newProcess(t, s)
	l := &ledger{t: t, holders: map[string]string{}, succeeded: map[string]bool{}}
	ctx, stop := context.WithCancel(t.Context())
	var clusters sync.WaitGroup
	defer clusters.Wait()
	defer stop()
	api := s.Client()
	for gate := range gates {
		clusters.Go(func() { l.cycle(ctx, s, api, gate) })
	}

	defer func() {
		if t.Failed() {
			machines, err := api.Machines(t.Context(), client.MachineFilter{})
			t.Logf("the server's view (%v):", err)
			for _, m := range machines {
				t.Logf("%s is %s: %s %s", m.MAC, m.Stage, m.Waiting, m.Problem)
			}
		}
	}()

	random := rand.New(rand.NewPCG(1, 2))
	load := func(reports int64) {
		goal := l.acknowledged.Load() + reports
		st.Eventually(t, "reports", func() bool { return l.acknowledged.Load() >= goal || t.Failed() })
	}
	for range *kills {
		load(1 + random.Int64N(150))
		server.kill()
		server.start()
	}
	load(200)
	stop()
	clusters.Wait()
	t.Logf("%d kills, %d reports acknowledged, %d grants", *kills, l.acknowledged.Load(), len(l.holders))
	if len(l.holders) < *kills {
		t.Errorf("only %d grants were made, so the gate was hardly tried", len(l.holders))
	}
}
