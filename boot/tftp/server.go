package tftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	pin "github.com/pin/tftp/v3"
	"golang.org/x/net/ipv4"
	"golang.org/x/sync/semaphore"
)

const (
	// maxTransfers is the number of loaders that may be on their way at once.
	maxTransfers = 1024
	// A block is sent again after each ackTimeout and its pause, so a silent
	// client keeps its slot for 18 seconds.
	ackTimeout = time.Second
	retries    = 7
	// stopGrace is how long Close waits for transfers to tell their clients.
	stopGrace = 250 * time.Millisecond
	// mtuInterval is how often a changed MTU or a new interface is looked for.
	mtuInterval = 2 * time.Second
)

// Server serves loaders over TFTP. Make one with Listen.
type Server struct {
	cfg       Config
	listeners []listener
	slots     *semaphore.Weighted

	running context.Context
	stop    context.CancelFunc
	closing sync.Once
	// reporting lets Close wait for calls of Observe that have begun.
	reporting sync.RWMutex
}

type listener struct {
	// conn must reach the library unwrapped, or blocks shrink to 512 bytes and
	// replies may leave from the wrong address.
	conn   *net.UDPConn
	engine *pin.Server
}

// Listen binds the addresses. Port 69 needs root or CAP_NET_BIND_SERVICE.
func Listen(cfg Config) (*Server, error) {
	if len(cfg.Addresses) == 0 || cfg.Loaders == nil {
		return nil, errors.New("TFTP needs an address and loaders")
	}
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	s := &Server{cfg: cfg, slots: semaphore.NewWeighted(maxTransfers)}
	s.running, s.stop = context.WithCancel(context.Background())
	for _, address := range cfg.Addresses {
		conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(address))
		if err != nil {
			return nil, errors.Join(explainBind(address, err), s.Close())
		}
		engine := pin.NewServer(s.read, refuseWrite)
		engine.SetTimeout(ackTimeout)
		engine.SetRetries(retries)
		engine.SetBackoff(pauseBefore)
		s.listeners = append(s.listeners, listener{conn: conn, engine: engine})
		// The library asks for this only in Serve. A request queued before
		// then would have no interface, and so get 512-byte blocks.
		if err := ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true); err != nil {
			cfg.Log.Warn("TFTP is limited to 512-byte blocks", "address", address, "error", err)
		}
	}
	if err := s.fitBlocks(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// pauseBefore delays every third retry until a client's own time-out of five seconds
// has passed. atftp acknowledges a repeated block only once, and after that needs
// silence before it will send anything.
func pauseBefore(retry int) time.Duration {
	if retry%3 == 2 {
		return 5 * time.Second
	}
	return 0
}

func explainBind(address netip.AddrPort, err error) error {
	var remedy string
	switch {
	case errors.Is(err, os.ErrPermission):
		remedy = "; run as root, or grant CAP_NET_BIND_SERVICE"
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = fmt.Sprintf("; another TFTP server is running (`ss -ulpn sport = :%d` names it): stop it", address.Port())
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		remedy = "; use an address that this host has"
	}
	return fmt.Errorf("TFTP cannot use %s: %w%s", address, err, remedy)
}

// Addresses returns the bound addresses, with any port 0 filled in.
func (s *Server) Addresses() []netip.AddrPort {
	addresses := make([]netip.AddrPort, len(s.listeners))
	for i, l := range s.listeners {
		local := l.conn.LocalAddr().(*net.UDPAddr).AddrPort()
		addresses[i] = netip.AddrPortFrom(local.Addr().Unmap(), local.Port())
	}
	return addresses
}

func (s *Server) fitBlocks() error {
	for i, address := range s.Addresses() {
		mtu, err := smallestMTU(address.Addr())
		if err != nil {
			return fmt.Errorf("choose the TFTP block size: %w", err)
		}
		s.listeners[i].engine.SetBlockSize(blockSize(mtu))
	}
	return nil
}

// Serve answers requests until ctx ends or Close is called, and then closes
// the sockets. No packet can stop it, and Observe is not called after it returns.
func (s *Server) Serve(ctx context.Context) error {
	errs := make([]error, len(s.listeners)+1)
	var engines sync.WaitGroup
	for i, l := range s.listeners {
		engines.Go(func() {
			defer s.stop()
			if err := l.engine.Serve(l.conn); err != nil {
				errs[i] = fmt.Errorf("serve TFTP on %s: %w", l.conn.LocalAddr(), err)
			}
		})
	}
	s.followMTU(ctx)
	errs[len(s.listeners)] = s.Close()
	engines.Wait()
	return errors.Join(errs...)
}

// followMTU keeps the block sizes right until it is time to stop.
func (s *Server) followMTU(ctx context.Context) {
	ticker := time.NewTicker(mtuInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.running.Done():
			return
		case <-ticker.C:
			if err := s.fitBlocks(); err != nil {
				s.cfg.Log.Warn("TFTP keeps its block size", "error", err)
			}
		}
	}
}

// Close closes the sockets and aborts transfers. It does not wait for
// silent clients, whose sockets close by themselves within seconds. It may be
// called at any time, and more than once.
func (s *Server) Close() error {
	var errs []error
	s.closing.Do(func() {
		s.reporting.Lock()
		s.stop()
		s.reporting.Unlock()

		var engines sync.WaitGroup
		for _, l := range s.listeners {
			engines.Go(l.engine.Shutdown)
			// Shutdown closes the socket only if Serve has been given it.
			if err := l.conn.Close(); !errors.Is(err, net.ErrClosed) {
				errs = append(errs, err)
			}
		}
		drained := make(chan struct{})
		go func() {
			engines.Wait()
			close(drained)
		}()
		select {
		case <-drained:
		case <-time.After(stopGrace):
		}
	})
	return errors.Join(errs...)
}
