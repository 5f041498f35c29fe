//go:build linux

package lab

import (
	"path/filepath"
	"strings"
)

const (
	remoteBridge = "br1"
	routerAddr   = "10.77.0.254"
	// RemoteNet is the prefix of the addresses behind the router.
	RemoteNet = "10.88.0."
)

// DHCPHost adds the host for the site's DHCP server. It sends router advertisements, without which
// iPXE waits 15 s for IPv6.
func (l *Lab) DHCPHost() *Host {
	l.t.Helper()
	host := l.AddHost(HostConfig{Name: "dhcp", Addr: dhcpAddr})
	l.check(host.ns.ip("address add fd77::1/64 dev eth0"))
	host.Daemon("router advertisement", "dnsmasq",
		dnsmasqFlags("--interface=eth0", "--dhcp-range=fd77::,ra-only", "--ra-param=eth0,600,0", "--quiet-ra")...)
	return host
}

func dnsmasqFlags(more ...string) []string {
	return append([]string{"--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro"}, more...)
}

// StartDHCP starts the site's DHCP server, which hands out addresses and says nothing about booting.
// VMs need one. The args are further flags for dnsmasq.
func (l *Lab) StartDHCP(args ...string) {
	l.t.Helper()
	l.DHCPHost().StartDHCP(args...)
}

// StartDHCP is Lab.StartDHCP on this host.
func (h *Host) StartDHCP(args ...string) {
	h.lab.t.Helper()
	h.Daemon("IP range", "dnsmasq", dnsmasqFlags(append([]string{
		"--interface=eth0", "--dhcp-range=set:near,10.77.0.100,10.77.0.200,12h", "--dhcp-option=tag:near,3",
		"--dhcp-range=set:far," + RemoteNet + "100," + RemoteNet + "200,255.255.255.0,12h",
		"--dhcp-option=tag:far,3," + RemoteNet + "1", "--dhcp-authoritative", "--no-ping",
		// Firmware, iPXE and Linux each name themselves differently, and must all get one address.
		"--dhcp-ignore-clid",
	}, args...)...)...)
}

func bridgeFor(remote bool) string {
	if remote {
		return remoteBridge
	}
	return "br0"
}

// StartRouter adds a second subnet, which is the router's eth1. The hosts that exist by then get a route to it.
func (l *Lab) StartRouter() *Host {
	l.t.Helper()
	for _, host := range l.plugged {
		l.check(host.ns.ip("route add " + RemoteNet + "0/24 via " + routerAddr))
	}
	router, port := l.AddHost(HostConfig{Name: "router", Addr: routerAddr}), l.newPort()
	l.check(l.bridge.ip("link add "+remoteBridge+" up type bridge mcast_snooping 0",
		"link add "+port+" type veth peer name eth1 netns "+router.ns.path(),
		"link set "+port+" master "+remoteBridge+" up"))
	l.check(router.ns.ip("address add "+RemoteNet+"1/24 broadcast + dev eth1",
		"address add fd88::1/64 dev eth1", "link set eth1 up"))
	l.check(router.Run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward").Err())
	return router
}

// StartRelay is StartRouter with a dnsmasq that relays DHCP to the site's server and to ServerAddr.
func (l *Lab) StartRelay() {
	l.t.Helper()
	l.StartRouter().Daemon("relay from", "dnsmasq", dnsmasqFlags(
		"--dhcp-relay="+RemoteNet+"1,"+dhcpAddr, "--dhcp-relay="+RemoteNet+"1,"+ServerAddr,
		"--dhcp-range=fd88::,ra-only", "--ra-param=eth1,600,0", "--quiet-ra")...)
}

// Daemon starts one of this machine's programs with the host's network, until the lab ends. It returns
// once the program has printed ready.
func (h *Host) Daemon(ready, name string, args ...string) {
	l := h.lab
	l.t.Helper()
	log := l.newLog(h.Name + "-" + filepath.Base(name) + "-" + strings.ReplaceAll(ready, " ", "-"))
	l.spawnUntil(ready, log, h.Command(name, args...))
}
