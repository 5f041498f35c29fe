package catalog_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestAnEmptiedDirectoryIsNotLoaded(t *testing.T) {
	for name, gone := range map[string][]string{"all of it": {"groups", "profiles"}, "its groups": {groupFile(1), catchAll}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startHolding(t, besideACatchAll(1))
			remove(t, s, gone...)
			st.Eventually(t, "the refusal", func() bool {
				if reply := s.Get(script(1)); reply.Status != http.StatusOK {
					t.Fatalf("the machine got %d", reply.Status)
				}
				return strings.Contains(statusOf(s), "groups/NONE")
			})

			s.Stop()
			err := s.TryStart()
			if err == nil {
				t.Fatal("it started with no groups")
			}
			st.Contains(t, err.Error(), s.Config.DataPath, "mount", "groups/NONE")

			st.Write(t, s.Config.DataPath, st.Files{"groups/NONE": ""})
			s.Start()
			if reply := s.Get(script(1)); reply.Status != http.StatusNotFound {
				t.Errorf("with no groups the machine got %d", reply.Status)
			}
		})
	}
}

func TestADirectoryThatIsGoneStopsTheStart(t *testing.T) {
	t.Parallel()
	s := startHolding(t, besideACatchAll(1))
	s.Stop()
	st.Must(t, os.RemoveAll(s.Config.DataPath))
	st.Must(t, os.Mkdir(s.Config.DataPath, 0o755)) // as a mount point is left
	if s.TryStart() == nil {
		t.Fatal("it started with no groups")
	}
	s.Config.DataPath = ""
	s.Start()
}
