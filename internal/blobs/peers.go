package blobs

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

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	route = "/peer/v1/blobs/"
	// dialTimeout is how long a replica that is down delays an upload.
	dialTimeout     = 3 * time.Second
	transferTimeout = 30 * time.Minute
)

// Peers calls the other replicas, on their TLS listeners.
type Peers struct {
	store      *store.Store
	credential string
	transport  *http.Transport
	log        *slog.Logger
}

// NewPeers returns a client for the replicas that the store lists. Whoever has the authority's key is a peer.
func NewPeers(s *store.Store, authority *keys.Authority, log *slog.Logger) *Peers {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: dialTimeout, Interval: dialTimeout, Count: 3}
	dialer := &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive}
	return &Peers{s, fmt.Sprintf("Bearer %x", authority.Derive("peers")), &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: dialTimeout, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: authority.Roots()},
	}, log}
}

func (p *Peers) call(ctx context.Context, method, url string, read func(io.Reader) error) error {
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

// Fetch gets a blob from the first replica that has it. It does nothing if the blob is here
// already, or if this is a single server.
func (f *Folder) Fetch(ctx context.Context, digest string) error {
	if err := checkDigest(digest); err != nil || f.peers == nil || f.Want(digest) != nil {
		return err
	}
	write := func(body io.Reader) error { return f.write(digest, body) }
	_, err, _ := f.fetching.Do(digest, func() (any, error) {
		err := errors.New("there is none")
		for _, peer := range f.peers.store.Peers() {
			if err = f.peers.call(ctx, http.MethodGet, peer.TLSURL+route+digest, write); err == nil {
				return nil, nil
			}
			err = fmt.Errorf("%s: %w", peer.Name, err)
		}
		return nil, err
	})
	return err
}

// Stored returns the blob that a stored bundle names, or nil. On a replica the blob may still be
// on its way, and that must delay no other machine, so it is looked for only when it is opened.
func (f *Folder) Stored(digest string) *assets.Blob {
	if f.peers == nil {
		return f.Find(digest)
	}
	return assets.LazyBlob(digest, func() (io.ReadSeekCloser, error) {
		if blob := f.Find(digest); blob != nil {
			return blob.Open()
		}
		return nil, fmt.Errorf("the contents %.12s have not come from another replica yet", digest)
	})
}

// offer returns once each replica that can be reached has fetched the blob.
func (f *Folder) offer(ctx context.Context, digest string) {
	if f.peers == nil {
		return
	}
	var all sync.WaitGroup
	for _, peer := range f.peers.store.Peers() {
		all.Go(func() {
			err := f.peers.call(ctx, http.MethodPost, peer.TLSURL+route+digest, func(io.Reader) error { return nil })
			if err != nil {
				f.peers.log.Warn("a replica did not take an upload, and will fetch it when it can",
					"replica", peer.Name, "error", err)
			}
		})
	}
	all.Wait()
}

// Handler answers the other replicas, and passes all other requests to next.
func (f *Folder) Handler(next http.Handler) http.Handler {
	if f.peers == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		digest, ours := strings.CutPrefix(r.URL.Path, route)
		switch {
		case !ours:
			next.ServeHTTP(w, r)
		case !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(f.peers.credential)):
			http.Error(w, "this route is for replicas", http.StatusUnauthorized)
		case r.Method == http.MethodPost:
			err := f.peers.store.Sync(r.Context()) // the replica that offers may have only just joined
			if err == nil {
				err = f.Fetch(r.Context(), digest)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		case f.Find(digest) == nil:
			http.Error(w, "this replica does not have it", http.StatusNotFound)
		default:
			http.ServeFile(w, r, f.file(digest)) // the peer checks what it gets
		}
	})
}
