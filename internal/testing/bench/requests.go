//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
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

// connection is an HTTP client that does as little work as it can.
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
	first      bool // each request has a new serial, so no cache has its answer
	machines   int  // how many ask, if not asking
}

var serials atomic.Int64

// ask sends machine n's request, and checks that the answer is that machine's. The bare handler gives every machine
// the answer of machine 0.
func (r route) ask(c *connection, n int, bare bool) error {
	target := fmt.Sprintf("%s?uuid=16e7d8a7-bfa9-428b-9117-%012d&mac=%s&domain=&hostname=&arch=x86_64&serial=",
		r.path, n, strings.ReplaceAll(macOf(n).String(), ":", "-"))
	if bare {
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

// load has the clients ask for each machine in turn, until enough returns true. The machines are spread over the
// server's groups. It returns the count of answers.
func (b *bench) load(r route, p *process, enough func(sent int) bool) float64 {
	var sent, answered atomic.Int64
	var all errgroup.Group
	machines := min(p.groups, cmp.Or(r.machines, asking))
	for range clients {
		all.Go(func() error {
			c, err := dial(p.address)
			if err != nil {
				return err
			}
			defer c.Close()
			for i := int(sent.Add(1)); !enough(i); i = int(sent.Add(1)) {
				if err := r.ask(c, i%machines*(p.groups/machines), p.name == bareName); err != nil {
					return err
				}
				answered.Add(1)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		b.t.Fatalf("%s: %v", p.name, err)
	}
	return float64(answered.Load())
}

// compare prints and returns each server's figures. It first warms each Pilotlight up, until every machine has asked
// and the server has had time to read its directory again, as it does after a start.
func (b *bench) compare(r route, servers []*process) []tally {
	for _, p := range servers {
		p.resume()
		if p.state != "" && !r.first {
			end := time.Now().Add(time.Duration(p.groups) * 150 * time.Microsecond)
			b.load(r, p, func(sent int) bool { return sent > asking && time.Now().After(end) })
		}
		p.pause()
	}
	tallies := b.interleave(servers, func(p *process) float64 {
		end := time.Now().Add(b.turn)
		return b.load(r, p, func(int) bool { return time.Now().After(end) })
	})
	for i, t := range tallies {
		fmt.Printf("       %-27s %-11s %7s groups %8.0f req/s %9.3f CPU ms each\n",
			r.name, servers[i].name, thousands(servers[i].groups), t.rate(), ms(t.each()))
	}
	return tallies
}

var (
	script   = route{name: "/ipxe", path: "/ipxe"}
	repeated = route{name: "/ignition, repeated", path: "/ignition"}
	fresh    = route{name: "/ignition, first", path: "/ignition", first: true}
)

// startEcho starts a bare handler that sends the bytes which Pilotlight sends machine 0.
func (b *bench) startEcho(pilotlight *process) *process {
	pilotlight.resume()
	defer pilotlight.pause()
	c, err := dial(pilotlight.address)
	b.check(err)
	defer c.Close()
	args := []string{"echo", "127.0.0.1:" + b.newPort()}
	for _, r := range []route{script, repeated} {
		b.check(r.ask(c, 0, false))
		args = append(args, c.body.String())
	}
	return b.launch(bareName, args[1], os.Args[0], args...)
}

func (b *bench) requests() {
	for _, size := range []int{1000, 10} {
		site := b.site(fmt.Sprint("requests", size), fleetOf(size, plain))
		pilotlight := b.startPilotlight(site).pause()
		servers := []*process{pilotlight, b.startMatchbox(site).pause(), b.startEcho(pilotlight).pause()}
		for _, p := range servers {
			p.groups = size
		}
		for _, c := range []struct {
			route
			servers int
			target  float64
		}{{script, 3, 200}, {repeated, 3, 100}, {fresh, 2, 5}} {
			t := b.compare(c.route, servers[:c.servers])
			if size == 10 {
				c.target = 1
			}
			what := fmt.Sprintf("%s at %s groups", c.name, thousands(size))
			b.atLeast(what+", times Matchbox", t[0].rate()/t[1].rate(), c.target)
			if size == 1000 && c.route == script {
				b.atLeast(what+", times bare echo", t[0].rate()/t[2].rate(), 0.6)
			} else if size == 1000 && c.route == repeated {
				b.matchboxCPU = t[1].each()
			}
		}
		b.stopAll()
	}
}

func (b *bench) scale() {
	var servers []*process
	for _, size := range []int{10, 10_000, 100_000} {
		p := b.startPilotlight(b.site(fmt.Sprint("scale", size), fleetOf(size, plain))).pause()
		p.groups = size
		servers = append(servers, p)
	}
	for _, r := range []route{script, repeated} {
		t := b.compare(r, servers)
		for i, p := range servers[1:] {
			what := fmt.Sprintf("%s at %s groups, times the CPU at 10", r.name, thousands(p.groups))
			b.atMost(what, ms(t[1+i].each())/ms(t[0].each()), 1.2)
		}
		// More machines ask of the larger servers, and each machine's requests are recorded. This leaves that out.
		r.name, r.machines = r.name+", by ten", 10
		t = b.compare(r, servers)
		b.atMost(r.name+", at 100,000 groups, times the CPU at 10", ms(t[2].each())/ms(t[0].each()), 1.2)
	}
}

func (b *bench) start() {
	site := b.site("start", fleetOf(10_000, plain))
	var slowest time.Duration
	for range b.rounds {
		began := time.Now()
		c, err := dial(b.startPilotlight(site).address)
		b.check(err)
		b.check(repeated.ask(c, 9999, false))
		slowest = max(slowest, time.Since(began))
		b.stopAll()
	}
	b.atMost("seconds from the start with 10,000 groups to the first config, at worst", slowest.Seconds(), 3)
}
