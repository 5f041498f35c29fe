// Package peers carries calls between replicas, on their TLS listeners. Whoever has the authority's key is a peer.
package peers

import (
	"context"
	"crypto/hmac"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// dialTimeout is how long a replica that is down delays a call.
	dialTimeout     = 3 * time.Second
	transferTimeout = 30 * time.Minute
)

// Peers calls the replicas that a store lists.
type Peers struct {
	Store *store.Store
	Log   *slog.Logger

	credential string
	transport  *http.Transport
}

// New returns the peers of a replica.
func New(s *store.Store, authority *keys.Authority, log *slog.Logger) *Peers {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: dialTimeout, Interval: dialTimeout, Count: 3}
	dialer := &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}
	return &Peers{s, log, fmt.Sprintf("Bearer %x", authority.Derive("peers")), &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: dialTimeout, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: authority.Roots()},
	}}
}

// Call gives read the body of a reply with status 200.
func (p *Peers) Call(ctx context.Context, method, url string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", p.credential)
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // the status says enough
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return read(response.Body)
}

// Route gives answer the peers' requests whose paths have the prefix, and next all that do not have it.
func (p *Peers) Route(prefix string, answer http.HandlerFunc, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, prefix):
			next.ServeHTTP(w, r)
		case !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(p.credential)):
			http.Error(w, "this route is for replicas", http.StatusUnauthorized)
		default:
			answer(w, r)
		}
	})
}
