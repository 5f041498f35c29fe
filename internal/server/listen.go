package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
)

type listener struct {
	net.Listener
	address netip.AddrPort
	// follower is set if it follows the interfaces. The address is then the one that it began with.
	follower *follower
}

// addresses returns those at which the listener can be reached now.
func (l *listener) addresses() []netip.Addr {
	if l.follower != nil {
		return l.follower.addresses()
	}
	addresses := []netip.Addr{l.address.Addr()}
	if addresses[0].IsUnspecified() {
		all, _ := net.InterfaceAddrs() // with none, no node is reached either
		for _, address := range all {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				addresses = append(addresses, prefix.Addr())
			}
		}
	}
	return addresses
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
	l, err := listenTCP(flag, host, port)
	if err != nil {
		return nil, err
	}
	s.closeLater(l.Close)
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return &listener{Listener: l, address: netip.AddrPortFrom(address.Addr().Unmap(), address.Port())}, nil
}

func listenTCP(flag, host, port string) (net.Listener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%w; stop what is using it, or choose another port with %s", err, flag)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return l, nil
}

// listenOnInterfaces opens a port on each address of the interfaces.
func (s *Server) listenOnInterfaces(flag, port string) (*listener, error) {
	merged := newMergedListener()
	s.closeLater(merged.Close)
	f, err := s.follow(func(address netip.Addr) (io.Closer, error) {
		l, err := listenTCP(flag, address.String(), port)
		if err != nil {
			return nil, err
		}
		if merged.port == 0 { // the system may have chosen it
			merged.port = l.Addr().(*net.TCPAddr).Port
			port = strconv.Itoa(merged.port)
		}
		merged.add(l)
		return l, nil
	})
	if err != nil {
		return nil, err
	}
	return &listener{merged, netip.AddrPortFrom(cmp.Or(f.only, netip.IPv4Unspecified()), uint16(merged.port)), f}, nil
}

// url returns a function that gives the listener's URL to a client that has reached the local address.
func (l *listener) url(scheme, advertise string) func(local netip.Addr) string {
	port := strconv.Itoa(int(l.address.Port()))
	return func(local netip.Addr) string {
		if bound := l.address.Addr(); !bound.IsUnspecified() && l.follower == nil {
			local = bound
		}
		return scheme + "://" + net.JoinHostPort(cmp.Or(advertise, local.WithZone("").String()), port)
	}
}

// localURL returns the listener's URL for a client on this host.
func (l *listener) localURL(scheme string) string {
	if l.address.Addr().IsUnspecified() {
		return l.url(scheme, "")(loopback)
	}
	return l.url(scheme, "")(l.address.Addr())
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
	if len(names) > 0 && host == "" {
		return s.listenOnInterfaces(flag, port)
	}
	l, err := s.listen(flag, "", host, port)
	if err == nil && len(names) > 0 && l.address.Addr().IsLoopback() && s.config.Advertise == "" {
		return nil, fmt.Errorf("%s is on loopback, where no machine on %s can reach it; leave its host out", flag, names[0])
	}
	return l, err
}
