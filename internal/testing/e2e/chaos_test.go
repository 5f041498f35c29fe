//go:build linux && e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

const (
	clusters, clusterSize = 100, 3
	// simulatedPatience is above the time for which the server delays its answer to a report.
	simulatedPatience = 12 * time.Second
)

func clusterName(c int) string { return fmt.Sprint("cluster", c) }

func simulatedMAC(n int) net.HardwareAddr {
	return net.HardwareAddr{0x52, 0x54, 1, 0, byte(n >> 8), byte(n)}
}

func simulatedAddress(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 78, byte(1 + n/200), byte(1 + n%200)})
}

// chaos is a fleet of simulated machines, each of whose requests goes to any replica.
type chaos struct {
	*replicated
	network *sim.Network
	history *history

	granted, ready, refused atomic.Int64
	mu                      sync.Mutex
	random                  *rand.Rand
}

func newChaos(t *testing.T) *chaos {
	definitions := files{}
	for n := range clusters * clusterSize {
		definitions["bootstraps/"+clusterName(n/clusterSize)+".yaml"] = fmt.Sprintf("{members: %d, command: 'true', ready: 'true'}", clusterSize)
		definitions[groupPath(n)] = fmt.Sprintf("{selector: {mac: '%s'}, profile: node, bootstrap: %s}", simulatedMAC(n), clusterName(n/clusterSize))
	}
	c := &chaos{replicated: newReplicated(t, 3, 3, definitions, "--boot-network", "10.78.0.0/16"), history: &history{}, random: rand.New(rand.NewPCG(1, 2))}
	rack := c.AddHost(lab.HostConfig{Name: "rack"})
	c.check(rack.Run("sh", "-ec", "ip route add local 10.78.0.0/16 dev lo; ip route add default dev eth0").Err())
	for _, replica := range c.replicas {
		c.check(replica.Host.Run("ip", "route", "add", "10.78.0.0/16", "via", rack.Addr).Err())
	}
	c.network = &sim.Network{DHCP: sim.NewSegment(rack.ListenUDP(68), netip.MustParseAddrPort("255.255.255.255:67")), TFTPPort: 69, Inside: rack.Inside, Around: c.retryBoot}
	return c
}

func (c *chaos) anyReplica() *lab.Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replicas[c.random.IntN(len(c.replicas))]
}

// retryBoot repeats a failed request of a boot, as Ignition does. Otherwise a boot would need all its
// requests to miss a dead replica, and on a loaded host the unluckiest machine would take minutes.
func (c *chaos) retryBoot(m *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
	answer, err := c.route(m, r, send)
	for tries := 1; err != nil && r.Method == http.MethodGet && tries < 3; tries++ {
		answer, err = c.route(m, r, send)
	}
	return answer, err
}

func (c *chaos) route(m *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.Context(), simulatedPatience)
	defer cancel()
	r = r.WithContext(ctx)
	r.URL.Host = net.JoinHostPort(c.anyReplica().Addr, r.URL.Port())
	record := func([]byte, error) {}
	if strings.HasSuffix(r.URL.Path, "/report") {
		record = c.history.report((int(m.MAC[4])<<8|int(m.MAC[5]))/clusterSize, m.MAC.String(), m.Succeeded())
	}
	answer, err := send(r)
	record(answer, err)
	if err != nil {
		c.refused.Add(1)
	} else if strings.Contains(string(answer), "action\trun\n") {
		c.granted.Add(1)
	}
	return answer, err
}

// live takes one machine to ready. If its boot fails, it starts again from DHCP.
func (c *chaos) live(ctx context.Context, n int) {
	var m *sim.Machine
	lab.Persist(ctx, func() error {
		m = &sim.Machine{Network: c.network, MAC: simulatedMAC(n), Address: simulatedAddress(n)}
		return m.PowerOn(ctx)
	})
	lab.Persist(ctx, func() error {
		for m.Stage != "ready" {
			_, err := m.Advance(ctx)
			refusal, answered := errors.AsType[sim.Refusal](err)
			if errors.Is(err, sim.ErrLostReport) || answered && refusal.Status != http.StatusServiceUnavailable {
				c.t.Errorf("%s, after %v: %v", m.MAC, m.Way, err)
				break
			} else if err != nil {
				return err
			}
		}
		c.ready.Add(1)
		return nil
	})
}

// observe asks any replica who has a cluster's grant, as an operator would.
func (c *chaos) observe(ctx context.Context, cluster int) {
	lab.Persist(ctx, func() error {
		replica := c.anyReplica()
		call, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var status lifecycle.BootstrapStatus
		record := c.history.read(cluster)
		if err := replica.API(call, "/bootstraps/"+clusterName(cluster)+"/status", &status); err != nil {
			return err
		}
		record(status)
		if status.State != lifecycle.GateReady {
			return errors.New("it is not ready")
		}
		return nil
	})
}

