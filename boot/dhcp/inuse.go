package dhcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mdlayher/arp"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
)

// An address is asked for twice, and each time has this long to answer.
const askAgainAfter = 150 * time.Millisecond

// prober finds out whether an address is in use: by ARP on the link, which no firewall hides, and by ping beyond it.
type prober struct {
	pings   *icmp.PacketConn
	readers sync.WaitGroup

	mu      sync.Mutex
	links   map[int]*arp.Client
	waiting map[netip.Addr]*question
}

// question has the hardware address that answers, or nil for an answer to a ping.
type question struct {
	askers   int
	answered chan struct{}
	by       net.HardwareAddr
}

func newProber() (*prober, error) {
	pings, err := icmp.ListenPacket("ip4:icmp", "0.0.0.0")
	if err != nil {
		return nil, fmt.Errorf("--dhcp must try each address before it offers it (%w); run as root, or grant CAP_NET_RAW", err)
	}
	p := &prober{pings: pings, links: map[int]*arp.Client{}, waiting: map[netip.Addr]*question{}}
	p.readers.Go(p.readPings)
	return p, nil
}

func (p *prober) close() error {
	p.mu.Lock()
	err := p.pings.Close()
	for _, client := range p.links {
		_ = client.Close() // its reader may have done so
	}
	p.links = nil
	p.mu.Unlock()
	p.readers.Wait()
	return err
}

// inUse says what answers at the address, or returns "". The client itself does not count.
func (p *prober) inUse(ctx context.Context, x exchange, address netip.Addr) string {
	q := p.ask(address, 1)
	defer p.ask(address, -1)
	for range 2 {
		if !x.onLink || p.sendARP(x, address) != nil {
			echo, _ := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Seq: 1}}).Marshal(nil) // it cannot fail
			_, _ = p.pings.WriteTo(echo, &net.IPAddr{IP: address.AsSlice()})                           // nor would the offer arrive
		}
		select {
		case <-q.answered:
			if q.by == nil {
				return "it answers a ping"
			} else if q.by.String() != string(x.who.MAC) {
				return q.by.String() + " answers for it"
			}
			return ""
		case <-ctx.Done():
		case <-time.After(askAgainAfter):
		}
	}
	return ""
}

func (p *prober) ask(address netip.Addr, more int) *question {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.waiting[address]
	if q == nil {
		q = &question{answered: make(chan struct{})}
		p.waiting[address] = q
	}
	if q.askers += more; q.askers == 0 {
		delete(p.waiting, address)
	}
	return q
}

func (p *prober) heard(address netip.Addr, by net.HardwareAddr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := p.waiting[address]; q != nil {
		select {
		case <-q.answered:
		default:
			q.by = by
			close(q.answered)
		}
	}
}

func (p *prober) readPings() {
	for buf := make([]byte, 1500); ; {
		n, from, err := p.pings.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if host, ok := from.(*net.IPAddr); ok && n > 0 && ipv4.ICMPType(buf[0]) == ipv4.ICMPTypeEchoReply {
			p.heard(addrOf(host.IP), nil)
		}
	}
}

// sendARP asks from our own address. A client that is trying the same address would take a probe
// from 0.0.0.0 for a rival's.
func (p *prober) sendARP(x exchange, address netip.Addr) error {
	client, err := p.linkOf(x.ifIndex)
	if err != nil {
		return err
	}
	request, err := arp.NewPacket(arp.OperationRequest, client.HardwareAddr(), x.at.local, make(net.HardwareAddr, 6), address)
	if err != nil {
		return err
	}
	return client.WriteTo(request, net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
}

func (p *prober) linkOf(index int) (*arp.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links == nil {
		return nil, net.ErrClosed
	} else if client := p.links[index]; client != nil {
		return client, nil
	}
	iface, err := net.InterfaceByIndex(index)
	if err != nil {
		return nil, err
	}
	client, err := arp.Dial(iface)
	if err == nil {
		p.links[index] = client
		p.readers.Go(func() { p.readARP(index, client) })
	}
	return client, err
}

// readARP ends at any error, as when the link goes down. The next request opens it again.
func (p *prober) readARP(index int, client *arp.Client) {
	for {
		packet, _, err := client.Read()
		if err != nil {
			break
		} else if packet.Operation == arp.OperationReply {
			p.heard(packet.SenderIP, packet.SenderHardwareAddr)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, index)
	_ = client.Close() // it may be closed already
}
