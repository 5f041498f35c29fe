//go:build linux

// Bench measures Pilotlight beside Matchbox, dnsmasq, nginx and a bare echo handler, in
// one run and in a network namespace of its own. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

const (
	// serverAddr is on loopback, with all of 10.0.0.0/8, so that each machine has an address of its own and is
	// subject to the rate limit.
	serverAddr = "10.0.0.1"
	insideVar  = "PILOTLIGHT_BENCH_INSIDE"
)

type bench struct {
	binary, matchbox, profiles string
	rounds                     int
	turn                       time.Duration

	wanted  *regexp.Regexp
	t       lab.T
	network *sim.Network
	folder  string
	running []*process
	ports   int
	missed  int
	// matchboxCPU is what one /ignition costs Matchbox at 1,000 groups, once that is measured.
	matchboxCPU time.Duration
	// fleetCPU is what a machine costs among 10,000, likewise.
	fleetCPU time.Duration
}

func main() {
	if len(os.Args) > 1 && roles()[os.Args[1]] != nil {
		os.Exit(roles()[os.Args[1]](os.Args[2:]))
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	b := &bench{matchbox: os.Getenv("PEER_MATCHBOX")}
	flag.StringVar(&b.binary, "binary", "bin/pilotlight", "the server to measure")
	flag.StringVar(&b.profiles, "profiles", "", "write a CPU profile of each Pilotlight to this `folder`")
	flag.IntVar(&b.rounds, "rounds", 3, "how many turns each server gets")
	flag.DurationVar(&b.turn, "turn", 2*time.Second, "the length of a turn of requests")
	only := flag.String("only", "",
		"run the parts that match this `pattern`: requests, scale, image, tftp, memory, fleet, huge, start, sheet, "+
			"growth, each, latency, etcd, leases; and idle, which is a part of fleet and of etcd")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	switch {
	case err != nil:
		return err
	case b.matchbox == "":
		return errors.New("PEER_MATCHBOX is not set; give the path of Matchbox's binary")
	case os.Getenv(insideVar) == "":
		return enterNamespace()
	}
	return lab.Run(context.Background(), "bench", func(t lab.T) {
		b.t, b.wanted = t, wanted
		b.measure()
	})
}

func (b *bench) measure() {
	loopback := exec.Command("sh", "-ec", "ip link set lo up; ip address add "+serverAddr+"/8 dev lo")
	loopback.Stderr = os.Stderr
	b.check(loopback.Run())
	var err error
	b.network, err = network()
	b.check(err)
	b.folder, err = os.MkdirTemp("", "pilotlight-bench-")
	b.check(err)
	defer func() { b.check(os.RemoveAll(b.folder)) }()
	defer b.stopAll()

	fmt.Printf("%d cores, shared with the clients; %s\n", runtime.NumCPU(), runtime.Version())
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"requests", b.requests}, {"scale", b.scale}, {"image", b.image}, {"tftp", b.tftp},
		{"memory", b.memory}, {"fleet", b.fleet}, {"huge", b.huge}, {"start", b.start}, {"sheet", b.sheet},
		{"growth", b.growth}, {"each", b.each}, {"latency", b.latency}, {"etcd", b.etcd}, {"leases", b.leases},
	} {
		if b.wanted.MatchString(part.name) {
			fmt.Printf("\n== %s\n", part.name)
			part.run()
			b.stopAll()
		}
	}
	if b.missed > 0 {
		b.t.Fatalf("targets missed: %d", b.missed)
	}
}

// check ends the benchmark if there is an error. Only the goroutine that runs measure may call it.
func (b *bench) check(err error) {
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}

func enterNamespace() error {
	inside := exec.Command(os.Args[0], os.Args[1:]...)
	inside.Env, inside.Stdout, inside.Stderr = append(os.Environ(), insideVar+"=1"), os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := inside.Start(); err != nil {
		return fmt.Errorf("make a network namespace, which needs root: %w", err)
	}
	return inside.Wait()
}

func (b *bench) judge(what string, got float64, met bool, target string) {
	verdict := "met   "
	if !met {
		verdict = "MISSED"
		b.missed++
	}
	fmt.Printf("%s %s: %.2f (target: %s)\n", verdict, what, got, target)
}

func (b *bench) atLeast(what string, got, target float64) {
	b.judge(what, got, got >= target, fmt.Sprint("at least ", target))
}

func (b *bench) atMost(what string, got, target float64) {
	b.judge(what, got, got <= target, fmt.Sprint("at most ", target))
}

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
