package dhcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	// maxDatagram is well above any boot client's request, which fits one frame.
	maxDatagram = 4096
	// maxHistories bounds the memory that made-up MAC addresses can take.
	maxHistories = 16384
	// readPause keeps a socket that fails every read from spinning.
	readPause = 100 * time.Millisecond
)

// Server answers boot clients. Make one with Listen.
type Server struct {
	cfg     Config
	links   linkTable
	sockets []socket
	close   func() error

	// mu makes the reading and updating of a history one step.
	mu        sync.Mutex
	histories *lru.Cache[string, history]

	// These are only for Leasing.
	offers    offers
	rivals    rivals
	prober    *prober
	exchanges errgroup.Group
}

// Listen checks the configuration and binds ports 67 and 4011. It needs Linux,
// and root or CAP_NET_BIND_SERVICE. Without CAP_NET_RAW as well, it logs a
// warning and does not receive requests from relays.
func Listen(cfg Config) (*Server, error) {
	if cfg.Leasing != nil {
		return listenToLease(cfg)
	} else if !cfg.Loopback {
		return listen(cfg, openSockets)
	}
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list interfaces: %w", err)
	}
	cfg.Interfaces = nil
	for _, link := range links {
		if link.Flags&net.FlagLoopback != 0 {
			cfg.Interfaces = append(cfg.Interfaces, link.Name)
		}
	}
	return listen(cfg, func(*slog.Logger) ([]socket, error) {
		only, err := listenUDP(net.ListenConfig{}, netip.MustParseAddrPort("127.0.0.1:0"), portPXE)
		return []socket{only}, err
	})
}

// listenToLease takes all of port 67, as renewals come by unicast.
func listenToLease(cfg Config) (*Server, error) {
	s, err := listen(cfg, openLeasingSockets)
	if err != nil {
		return nil, err
	}
	if s.prober, err = newProber(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	closeSockets := s.close
	s.close = sync.OnceValue(func() error { return errors.Join(closeSockets(), s.prober.close()) })
	s.offers.byAddress, s.offers.byMAC = map[netip.Addr]heldOffer{}, map[groups.MAC]netip.Addr{}
	s.rivals.looks, s.rivals.refusals = map[string]look{}, map[netip.Prefix]look{}
	s.rivals.chosen = map[netip.Prefix]map[netip.Addr]period{}
	s.exchanges.SetLimit(maxExchanges)
	return s, nil
}

// Address returns the first of the addresses that the server listens on.
func (s *Server) Address() netip.AddrPort {
	return s.sockets[0].in.LocalAddr().(*net.UDPAddr).AddrPort()
}

func listen(cfg Config, open func(*slog.Logger) ([]socket, error)) (*Server, error) {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	cfg.Advertise = cfg.Advertise.Unmap()
	s := &Server{cfg: cfg, links: linkTable{names: slices.Clone(cfg.Interfaces)}}
	s.histories, _ = lru.New[string, history](maxHistories) // fails only for a size below one
	err := s.check()
	if err != nil {
		return nil, fmt.Errorf("ProxyDHCP: %w", err)
	}
	if s.sockets, err = open(cfg.Log); err != nil {
		return nil, err
	}
	s.close = sync.OnceValue(func() (err error) {
		for _, sock := range s.sockets {
			err = errors.Join(err, sock.in.Close())
		}
		return err
	})
	return s, nil
}

// check refuses now what would otherwise fail when a machine boots.
func (s *Server) check() error {
	cfg := s.cfg
	switch {
	case len(cfg.Interfaces) == 0:
		return errors.New("no interface is named")
	case cfg.BootURL == nil || cfg.Loader == nil:
		return errors.New("both BootURL and Loader are required")
	case cfg.SecureBoot != nil && cfg.Shim == nil:
		return errors.New("SecureBoot needs Shim")
	case cfg.Advertise.IsValid() && (!cfg.Advertise.Is4() || cfg.Advertise.IsUnspecified()):
		return fmt.Errorf("the advertised address %s is not an IPv4 host address", cfg.Advertise)
	}
	byIndex, err := s.links.current(time.Now())
	if err != nil {
		return err
	}
	primary := map[string]netip.Addr{}
	for _, l := range byIndex {
		primary[l.name] = l.addressFor(netip.Addr{}, netip.Addr{})
	}
	for _, name := range cfg.Interfaces {
		if !primary[name].IsValid() {
			cfg.Log.Warn("interface is absent or has no IPv4 address; ProxyDHCP will answer there once it has one",
				"interface", name)
		}
		if server := cmp.Or(cfg.Advertise, primary[name]); server.IsValid() {
			if err := checkFiles(cfg, server); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFiles tries every name that could be offered. A loader's URL ends in its
// name, so it stands for both.
func checkFiles(cfg Config, server netip.Addr) error {
	_, err := bootURL(cfg, server, scriptPath)
	for _, firmware := range []Firmware{BIOS, UEFI, UEFIARM64} {
		if name, ok := cfg.Loader(firmware); ok && err == nil {
			_, err = bootURL(cfg, server, loadersPath+name)
		}
	}
	return err
}

// Serve answers requests until ctx ends or Close is called, and then closes
// the sockets. No packet can stop it, and no callback runs after it returns.
func (s *Server) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.close() })() // The error is returned below.
	ctx, stop := context.WithCancel(ctx)
	var readers, watchers sync.WaitGroup
	for _, sock := range s.sockets {
		readers.Go(func() { s.readLoop(ctx, sock) })
	}
	for _, name := range s.cfg.Interfaces {
		if s.cfg.Leasing != nil {
			watchers.Go(func() { s.watchRivals(ctx, name) })
		}
	}
	readers.Wait()
	stop()
	watchers.Wait()
	_ = s.exchanges.Wait() // none returns an error
	return s.close()
}

// Close closes the sockets. It may be called at any time, and more than once.
func (s *Server) Close() error { return s.close() }

func (s *Server) readLoop(ctx context.Context, sock socket) {
	buf := make([]byte, maxDatagram)
	for {
		d, err := sock.read(buf)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.cfg.Log.Warn("ProxyDHCP read failed", "port", sock.port, "error", err)
			time.Sleep(readPause)
		default:
			s.handle(ctx, sock, d, time.Now())
		}
	}
}

