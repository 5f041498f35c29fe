package server

import (
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"net/netip"
)

// RehearsalHeader must carry Server.RehearsalSecret in each request that a rehearsal's machines send.
const RehearsalHeader = "Pilotlight-Rehearsal"

// keepToRehearsal shuts out all but this process. Every user of the host can reach loopback,
// and a rehearsal serves the real bundles. Call it before the listeners are served.
func (s *Server) keepToRehearsal(plain, sealed http.Handler) (_, _ http.Handler) {
	s.RehearsalSecret = rand.Text()
	// TFTP can carry no secret, so it serves only the stand-in loader.
	s.grubFiles = func(string, netip.Addr, netip.Addr) (io.ReadSeekCloser, bool) { return nil, false }
	guard := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get(RehearsalHeader)), []byte(s.RehearsalSecret)) != 1 {
				http.Error(w, "this is a rehearsal, which answers only its own simulated machines", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	return guard(plain), guard(sealed)
}