// unfinished matches the lines of pilotlight machines for those that are on their way.
var unfinished = regexp.MustCompile(`.* (booting|enrolled|confirmed|bootstrapped) .*\n`)

func (c *chaos) until(what string, counter *atomic.Int64, goal int64) {
	c.t.Helper()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience / 4); counter.Load() < goal; <-tick.C {
		if time.Now().After(deadline) {
			for _, replica := range c.replicas {
				c.t.Logf("%s has:\n%s", replica.Name, unfinished.FindAllString(replica.CLI("machines").Stdout, -1))
			}
			c.t.Fatalf("%s: %d of %d", what, counter.Load(), goal)
		}
	}
}

// fault breaks something, and returns what mends it. Machines must finish while it lasts,
// unless it is fatal.
type fault struct {
	name  string
	fatal bool
	cause func() (mend func())
}

func (c *chaos) faults() []fault {
	r, e := c.replicas, c.etcd
	kill := func(replicas []*lab.Server, members ...*lab.EtcdMember) func() func() {
		return func() func() {
			for _, m := range members {
				m.Kill()
			}
			for _, s := range replicas {
				s.Kill()
			}
			return func() {
				for _, s := range replicas { // before etcd, as after a power failure
					s.Launch()
				}
				for _, m := range members {
					m.Start()
				}
			}
		}
	}
	cut := func(some []*lab.Host, others ...*lab.Host) func() func() {
		return func() func() { return c.Partition(some, others) }
	}
	return []fault{
		{"a replica is killed", false, kill(r[:1])},
		{"a member is killed", false, kill(nil, e[0])},
		{"a replica is cut off from etcd", false, cut([]*lab.Host{r[1].Host}, e[0].Host, e[1].Host, e[2].Host)},
		{"a replica and another member are killed", false, kill(r[2:], e[1])},
		{"a member is cut off from the others", false, cut([]*lab.Host{e[2].Host}, e[0].Host, e[1].Host)},
		{"two members are killed", true, kill(nil, e[0], e[2])},
		{"the site splits", false, cut([]*lab.Host{r[0].Host, e[0].Host}, r[1].Host, r[2].Host, e[1].Host, e[2].Host)},
		{"every replica is killed", true, kill(r)},
		{"a replica freezes", true, func() func() {
			r[2].Signal(syscall.SIGSTOP)
			return func() { r[2].Signal(syscall.SIGCONT) }
		}},
		{"all is killed", true, kill(r, e...)},
	}
}

func TestAHundredClustersThroughKillsAndPartitions(t *testing.T) {
	t.Parallel()
	c := newChaos(t)
	ctx, cancel := context.WithCancel(t.Context())
	var fleet sync.WaitGroup
	defer fleet.Wait()
	defer cancel()
	faults := c.faults()
	each := clusters / len(faults)
	for i, f := range faults {
		began, granted, after := time.Now(), c.granted.Load(), int64((i+1)*each*clusterSize)
		for cluster := i * each; cluster < (i+1)*each; cluster++ {
			fleet.Go(func() { c.observe(ctx, cluster) })
			for member := range clusterSize {
				fleet.Go(func() { c.live(ctx, cluster*clusterSize+member) })
			}
		}
		c.until("a grant before "+f.name, &c.granted, granted+1) // so that it strikes among the gates
		mend := f.cause()
		readyThen := c.ready.Load()
		if f.fatal {
			refused := c.refused.Load()
			c.eventually("refusals once "+f.name, func() error {
				if c.refused.Load() < refused+5 && c.ready.Load() < after {
					return errors.New("there are too few")
				}
				return nil
			})
		} else {
			c.until("machines ready while "+f.name, &c.ready, after)
		}
		mend()
		c.until("machines ready after "+f.name, &c.ready, after)
		for _, replica := range c.replicas {
			replica.AwaitReady()
		}
		t.Logf("%s: %d machines were on their way, and took %s", f.name, after-readyThen, time.Since(began).Round(100*time.Millisecond))
	}
	fleet.Wait()

	for _, c.server = range c.replicas {
		if ready := ask[[]lifecycle.MachineStatus](c.site, "machines", "--stage", "ready"); len(ready) != clusters*clusterSize {
			t.Errorf("%s has %d machines ready", c.server.Name, len(ready))
		}
	}
	t.Logf("%d requests failed; %s", c.refused.Load(), c.history.check(t))
}
