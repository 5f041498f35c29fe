// Package peers passes uploaded contents between replicas, over their TLS listeners.
package peers

import (
	"context"
	"crypto/hmac"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	route = "/peer/v1/blobs/"
	// reachWithin is how long a replica that is down delays an upload.
	reachWithin = 3 * time.Second
	passWithin  = 30 * time.Minute
)

// Peers is one replica's way to the others.
type Peers struct {
	store      *store.Store
	credential string
	transport  *http.Transport
	log        *slog.Logger
}

// New returns it. Whoever has the authority's key is a peer.
func New(s *store.Store, authority *keys.Authority, log *slog.Logger) *Peers {
	dialer := &net.Dialer{Timeout: reachWithin, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: reachWithin, Interval: reachWithin, Count: 3}}
	return &Peers{s, fmt.Sprintf("Bearer %x", authority.Derive("peers")), &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: reachWithin, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: authority.Roots()},
	}, log}
}

func (p *Peers) call(ctx context.Context, method string, peer store.Replica, digest string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, passWithin)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, peer.TLSURL+route+digest, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", p.credential)
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // the status says enough
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return read(response.Body)
}

// Fetch gives keep the contents from one peer after another, until it takes them.
func (p *Peers) Fetch(ctx context.Context, digest string, keep func(io.Reader) error) error {
	err := errors.New("there is none")
	for _, peer := range p.store.Peers() {
		if err = p.call(ctx, http.MethodGet, peer, digest, keep); err == nil {
			return nil
		}
		err = fmt.Errorf("%s: %w", peer.Name, err)
	}
	return err
}

// Offer returns once each peer that can be reached has fetched the contents.
func (p *Peers) Offer(ctx context.Context, digest string) {
	var all sync.WaitGroup
	for _, peer := range p.store.Peers() {
		all.Go(func() {
			if err := p.call(ctx, http.MethodPost, peer, digest, func(io.Reader) error { return nil }); err != nil {
				p.log.Warn("a replica did not take an upload, and will fetch it when it can", "replica", peer.Name, "error", err)
			}
		})
	}
	all.Wait()
}

// Blobs is what a replica has.
type Blobs interface {
	OpenBlob(digest string) (io.ReadCloser, error)
	FetchBlob(ctx context.Context, digest string) error
}

// Handler answers peers, and leaves all others to next.
func (p *Peers) Handler(blobs Blobs, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		digest, ours := strings.CutPrefix(r.URL.Path, route)
		switch {
		case !ours:
			next.ServeHTTP(w, r)
		case !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(p.credential)):
			http.Error(w, "this route is for replicas", http.StatusUnauthorized)
		case r.Method == http.MethodPost:
			err := p.store.Sync(r.Context()) // the one that offers may have only just joined
			if err == nil {
				err = blobs.FetchBlob(r.Context(), digest)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		default:
			content, err := blobs.OpenBlob(digest)
			if err != nil {
				http.Error(w, err.Error(), http.StatusNotFound)
				return
			}
			defer func() { _ = content.Close() }()
			_, _ = io.Copy(w, content) // the peer checks what it gets
		}
	})
}
