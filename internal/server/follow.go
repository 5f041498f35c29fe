package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// followEvery is how soon a change in an interface's addresses is followed.
const followEvery = 500 * time.Millisecond

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// follower keeps a socket open on each IPv4 address of some interfaces, as those come, go and are renumbered.
// One socket on every address would open other interfaces too, and take the port from their own services.
type follower struct {
	names []string
	open  func(netip.Addr) (io.Closer, error)
	log   *slog.Logger
	// only is the address of a single interface that had just one at the start. Otherwise loopback
	// is served too, so that this host has one address at which it always reaches the server.
	only netip.Addr

	mu      sync.Mutex
	sockets map[netip.Addr]io.Closer
	failed  map[netip.Addr]bool
}

// follow opens the first sockets, and follows the interfaces for as long as the server runs.
func (s *Server) follow(open func(netip.Addr) (io.Closer, error)) (*follower, error) {
	f := &follower{names: s.config.Interfaces, open: open, log: s.config.Log}
	f.sockets, f.failed = map[netip.Addr]io.Closer{}, map[netip.Addr]bool{}
	if addresses := ipv4Addresses(f.names); len(f.names) == 1 && len(addresses) == 1 {
		f.only = addresses[0]
	}
	s.closeLater(f.close)
	s.background(f.run)
	for _, address := range f.wanted() {
		socket, err := open(address)
		if err != nil {
			return nil, err
		}
		f.sockets[address] = socket
	}
	return f, nil
}

func (f *follower) wanted() []netip.Addr {
	addresses := ipv4Addresses(f.names)
	if !f.only.IsValid() {
		addresses = append(addresses, loopback)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func (f *follower) run(ctx context.Context) {
	for ticks := time.Tick(followEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			f.update()
		}
	}
}

func (f *follower) update() {
	wanted := f.wanted()
	f.mu.Lock()
	defer f.mu.Unlock()
	for address, socket := range f.sockets {
		if !slices.Contains(wanted, address) {
			_ = socket.Close() // its address has gone
			delete(f.sockets, address)
		}
	}
	for _, address := range wanted {
		if f.sockets[address] != nil {
			continue
		}
		socket, err := f.open(address)
		if err == nil {
			f.sockets[address] = socket
		} else if !f.failed[address] {
			f.log.Warn("an interface has a new address that cannot be served yet", "address", address, "error", err)
		}
		f.failed[address] = err != nil
	}
}

func (f *follower) addresses() []netip.Addr {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.sockets))
}

func (f *follower) close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, socket := range f.sockets {
		err = errors.Join(err, socket.Close())
	}
	return err
}

func ipv4Addresses(names []string) (found []netip.Addr) {
	for _, name := range names {
		link, err := net.InterfaceByName(name)
		if err != nil {
			continue // it may come up later
		}
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() {
				found = append(found, prefix.Addr())
			}
		}
	}
	return found
}

// mergedListener accepts the connections of several listeners.
type mergedListener struct {
	port     int
	accepted chan accepted
	open     context.Context
	close    context.CancelFunc
}

type accepted struct {
	conn net.Conn
	err  error
}

func newMergedListener() *mergedListener {
	m := &mergedListener{accepted: make(chan accepted)}
	m.open, m.close = context.WithCancel(context.Background())
	return m
}

// add passes on what l accepts, until either is closed.
func (m *mergedListener) add(l net.Listener) {
	context.AfterFunc(m.open, func() { _ = l.Close() }) // it may be closed already
	go func() {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			select {
			case m.accepted <- accepted{conn, err}:
			case <-m.open.Done():
				if err == nil {
					_ = conn.Close()
				}
			}
		}
	}()
}

func (m *mergedListener) Accept() (net.Conn, error) {
	select {
	case next := <-m.accepted:
		return next.conn, next.err
	case <-m.open.Done():
		return nil, net.ErrClosed
	}
}

func (m *mergedListener) Close() error {
	m.close()
	return nil
}

func (m *mergedListener) Addr() net.Addr { return &net.TCPAddr{Port: m.port} }
