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
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// network broadcasts on loopback, to the real ports, until the process ends.
func network() (*sim.Network, error) {
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) {
			err = errors.Join(syscall.BindToDevice(int(fd), "lo"), syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
		}), err)
	}}
	conn, err := shared.ListenPacket(context.Background(), "udp4", ":68")
	if err != nil {
		return nil, err
	}
	return &sim.Network{DHCP: sim.NewSegment(conn.(*net.UDPConn), netip.MustParseAddrPort("255.255.255.255:67")), TFTPPort: 69}, nil
}

const fleetSize = 10_000

// startProber returns a function that ends it, and gives its slowest offer.
func startProber() (func() (time.Duration, error), error) {
	var out bytes.Buffer
	cmd := exec.Command(os.Args[0], "prober")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &out, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return func() (slowest time.Duration, err error) {
		if err = errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err == nil {
			_, err = fmt.Fscan(&out, &slowest)
		}
		return slowest, err
	}, cmd.Start()
}

// outcome is what some machines went through.
type outcome struct {
	mu           sync.Mutex
	reports      int
	slowestOffer time.Duration
}

// boot takes machines from DHCP to a stage, some at once.
func (o *outcome) boot(ctx context.Context, n *sim.Network, from, to, atOnce int, stage string) (float64, error) {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(atOnce)
	for i := from; i < to && ctx.Err() == nil; i++ {
		all.Go(func() error {
			m := &sim.Machine{Network: n, MAC: macOf(i), Address: addressOf(i), Settings: map[string]string{"buildarch": "i386"}}
			err := m.PowerOn(ctx)
			for pause := 0; err == nil && m.Stage != stage; {
				time.Sleep(time.Duration(pause) * time.Second)
				pause, err = m.Advance(ctx)
			}
			if err != nil {
				return fmt.Errorf("%s, after %v: %w", m.MAC, m.Way, err)
			}
			o.mu.Lock()
			defer o.mu.Unlock()
			o.reports, o.slowestOffer = o.reports+m.Reports, max(o.slowestOffer, m.SlowestOffer)
			return nil
		})
	}
	return float64(to - from), all.Wait()
}

func (b *bench) fleetSite(name string) (string, error) {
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

func (b *bench) fleet(ctx context.Context) error {
	const machines = fleetSize
	site, err := b.fleetSite("fleet")
	if err != nil {
		return err
	}
	p, err := b.ours("Pilotlight", site)
	if err != nil {
		return err
	}
	stopProber, err := startProber()
	if err != nil {
		p.stop()
		return err
	}
	var t tally
	var o outcome
	peak := p.watchMemory()
	err = t.add(p, func() (float64, error) { return o.boot(ctx, b.network, 0, machines, 1000, "ready") })
	memory := peak()
	slowest, proberErr := stopProber()
	err = errors.Join(err, proberErr)
	if b.profiles != "" {
		p.stop()
	}
	if p.end(syscall.SIGKILL); err != nil {
		return err
	}
	ready, err := b.readyAfterRestart(ctx, site)
	if err != nil {
		return err
	}
	fmt.Printf("       10,000 machines were ready in %.0f s, with %d reports: %.1f CPU ms each\n", t.wall.Seconds(), o.reports, ms(t.each()))
	b.atMost("machines not ready after kill -9 and a restart", float64(machines-ready), 0)
	if b.matchboxCPU > 0 {
		b.atMost("CPU a machine, times Matchbox's for one /ignition", ms(t.each())/ms(b.matchboxCPU), 0.5)
	}
	b.atMost("MB resident at the peak", memory, 500)
	b.atMost("seconds for the slowest DHCP offer to the prober", slowest.Seconds(), 1)
	b.atMost("and to a machine, with the simulator's own delays", o.slowestOffer.Seconds(), 2)
	return nil
}

func (b *bench) readyAfterRestart(ctx context.Context, site string) (int, error) {
	p, err := b.ours("Pilotlight", site)
	if err != nil {
		return 0, err
	}
	defer p.stop()
	api, err := p.api()
	if err != nil {
		return 0, err
	}
	ready, err := api.Machines(ctx, client.MachineFilter{Stage: "ready"})
	return len(ready), err
}

func member(n int) *wire.Group {
	return &wire.Group{Group: groups.Group{ID: nameOf(n), Profile: "node", Selector: map[string]string{"mac": macOf(n).String()}, Bootstrap: "all"}}
}

// growth has a config that costs next to nothing, so that what grows cannot hide behind it.
func (b *bench) growth(ctx context.Context) error {
	const more = 500
	site, err := b.site("growth", files{
		"loaders/undionly.kpxe": "loader", "assets/vmlinuz": "kernel", "data/bootstraps/all.yaml": "{members: 20000, command: join}",
		"data/bundles/key.yaml":   "files: [{path: /etc/key, content: key}]",
		"data/profiles/node.yaml": "{bundles: [key], boot: {kernel: /assets/vmlinuz, args: [flatcar.first_boot=1, 'ignition.config.url=${pilotlight_url}/ignition?mac=${mac}']}}",
	})
	if err != nil {
		return err
	}
	p, err := b.ours("Pilotlight", site)
	if err != nil {
		return err
	}
	defer p.stop()
	api, err := p.api()
	if err != nil {
		return err
	}
	write := func(from, to, atOnce int) (float64, error) {
		for ; from < to; from += atOnce {
			var request wire.Apply
			for i := range atOnce {
				request.Add(member(from + i))
			}
			if _, err := api.Apply(ctx, &request); err != nil {
				return 0, err
			}
		}
		return more, nil
	}
	var writes, members [2]tally
	var o outcome
	have := 0
	for i, size := range []int{1000, 10_000} {
		if _, err = write(have, size, size-have); err == nil {
			_, err = o.boot(ctx, b.network, have, size, 100, "confirmed")
		}
		if have = size + more; err == nil {
			err = writes[i].add(p, func() (float64, error) { return write(size, have, 1) })
		}
		if err == nil {
			err = members[i].add(p, func() (float64, error) { return o.boot(ctx, b.network, size, have, 1, "confirmed") })
		}
		if err != nil {
			return err
		}
		fmt.Printf("       among %6s: one more group %.2f CPU ms, one more waiting member %.2f CPU ms\n", thousands(size), ms(writes[i].each()), ms(members[i].each()))
	}
	b.atMost("one more group among 10,000, times the CPU among 1,000", ms(writes[1].each())/ms(writes[0].each()), 1.3)
	b.atMost("one more member among 10,000, times the CPU among 1,000", ms(members[1].each())/ms(members[0].each()), 1.3)
	return nil
}
