// Package client speaks the API, for the command line and the Terraform provider.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	retryPause = 500 * time.Millisecond
	// answerWithin is above the longest that a wait is held, and leaves time to
	// check a large apply.
	answerWithin = 5 * time.Minute
)

// Client is a connection to one server, or to its replicas. It is safe for concurrent use.
type Client struct {
	config  Config
	servers *servers
	// keeping uses its connections again, and fresh never does.
	keeping, fresh *http.Client
}

// New returns a client. It does not call the server.
func New(config Config) (*Client, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := config.tlsConfig()
	if err != nil {
		return nil, err
	}
	return &Client{config, &servers{urls: strings.Split(config.URL, ",")}, newHTTP(tlsConfig, true), newHTTP(tlsConfig, false)}, nil
}

func newHTTP(tlsConfig *tls.Config, keep bool) *http.Client {
	dialer := &net.Dialer{Timeout: 5 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}}
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig,
			DialContext:         dialer.DialContext,
			TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: answerWithin,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableKeepAlives: !keep,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// IsNotFound reports whether the server itself said that the object does not
// exist. No other failure, not even another 404, means that.
func IsNotFound(err error) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Type == wire.TypeNoSuchObject
}

// Unconfirmed returns the victims, if an apply was refused because they were not confirmed.
func Unconfirmed(err error) []wire.Victim {
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Type == wire.TypeUnconfirmed {
		return problem.Victims
	}
	return nil
}

// HasStatus reports whether the server refused a request with this HTTP status.
func HasStatus(err error, status int) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Status == status
}

// errAway marks a failure that may end by itself, as a restart does.
type errAway struct{ error }

func (e errAway) Unwrap() error { return e.error }

// IsAway reports whether a failure may end by itself.
func IsAway(err error) bool {
	_, away := errors.AsType[errAway](err)
	return away
}

// call is one request.
type call struct {
	method, path string
	query        url.Values
	header       http.Header
	json         any
	// open gives a body to stream, afresh for each try.
	open func() (io.ReadCloser, error)
	// once marks a request that does not bear repeating.
	once bool
}

func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }

// do makes a call, and decodes its reply into out unless that is nil.
func (c *Client) do(ctx context.Context, call call, out any) error {
	var away error
	for deadline := time.Now().Add(c.config.Patience); ; {
		err := c.try(ctx, call, out)
		if !IsAway(err) {
			return err
		}
		if away = worse(away, err); call.once || time.Now().After(deadline) || !pause(ctx) {
			return away
		}
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

func (c *Client) try(ctx context.Context, call call, out any) error {
	response, err := c.send(ctx, call)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return errAway{fmt.Errorf("the reply from %s was cut short: %w", baseOf(response), err)}
	}
	if out != nil && json.Unmarshal(body, out) != nil {
		return notOurs(response)
	}
	return nil
}

func (c *Client) sendTo(ctx context.Context, base string, call call, oneOfSeveral bool) (*http.Response, error) {
	request, err := c.newRequest(ctx, base, call)
	if err != nil {
		return nil, err
	}
	// A kept connection may have died unseen. It can take minutes to fail, and then nobody
	// knows whether the request was carried out.
	via := c.keeping
	if oneOfSeveral || call.once {
		via = c.fresh
	}
	response, err := via.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("cannot trust %s (%w); set PILOTLIGHT_CA_CERT to a copy of ca.crt from the server's state folder", base, err)
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		return nil, fmt.Errorf("%s does not speak TLS; begin the URL with http://", base)
	} else if err != nil {
		return nil, errAway{fmt.Errorf("cannot reach the server at %s (%w); check that pilotlight serve is running, and PILOTLIGHT_URL", base, err)}
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	problem := &wire.Problem{}
	err = problem
	if response.Header.Get("Content-Type") != wire.ProblemType || json.NewDecoder(response.Body).Decode(problem) != nil {
		err = notOurs(response)
	}
	if response.StatusCode >= http.StatusBadGateway && response.StatusCode <= http.StatusGatewayTimeout {
		err = errAway{err}
	}
	return nil, err
}

func (c *Client) newRequest(ctx context.Context, base string, call call) (*http.Request, error) {
	var body io.Reader
	var err error
	contentType := "application/json"
	if call.json != nil {
		var data []byte
		data, err = json.Marshal(call.json)
		body = bytes.NewReader(data)
	} else if call.open != nil {
		body, err = call.open()
		contentType = "application/octet-stream"
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, call.method, base+wire.Prefix+call.path, body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = call.query.Encode()
	maps.Copy(request.Header, call.header)
	request.Header.Set("Authorization", "Bearer "+c.config.Token)
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	return request, nil
}

func baseOf(response *http.Response) string {
	base, _, _ := strings.Cut(response.Request.URL.String(), wire.Prefix)
	return base
}

func notOurs(response *http.Response) error {
	return fmt.Errorf("%s answered %s, but not as Pilotlight's API does; check that the URL has the scheme and port of --api-address", baseOf(response), response.Status)
}

func fetch[T any](ctx context.Context, c *Client, call call) (T, error) {
	var out T
	err := c.do(ctx, call, &out)
	return out, err
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return fetch[T](ctx, c, call{method: http.MethodGet, path: path})
}

// values returns a query without the pairs whose value is empty.
func values(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}
