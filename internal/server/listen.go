package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// listener is a TCP listener, with the address that it got.
type listener struct {
	net.Listener
	address netip.AddrPort
}

// splitAddress reads HOST:PORT, in which the host may be left out.
func splitAddress(flag, address, defaultHost, defaultPort string) (host, port string, err error) {
	if address == "" {
		return defaultHost, defaultPort, nil
	}
	if host, port, err = net.SplitHostPort(address); err != nil {
		return "", "", fmt.Errorf("%s: %q is not an address; write HOST:PORT, like 0.0.0.0:%s", flag, address, defaultPort)
	}
	return host, port, nil
}

// sparePort returns a default port, or the next one if the operator has given it to
// a listener that Matchbox has too.
func (c *Config) sparePort(port int) string {
	text := strconv.Itoa(port)
	if strings.HasSuffix(c.Address, ":"+text) || strings.HasSuffix(c.RPCAddress, ":"+text) {
		return c.sparePort(port + 1)
	}
	return text
}

func (c *Config) bootScheme() string {
	if c.WebTLS {
		return "https"
	}
	return "http"
}

func listen(flag, host, port string) (*listener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%w; stop what is using it, or choose another port with %s", err, flag)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return &listener{l, netip.AddrPortFrom(address.Addr().Unmap(), address.Port())}, nil
}

// url returns the listener's URL for a client that has reached an address of ours.
func (l *listener) url(scheme, advertise string) func(local netip.Addr) string {
	port := strconv.Itoa(int(l.address.Port()))
	return func(local netip.Addr) string {
		if bound := l.address.Addr(); !bound.IsUnspecified() {
			local = bound
		}
		return scheme + "://" + net.JoinHostPort(cmp.Or(advertise, local.WithZone("").String()), port)
	}
}

// localURL returns the listener's URL for a client on this host.
func (l *listener) localURL(scheme string) string {
	return l.url(scheme, "")(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

// interfaceAddresses returns the IPv4 addresses that the interfaces have now.
func interfaceAddresses(names []string) []netip.Addr {
	var found []netip.Addr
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

// interfaceHost returns the one address to listen on for the interfaces, or
// 0.0.0.0 if they have several, or none yet.
func interfaceHost(names []string) netip.Addr {
	if addresses := interfaceAddresses(names); len(names) == 1 && len(addresses) == 1 {
		return addresses[0]
	}
	return netip.IPv4Unspecified()
}

// confined is a listener on every address that keeps only the connections made
// to some interfaces, so that naming two does not open a third.
type confined struct {
	net.Listener
	*ownAddresses
}

func (c confined) Accept() (net.Conn, error) {
	for {
		conn, err := c.Listener.Accept()
		if err != nil || c.has(conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()) {
			return conn, err
		}
		_ = conn.Close()
	}
}

// ownAddresses follows the addresses of some interfaces.
type ownAddresses struct {
	names []string

	mu        sync.Mutex
	addresses []netip.Addr
	read      time.Time
}

func (o *ownAddresses) has(local netip.Addr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) > time.Second {
		o.addresses, o.read = interfaceAddresses(o.names), time.Now()
	}
	return local.IsLoopback() || slices.Contains(o.addresses, local)
}

func (s *Server) listenAPI() error {
	host, port, err := splitAddress("--api-address", s.config.APIAddress, "127.0.0.1", s.config.sparePort(8090))
	if err != nil {
		return err
	}
	if s.api, err = listen("--api-address", host, port); err != nil {
		return err
	}
	s.closeLater(s.api.Close)
	if s.APIURL = s.api.localURL("https"); s.config.APICertFile == "" && s.api.address.Addr().IsLoopback() {
		s.APIURL = s.api.localURL("http")
	}
	return nil
}

func (c *Config) bootAddress() (host, port string, err error) {
	if len(c.Interfaces) == 0 {
		host = "127.0.0.1"
	}
	return splitAddress("--address", c.Address, host, "8080")
}

// BootAddress returns --address with its defaults. The host is empty if it is that
// of the interfaces.
func (c *Config) BootAddress() (host, port string) {
	host, port, _ = c.bootAddress() // opening it says what is wrong
	return host, port
}

// listenBoot opens the two listeners that machines talk to.
func (s *Server) listenBoot() error {
	cfg, onInterfaces := &s.config, len(s.config.Interfaces) > 0
	bootHost, bootPort, bootErr := cfg.bootAddress()
	tlsHost, tlsPort, tlsErr := splitAddress("--tls-address", cfg.TLSAddress, bootHost, cfg.sparePort(8443))
	if err := errors.Join(bootErr, tlsErr); err != nil {
		return err
	}
	open := func(flag, host, port string) (*listener, error) {
		implied := onInterfaces && host == ""
		if implied {
			host = interfaceHost(cfg.Interfaces).String()
		}
		l, err := listen(flag, host, port)
		if err != nil {
			return nil, err
		}
		s.closeLater(l.Close)
		if onInterfaces && l.address.Addr().IsLoopback() && !implied && cfg.Advertise == "" {
			return nil, fmt.Errorf("%s is on loopback, where no machine on %s can reach it; leave its host out", flag, cfg.Interfaces[0])
		}
		if implied && l.address.Addr().IsUnspecified() {
			l.Listener = confined{l.Listener, &ownAddresses{names: cfg.Interfaces}}
		}
		return l, nil
	}
	var err error
	if s.boot, err = open("--address", bootHost, bootPort); err == nil {
		s.sealed, err = open("--tls-address", cmp.Or(tlsHost, bootHost), tlsPort)
	}
	return err
}
