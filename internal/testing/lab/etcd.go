//go:build linux

package lab

import (
	"fmt"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/testing/etcdtest"
)

// EtcdMember is a member of an etcd cluster, on a Host of its own.
type EtcdMember struct {
	*Host
	URL string

	flags   []string
	log     *transcript
	process *process
}

// StartEtcd starts a cluster, and does not wait for its election.
func (l *Lab) StartEtcd(size int) (members []*EtcdMember) {
	l.t.Helper()
	var peers []string
	for i := range size {
		host := l.AddHost(HostConfig{Name: fmt.Sprint("etcd", i)})
		members = append(members, &EtcdMember{Host: host, URL: "http://" + host.Addr + ":2379", log: l.newLog(host.Name)})
		peers = append(peers, "http://"+host.Addr+":2380")
	}
	for i, m := range members {
		m.flags = etcdtest.Flags(i, l.tempDir("etcd"), m.URL, peers...)
		m.Start()
	}
	return members
}

// Start starts a member that is not running, with the data that it had.
func (m *EtcdMember) Start() {
	m.lab.t.Helper()
	program, err := etcdtest.Program()
	m.lab.check(err)
	m.process = m.lab.spawn(logTo(m.log, m.Command(program, m.flags...)))
}

// Kill sends SIGKILL, and returns once the member is gone.
func (m *EtcdMember) Kill() { m.process.kill() }

// Partition has nftables drop every packet between two sets of hosts, until heal is called.
func (l *Lab) Partition(some, others []*Host) (heal func()) {
	l.t.Helper()
	var addresses []string
	for _, h := range others {
		addresses = append(addresses, h.Addr)
	}
	apply := func(rules string) {
		l.t.Helper()
		for _, h := range some {
			l.check(h.Run("nft", rules).Err())
		}
	}
	apply(fmt.Sprintf("table ip cut { chain in { type filter hook input priority 0; ip saddr { %[1]s } drop; }; "+
		"chain out { type filter hook postrouting priority 0; ip daddr { %[1]s } drop; }; }", strings.Join(addresses, ", ")))
	return func() { apply("delete table ip cut") }
}
