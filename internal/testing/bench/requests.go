//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	clients = 16
	// asking is the most machines that ask, whatever the number of groups.
	asking   = 1000
	bareName = "bare echo"
)

// connection is a client with as little work of its own as can be.
type connection struct {
	net.Conn
	in   *bufio.Reader
	body bytes.Buffer
}

func dial(address string) (*connection, error) {
	conn, err := net.Dial("tcp", address)
	return &connection{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10)}, err
}

func (c *connection) get(target string) ([]byte, error) {
	if _, err := c.Write([]byte("GET " + target + " HTTP/1.1\r\nHost: boot\r\n\r\n")); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	c.body.Reset()
	if _, err = c.body.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.300s", target, response.Status, c.body.Bytes())
	}
	return c.body.Bytes(), err
}

// route is a kind of request.
type route struct {
	name, path string
	first      bool
}

var serials atomic.Int64

// ask sends machine n's request, and checks that the answer is that machine's.
func (r route) ask(c *connection, n int, anyones bool) error {
	target := fmt.Sprintf("%s?uuid=16e7d8a7-bfa9-428b-9117-%012d&mac=%s&domain=&hostname=&arch=x86_64&serial=", r.path, n, strings.ReplaceAll(macOf(n).String(), ":", "-"))
	if anyones {
		n = 0
	}
	want, end := fmt.Sprintf(" role=%d ", n%profileCount), "boot\n"
	if r.path == "/ignition" {
		want, end = "data:,"+nameOf(n)+"%20", "}"
	}
	if r.first {
		serial := fmt.Sprint("s", serials.Add(1))
		target, want = target+serial, want+serial+`"`
	}
	body, err := c.get(target)
	if err == nil && (!bytes.Contains(body, []byte(want)) || !bytes.HasSuffix(body, []byte(end))) {
		err = fmt.Errorf("%s: the answer lacks %q: %.300s", target, want, body)
	}
	return err
}

// load has the clients go round the machines, which are spread over the groups, until
// enough says so. It returns the count of answers.
func (r route) load(p *process, groups int, enough func(sent int) bool) (float64, error) {
	var sent, answered atomic.Int64
	var all errgroup.Group
	machines := min(groups, asking)
	for range clients {
		all.Go(func() error {
			c, err := dial(p.address)
			if err != nil {
				return err
			}
			defer func() { _ = c.Close() }()
			for i := int(sent.Add(1)); !enough(i); i = int(sent.Add(1)) {
				if err := r.ask(c, i%machines*(groups/machines), p.name == bareName); err != nil {
					return err
				}
				answered.Add(1)
			}
			return nil
		})
	}
	err := all.Wait()
	return float64(answered.Load()), err
}

// compare prints and returns each server's figures, once each Pilotlight has been asked by
// every machine, and has had time to look at its directory again as it does after a start.
func (b *bench) compare(r route, servers []*process, groups map[*process]int) ([]tally, error) {
	for _, p := range servers {
		if p.resume(); p.state != "" && !r.first {
			end := time.Now().Add(time.Duration(groups[p]) * 150 * time.Microsecond)
			if _, err := r.load(p, groups[p], func(sent int) bool { return sent > asking && time.Now().After(end) }); err != nil {
				return nil, err
			}
		}
		p.pause()
	}
	tallies, err := b.interleave(servers, func(p *process) (float64, error) {
		end := time.Now().Add(b.turn)
		return r.load(p, groups[p], func(int) bool { return time.Now().After(end) })
	})
	for i, t := range tallies {
		fmt.Printf("       %-20s %-11s %7s groups %8.0f req/s %9.3f CPU ms each\n", r.name, servers[i].name, thousands(groups[servers[i]]), t.rate(), ms(t.each()))
	}
	return tallies, err
}

var (
	script   = route{name: "/ipxe", path: "/ipxe"}
	repeated = route{name: "/ignition, repeated", path: "/ignition"}
	fresh    = route{name: "/ignition, first", path: "/ignition", first: true}
)

// startEcho has it send the bytes that Pilotlight sends the first machine.
func (b *bench) startEcho(ours *process) (*process, error) {
	ours.resume()
	defer ours.pause()
	c, err := dial(ours.address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	args := []string{"echo", "127.0.0.1:" + b.newPort()}
	for _, r := range []route{script, repeated} {
		if err := r.ask(c, 0, false); err != nil {
			return nil, err
		}
		args = append(args, c.body.String())
	}
	return b.launch(bareName, args[1], os.Args[0], args...)
}

func (b *bench) requests(context.Context) error {
	for _, size := range []int{1000, 10} {
		if err := b.requestsAt(size); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) requestsAt(size int) error {
	site, err := b.site(fmt.Sprint("requests", size), fleetOf(size, plain))
	if err != nil {
		return err
	}
	var servers crew
	defer servers.stop()
	if err = servers.add(b.ours("Pilotlight", site)); err == nil {
		if err = servers.add(b.theirs("Matchbox", site)); err == nil {
			err = servers.add(b.startEcho(servers[0]))
		}
	}
	if err != nil {
		return err
	}
	groups := map[*process]int{servers[0]: size, servers[1]: size, servers[2]: size}
	for _, c := range []struct {
		route
		servers int
		target  float64
	}{{script, 3, 200}, {repeated, 3, 100}, {fresh, 2, 5}} {
		t, err := b.compare(c.route, servers[:c.servers], groups)
		if err != nil {
			return err
		}
		if size == 10 {
			c.target = 1
		}
		b.atLeast(fmt.Sprintf("%s at %s groups, times Matchbox", c.name, thousands(size)), t[0].rate()/t[1].rate(), c.target)
		if size == 1000 && c.route == script {
			b.atLeast("/ipxe at 1,000 groups, times bare echo", t[0].rate()/t[2].rate(), 0.6)
		} else if size == 1000 && c.route == repeated {
			b.matchboxCPU = t[1].each()
		}
	}
	return nil
}

func (b *bench) scale(context.Context) error {
	var servers crew
	defer servers.stop()
	groups := map[*process]int{}
	for _, size := range []int{10, 10_000, 100_000} {
		site, err := b.site(fmt.Sprint("scale", size), fleetOf(size, plain))
		if err == nil {
			err = servers.add(b.ours("Pilotlight", site))
		}
		if err != nil {
			return err
		}
		groups[servers[len(servers)-1]] = size
	}
	for _, r := range []route{script, repeated} {
		t, err := b.compare(r, servers, groups)
		if err != nil {
			return err
		}
		for i, p := range servers[1:] {
			b.atMost(fmt.Sprintf("%s at %s groups, times the CPU at 10", r.name, thousands(groups[p])), ms(t[1+i].each())/ms(t[0].each()), 1.3)
		}
	}
	return nil
}

func (b *bench) start(context.Context) error {
	site, err := b.site("start", fleetOf(10_000, plain))
	if err != nil {
		return err
	}
	var slowest time.Duration
	for range b.rounds {
		began := time.Now()
		p, err := b.ours("Pilotlight", site)
		if err != nil {
			return err
		}
		c, err := dial(p.address)
		if err == nil {
			err = repeated.ask(c, 9999, false)
		}
		slowest = max(slowest, time.Since(began))
		if p.stop(); err != nil {
			return err
		}
	}
	b.atMost("seconds from the start with 10,000 groups to the first config, at worst", slowest.Seconds(), 3)
	return nil
}
