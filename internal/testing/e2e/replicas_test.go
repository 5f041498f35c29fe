//go:build linux && e2e

package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// replicated is a site whose server is the first of several.
type replicated struct {
	*site
	replicas []*lab.Server
	etcd     []*lab.EtcdMember
}

// newReplicated has each replica begin with another of etcd's members.
func newReplicated(t *testing.T, replicas, etcdMembers int, definitions files, args ...string) *replicated {
	l, all, keyPath := lab.New(t), base(), filepath.Join(t.TempDir(), "keys")
	maps.Copy(all, definitions)
	r := &replicated{site: &site{Lab: l, t: t}, etcd: l.StartEtcd(etcdMembers)}
	var endpoints []string
	for _, member := range r.etcd {
		endpoints = append(endpoints, member.URL)
	}
	for i := range replicas {
		first := i % etcdMembers
		r.replicas = append(r.replicas, l.StartServer(lab.ServerConfig{Files: all, Addr: fmt.Sprint("10.77.0.", 2+i), KeyPath: keyPath,
			Args: append([]string{"--etcd-endpoints", strings.Join(slices.Concat(endpoints[first:], endpoints[:first]), ",")}, args...)}))
	}
	r.server = r.replicas[0]
	return r
}

func TestANodeWhoseReplicaDiesFinishesOnAnother(t *testing.T) {
	t.Parallel()
	r := newReplicated(t, 2, 1, members(2, "{members: 2, command: note run}"))
	first := r.boot(1)
	r.await(lifecycle.Confirmed, first.MAC)
	r.replicas[0].Kill()
	r.replicas[0].Unplug()
	r.server = r.replicas[1]
	second := r.BootNode(lab.NodeConfig{MAC: mac(2), Server: r.server.Addr})
	r.await(lifecycle.Ready, first.MAC, second.MAC)
	r.expectTotal("run", 1, first, second)

	// One that joins later is remembered, through a reboot when no other is left.
	late := r.StartServer(lab.ServerConfig{Data: r.server.DataPath, Addr: "10.77.0.9", KeyPath: r.server.KeyPath, Args: r.server.Args})
	second.Must("systemctl restart pilotlight-agent")
	r.eventually("the node to hear of it", func() error { return second.Exec("grep 10.77.0.9 /var/lib/pilotlight/state/replicas").Err() })
	second.PowerOff()
	r.server.Kill()
	r.server = late
	r.server.MustCLI("replicas", "forget", "10.77.0.2:8443", "--yes")
	seen := r.machine(second.MAC).LastSeen
	second.PowerOn()
	r.awaitStatus(second.MAC, "to report to it", func(m lifecycle.MachineStatus) bool { return m.LastSeen.After(seen) })
}
