package server

import (
	"crypto/subtle"
	"net/http"
)

// RehearsalHeader must carry Server.RehearsalSecret in each request that a rehearsal's machines send.
const RehearsalHeader = "Pilotlight-Rehearsal"

// requireRehearsalSecret refuses requests from other processes: every user of the host can reach loopback,
// and a rehearsal serves the real bundles.
func (s *Server) requireRehearsalSecret(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(RehearsalHeader)), []byte(s.RehearsalSecret)) != 1 {
			http.Error(w, "this is a rehearsal, which answers only its own simulated machines", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
