package client

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// servers are the replicas' URLs, in the order in which to try them.
type servers struct {
	mu   sync.Mutex
	urls []string
}

func (s *servers) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.urls)
}

// failed moves a URL to the end.
func (s *servers) failed(base string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urls = append(slices.DeleteFunc(s.urls, func(u string) bool { return u == base }), base)
}

// learn adds the replicas that a server has named. It accepts an http:// URL only from a server on this host.
func (s *servers) learn(from *url.URL, named []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, base := range named {
		safe := strings.HasPrefix(base, "https:") || isLoopback(from.Hostname())
		if _, err := checkURL(base); err == nil && safe && !slices.Contains(s.urls, base) {
			s.urls = append(s.urls, base)
		}
	}
}

// send returns a response only if its status is 2xx. It fails over from an unavailable replica,
// unless the call is not idempotent and may have taken effect.
func (c *Client) send(ctx context.Context, call call) (_ *http.Response, err error) {
	urls := c.servers.all()
	for _, base := range urls {
		response, failure := c.sendTo(ctx, base, call, len(urls) > 1)
		if failure == nil {
			c.servers.learn(response.Request.URL, response.Header.Values(wire.ReplicaHeader))
			return response, nil
		}
		if !IsTemporary(failure) && (err == nil || answered(failure)) {
			return nil, failure
		}
		c.servers.failed(base)
		if !IsTemporary(failure) {
			continue // an unusable replica's error must not hide the first one's
		}
		if call.once && !changedNothing(failure) {
			return nil, failure
		}
		err = worse(err, failure)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func answered(err error) bool { return errors.As(err, new(*wire.Problem)) }

// worse returns which of two failures to report. A 504 means that a write may have taken effect,
// and a later try that changed nothing must not hide that.
func worse(earlier, later error) error {
	if HasStatus(earlier, http.StatusGatewayTimeout) || answered(earlier) && !answered(later) {
		return earlier
	}
	return later
}

func changedNothing(err error) bool {
	network, failed := errors.AsType[*net.OpError](err)
	return HasStatus(err, http.StatusServiceUnavailable) || failed && network.Op == "dial"
}

// Replicas lists the servers that share the store.
func (c *Client) Replicas(ctx context.Context) ([]wire.Replica, error) {
	return fetchList[wire.Replica](ctx, c, call{path: "/replicas"})
}

// ForgetReplica removes a replica from the store's list.
func (c *Client) ForgetReplica(ctx context.Context, name string) error {
	return c.do(ctx, call{method: http.MethodDelete, path: "/replicas/" + url.PathEscape(name), once: true}, nil)
}
