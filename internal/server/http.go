package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 16 << 10
	// stalledAfter is how long a client may send nothing in mid-request.
	stalledAfter = 30 * time.Second
	// drainWithin is how long requests in progress may hold up a stop.
	drainWithin = 2 * time.Second
)

// serveHTTP returns a function that serves until its context ends. There is no
// limit on a whole reply, which may be a large image going to a slow machine.
func (s *Server) serveHTTP(l net.Listener, handler http.Handler, secure *tls.Config) func(context.Context) error {
	return func(ctx context.Context) error {
		server := &http.Server{
			Handler: dropStalled(handler), MaxHeaderBytes: maxHeaderBytes,
			ReadHeaderTimeout: stalledAfter, IdleTimeout: 2 * time.Minute,
			BaseContext: func(net.Listener) context.Context { return ctx }, // ends held answers and streams
			// Failed handshakes are anyone's to cause.
			ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
		}
		if secure != nil {
			l = tls.NewListener(l, secure)
		}
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(l) }()
		select {
		case err := <-failed:
			return fmt.Errorf("serve %s: %w", l.Addr(), err)
		case <-ctx.Done():
		}
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainWithin)
		defer cancel()
		if server.Shutdown(drain) != nil {
			_ = server.Close() // the listener is closed already
		}
		return nil
	}
}

// dropStalled times out a body that stops arriving, but not one that is long.
func dropStalled(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body != http.NoBody {
			body := &timedBody{r.Body, http.NewResponseController(w)}
			_ = body.control.SetReadDeadline(time.Now().Add(stalledAfter)) // in case it is never read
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
	_ = b.control.SetReadDeadline(time.Now().Add(stalledAfter))
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel an answer that is being held
	}
	return n, err
}

// userCertificate serves the operator's own certificate, and follows its renewals.
type userCertificate struct {
	certFile, keyFile string

	mu       sync.Mutex
	pair     *tls.Certificate
	modified time.Time
}

func userTLS(certFile, keyFile string) (*tls.Config, error) {
	c := &userCertificate{certFile: certFile, keyFile: keyFile}
	if _, err := c.get(nil); err != nil {
		return nil, fmt.Errorf("read the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, nil
}

// get keeps the last good pair while a renewal is half written.
func (c *userCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.certFile)
	if err == nil && !info.ModTime().Equal(c.modified) {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(c.certFile, c.keyFile); err == nil {
			c.pair, c.modified = &pair, info.ModTime()
		}
	}
	if c.pair == nil {
		return nil, err
	}
	return c.pair, nil
}
