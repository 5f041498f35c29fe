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

// servers are the URLs of one server's replicas, with the next to try first.
type servers struct {
	mu   sync.Mutex
	urls []string
}

func (s *servers) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.urls)
}

// failed puts one last.
func (s *servers) failed(base string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urls = append(slices.DeleteFunc(s.urls, func(u string) bool { return u == base }), base)
}

// learn adds those that a server has named. It takes no URL that would send the token in
// the clear, unless that server is itself on this host.
func (s *servers) learn(from *url.URL, named []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, base := range named {
		if _, err := checkURL(base); err == nil && !slices.Contains(s.urls, base) && (strings.HasPrefix(base, "https:") || isLoopback(from.Hostname())) {
			s.urls = append(s.urls, base)
		}
	}
}

// send returns a response only if its status is a success. It moves on from a replica that
// is away, unless the call must not be made twice and may have been made.
func (c *Client) send(ctx context.Context, call call) (response *http.Response, err error) {
	urls := c.servers.all()
	for _, base := range urls {
		response, failure := c.sendTo(ctx, base, call, len(urls) > 1)
		if failure == nil {
			c.servers.learn(response.Request.URL, response.Header.Values(wire.ReplicaHeader))
			return response, nil
		}
		_, answered := errors.AsType[*wire.Problem](failure)
		switch {
		case IsAway(failure):
			c.servers.failed(base)
		case err == nil || answered:
			return nil, failure
		default: // one that cannot be used must not hide why the first was left
			c.servers.failed(base)
			continue
		}
		if call.once && !undone(failure) {
			return nil, failure
		}
		err = worse(err, failure)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// worse returns the one of two failures to tell. That a write may have been made must not be
// hidden by a later try that changed nothing.
func worse(earlier, later error) error {
	problem, answered := errors.AsType[*wire.Problem](earlier)
	_, laterAnswered := errors.AsType[*wire.Problem](later)
	if answered && (problem.Status == http.StatusGatewayTimeout || !laterAnswered) {
		return earlier
	}
	return later
}

// undone reports whether a call surely changed nothing.
func undone(err error) bool {
	problem, answered := errors.AsType[*wire.Problem](err)
	network, failed := errors.AsType[*net.OpError](err)
	return answered && problem.Status == http.StatusServiceUnavailable || failed && network.Op == "dial"
}

// Replicas lists the servers that share the store.
func (c *Client) Replicas(ctx context.Context) ([]wire.Replica, error) {
	list, err := get[wire.List[wire.Replica]](ctx, c, "/replicas")
	return list.Items, err
}

// ForgetReplica drops one from that list.
func (c *Client) ForgetReplica(ctx context.Context, name string) error {
	return c.do(ctx, call{method: http.MethodDelete, path: "/replicas/" + url.PathEscape(name), once: true}, nil)
}
