//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	leaseSeconds = 4
	leasePool    = "10.77.1.0-10.77.255.0"
)

var acksReceived = regexp.MustCompile(`(?s)REQUEST-ACK.*?received packets: (\d+).*?non unique addresses: (\d+)`)

// leases has perfdhcp bring new clients to a server that begins with no leases. A server that is overrun does worse,
// so each counts with the best of several loads.
// dnsmasq is spared its ping, which would hold it to one client in three seconds. Pilotlight tries each address.
func (b *bench) leases() {
	best := map[string]float64{}
	for _, offered := range []int{250, 500, 1000, 2000, 5000} {
		for _, name := range []string{"dnsmasq", "Pilotlight"} {
			b.check(lab.Run(b.t.Context(), "leases", func(t lab.T) {
				best[name] = max(best[name], b.leaseOnce(t, name, offered))
			}))
		}
	}
	fmt.Printf("Pilotlight gives %.0f leases a second, and dnsmasq %.0f\n", best["Pilotlight"], best["dnsmasq"])
	b.atLeast("Pilotlight's leases a second, over dnsmasq's", best["Pilotlight"]/best["dnsmasq"], 1)
}

func (b *bench) leaseOnce(t lab.T, name string, offered int) (perSecond float64) {
	clients := offered * leaseSeconds
	l := lab.New(t)
	must := func(result lab.Result) {
		if err := result.Err(); err != nil {
			t.Fatalf("%v", err)
		}
	}
	server := l.NewServer(lab.ServerConfig{Args: []string{"--dhcp"},
		Files: map[string]string{"subnets/all.yaml": "{cidr: 10.77.0.0/16, pool: " + leasePool + "}"}})
	must(server.Run("ip", "address", "add", lab.ServerAddr+"/16", "dev", "eth0"))
	must(server.Run("ip", "address", "delete", lab.ServerAddr+"/24", "dev", "eth0"))
	if name == "dnsmasq" {
		server.Daemon("IP range", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--interface=eth0",
			"--dhcp-range=10.77.1.0,10.77.255.0,12h", "--dhcp-lease-max=65536", "--dhcp-authoritative", "--no-ping",
			"--quiet-dhcp", "--dhcp-leasefile="+server.DataPath+"/leases")
	} else {
		server.Binary = b.binary
		server.Start()
		lab.Eventually(t, time.Minute, "the pool to open", func() error {
			if warnings := server.CLI("leases").Stderr; warnings != "" {
				return fmt.Errorf("%s", warnings)
			}
			return nil
		})
	}
	perf := append(l.Tool("perfdhcp"), "-4", "-l", "eth0", "-u", "-r", strconv.Itoa(offered),
		"-R", strconv.Itoa(2*clients), "-n", strconv.Itoa(clients), "-d", "2", "-W", "1000000", lab.ServerAddr)
	began := time.Now()
	result := l.AddHost(lab.HostConfig{}).Run(perf[0], perf[1:]...) // which fails if any was dropped
	took, counts := time.Since(began), acksReceived.FindStringSubmatch(result.Stdout)
	if counts == nil || counts[2] != "0" {
		t.Fatalf("perfdhcp has failed, or was given an address twice: %s", result)
	}
	acks, _ := strconv.Atoi(counts[1])
	if name != "dnsmasq" {
		server.Kill()
		server.Start()
		var kept wire.List[wire.Lease]
		if err := server.API(t.Context(), "/leases", &kept); err != nil || len(kept.Items) < acks {
			t.Fatalf("of %d leases, %d have outlived a SIGKILL: %v", acks, len(kept.Items), err)
		}
	}
	fmt.Printf("%-10s %d of %d clients had their ACK in %.1f s\n", name, acks, clients, took.Seconds())
	return float64(acks) / took.Seconds()
}