// survive is deferred, so that no packet can stop the server.
func (s *Server) survive() {
	if cause := recover(); cause != nil {
		s.cfg.Log.Error("a DHCP request panicked", "panic", cause, "stack", string(debug.Stack()))
	}
}

func (s *Server) handle(ctx context.Context, sock socket, d datagram, now time.Time) {
	defer s.survive()
	links, err := s.links.current(now)
	if err != nil {
		s.cfg.Log.Warn("ProxyDHCP dropped a packet", "from", d.source, "error", err)
		return
	}
	served, ok := links[d.ifIndex]
	if !ok {
		return
	}
	req, err := classify(d.payload)
	at := arrival{sock.port, d.source, served.name, served.addressFor(d.source.Addr(), d.sentTo)}
	x := exchange{request: req, boots: err == nil, at: at, link: served, sock: sock, ifIndex: d.ifIndex}
	if s.cfg.Leasing != nil && sock.port == portServer && req.packet != nil && s.lease(ctx, x, d.sentTo) {
		return
	}
	if err != nil {
		if !errors.Is(err, errNotBootClient) {
			s.cfg.Log.Debug("ProxyDHCP dropped a packet", "from", d.source, "error", err)
		}
		return
	}
	answer := s.answer(req, at, now)
	if answer.reply != nil {
		if err := sock.send(answer.reply.ToBytes(), at.local, answer.to, d.ifIndex); err != nil {
			answer.sighting = refuse(answer.sighting, fmt.Errorf("the boot offer could not be sent (%w): "+
				"check this host's routes and firewall", err))
		}
	}
	s.observe(answer.sighting, sock.port)
}

func (s *Server) observe(seen Sighting, port uint16) {
	if seen.Outcome == "" {
		return
	}
	s.cfg.Log.Debug("ProxyDHCP request", "mac", seen.Client.MAC.String(), "interface", seen.link,
		"port", port, "outcome", seen.Outcome, "file", seen.File, "problem", seen.Problem)
	if s.cfg.Observe != nil {
		s.cfg.Observe(seen)
	}
}

// answer decides from the client's history, and updates that history.
func (s *Server) answer(req request, at arrival, now time.Time) decision {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := string(req.client.MAC)
	past, known := s.histories.Get(key)
	past = past.asOf(now)
	answer := decide(s.cfg, req, at, past.chainloaded(req))
	past = past.after(req, at.port, answer.sighting)
	if answer.reply != nil {
		answer.sighting.Problem = past.problem()
	}
	address := addrOf(req.packet.RequestedIPAddress())
	if known && address.IsValid() && s.cfg.Leased != nil && req.packet.MessageType() == dhcpv4.MessageTypeRequest {
		s.cfg.Leased(req.client, address)
	}
	if known || answer.reply != nil {
		s.histories.Add(key, past)
	}
	return answer
}
