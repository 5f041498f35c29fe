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
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// maxTransfers is the default of Config.MaxTransfers.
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
	cfg Config
	// conn must reach the library unwrapped, or blocks shrink to 512 bytes and
	// replies may leave from the wrong address.
	conn   *net.UDPConn
	engine *pin.Server
	slots  *semaphore.Weighted

	running context.Context
	stop    context.CancelFunc
	closing sync.Once
	// reporting lets Close wait for calls of Observe that have begun.
	reporting sync.RWMutex
}

// Listen binds the address. Port 69 needs root or CAP_NET_BIND_SERVICE.
func Listen(cfg Config) (*Server, error) {
	if !cfg.Address.IsValid() || cfg.Loaders == nil {
		return nil, errors.New("TFTP needs an address and loaders")
	}
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(cfg.Address))
	if err != nil {
		return nil, explainBind(cfg.Address, err)
	}
	s := &Server{cfg: cfg, conn: conn, slots: semaphore.NewWeighted(int64(cmp.Or(cfg.MaxTransfers, maxTransfers)))}
	s.running, s.stop = context.WithCancel(context.Background())
	s.engine = pin.NewServer(s.read, refuseWrite)
	s.engine.SetTimeout(ackTimeout)
	s.engine.SetRetries(retries)
	s.engine.SetBackoff(pauseBefore)
	s.engine.SetHook(silenceHook{})
	// The library asks for this only in Serve. A request queued before
	// then would have no interface, and so get 512-byte blocks.
	if err := ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true); err != nil {
		cfg.Log.Warn("TFTP is limited to 512-byte blocks", "address", cfg.Address, "error", err)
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

// Address returns the bound address, with a port of 0 filled in.
func (s *Server) Address() netip.AddrPort {
	local := s.conn.LocalAddr().(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(local.Addr().Unmap(), local.Port())
}

func (s *Server) fitBlocks() error {
	mtu, err := smallestMTU(s.Address().Addr())
	if err != nil {
		return fmt.Errorf("choose the TFTP block size: %w", err)
	}
	s.engine.SetBlockSize(blockSize(mtu))
	return nil
}

// Serve answers requests until ctx ends or Close is called, and then closes
// the socket. No packet can stop it, and Observe is not called after it returns.
func (s *Server) Serve(ctx context.Context) error {
	var engine errgroup.Group
	engine.Go(func() error {
		defer s.stop()
		if err := s.engine.Serve(s.conn); err != nil {
			return fmt.Errorf("serve TFTP on %s: %w", s.conn.LocalAddr(), err)
		}
		return nil
	})
	s.followMTU(ctx)
	closeErr := s.Close()
	return errors.Join(engine.Wait(), closeErr)
}

// followMTU keeps the block size right until it is time to stop.
func (s *Server) followMTU(ctx context.Context) {
	ticks := time.Tick(mtuInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.running.Done():
			return
		case <-ticks:
			if err := s.fitBlocks(); err != nil {
				s.cfg.Log.Warn("TFTP keeps its block size", "error", err)
			}
		}
	}
}

// Close closes the socket and aborts transfers. It does not wait for
// silent clients, whose sockets close by themselves within seconds. It may be
// called at any time, and more than once.
func (s *Server) Close() (err error) {
	s.closing.Do(func() {
		s.reporting.Lock()
		s.stop()
		s.reporting.Unlock()

		drained := make(chan struct{})
		go func() {
			s.engine.Shutdown()
			close(drained)
		}()
		// Shutdown closes the socket only if Serve has been given it.
		if closeErr := s.conn.Close(); !errors.Is(closeErr, net.ErrClosed) {
			err = closeErr
		}
		select {
		case <-drained:
		case <-time.After(stopGrace):
		}
	})
	return err
}
