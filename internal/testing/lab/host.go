//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
)

// HostConfig describes a Host. The lab picks whatever is left empty.
type HostConfig struct {
	Name string
	Addr string // in 10.77.0.0/24; the lab picks from .10 upwards
	MAC  string
	// Bare leaves it with no address. Remote puts it behind the router of Lab.StartRouter.
	Bare, Remote bool
}

// Host is a place on the lab's network: a namespace whose eth0 has an address. It shares this
// machine's files.
type Host struct {
	Name, Addr string

	lab  *Lab
	ns   *netns
	port string
}

// AddHost plugs a new host into the network.
func (l *Lab) AddHost(config HostConfig) *Host {
	l.t.Helper()
	h := &Host{lab: l, Addr: config.Addr, port: l.newPort()}
	if h.Addr == "" {
		h.Addr = fmt.Sprintf("10.77.0.%d", firstHost+l.hosts)
		l.hosts++
	}
	h.Name = cmp.Or(config.Name, h.Addr)

	var err error
	h.ns, err = newNetns()
	l.check(err)
	l.onClose(h.ns.close)
	peer := "eth0 netns " + h.ns.path()
	if config.MAC != "" {
		peer += " address " + config.MAC
	}
	l.check(l.bridge.ip("link add "+h.port+" type veth peer name "+peer,
		"link set "+h.port+" master "+bridgeFor(config.Remote)+" up"))
	l.check(h.ns.ip("link set lo up", "link set eth0 up"))
	if !config.Bare {
		l.check(h.ns.ip("address add " + h.Addr + "/24 broadcast + dev eth0"))
		l.plugged = append(l.plugged, h)
	}
	return h
}

// Unplug cuts the host off from the others, as a failed switch would. The host's own link stays up.
func (h *Host) Unplug() {
	h.lab.t.Helper()
	h.lab.check(h.lab.bridge.ip("link set " + h.port + " nomaster"))
}

// Plug reconnects a host after Unplug.
func (h *Host) Plug() {
	h.lab.t.Helper()
	h.lab.check(h.lab.bridge.ip("link set " + h.port + " master br0"))
}

// Command prepares one of this machine's programs to run with the host's network.
func (h *Host) Command(name string, args ...string) *exec.Cmd { return h.ns.command(name, args...) }

// Run runs one of this machine's programs with the host's network.
func (h *Host) Run(name string, args ...string) Result {
	h.lab.t.Helper()
	return h.lab.Start(h.Command(name, args...)).Wait()
}

// dial dials from the host. The address must be numeric, as the lab has no DNS.
func (h *Host) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.ns.do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Inside calls f with the host's network. A socket that f opens stays there.
func (h *Host) Inside(f func() error) error { return h.ns.do(f) }

// Listen opens a TCP port on the host, until the lab ends.
func (h *Host) Listen(port int) net.Listener {
	h.lab.t.Helper()
	var listener net.Listener
	h.lab.check(h.ns.do(func() (err error) {
		listener, err = net.Listen("tcp4", fmt.Sprintf(":%d", port))
		return err
	}))
	h.lab.onClose(func() { _ = listener.Close() })
	return listener
}

// ListenUDP opens a UDP port on the host, until the lab ends. Port 0 picks a free one.
func (h *Host) ListenUDP(port int) *net.UDPConn {
	h.lab.t.Helper()
	var conn *net.UDPConn
	h.lab.check(h.ns.do(func() (err error) {
		conn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: port})
		return err
	}))
	h.lab.onClose(func() { _ = conn.Close() })
	return conn
}

// Client returns a new HTTP client that dials from the host. Its Transport is an *http.Transport.
func (h *Host) Client() *http.Client {
	// An idle connection would keep the namespace alive, and would not survive the server's restart.
	return &http.Client{Transport: &http.Transport{DialContext: h.dial, DisableKeepAlives: true}}
}

// get returns the body of a reply with status 200.
func (h *Host) get(ctx context.Context, url string, authorization ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header["Authorization"] = authorization
	response, err := h.Client().Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}
