//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// network returns a network that broadcasts on loopback, to the real ports, until the process ends.
func network() (*sim.Network, error) {
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = errors.Join(syscall.BindToDevice(int(fd), "lo"),
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
		}), err)
	}}
	conn, err := shared.ListenPacket(context.Background(), "udp4", ":68")
	if err != nil {
		return nil, err
	}
	segment := sim.NewSegment(conn.(*net.UDPConn), netip.MustParseAddrPort("255.255.255.255:67"))
	return &sim.Network{DHCP: segment, TFTPPort: 69}, nil
}

const fleetSize = 10_000

// startProber returns a function that stops the prober, and gives its slowest offer.
func (b *bench) startProber() func() time.Duration {
	var out bytes.Buffer
	cmd := exec.Command(os.Args[0], "prober")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &out, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	b.check(cmd.Start())
	return func() (slowest time.Duration) {
		b.check(cmd.Process.Signal(syscall.SIGTERM))
		b.check(cmd.Wait())
		_, err := fmt.Fscan(&out, &slowest)
		b.check(err)
		return slowest
	}
}

// boot takes a range of machines from DHCP to a stage, some at once. It returns the number of their reports, and
// the longest that any waited for an offer.
func (b *bench) boot(n *sim.Network, from, to, atOnce int, stage string) (reports int, slowestOffer time.Duration) {
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(b.t.Context())
	all.SetLimit(atOnce)
	for i := from; i < to && ctx.Err() == nil; i++ {
		all.Go(func() error {
			m := &sim.Machine{Network: n, MAC: macOf(i), Address: addressOf(i)}
			m.Settings = map[string]string{"buildarch": "i386"}
			err := m.PowerOn(ctx)
			for pause := 0; err == nil && m.Stage != stage; {
				time.Sleep(time.Duration(pause) * time.Second)
				pause, err = m.Advance(ctx)
			}
			if err != nil {
				return fmt.Errorf("%s, after %v: %w", m.MAC, m.Way, err)
			}
			mu.Lock()
			defer mu.Unlock()
			reports += m.Reports
			slowestOffer = max(slowestOffer, m.SlowestOffer)
			return nil
		})
	}
	b.check(all.Wait())
	return reports, slowestOffer
}

func (b *bench) fleetSite(name string) string {
	return b.site(name, bundle(), files{
		"loaders/undionly.kpxe":        string(noise(74_000, 3)),
		"data/bootstraps/control.yaml": "{members: 3, command: bootstrap, ready: probe}",
		"data/bootstraps/workers.yaml": "{members: 500, runs: each, command: join, after: [control]}",
	}, fleetOf(fleetSize+1, func(n int) string {
		if n < 3 {
			return `, "bundles": ["pki"], "bootstrap": "control"`
		}
		return `, "bundles": ["pki"], "bootstrap": "workers"`
	}))
}

func (b *bench) fleet() {
	site := b.fleetSite("fleet")
	p := b.startPilotlight(site)
	stopProber, peak := b.startProber(), p.watchMemory()
	cpu, began := p.cpu(), time.Now()
	reports, slowestToMachine := b.boot(b.network, 0, fleetSize, 1000, "ready")
	each, took := (p.cpu()-cpu)/fleetSize, time.Since(began)
	memory := peak()
	slowestToProber := stopProber()
	if b.profiles != "" {
		p.stop(syscall.SIGTERM) // which has it write its profile
	}
	p.stop(syscall.SIGKILL)

	fmt.Printf("       10,000 machines were ready in %.0f s, with %d reports: %.1f CPU ms each\n",
		took.Seconds(), reports, ms(each))
	b.atMost("machines not ready after kill -9 and a restart", b.notReady(b.startPilotlight(site)), 0)
	if b.matchboxCPU > 0 {
		b.atMost("CPU a machine, times Matchbox's for one /ignition", ms(each)/ms(b.matchboxCPU), 0.5)
	}
	b.atMost("MB resident at the peak", memory, 500)
	b.atMost("seconds for the slowest DHCP offer to the prober", slowestToProber.Seconds(), 1)
	b.atMost("and to a machine, with the simulator's own delays", slowestToMachine.Seconds(), 2)
}

// notReady counts the fleet's machines that the server does not list as ready.
func (b *bench) notReady(p *process) float64 {
	ready, err := b.api(p).Machines(b.t.Context(), client.MachineFilter{Stage: "ready"})
	b.check(err)
	return float64(fleetSize - len(ready))
}

func member(n int) *definitions.Group {
	selector := map[string]string{"mac": macOf(n).String()}
	return &definitions.Group{Group: groups.Group{ID: nameOf(n), Profile: "node", Selector: selector, Bootstrap: "all"}}
}

// growth uses a config that costs next to nothing, so that the config cannot hide a cost that grows with the fleet.
func (b *bench) growth() {
	const more = 500
	p := b.startPilotlight(b.site("growth", files{
		"loaders/undionly.kpxe":    "loader",
		"assets/vmlinuz":           "kernel",
		"data/bootstraps/all.yaml": "{members: 20000, command: join}",
		"data/bundles/key.yaml":    "files: [{path: /etc/key, content: key}]",
		"data/profiles/node.yaml": "{bundles: [key], boot: {kernel: /assets/vmlinuz, " +
			"args: [flatcar.first_boot=1, 'ignition.config.url=${pilotlight_url}/ignition?mac=${mac}']}}",
	}))
	api := b.api(p)
	write := func(from, to, atOnce int) {
		for ; from < to; from += atOnce {
			var request wire.Apply
			for i := range atOnce {
				request.Objects = append(request.Objects, member(from+i))
			}
			_, err := api.Apply(b.t.Context(), &request)
			b.check(err)
		}
	}
	var writes, members [2]float64 // in ms of CPU for each
	have := 0
	for i, size := range []int{1000, 10_000} {
		write(have, size, size-have)
		b.boot(b.network, have, size, 100, "confirmed")
		have = size + more
		before := p.cpu()
		write(size, have, 1)
		between := p.cpu()
		b.boot(b.network, size, have, 1, "confirmed")
		writes[i], members[i] = ms(between-before)/more, ms(p.cpu()-between)/more
		fmt.Printf("       among %6s: one more group %.2f CPU ms, one more waiting member %.2f CPU ms\n",
			thousands(size), writes[i], members[i])
	}
	b.atMost("one more group among 10,000, times the CPU among 1,000", writes[1]/writes[0], 1.3)
	b.atMost("one more member among 10,000, times the CPU among 1,000", members[1]/members[0], 1.3)
}
