//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

// clocksDiffer is how far apart the nodes' clocks and their starts of curl are taken to be.
const clocksDiffer = 50 * time.Millisecond

// lightSite has configs that cost next to nothing, so that they cannot hide a cost that grows with the fleet.
func lightSite(machines int, bootstrapOf func(n int) string) files {
	all := files{
		"loaders/undionly.kpxe": "loader",
		"assets/vmlinuz":        "kernel",
		"data/bundles/key.yaml": "files: [{path: /etc/key, content: key}]",
		"data/profiles/node.yaml": "{bundles: [key], boot: {kernel: /assets/vmlinuz, " +
			"args: [flatcar.first_boot=1, 'ignition.config.url=${pilotlight_url}/ignition?mac=${mac}']}}",
	}
	for n := range machines {
		all["data/groups/"+nameOf(n)+".json"] = fmt.Sprintf(`{"profile": "node", "selector": {"mac": %q}, "bootstrap": %q}`,
			macOf(n), bootstrapOf(n))
	}
	return all
}

// agents runs machines as their agents would, each until it is at a stage or stop is called. It starts
// the next only when few are before their first answer.
type agents struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	joining chan struct{}
}

func (b *bench) newAgents() *agents {
	a := &agents{joining: make(chan struct{}, 50)}
	a.ctx, a.cancel = context.WithCancelCause(b.t.Context())
	return a
}

func (a *agents) join(m *sim.Machine, until string) {
	a.joining <- struct{}{}
	a.running.Go(func() {
		pause, err := m.Advance(a.ctx)
		<-a.joining
		a.follow(m, time.Duration(pause)*time.Second, err, until)
	})
}

func (a *agents) follow(m *sim.Machine, pause time.Duration, err error, until string) {
	for err == nil && m.Stage != until {
		wake := time.Now().Add(pause)
		if pause == lifecycle.PulseEvery { // a node sends its pulse at the start of a second
			wake = wake.Round(time.Second).Add(rand.N(clocksDiffer))
		}
		select {
		case <-a.ctx.Done():
			return
		case <-time.After(time.Until(wake)):
		}
		if m.Pulse(a.ctx) {
			continue
		}
		var seconds int
		seconds, err = m.Advance(a.ctx)
		pause = time.Duration(seconds) * time.Second
	}
	if err != nil && a.ctx.Err() == nil {
		a.cancel(fmt.Errorf("%s, after %v: %w", m.MAC, m.Way, err))
	}
}

// wait returns the first error, once all are at their stages.
func (a *agents) wait() error {
	a.running.Wait()
	return context.Cause(a.ctx)
}

func (a *agents) stop() error {
	err := context.Cause(a.ctx)
	a.cancel(nil)
	a.running.Wait()
	return err
}

// each measures a bootstrap that needs all its members and runs on each, from their enrolment to ready.
func (b *bench) each() {
	var costs []float64
	for _, size := range []int{300, 3000, 10_000} {
		p := b.startPilotlight(b.site(fmt.Sprint("each", size), lightSite(size, func(int) string { return "all" }),
			files{"data/bootstraps/all.yaml": fmt.Sprintf("{members: %d, runs: each, command: join, ready: probe}", size)}))
		machines := b.boot(b.network, 0, size, 100, "")
		cpu, all := p.cpu(), b.newAgents()
		for _, m := range machines {
			all.join(m, "ready")
		}
		b.check(all.wait())
		costs = append(costs, ms(p.cpu()-cpu)/float64(size))
		fmt.Printf("       %6s members: %.2f CPU ms and %.1f reports each\n",
			thousands(size), costs[len(costs)-1], float64(reportsOf(machines))/float64(size))
		b.stopAll()
	}
	b.atMost("a member among 3,000, times the CPU among 300", costs[1]/costs[0], 1.3)
	b.atMost("a member among 10,000, times the CPU among 300", costs[2]/costs[0], 1.3)
}

