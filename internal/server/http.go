package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
)

const (
	maxHeaderBytes = 16 << 10
	headerSlack    = 4 << 10          // which net/http adds
	stallTimeout   = 30 * time.Second // how long a client may send nothing in mid-request
	drainTimeout   = 2 * time.Second  // how long requests in progress may delay a stop
)

// serveUntilDone returns serve's error, or nil when ctx ends. The caller must then stop the server.
func serveUntilDone(ctx context.Context, l net.Listener, serve func(net.Listener) error) error {
	failed := make(chan error, 1)
	go func() { failed <- serve(l) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", l.Addr(), err)
	case <-ctx.Done():
		return nil
	}
}

type connWatcher = func(net.Conn, http.ConnState)

// serveHTTP adds a loop that serves the listener. A whole reply has no time limit,
// because it may be a large image going to a slow machine.
func (s *Server) serveHTTP(l net.Listener, handler http.Handler, secure *tls.Config, watch connWatcher) {
	if secure != nil {
		l = tls.NewListener(l, secure)
	}
	s.loops = append(s.loops, func(ctx context.Context) error {
		server := &http.Server{
			Handler: dropStalled(handler), MaxHeaderBytes: maxHeaderBytes - headerSlack,
			ConnState: func(c net.Conn, state http.ConnState) {
				descriptors.Watch(c, state)
				if watch != nil {
					watch(c, state)
				}
			},
			ReadHeaderTimeout: stallTimeout, IdleTimeout: 2 * time.Minute,
			BaseContext: func(net.Listener) context.Context { return ctx }, // ends long polls and streams
			// Anyone can cause a failed handshake, so it is no warning.
			ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
		}
		if err := serveUntilDone(ctx, l, server.Serve); err != nil {
			return err
		}
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			_ = server.Close() // the listener is closed already
		}
		return nil
	})
}

// dropStalled times out a body that stops arriving, but not one that is merely long.
func dropStalled(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body != http.NoBody {
			body := &timedBody{r.Body, http.NewResponseController(w)}
			_ = body.control.SetReadDeadline(time.Now().Add(stallTimeout)) // in case it is never read
			r = r.WithContext(r.Context())                                 // a copy: net/http looks at its own body later
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b *timedBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel a long poll
	}
	return n, err
}

// userTLS serves the operator's own certificate, and follows its renewals.
// It keeps the last good pair while a renewal is half written.
func userTLS(certFile, keyFile string) (*tls.Config, error) {
	var mu sync.Mutex
	var current *tls.Certificate
	var modified time.Time
	get := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		info, err := os.Stat(certFile)
		if err == nil && !info.ModTime().Equal(modified) {
			var pair tls.Certificate
			if pair, err = tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				current, modified = &pair, info.ModTime()
			}
		}
		if current == nil {
			return nil, fmt.Errorf("read the certificate %s and its key %s: %w", certFile, keyFile, err)
		}
		return current, nil
	}
	_, err := get(nil)
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: get}, err
}

func readAuthority(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s contains no PEM certificate; name the authority's", file)
	}
	return pool, err
}
