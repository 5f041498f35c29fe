//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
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
func (b *bench) startProber(machine int) func() time.Duration {
	var out bytes.Buffer
	cmd := exec.Command(os.Args[0], "prober", strconv.Itoa(machine))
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

// boot takes a range of machines from DHCP to a stage, some at once. With no stage, it stops before their agents start.
func (b *bench) boot(n *sim.Network, from, to, atOnce int, stage string) []*sim.Machine {
	machines := make([]*sim.Machine, to-from)
	all, ctx := errgroup.WithContext(b.t.Context())
	all.SetLimit(atOnce)
	for i := from; i < to && ctx.Err() == nil; i++ {
		m := &sim.Machine{Network: n, MAC: macOf(i), Address: addressOf(i), Settings: map[string]string{"buildarch": "i386"},
			Hardware: hardwareOf(i)}
		machines[i-from] = m
		all.Go(func() error {
			err := m.PowerOn(ctx)
			for pause := 0; err == nil && m.Stage != stage; {
				time.Sleep(time.Duration(pause) * time.Second)
				pause, err = m.Advance(ctx)
			}
			if err != nil {
				return fmt.Errorf("%s, after %v: %w", m.MAC, m.Way, err)
			}
			return nil
		})
	}
	b.check(all.Wait())
	return machines
}

func reportsOf(machines []*sim.Machine) (reports int) {
	for _, m := range machines {
		reports += m.Reports
	}
	return reports
}

// fleetSite has one group more than its size, for the prober.
func (b *bench) fleetSite(name string, size int) string {
	return b.site(name, bundle(), files{
		"loaders/undionly.kpxe":        string(noise(74_000, 3)),
		"data/bootstraps/control.yaml": "{members: 3, command: bootstrap, ready: probe}",
		"data/bootstraps/workers.yaml": "{members: 500, runs: each, command: join, after: [control], health: check}",
	}, fleetOf(size+1, func(n int) string {
		if n < 3 {
			return `, "bundles": ["pki"], "bootstrap": "control"`
		}
		return `, "bundles": ["pki"], "bootstrap": "workers"`
	}))
}

// bootFleet returns the server, the machines, and the CPU time for each.
func (b *bench) bootFleet(site string, size int, megabytes float64) (*process, []*sim.Machine, time.Duration) {
	p := b.startPilotlight(site)
	stopProber, peak := b.startProber(size), p.watchMemory()
	cpu, began := p.cpu(), time.Now()
	machines, api := b.boot(b.network, 0, size-1000, 1000, "ready"), b.api(p)
	var operator errgroup.Group // whose look at the whole fleet must not delay an offer
	operator.Go(func() error {
		_, err := api.Status(b.t.Context())
		return err
	})
	machines = append(machines, b.boot(b.network, size-1000, size, 1000, "ready")...)
	b.check(operator.Wait())
	each := (p.cpu() - cpu) / time.Duration(size)
	fmt.Printf("       %s machines were ready in %.0f s, with %d reports: %.1f CPU ms each\n",
		thousands(size), time.Since(began).Seconds(), reportsOf(machines), ms(each))
	b.atMost("MB resident at the peak", peak(), megabytes)
	b.atMost("seconds for the slowest DHCP offer to the prober", stopProber().Seconds(), 2)
	slowest := slices.MaxFunc(machines, func(a, b *sim.Machine) int { return cmp.Compare(a.SlowestOffer, b.SlowestOffer) })
	b.atMost("and to a machine, with the simulator's own delays", slowest.SlowestOffer.Seconds(), 2)
	return p, machines, each
}

func (b *bench) checkAfterKill(p *process, site string, size int) {
	if b.profiles != "" {
		p.stop(syscall.SIGTERM) // which has it write its profile
	}
	p.stop(syscall.SIGKILL)
	b.atMost("machines not ready after kill -9 and a restart", b.notReady(b.startPilotlight(site), size), 0)
}

func (b *bench) fleet() {
	site := b.fleetSite("fleet", fleetSize)
	p, machines, each := b.bootFleet(site, fleetSize, 500)
	b.fleetCPU = each
	if b.matchboxCPU > 0 {
		b.atMost("CPU a machine, times Matchbox's for one /ignition", ms(each)/ms(b.matchboxCPU), 0.2)
	}
	if b.wanted.MatchString("idle") {
		b.idle(machines, []*process{p})
	}
	b.checkAfterKill(p, site, fleetSize)
}

func (b *bench) huge() {
	const size = 100_000
	site := b.fleetSite("huge", size)
	p, _, each := b.bootFleet(site, size, 2000)
	if b.fleetCPU > 0 {
		b.atMost("CPU a machine, times that among 10,000", ms(each)/ms(b.fleetCPU), 1.3)
	}
	b.checkAfterKill(p, site, size)
}

// notReady counts a fleet's machines that the server does not list as ready.
func (b *bench) notReady(p *process, size int) float64 {
	ready, err := b.api(p).Machines(b.t.Context(), client.MachineFilter{Stage: "ready"})
	b.check(err)
	return float64(size - len(ready))
}

func member(n int) *definitions.Group {
	selector := map[string]string{"mac": macOf(n).String()}
	return &definitions.Group{Group: groups.Group{ID: nameOf(n), Profile: "node", Selector: selector, Bootstrap: "all"}}
}

func (b *bench) growth() {
	const more = 500
	p := b.startPilotlight(b.site("growth", lightSite(0, nil),
		files{"data/bootstraps/all.yaml": "{members: 20000, command: join}"}))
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
