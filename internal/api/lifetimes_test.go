//go:build limits

package api

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

func TestLimitsOfLinksAndSessions(t *testing.T) {
	for by, valid := range map[time.Duration]bool{-time.Second: true, time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			links := NewLinks()
			_, code, _ := strings.Cut(links.For("token").URL, "=")
			time.Sleep(10*time.Minute + by) // of the bubble's clock
			if (links.use(code) != "") != valid {
				t.Errorf("at its limit and %s, a link is valid: %t", by, !valid)
			}
			records, err := store.Open(filepath.Join(t.TempDir(), "db"), slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			defer records.Close()
			s := &server{Config: Config{Store: records}}
			session, err := s.signIn(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(7*24*time.Hour + by)
			if _, known := s.sessionOf([]store.Token{{}}, session.Body.Secret); known != valid {
				t.Errorf("at its limit and %s, a session is valid: %t", by, known)
			}
		})
	}
}
