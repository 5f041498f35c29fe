//go:build e2e

package catalog_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/server"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// It needs a host that has nothing at the default path, which a server may otherwise do without.
func TestAVanishedDefaultDirectoryStopsTheStart(t *testing.T) {
	t.Parallel()
	s := startHolding(t, besideACatchAll(1))
	s.Stop()
	s.Config.DataPath = server.DefaultDataPath
	err := s.TryStart()
	if err == nil {
		t.Fatalf("it started; is there something at %s?", server.DefaultDataPath)
	}
	st.Contains(t, err.Error(), server.DefaultDataPath, "had groups")
}
