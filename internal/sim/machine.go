// Package sim is a machine that boots over the real protocols, from DHCP to its gate,
// and runs nothing that it is given. It imports none of the server's packages, so that
// a mistake in one cannot hide in both.
package sim

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Network is how machines reach one server. They reach nothing else.
type Network struct {
	DHCP *Segment
	// TFTPPort is that of whichever server an offer names.
	TFTPPort uint16
	// Unchecked reports whether a file that the node downloads is a stand-in, whose
	// digest cannot be right. It may be nil.
	Unchecked func(digest string) bool
	// Inside, if set, runs a function that opens a socket, in the machines' own namespace.
	Inside func(func() error) error
	// Around, if set, intercepts each HTTP request, and may send it to any replica.
	Around func(m *Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error)
}

func (n *Network) inside(open func() error) error {
	if n.Inside == nil {
		return open()
	}
	return n.Inside(open)
}

// Machine is one machine. Its methods are for one goroutine at a time.
type Machine struct {
	Network *Network
	MAC     net.HardwareAddr
	// Address is the one that the site's DHCP server would give it.
	Address netip.Addr
	// Settings are iPXE's: uuid, serial, hostname, domain, buildarch, manufacturer and product.
	Settings map[string]string
	// Hardware has the facts that its installer and its agent report. Under a profile's install it needs a disk.
	Hardware []string
	// TPM may be nil.
	TPM *TPM
	// InstalledQuery is what its installer asks /ignition with, if that cannot be read
	// from the installer's arguments or files.
	InstalledQuery string

	// Way lists the steps of its boot, and Notes what the simulation left out.
	Way, Notes []string
	// Queries are those with which it has asked for a script or a config.
	Queries []string
	// SlowestOffer is the longest that it waited for DHCP.
	SlowestOffer time.Duration

	server *url.URL // the boot listener
	// lastByteOnly is true while it fetches files whose contents it does not need.
	lastByteOnly bool
	system       *system
	node
}

// Refusal is an answer that keeps the machine from going on.
type Refusal struct {
	Path   string
	Status int
	Reason string
}

func (r Refusal) Error() string { return fmt.Sprintf("%s answers %d: %s", r.Path, r.Status, r.Reason) }

func (m *Machine) did(format string, args ...any) {
	m.Way = append(m.Way, fmt.Sprintf(format, args...))
}

var firstBoot = regexp.MustCompile(`^((flatcar|coreos)\.first_boot|ignition\.firstboot)(=|$)`)

// PowerOn takes the machine as far as it gets without its agent: to its installed
// system, if it boots an installer.
func (m *Machine) PowerOn(ctx context.Context) error {
	args, err := m.netboot(ctx)
	if err != nil {
		return err
	}
	if err := m.fetchArguments(ctx, args); err != nil {
		return err
	}
	source := argument(args, ignitionArgs[:3]...)
	if source != "" && !slices.ContainsFunc(args, firstBoot.MatchString) {
		return errors.New("its kernel's arguments name a config and no first boot, so Ignition does not run")
	} else if source != "" && !strings.Contains(source, "://") {
		return fmt.Errorf("its config is at %.200q, which is no whole URL; begin it with ${pilotlight_url}", source)
	} else if source != "" {
		config, err := m.fetchOurs(ctx, source)
		if err == nil {
			err = m.ignite(ctx, config)
		}
		if err != nil {
			return err
		}
	}
	installs := cmp.Or(argument(args, "coreos.inst.ignition_url"), m.system.setting("config_url"))
	if m.system.setting("install") == "inventory" {
		return m.install(ctx, "") // which its guard is to refuse
	}
	if installs == "" && m.system.isInstaller() {
		installs = m.system.otherConfig(args, source)
		if installs == "" && m.InstalledQuery == "" {
			return errors.New("its installer names no config for the installed system, and no other group selects its mac")
		}
		installs = cmp.Or(installs, "/ignition?"+m.InstalledQuery)
	}
	if installs == "" {
		return nil
	}
	return m.install(ctx, installs)
}

var (
	ignitionArgs = []string{"ignition.config.url", "flatcar.config.url", "coreos.config.url", "coreos.inst.ignition_url"}
	servedURL    = regexp.MustCompile(`https?://[^/]+/(generic|cloud|metadata|ignition|assets|images)\b[^"';,]*`)
)

