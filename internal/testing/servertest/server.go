// Package servertest runs a real server on loopback for tests, and plays the part of a node against it.
package servertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/server"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

// Files are a folder's contents, by path within it.
type Files map[string]string

// Server is a server in this process. Its addresses and state outlive a Stop.
type Server struct {
	Endpoints
	Config server.Config

	t    testing.TB
	log  *Buffer
	stop func()
}

// Endpoints are how to reach a server, in this process or another.
type Endpoints struct {
	BootURL, TLSURL, APIURL string
	Token                   string
	Roots                   *x509.CertPool // trusts the server's authority
}

// New creates a server's folders, and does not start it.
func New(t testing.TB, data Files) *Server {
	t.Helper()
	root := t.TempDir()
	s := &Server{t: t, log: &Buffer{}}
	s.Config = server.Config{
		DataPath: filepath.Join(root, "data"), AssetsPath: filepath.Join(root, "assets"),
		StatePath: filepath.Join(root, "state"), Address: "127.0.0.1:0", TLSAddress: "127.0.0.1:0", APIAddress: "127.0.0.1:0",
		Version: "test", Log: slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	Write(t, s.Config.DataPath, data)
	Write(t, s.Config.AssetsPath, nil)
	if url := os.Getenv(EtcdVariable); url != "" {
		s.UseEtcd(url)
		s.Config.KeyPath = ""
	}
	t.Cleanup(s.Stop)
	return s
}

// EtcdVariable names an environment variable. If it has the URL of an etcd, every server is a replica there.
const EtcdVariable = "TEST_ETCD"

// UseEtcd makes the server the first replica of a store of its own, when it starts.
func (s *Server) UseEtcd(url string) {
	s.Config.Etcd = server.Etcd{Endpoints: []string{url}, Prefix: "/" + rand.Text()}
	s.Config.KeyPath = filepath.Join(s.t.TempDir(), "keys")
}

// Replica prepares another replica of the same store, and does not start it.
func (s *Server) Replica(data Files) *Server {
	other := New(s.t, data)
	other.Config.Etcd, other.Config.KeyPath = s.Config.Etcd, s.Config.KeyPath
	other.Config.WebhookURLs = s.Config.WebhookURLs
	return other
}

// Start creates a server and starts it.
func Start(t testing.TB, data Files) *Server {
	t.Helper()
	s := New(t, data)
	s.Start()
	return s
}

// Start starts the server, and fails the test if it cannot.
func (s *Server) Start() {
	s.t.Helper()
	if err := s.TryStart(); err != nil {
		s.t.Fatalf("start the server: %v", err)
	}
}

// TryStart starts the server, on the ports that it last had.
func (s *Server) TryStart() error {
	ctx, cancel := context.WithCancel(context.Background())
	running, err := server.Open(ctx, s.Config)
	if err != nil {
		cancel()
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- running.Run(ctx) }()
	s.stop = func() {
		cancel()
		if err := <-stopped; err != nil {
			s.t.Errorf("stop the server: %v", err)
		}
	}
	keyPath := cmp.Or(s.Config.KeyPath, s.Config.StatePath)
	s.Endpoints = ReadEndpoints(s.t, keyPath, running.BootURL, running.TLSURL, running.APIURL)
	keep := func(address *string, url string) {
		*address = (*address)[:strings.LastIndex(*address, ":")] + url[strings.LastIndex(url, ":"):]
	}
	keep(&s.Config.Address, s.BootURL)
	keep(&s.Config.TLSAddress, s.TLSURL)
	keep(&s.Config.APIAddress, s.APIURL)
	s.Config.RPCAddress = running.RPCAddress
	return nil
}

// ReadEndpoints returns the URLs, with the token and the authority from a server's key folder.
func ReadEndpoints(t testing.TB, keyPath, bootURL, tlsURL, apiURL string) Endpoints {
	t.Helper()
	token, err := keys.AdminToken(keyPath)
	Must(t, err)
	e := Endpoints{bootURL, tlsURL, apiURL, token, x509.NewCertPool()}
	e.Roots.AppendCertsFromPEM([]byte(Read(t, filepath.Join(keyPath, statedir.AuthorityFile))))
	return e
}

// Stop stops the server if it is running.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Log returns all that the server has logged, at any level.
func (s *Server) Log() string { return s.log.String() }

// Client returns an API client that has the admin token.
func (s *Server) Client() *client.Client {
	s.t.Helper()
	c, err := client.New(client.Config{URL: s.APIURL, StatePath: s.Config.StatePath, Token: s.Token})
	Must(s.t, err)
	return c
}

// Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get requests a path from the boot listener.
func (s *Server) Get(path string, headers ...string) Reply {
	s.t.Helper()
	return s.Do(http.MethodGet, s.BootURL+path, "", headers...)
}

// API requests a route below /api/v1, with the admin token unless headers have another.
func (s *Server) API(method, path, body string, headers ...string) Reply {
	s.t.Helper()
	return s.Do(method, s.APIURL+"/api/v1"+path, body,
		append([]string{"Authorization", "Bearer " + s.Token, "Content-Type", "application/json"}, headers...)...)
}

// Do makes a request to any of the server's URLs. Headers are names and values in turn.
func (s *Server) Do(method, url, body string, headers ...string) Reply {
	s.t.Helper()
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.Roots}, DisableKeepAlives: true}
	reply, err := exchange(s.t.Context(), transport, method, url, body, headers...)
	Must(s.t, err)
	return reply
}

func exchange(ctx context.Context, via http.RoundTripper, method, url, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(data)}, err
}

// Write puts files in a folder, each whole or not at all.
func Write(t testing.TB, folder string, files Files) {
	t.Helper()
	Must(t, os.MkdirAll(folder, 0o755))
	staged := folder + ".staged"
	for name, content := range files {
		name = filepath.Join(folder, name)
		Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		Must(t, os.WriteFile(staged, []byte(content), 0o644))
		Must(t, os.Rename(staged, name))
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test unless the text has every one of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

// Eventually waits until done returns true, and fails the test after a minute.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	tick := time.Tick(10 * time.Millisecond)
	for deadline := time.Now().Add(time.Minute); !done(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Buffer is text that one goroutine writes while another reads.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Read returns a file's contents.
func Read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	Must(t, err)
	return string(data)
}

// Digest returns the SHA-256 of some contents.
func Digest(contents string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(contents))) }
