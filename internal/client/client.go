// Package client calls the API, for the command line and the Terraform provider.
package client

import (
	"bytes"
	"cmp"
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
	// responseTimeout is longer than any long poll, and leaves time to validate a large apply.
	responseTimeout = 5 * time.Minute
)

// Client is a connection to one server, or to its replicas. It is safe for concurrent use.
type Client struct {
	config        Config
	servers       *servers
	pooled, fresh *http.Client // pooled reuses its connections, and fresh never does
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
	replicas := &servers{urls: strings.Split(config.URL, ",")}
	return &Client{config, replicas, newHTTP(tlsConfig, true), newHTTP(tlsConfig, false)}, nil
}

func newHTTP(tlsConfig *tls.Config, pool bool) *http.Client {
	probes := net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}
	dialer := &net.Dialer{Timeout: 5 * time.Second, KeepAliveConfig: probes}
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DialContext: dialer.DialContext,
			TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: responseTimeout,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableKeepAlives: !pool,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// problemIn returns the server's refusal, or an empty Problem if err is not one.
func problemIn(err error) *wire.Problem {
	problem, _ := errors.AsType[*wire.Problem](err)
	return cmp.Or(problem, &wire.Problem{})
}

// IsNotFound reports whether the server itself said that the object does not exist. A proxy's 404 does not count.
func IsNotFound(err error) bool { return problemIn(err).Type == wire.TypeNoSuchObject }

// Unconfirmed returns the victims, if an apply was refused because they were not confirmed.
func Unconfirmed(err error) []wire.Victim {
	if problem := problemIn(err); problem.Type == wire.TypeUnconfirmed {
		return problem.Victims
	}
	return nil
}

// HasStatus reports whether the server refused a request with this HTTP status.
func HasStatus(err error, status int) bool { return problemIn(err).Status == status }

type temporary struct{ error }

func (e temporary) Unwrap() error { return e.error }

// IsTemporary reports whether a failure may be temporary, as during a restart of the server.
func IsTemporary(err error) bool {
	_, ok := errors.AsType[temporary](err)
	return ok
}

// call is one request. Its method defaults to GET.
type call struct {
	method, path string
	query        url.Values
	header       http.Header
	json         any
	open         func() (io.ReadCloser, error) // returns a body to stream, once for each try
	once         bool                          // the request is not idempotent, so it is never retried
}

func post(path string, body any) call { return call{method: http.MethodPost, path: path, json: body} }

// action returns a POST that is not idempotent.
func action(path string, body any) call {
	return call{method: http.MethodPost, path: path, json: body, once: true}
}

func escape(name string) string { return strings.ReplaceAll(url.PathEscape(name), "%2F", "/") }

// do makes a call, retries it for Config.Patience, and decodes its reply into out unless that is nil.
func (c *Client) do(ctx context.Context, call call, out any) error {
	var failure error
	for deadline := time.Now().Add(c.config.Patience); ; {
		err := c.try(ctx, call, out)
		if !IsTemporary(err) {
			return err
		}
		failure = worse(failure, err)
		if call.once || time.Now().After(deadline) || !pause(ctx) {
			return failure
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
		return temporary{fmt.Errorf("the reply from %s was cut short: %w", baseOf(response), err)}
	}
	if raw, ok := out.(*[]byte); ok && response.Header.Get("Content-Type") == "application/octet-stream" {
		*raw = body
	} else if out != nil && json.Unmarshal(body, out) != nil {
		return notOurs(response)
	}
	return nil
}

func (c *Client) sendTo(ctx context.Context, base string, call call, oneOfSeveral bool) (*http.Response, error) {
	request, err := c.newRequest(ctx, base, call)
	if err != nil {
		return nil, err
	}
	// A pooled connection may be dead. It can take minutes to fail, and then the request's outcome is unknown.
	via := c.pooled
	if oneOfSeveral || call.once {
		via = c.fresh
	}
	response, err := via.Do(request)
	if err != nil {
		return nil, connectionError(base, errors.Unwrap(err)) // the url.Error would repeat the URL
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
		err = temporary{err}
	}
	return nil, err
}

func connectionError(base string, err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		const remedy = "set PILOTLIGHT_CA_CERT to a copy of ca.crt from the server's state folder"
		return fmt.Errorf("cannot trust %s (%w); %s", base, err, remedy)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%s does not use TLS; begin the URL with http://", base)
	}
	const remedy = "check that pilotlight serve is running, and PILOTLIGHT_URL"
	return temporary{fmt.Errorf("cannot reach the server at %s (%w); %s", base, err, remedy)}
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
	return fmt.Errorf("%s answered %s, but not as Pilotlight's API does; "+
		"check that the URL has the scheme and port of --api-address", baseOf(response), response.Status)
}

func fetch[T any](ctx context.Context, c *Client, call call) (T, error) {
	var out T
	err := c.do(ctx, call, &out)
	return out, err
}

func fetchList[T any](ctx context.Context, c *Client, call call) ([]T, error) {
	list, err := fetch[wire.List[T]](ctx, c, call)
	return list.Items, err
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return fetch[T](ctx, c, call{path: path})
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