// fetchArguments fetches what a system or an installer would, apart from its Ignition config.
func (m *Machine) fetchArguments(ctx context.Context, args []string) error {
	m.lastByteOnly = true
	defer func() { m.lastByteOnly = false }()
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		for _, source := range servedURL.FindAllString(arg, -1) {
			if slices.Contains(ignitionArgs, name) {
				break
			}
			_, err := m.fetchOurs(ctx, source)
			var refusal Refusal
			// A file that is not here may be another server's, or have a name that only its folder is checked for.
			if err != nil && (!errors.As(err, &refusal) || !strings.HasPrefix(refusal.Path, "/assets/")) {
				return err
			}
			if err == nil && name != "coreos.live.rootfs_url" && !slices.Contains(m.Way, "files") {
				m.did("files")
			}
		}
	}
	return nil
}

func (m *Machine) install(ctx context.Context, source string) error {
	live := m.system
	var permit string
	if live.isInstaller() {
		var err error
		survey := live.files[nodeDir+"config"] + "disks\t2097152\nfound\t\n" + m.facts() // its disks are blank
		if permit, err = m.call(ctx, http.MethodPost, "guard", survey); err != nil {
			return err
		}
	}
	if image := live.setting("image"); image != "" {
		m.lastByteOnly = true
		_, err := m.fetchOurs(ctx, image)
		if m.lastByteOnly = false; err != nil {
			return err
		}
	}
	config, err := m.fetchOurs(ctx, source)
	if err != nil {
		return err
	}
	if live.isInstaller() {
		query := url.Values{"mac": {live.setting("mac")}, "attempt": {Field(permit, "attempt")}}
		if _, err := m.call(ctx, http.MethodPost, "installed?"+query.Encode(), ""); err != nil {
			return err
		}
		m.did("installed")
		if args, err := m.netboot(ctx); err != nil {
			return err
		} else if args != nil {
			return errors.New("it is given a kernel again after its install")
		}
	} else {
		m.Notes = append(m.Notes, "its profile names no installer, so it would be installed again at every network boot")
	}
	err = m.ignite(ctx, config)
	if err == nil && m.system.isInstaller() {
		return errors.New("its installed system is given the installer's config; " +
			"add a group for the labels that the installer asks with")
	}
	return err
}

func (m *Machine) facts() (lines string) {
	for _, fact := range m.Hardware {
		lines += "hardware\t" + fact + "\n"
	}
	return lines
}

func argument(args []string, names ...string) string {
	for _, arg := range args {
		if name, value, _ := strings.Cut(arg, "="); slices.Contains(names, name) {
			return value
		}
	}
	return ""
}

// request uses a connection of its own, as firmware and curl do.
func (m *Machine) request(ctx context.Context, method, target, body string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.URL.Path == "/ipxe" || r.URL.Path == "/ignition" {
		m.Queries = append(m.Queries, r.URL.RawQuery)
	}
	if strings.HasPrefix(r.URL.Path, "/node/") {
		r.Header.Set("Authorization", m.credential)
	} else if strings.HasPrefix(r.URL.Path, "/assets/") || strings.HasPrefix(r.URL.Path, "/images/") {
		if m.lastByteOnly {
			r.Header.Set("Range", "bytes=-1")
		}
	} else if r.URL.Path == "/ignition" {
		r.Header.Set("Accept", "application/vnd.coreos.ignition+json;version=3.6.0, */*;q=0.1")
	}
	if m.Network.Around != nil {
		return m.Network.Around(m, r, m.send)
	}
	return m.send(r)
}

func (m *Machine) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = m.Network.inside(func() (err error) {
		conn, err = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: m.Address.AsSlice()}}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (m *Machine) send(r *http.Request) ([]byte, error) {
	transport := &http.Transport{DialContext: m.dial, DisableKeepAlives: true, DisableCompression: true}
	if m.system != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: m.system.roots}
	}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode/100 != 2 || response.StatusCode == http.StatusResetContent) {
		err = Refusal{r.URL.Path, response.StatusCode, strings.TrimSpace(string(data))}
	}
	return data, err
}

// fetchOurs asks the boot listener for a URL's path, whatever host the URL names.
func (m *Machine) fetchOurs(ctx context.Context, source string) ([]byte, error) {
	target, err := m.server.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("%.200q is not a URL", source)
	}
	if target.Host != m.server.Host {
		m.Notes = append(m.Notes, target.Host+" is taken to be this server")
	}
	target.Scheme, target.Host = m.server.Scheme, m.server.Host
	return m.request(ctx, http.MethodGet, target.String(), "")
}
