//go:build linux

package main

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

// replicated starts three of etcd's members, and then three replicas of a site.
func (b *bench) replicated(site string, all *crew) (members, replicas crew, _ error) {
	program, err := etcdtest.Program()
	if err != nil {
		return nil, nil, err
	}
	var clients, peers []string
	for range 3 {
		clients, peers = append(clients, "http://127.0.0.1:"+b.newPort()), append(peers, "http://127.0.0.1:"+b.newPort())
	}
	for i := range 3 {
		p, err := b.launch("etcd", "", program, etcdtest.Flags(i, fmt.Sprint(site, "/etcd/", i), clients[i], peers...)...)
		if err != nil {
			return nil, nil, err
		}
		*all, members = append(*all, p), append(members, p)
	}
	for i := range 3 {
		endpoints := strings.Join([]string{clients[i], clients[(i+1)%3], clients[(i+2)%3]}, ",")
		// One namespace has one port 67.
		p, err := b.serve("a replica", site, fmt.Sprint("state", i), i == 0, "--key-path", site+"/keys", "--etcd-endpoints", endpoints)
		if err != nil {
			return nil, nil, err
		}
		p.state = site + "/keys"
		*all, replicas = append(crew{p}, *all...), append(replicas, p)
	}
	return members, replicas, nil
}

func (c crew) cpu() (all time.Duration) {
	for _, p := range c {
		all += p.cpu()
	}
	return all
}

// etcd has no targets: it shows what replicas cost.
func (b *bench) etcd(ctx context.Context) error {
	if err := b.etcdRequests(); err != nil {
		return err
	}
	site, err := b.fleetSite("etcd-fleet")
	if err != nil {
		return err
	}
	var all crew
	defer all.stop()
	members, replicas, err := b.replicated(site, &all)
	if err != nil {
		return err
	}
	var turn atomic.Int64
	network := *b.network
	network.Around = func(_ *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
		to := replicas[turn.Add(1)%3]
		if r.URL.Host = to.address; r.URL.Scheme == "https" {
			r.URL.Host = to.tlsAddress
		}
		return send(r)
	}
	var o outcome
	ours, theirs, began, peak := replicas.cpu(), members.cpu(), time.Now(), replicas[0].watchMemory()
	_, err = o.boot(ctx, &network, 0, fleetSize, 1000, "ready")
	if memory := peak(); err == nil {
		fmt.Printf("       10,000 machines were ready in %.0f s: %.1f CPU ms each in the replicas and %.1f in etcd; "+
			"a replica peaked at %.0f MB, and a member's database is %.0f MB\n", time.Since(began).Seconds(),
			ms(replicas.cpu()-ours)/fleetSize, ms(members.cpu()-theirs)/fleetSize, memory, sizeOf(site+"/etcd/0/member/snap"))
	}
	for _, p := range replicas {
		var api *client.Client
		if err == nil {
			api, err = p.api()
		}
		if err != nil {
			return err
		}
		ready, err := api.Machines(ctx, client.MachineFilter{Stage: "ready"})
		if b.atMost("machines not ready at a replica", float64(fleetSize-len(ready)), 0); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) etcdRequests() error {
	site, err := b.site("etcd-requests", fleetOf(1000, plain))
	if err != nil {
		return err
	}
	var all crew
	defer all.stop()
	_, replicas, err := b.replicated(site, &all)
	for _, r := range []route{script, repeated, fresh} {
		if err == nil {
			_, err = b.compare(r, replicas[:1], map[*process]int{replicas[0]: 1000})
		}
	}
	return err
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
