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
)

func download(url string, want uint32) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	sum := crc32.NewIEEE()
	if _, err := io.CopyBuffer(sum, response.Body, make([]byte, 1<<20)); err != nil || sum.Sum32() != want {
		return errors.Join(fmt.Errorf("%s did not arrive intact", url), err)
	}
	return nil
}

func (b *bench) image(context.Context) error {
	const size, downloads = 400_000_000, 8
	image, address := noise(size, 1), "127.0.0.1:"+b.newPort()
	want := crc32.ChecksumIEEE(image)
	site, err := b.site("image", files{"assets/image": string(image), "nginx.conf": "daemon off; master_process off; pid nginx.pid; events {}\n" +
		"http { sendfile on; tcp_nopush on; access_log access.log; server { listen " + address + "; root .; } }\n"})
	if err != nil {
		return err
	}
	var servers crew
	defer servers.stop()
	if err = servers.add(b.ours("Pilotlight", site)); err == nil {
		err = servers.add(b.launch("nginx", address, "nginx", "-p", site, "-c", "nginx.conf", "-e", "stderr"))
	}
	if err != nil {
		return err
	}
	before, peak := float64(servers[0].memory())/1e6, servers[0].watchMemory()
	t, err := b.interleave(servers, func(p *process) (float64, error) {
		var all errgroup.Group
		for range downloads {
			all.Go(func() error { return download("http://"+p.address+"/assets/image", want) })
		}
		return downloads * size / 1e9, all.Wait()
	})
	grown := peak() - before
	if err != nil {
		return err
	}
	for i, p := range servers {
		fmt.Printf("       400 MB to 8 clients  %-11s %6.2f GB/s %7.3f CPU s a GB\n", p.name, t[i].rate(), t[i].each().Seconds())
	}
	b.atMost("CPU a GB, times nginx", t[0].each().Seconds()/t[1].each().Seconds(), 1.25)
	b.atMost("MB of memory that it added", grown, 10)
	return nil
}

// addressOf is machine n's.
func addressOf(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 1, byte(n / 250), byte(1 + n%250)})
}

// storm returns the MB that arrived intact.
func storm(ctx context.Context, loader []byte, failures *atomic.Int64) float64 {
	const machines = 1000
	server, want := netip.MustParseAddrPort(serverAddr+":69"), crc32.ChecksumIEEE(loader)
	var all sync.WaitGroup
	before := failures.Load()
	for n := range machines {
		all.Go(func() {
			if sum := crc32.NewIEEE(); new(sim.Network).ReadTFTP(ctx, addressOf(n), server, "undionly.kpxe", sum) != nil || sum.Sum32() != want {
				failures.Add(1)
			}
		})
	}
	all.Wait()
	return float64(machines-(failures.Load()-before)) * float64(len(loader)) / 1e6
}

// tftp starts each server for its turn, as both need port 69.
func (b *bench) tftp(ctx context.Context) error {
	loader := noise(1_000_000, 2)
	site, err := b.site("tftp", files{"loaders/undionly.kpxe": string(loader)})
	if err != nil {
		return err
	}
	var tallies [2]tally
	var failures [2]atomic.Int64
	for range b.rounds {
		for i, start := range []func() (*process, error){
			func() (*process, error) { return b.ours("Pilotlight", site) },
			func() (*process, error) {
				return b.launch("dnsmasq", "", "dnsmasq", "--keep-in-foreground", "--log-facility=-", "--conf-file=/dev/null", "--pid-file=", "--port=0", "--user=root",
					"--enable-tftp", "--tftp-root="+site+"/loaders", "--tftp-max=4000")
			},
		} {
			p, err := start()
			if err != nil {
				return err
			}
			for deadline := time.Now().Add(time.Minute); err == nil; {
				if failed := b.network.ReadTFTP(ctx, addressOf(0), netip.MustParseAddrPort(serverAddr+":69"), "undionly.kpxe", io.Discard); failed == nil {
					break
				} else if time.Now().After(deadline) {
					err = failed
				}
			}
			if err == nil {
				err = tallies[i].add(p, func() (float64, error) { return storm(ctx, loader, &failures[i]), nil })
			}
			if p.stop(); err != nil {
				return err
			}
		}
	}
	for i, name := range []string{"Pilotlight", "dnsmasq"} {
		fmt.Printf("       1 MB to 1,000 clients %-11s %6.1f MB/s %7.2f CPU ms a MB, %d failures\n", name, tallies[i].rate(), ms(tallies[i].each()), failures[i].Load())
	}
	b.atMost("failed transfers", float64(failures[0].Load()), 0)
	b.atLeast("throughput, times dnsmasq", tallies[0].rate()/tallies[1].rate(), 0.9)
	return nil
}