// latency times the grants of pairs of bootstraps, while a fleet waits at another gate. The first of
// each pair has two members, and the second has one and comes after it.
func (b *bench) latency() {
	const pairs = 21
	site := lightSite(fleetSize+3*pairs, func(n int) string {
		if n < fleetSize {
			return "shut"
		}
		return fmt.Sprint([]string{"first", "first", "second"}[(n-fleetSize)%3], (n-fleetSize)/3)
	})
	site["data/bootstraps/shut.yaml"] = "{members: 20000, command: run}"
	for i := range pairs {
		site[fmt.Sprint("data/bootstraps/first", i, ".yaml")] = "{members: 2, command: run}"
		site[fmt.Sprint("data/bootstraps/second", i, ".yaml")] = fmt.Sprintf("{members: 1, command: run, after: [first%d]}", i)
	}
	b.startPilotlight(b.site("latency", site))
	var mu sync.Mutex
	var lastReady time.Time
	var toGrant, toNext []time.Duration
	timed := *b.network
	timed.Around = func(_ *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
		sent := time.Now()
		answer, err := send(r)
		mu.Lock()
		defer mu.Unlock()
		switch granted := sim.Field(string(answer), "action") == "run"; {
		case sim.Field(string(answer), "stage") == "ready":
			lastReady = sent
		case granted && len(toGrant) == len(toNext):
			toGrant = append(toGrant, time.Since(sent))
		case granted:
			toNext = append(toNext, time.Since(lastReady))
		}
		return answer, err
	}
	members, others := b.boot(&timed, fleetSize, fleetSize+3*pairs, 10, ""), b.newAgents()
	for _, m := range b.boot(b.network, 0, fleetSize, 100, "") {
		others.join(m, "ready")
	}
	for trio := range slices.Chunk(members, 3) {
		three := b.newAgents()
		for _, m := range slices.Backward(trio) {
			three.join(m, "ready")
			time.Sleep(300 * time.Millisecond) // so that each is in its long poll before the next reports
		}
		b.check(three.wait())
	}
	b.check(others.stop())
	median := func(all []time.Duration) float64 { return ms(slices.Sorted(slices.Values(all))[len(all)/2]) }
	b.atMost("median ms from sending the last confirmation to its grant", median(toGrant), 50)
	b.atMost("median ms from sending the last ready to the next bootstrap's grant", median(toNext), 50)
}

// idle has ready machines report as they are told to, and returns the cores that each kind of process used for that.
func (b *bench) idle(machines []*sim.Machine, servers []*process, more ...*process) (ours, theirs float64) {
	// They start evenly over the time between two pulses, and evenly far from their next report.
	const period, pulsesAtOnce = lifecycle.PulseEvery, 39
	all := b.newAgents()
	for i, m := range machines {
		all.running.Go(func() {
			time.Sleep(period * time.Duration(i) / time.Duration(len(machines)))
			seconds, err := m.Advance(all.ctx)
			m.KeepPulses(i % (pulsesAtOnce + 1))
			all.follow(m, time.Duration(seconds)*time.Second, err, "")
		})
	}
	time.Sleep(period + 15*time.Second) // until the server has done all that the last machine's events lead to
	for _, p := range servers {
		b.awaitTrials(p)
	}
	const measured = 2 * time.Minute // the longest that Go goes without collecting garbage
	commits := b.commits(servers)
	cpu, moreCPU := totalCPU(servers), totalCPU(more)
	time.Sleep(measured)
	ours, theirs = float64(totalCPU(servers)-cpu)/float64(measured), float64(totalCPU(more)-moreCPU)/float64(measured)
	b.atMost("commits while they are ready", b.commits(servers)-commits, 0)
	counts, err := b.api(servers[0]).Counts(b.t.Context())
	b.check(errors.Join(err, all.stop()))
	b.atMost("machines that are not up", float64(len(machines)-counts.Health[lifecycle.Up]), 0)
	b.atMost("twentieths of a core while they are ready", 20*ours, 1)
	return ours, theirs
}
