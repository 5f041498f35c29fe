package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// advertised reads --advertise-address. It returns nil if that is invalid. The scheme
// and the port are empty unless they were written.
func (c *Config) advertised() *url.URL {
	if isHost(c.Advertise) {
		return &url.URL{Host: strings.TrimSuffix(net.JoinHostPort(c.Advertise, ""), ":")}
	}
	text := c.Advertise
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Hostname() == "" || !isHost(u.Hostname()) || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) ||
		!slices.Contains([]string{"", "http", "https"}, u.Scheme) {
		return nil
	}
	if _, err := netip.ParseAddrPort("0.0.0.0:" + cmp.Or(u.Port(), "1")); err != nil || u.Port() == "0" {
		return nil
	}
	return u
}

// AdvertisedHost returns the host of --advertise-address, or "".
func (c *Config) AdvertisedHost() string { return cmp.Or(c.advertised(), &url.URL{}).Hostname() }

// ProxyURL returns the boot listener's URL if --advertise-address has a scheme or a port, or else "".
func (c *Config) ProxyURL() string {
	u := c.advertised()
	if u == nil || u.Scheme+u.Port() == "" {
		return ""
	}
	return cmp.Or(u.Scheme, c.bootScheme()) + "://" + u.Host
}

func (s *Server) bootURL() func(local netip.Addr) string {
	if proxy := s.config.ProxyURL(); proxy != "" {
		return func(netip.Addr) string { return proxy }
	}
	return s.boot.url(s.config.bootScheme(), s.config.AdvertisedHost())
}

func (s *Server) tlsURL() func(local netip.Addr) string {
	return s.sealed.url("https", s.config.AdvertisedHost())
}

// movingToHost returns the host of --moving-to.
func (c *Config) movingToHost() string {
	host, port, err := net.SplitHostPort(c.MovingTo)
	if n, _ := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || strconv.FormatUint(n, 10) != port {
		return c.MovingTo
	}
	return host
}

// host returns what decisions need to know of this server, but for where it listens.
func (s *Server) host() lifecycle.Host {
	host := lifecycle.Host{Agent: ignition.Agent().Digest}
	switch next := s.config.MovingTo; next {
	case "":
	case s.config.movingToHost():
		host.NextServer = s.sealed.url("https", next)(netip.Addr{})
	default:
		host.NextServer = "https://" + next
	}
	return host
}

// tlsURLs returns every URL that the server would now give a node, in order.
func (s *Server) tlsURLs() (urls []string) {
	for _, address := range s.sealed.addresses() {
		urls = append(urls, s.tlsURL()(address))
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// watchStranded tells the store and the log when a single server leaves an address that enrolled
// nodes call. The nodes of replicas know them all, and move to another.
func (s *Server) watchStranded() {
	var current atomic.Pointer[[]string]
	check := func() {
		urls := s.tlsURLs()
		if was := current.Swap(&urls); was == nil || !slices.Equal(*was, urls) {
			host := s.host()
			host.Listens = func(url string) bool { return slices.Contains(urls, url) }
			s.store.SetHost(host)
			s.logStranded()
		}
	}
	check()
	s.background(func(ctx context.Context) {
		for ticks := time.Tick(4 * followEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				check()
			}
		}
	})
}

func (s *Server) logStranded() {
	calling := map[string]int{}
	s.store.Read(func(v store.View) {
		for m := range v.Records.All() {
			if v.Stranded(m) {
				calling[m.Node.Server]++
			}
		}
	})
	for url, count := range calling {
		s.config.Log.Warn(fmt.Sprintf("enrolled nodes report to %s, where this server does not listen; "+
			"serve at that address again, with --moving-to if you mean to leave it", url), "nodes", count)
	}
}
