//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

// startReplicas starts three members of etcd, and then three replicas that serve the site.
func (b *bench) startReplicas(site string) (members, replicas []*process) {
	program, err := etcdtest.Program()
	b.check(err)
	var clients, peers []string
	for range 3 {
		clients = append(clients, "http://127.0.0.1:"+b.newPort())
		peers = append(peers, "http://127.0.0.1:"+b.newPort())
	}
	for i := range 3 {
		flags := etcdtest.Flags(i, fmt.Sprint(site, "/etcd/", i), clients[i], peers...)
		members = append(members, b.launch("etcd", "", program, flags...))
	}
	for i := range 3 {
		endpoints := strings.Join([]string{clients[i], clients[(i+1)%3], clients[(i+2)%3]}, ",")
		// Only the first answers firmware, because one namespace has one port 67.
		p := b.serve("a replica", site, fmt.Sprint("state", i), i == 0,
			"--key-path", site+"/keys", "--etcd-endpoints", endpoints)
		p.state = site + "/keys"
		replicas = append(replicas, p)
	}
	return members, replicas
}

func totalCPU(processes []*process) (total time.Duration) {
	for _, p := range processes {
		total += p.cpu()
	}
	return total
}

// etcd shows what replicas cost. It has a target only for a fleet that is ready.
func (b *bench) etcd() {
	_, replicas := b.startReplicas(b.site("etcd-requests", fleetOf(1000, plain)))
	replicas[0].groups = 1000
	for _, r := range []route{script, repeated, fresh} {
		b.compare(r, replicas[:1])
	}
	b.stopAll()

	site := b.fleetSite("etcd-fleet", fleetSize)
	members, replicas := b.startReplicas(site)
	var turn atomic.Int64
	network := *b.network
	network.Around = func(m *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
		to := replicas[turn.Add(1)%3]
		if strings.HasSuffix(r.URL.Path, "/report") { // an agent keeps to one server until that fails
			to = replicas[m.Address.As4()[3]%3]
		}
		r.URL.Host = to.address
		if r.URL.Scheme == "https" {
			r.URL.Host = to.tlsAddress
		}
		return send(r)
	}
	ours, theirs, began, peak := totalCPU(replicas), totalCPU(members), time.Now(), replicas[0].watchMemory()
	machines := b.boot(&network, 0, fleetSize, 1000, "ready")
	fmt.Printf("       10,000 machines were ready in %.0f s: %.1f CPU ms each in the replicas and %.1f in etcd; "+
		"a replica peaked at %.0f MB, and a member's database is %.0f MB\n", time.Since(began).Seconds(),
		ms(totalCPU(replicas)-ours)/fleetSize, ms(totalCPU(members)-theirs)/fleetSize,
		peak(), sizeOf(site+"/etcd/0/member/snap"))
	for _, p := range replicas {
		b.atMost("machines not ready at a replica", b.notReady(p, fleetSize), 0)
	}
	if b.wanted.MatchString("idle") {
		_, etcd := b.idle(machines, replicas, members...)
		fmt.Printf("       etcd uses another %.2f twentieths\n", 20*etcd)
	}
}

func sizeOf(folder string) (megabytes float64) {
	_ = filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			megabytes += float64(info.Size()) / 1e6
		}
		return nil
	})
	return megabytes
}
