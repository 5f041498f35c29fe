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

type listener struct {
	net.Listener
	address netip.AddrPort
}

func splitAddress(flag, address, defaultHost, defaultPort string) (host, port string, err error) {
	if address == "" {
		return defaultHost, defaultPort, nil
	}
	if host, port, err = net.SplitHostPort(address); err != nil {
		return "", "", fmt.Errorf("%s: %q is not an address; write HOST:PORT, like 0.0.0.0:%s", flag, address, defaultPort)
	}
	return host, port, nil
}

// sparePort returns a default port, or the next one if --address or --rpc-address has it, as under Matchbox they may.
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

// listen opens the address that a flag gives, and closes it with the server.
func (s *Server) listen(flag, given, defaultHost, defaultPort string) (*listener, error) {
	host, port, err := splitAddress(flag, given, defaultHost, defaultPort)
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%w; stop what is using it, or choose another port with %s", err, flag)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	s.closeLater(l.Close)
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return &listener{l, netip.AddrPortFrom(address.Addr().Unmap(), address.Port())}, nil
}

// url returns a function that gives the listener's URL to a client that has reached the local address.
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

// interfaceHost returns the interfaces' only address, or 0.0.0.0 if they have several, or none yet.
func interfaceHost(names []string) netip.Addr {
	if addresses := ipv4Addresses(names); len(names) == 1 && len(addresses) == 1 {
		return addresses[0]
	}
	return netip.IPv4Unspecified()
}

// confined listens on every address, and accepts only the connections that were made to certain interfaces,
// so that naming two does not open a third.
type confined struct {
	net.Listener
	*addressCache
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

type addressCache struct {
	names []string

	mu        sync.Mutex
	addresses []netip.Addr
	read      time.Time
}

func (o *addressCache) has(local netip.Addr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) > time.Second {
		o.addresses, o.read = ipv4Addresses(o.names), time.Now()
	}
	return local.IsLoopback() || slices.Contains(o.addresses, local)
}

func (s *Server) listenAPI() (err error) {
	if s.api, err = s.listen("--api-address", s.config.APIAddress, "127.0.0.1", s.config.sparePort(8090)); err != nil {
		return err
	}
	s.APIURL = s.api.localURL("https")
	if s.config.APICertFile == "" && s.api.address.Addr().IsLoopback() {
		s.APIURL = s.api.localURL("http")
	}
	return nil
}

// BootAddress returns --address with its defaults. The host is empty if the interfaces decide it.
func (c *Config) BootAddress() (host, port string, err error) {
	if len(c.Interfaces) == 0 {
		host = "127.0.0.1"
	}
	return splitAddress("--address", c.Address, host, "8080")
}

func (s *Server) listenBoot() (err error) {
	bootHost, bootPort, bootErr := s.config.BootAddress()
	tlsHost, tlsPort, tlsErr := splitAddress("--tls-address", s.config.TLSAddress, bootHost, s.config.sparePort(8443))
	if err := errors.Join(bootErr, tlsErr); err != nil {
		return err
	}
	if s.boot, err = s.listenForMachines("--address", bootHost, bootPort); err == nil {
		s.sealed, err = s.listenForMachines("--tls-address", cmp.Or(tlsHost, bootHost), tlsPort)
	}
	return err
}

// listenForMachines takes an empty host to mean the interfaces, if there are any.
func (s *Server) listenForMachines(flag, host, port string) (*listener, error) {
	names := s.config.Interfaces
	implied := len(names) > 0 && host == ""
	if implied {
		host = interfaceHost(names).String()
	}
	l, err := s.listen(flag, "", host, port)
	switch {
	case err != nil:
		return nil, err
	case implied && l.address.Addr().IsUnspecified():
		l.Listener = confined{l.Listener, &addressCache{names: names}}
	case !implied && len(names) > 0 && l.address.Addr().IsLoopback() && s.config.Advertise == "":
		return nil, fmt.Errorf("%s is on loopback, where no machine on %s can reach it; leave its host out", flag, names[0])
	}
	return l, nil
}
