//go:build linux && e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

// crowd is many DHCP clients behind one socket. None answers for its address, so no probe can hide a mistake.
type crowd struct {
	t       *testing.T
	conn    *net.UDPConn
	waiting sync.Map // a channel for each transaction
	acks    atomic.Int64

	mu      sync.Mutex
	holders map[netip.Addr]string
}

func newCrowd(s *site) *crowd {
	host := s.AddHost(lab.HostConfig{Addr: "10.77.0.9"})
	s.check(host.Run("ip", "route", "add", "default", "dev", "eth0").Err())
	c := &crowd{t: s.t, conn: host.ListenUDP(68), holders: map[netip.Addr]string{}}
	go func() {
		for buf := make([]byte, 1500); ; {
			n, err := c.conn.Read(buf)
			if err != nil {
				return
			}
			if reply, err := dhcpv4.FromBytes(buf[:n]); err == nil {
				if replies, found := c.waiting.Load(reply.TransactionID); found {
					select {
					case replies.(chan *dhcpv4.DHCPv4) <- reply:
					default:
					}
				}
			}
		}
	}()
	return c
}

// ask broadcasts a message, and returns the first reply, or nil once a client would have sent it again.
func (c *crowd) ask(ctx context.Context, mac string, kind dhcpv4.MessageType, more ...dhcpv4.Modifier) *dhcpv4.DHCPv4 {
	address, _ := net.ParseMAC(mac)
	packet, _ := dhcpv4.New(append(more, dhcpv4.WithHwAddr(address), dhcpv4.WithMessageType(kind), dhcpv4.WithBroadcast(true))...)
	replies := make(chan *dhcpv4.DHCPv4, 1)
	c.waiting.Store(packet.TransactionID, replies)
	defer c.waiting.Delete(packet.TransactionID)
	_, _ = c.conn.WriteToUDP(packet.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: 67}) // as if it was lost
	if kind == dhcpv4.MessageTypeRelease {
		return nil
	}
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return nil
}

// acquire returns an ACK, or nil. A greedy client requests that address in place of the one that it is offered.
func (c *crowd) acquire(ctx context.Context, mac string, greedy net.IP) *dhcpv4.DHCPv4 {
	offer := c.ask(ctx, mac, dhcpv4.MessageTypeDiscover)
	if offer == nil {
		return nil
	} else if greedy != nil {
		offer.YourIPAddr = greedy
	}
	ack := c.ask(ctx, mac, dhcpv4.MessageTypeRequest, dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(offer.YourIPAddr)),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(offer.ServerIdentifier())))
	if ack == nil || ack.MessageType() != dhcpv4.MessageTypeAck {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	address, _ := netip.AddrFromSlice(ack.YourIPAddr.To4())
	if holder := c.holders[address]; holder != "" && holder != mac {
		c.t.Errorf("%s has leased %s to %s, while %s has it", ack.ServerIdentifier(), address, mac, holder)
	}
	c.holders[address] = mac
	c.acks.Add(1)
	return ack
}

func (c *crowd) release(ctx context.Context, ack *dhcpv4.DHCPv4) {
	address, _ := netip.AddrFromSlice(ack.YourIPAddr.To4())
	c.mu.Lock()
	delete(c.holders, address)
	c.mu.Unlock()
	c.ask(ctx, ack.ClientHWAddr.String(), dhcpv4.MessageTypeRelease, dhcpv4.WithClientIP(ack.YourIPAddr),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(ack.ServerIdentifier())))
}

// churn has a client take an address, ask for it again a few times, and give it back, until ctx ends.
func (c *crowd) churn(ctx context.Context, n int) {
	for random := rand.New(rand.NewPCG(uint64(n), 0)); ctx.Err() == nil; {
		var greedy net.IP
		if random.IntN(2) == 0 {
			greedy = net.IPv4(10, 77, 0, byte(100+random.IntN(poolSize)))
		}
		ack := c.acquire(ctx, mac(n), greedy)
		if ack == nil {
			continue
		}
		for range 1 + random.IntN(3) {
			c.ask(ctx, mac(200+n%50), dhcpv4.MessageTypeInform) // which nothing answers, so it takes a second
			if again := c.acquire(ctx, mac(n), nil); again != nil && !again.YourIPAddr.Equal(ack.YourIPAddr) {
				c.t.Errorf("%s had %s, and was moved to %s", mac(n), ack.YourIPAddr, again.YourIPAddr)
			} else if again != nil {
				ack = again
			}
		}
		if ctx.Err() == nil {
			c.release(ctx, ack)
		}
	}
}

const poolSize = 40

func TestNoAddressIsLeasedTwiceThroughKillsAndPartitions(t *testing.T) {
	t.Parallel()
	r := newReplicated(t, 3, 3, files{groupPath(1): group(1) + "\naddress: 10.77.0.31",
		"subnets/near.yaml": fmt.Sprint("cidr: 10.77.0.0/24\npool: 10.77.0.100-", 99+poolSize)}, "--dhcp")
	c := newCrowd(r.site)
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for n := 2; n < 2+poolSize*3/2; n++ {
		clients.Go(func() { c.churn(ctx, n) })
	}
	awaitLeases := func() {
		t.Helper()
		want := c.acks.Load() + 100
		r.eventually("more leases", func() error {
			if got := c.acks.Load(); got < want {
				return fmt.Errorf("there are %d of %d", got, want)
			}
			return nil
		})
	}
	// side returns a replica with its member of etcd, and all the others.
	side := func(i int) (some, others []*lab.Host) {
		for j := range 3 {
			if pair := []*lab.Host{r.replicas[j].Host, r.etcd[j].Host}; j == i {
				some = pair
			} else {
				others = append(others, pair...)
			}
		}
		return some, others
	}
	rounds := 6
	if testing.Short() {
		rounds = 1
	}
	for round := range rounds {
		i := round % 3
		awaitLeases()
		r.replicas[i].Kill()
		awaitLeases()
		r.replicas[i].Start()
		heal := r.Partition(side((i + 1) % 3))
		awaitLeases()
		heal()
		r.replicas[(i+2)%3].Signal(syscall.SIGSTOP) // it wakes to a backlog of requests that are out of date
		awaitLeases()
		r.replicas[(i+2)%3].Signal(syscall.SIGCONT)
		r.etcd[i].Kill()
		awaitLeases()
		r.etcd[i].Start()
	}
	stop()
	clients.Wait()
	t.Logf("%d ACKs", c.acks.Load())

	t.Log("every ACK has outlived all three replicas")
	for _, replica := range r.replicas {
		replica.Kill()
	}
	for _, replica := range r.replicas {
		replica.Start()
	}
	for address, holder := range c.holders {
		if l := r.leaseOf(holder); l.Address != address.String() {
			t.Errorf("%s has %s, and the servers have %+v", holder, address, l)
		}
	}

	t.Log("without a quorum, only the reservation is served")
	r.etcd[0].Kill()
	r.etcd[1].Kill()
	r.eventually("the reservation", func() error {
		if ack := c.acquire(t.Context(), mac(1), nil); ack == nil || ack.IPAddressLeaseTime(0) != 5*time.Minute {
			return fmt.Errorf("it got %v", ack)
		}
		return nil
	})
	for n := 2; n < 5; n++ {
		if ack := c.acquire(t.Context(), mac(n), nil); ack != nil {
			t.Errorf("%s was leased with no quorum", ack.YourIPAddr)
		}
	}
}
