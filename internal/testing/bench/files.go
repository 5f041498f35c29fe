//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

func download(url string, want uint32) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	sum := crc32.NewIEEE()
	if _, err := io.CopyBuffer(sum, response.Body, make([]byte, 1<<20)); err != nil || sum.Sum32() != want {
		return errors.Join(fmt.Errorf("%s did not arrive intact", url), err)
	}
	return nil
}

func (b *bench) image() {
	const size, downloads = 400_000_000, 8
	image, address := noise(size, 1), "127.0.0.1:"+b.newPort()
	want := crc32.ChecksumIEEE(image)
	site := b.site("image", files{
		"assets/image": string(image),
		"nginx.conf": "daemon off; master_process off; pid nginx.pid; events {}\n" +
			"http { sendfile on; tcp_nopush on; access_log access.log; server { listen " + address + "; root .; } }\n",
	})
	servers := []*process{
		b.startPilotlight(site).pause(),
		b.launch("nginx", address, "nginx", "-p", site, "-c", "nginx.conf", "-e", "stderr").pause(),
	}
	before, peak := float64(servers[0].memory())/1e6, servers[0].watchMemory()
	t := b.interleave(servers, func(p *process) float64 {
		var all errgroup.Group
		for range downloads {
			all.Go(func() error { return download("http://"+p.address+"/assets/image", want) })
		}
		b.check(all.Wait())
		return downloads * size / 1e9
	})
	grown := peak() - before
	for i, p := range servers {
		fmt.Printf("       400 MB to 8 clients  %-11s %6.2f GB/s %7.3f CPU s a GB\n",
			p.name, t[i].rate(), t[i].each().Seconds())
	}
	b.atMost("CPU a GB, times nginx", t[0].each().Seconds()/t[1].each().Seconds(), 1.25)
	b.atMost("MB of memory that it added", grown, 10)
}

func readLoader(ctx context.Context, machine int, into io.Writer) error {
	server := netip.MustParseAddrPort(serverAddr + ":69")
	return new(sim.Network).ReadTFTP(ctx, addressOf(machine), server, "undionly.kpxe", into)
}

// storm has 1,000 machines read the loader at once. It returns the MB that arrived intact, and counts the failures.
func storm(ctx context.Context, loader []byte, failures *atomic.Int64) float64 {
	const machines = 1000
	want, before := crc32.ChecksumIEEE(loader), failures.Load()
	var all sync.WaitGroup
	for n := range machines {
		all.Go(func() {
			sum := crc32.NewIEEE()
			if err := readLoader(ctx, n, sum); err != nil || sum.Sum32() != want {
				failures.Add(1)
			}
		})
	}
	all.Wait()
	return float64(machines-(failures.Load()-before)) * float64(len(loader)) / 1e6
}

// tftp starts each server for its turn, as both need port 69.
func (b *bench) tftp() {
	ctx, loader := b.t.Context(), noise(1_000_000, 2)
	site := b.site("tftp", files{"loaders/undionly.kpxe": string(loader)})
	startDnsmasq := func(site string) *process {
		return b.launch("dnsmasq", "", "dnsmasq", "--keep-in-foreground", "--log-facility=-", "--conf-file=/dev/null",
			"--pid-file=", "--port=0", "--user=root", "--enable-tftp", "--tftp-root="+site+"/loaders", "--tftp-max=4000")
	}
	var tallies [2]tally
	var failures [2]atomic.Int64
	for range b.rounds {
		for i, start := range []func(string) *process{b.startPilotlight, startDnsmasq} {
			p := start(site)
			lab.Eventually(b.t, time.Minute, p.name+" to serve TFTP", func() error { return readLoader(ctx, 0, io.Discard) })
			tallies[i].add(p, func() float64 { return storm(ctx, loader, &failures[i]) })
			b.stopAll()
		}
	}
	for i, name := range []string{"Pilotlight", "dnsmasq"} {
		fmt.Printf("       1 MB to 1,000 clients %-11s %6.1f MB/s %7.2f CPU ms a MB, %d failures\n",
			name, tallies[i].rate(), ms(tallies[i].each()), failures[i].Load())
	}
	b.atMost("failed transfers", float64(failures[0].Load()), 0)
	b.atLeast("throughput, times dnsmasq", tallies[0].rate()/tallies[1].rate(), 0.9)
}
