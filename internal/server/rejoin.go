package server

import (
	"context"
	"crypto/tls"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

// witnessWithin is how long a starting replica waits for another to answer.
const witnessWithin = 2 * time.Second

// doubt says why a starting replica cannot rule out that etcd was restored from a snapshot, or returns "".
// Only a replica that had seen more can tell, and one that is running does so by itself.
func (s *Server) doubt(r store.Rejoining) string {
	switch {
	case r.NoCopy && r.Listed:
		return "has lost its copy of the records"
	case r.Behind && len(r.Peers) > 0 && !s.anyAnswers(r.Peers):
		return "had not seen the latest records, and reaches no replica that has"
	}
	return ""
}

// anyAnswers reports whether any of the replicas is serving, and has our keys.
func (s *Server) anyAnswers(replicas []store.Replica) bool {
	ctx, cancel := context.WithTimeout(context.Background(), witnessWithin)
	defer cancel()
	dialer := &tls.Dialer{Config: &tls.Config{RootCAs: s.authority.Roots(), MinVersion: tls.VersionTLS12}}
	answers := make(chan bool, len(replicas))
	for _, replica := range replicas {
		go func() {
			conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(replica.TLSURL, "https://"))
			if err == nil {
				_ = conn.Close() // the handshake was all that was wanted
			}
			answers <- err == nil
		}()
	}
	for range replicas {
		if <-answers {
			return true
		}
	}
	return false
}
