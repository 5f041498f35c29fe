package web

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path"
	"regexp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// optionalFile matches what iPXE, Anaconda, apt and cloud-init look for, and do without.
var optionalFile = regexp.MustCompile(`^(autoexec\.ipxe|favicon\.ico|\.?(tree|disc)info|(updates|product)\.img|` +
	`vendor-data|network-config|InRelease|Release\.gpg|Translation-.*|(Packages|Sources|Contents-.*)(\.\w+)?)$`)

// recorded wraps an error that its machine's record already has.
type recorded struct{ error }

func (r recorded) Unwrap() error { return r.error }

// noteRefusal shows on a machine a request that the boot listener has refused.
func (s *server) noteRefusal(c echo.Context, err error, f failure) {
	r := c.Request()
	if errors.As(err, new(recorded)) || errors.Is(err, store.ErrUnavailable) || c.Path() == compose.StrangerRoute {
		return
	}
	seen := lifecycle.Sighting{Step: lifecycle.StepImage, Address: peer(c), Path: printable(r.URL.Path, maxFound)}
	seen.Problem = fmt.Sprintf("its request for %s got %d: %s", seen.Path, f.status, f.message)
	switch agent := r.UserAgent(); {
	case optionalFile.MatchString(path.Base(r.URL.Path)), isNotDefined(err), errors.Is(err, errOverLimit),
		r.Method == http.MethodHead && !strings.HasPrefix(r.URL.Path, "/assets/"):
		seen.Refusal = lifecycle.Optional
	case strings.HasPrefix(agent, "iPXE/"), strings.HasPrefix(agent, "Ignition/"), strings.HasPrefix(agent, "GRUB"):
		seen.Refusal = lifecycle.Fatal
	default:
		seen.Refusal = lifecycle.Unexpected
	}
	s.Store.Read(func(v store.View) {
		labels, _ := v.Snapshot.ReadLabels(r.URL.RawQuery)
		seen.MAC = labels.MAC()
	})
	s.see(seen)
}

// see records a sighting, and guesses its machine if the request named none.
func (s *server) see(seen lifecycle.Sighting) {
	if seen.MAC == "" {
		seen.MAC, seen.Guessed = whoIsAt(s.Store, seen.Address), true
	}
	s.Store.See(seen)
}

// whoIsAt returns the machine that has an address, or "". A system often gets another
// lease than its loader had, and then only its link shows which machine it is.
func whoIsAt(st *store.Store, address netip.Addr) groups.MAC {
	mac, fresh := st.Located(address), address.IsLoopback()
	st.Read(func(v store.View) { fresh = fresh || v.Booting(mac) })
	if fresh {
		return mac
	}
	hardware, _ := neighbour(address.WithZone("")) // without the table, the last user is the best guess
	return cmp.Or(hardware, mac)
}

// noteCaller records a system that is turned away. It calls again, so a failure needs no handling.
func noteCaller(st *store.Store, mac groups.MAC, key string, from netip.Addr) {
	var isNew bool
	st.Read(func(v store.View) { _, isNew = v.NewCaller(mac, key, from) })
	if isNew {
		st.Queue(func(tx *store.Tx) { tx.SeeCaller(mac, key, from) })
	}
}

// distrust matches the alerts by which Go and OpenSSL reject a certificate. Under TLS 1.3
// OpenSSL sends its alert in the clear, where the server expects an encrypted record.
var distrust = regexp.MustCompile(`^remote error: tls: (unknown certificate|bad certificate|error decrypting message)|` +
	`^local error: tls: bad record MAC`)

// WatchHandshakes returns the TLS listener's http.Server.ConnState. It reports a client that ends its
// handshake because it trusts another authority, as every node does once the server's keys have been lost.
func WatchHandshakes(cfg Config) func(net.Conn, http.ConnState) {
	told, _ := lru.New[netip.Addr, bool](4096) // fails only for a size below one
	return func(conn net.Conn, state http.ConnState) {
		secure, isTLS := conn.(*tls.Conn)
		if state != http.StateClosed || !isTLS {
			return
		}
		if err := secure.Handshake(); err == nil || !distrust.MatchString(err.Error()) { // it returns its first result
			return
		}
		from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
		mac := whoIsAt(cfg.Store, from)
		noteCaller(cfg.Store, mac, "", from)
		if !told.Contains(from) {
			told.Add(from, true)
			cfg.Log.Warn("a client ended its TLS handshake, as it trusts another authority than this server's; "+
				"if it is a node, restore the ca.crt and ca.key that it was booted under", "from", from, "machine", mac)
		}
	}
}
