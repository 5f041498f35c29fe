package matchbox_test

import (
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// The calls are those of terraform-provider-matchbox, in its order.
func TestProvidersCallsNeverServeAnotherGroup(t *testing.T) {
	s, selector := newSite(t, nil), map[string]string{"mac": mac, "os": "installed"}
	s.create("install", map[string]string{"mac": mac})

	// With a profile's name written as a literal, the group comes first.
	st.Must(t, s.putGroup("node", "node", selector))
	s.holds(installed, "profile", `"node"`)
	poller := s.Poll(installed)
	st.Must(t, s.putProfile("node"))
	s.holds(installed, "node.ign")
	st.Must(t, s.putIgnition("node.ign", config("node")))
	s.serves(installed, "node")

	held := func(err error) {
		t.Helper()
		st.Must(t, err)
		s.holds(installed)
		s.serves("/ignition?mac="+mac, "install")
	}
	for range 10 {
		held(s.deleteProfile("node")) // a change to the profile
		held(s.deleteIgnition("node.ign"))
		held(s.putProfile("node"))
		st.Must(t, s.putIgnition("node.ign", config("changed")))
		s.serves(installed, "changed")

		held(s.deleteGroup("node")) // a change to both
		held(s.deleteProfile("node"))
		held(s.deleteIgnition("node.ign"))
		held(s.putProfile("node"))
		held(s.putIgnition("node.ign", config("node")))
		st.Must(t, s.putGroup("node", "node", selector))
		s.serves(installed, "node")
	}
	held(s.deleteGroup("node")) // destroy
	held(s.deleteProfile("node"))
	held(s.deleteIgnition("node.ign"))

	served, refused := poller.Stop()
	delete(served, config("node"))
	delete(served, config("changed"))
	if len(served) > 0 || len(refused) != 1 || refused[http.StatusServiceUnavailable] == 0 {
		t.Errorf("the poller was also served %v, and refused with %v", served, refused)
	}
}

func TestHoldSurvivesARestartAndEndsOnRequest(t *testing.T) {
	s := withInstaller(t)
	st.Must(t, s.deleteGroup("node"))
	s.Stop()
	s.start()
	s.holds(installed, "pilotlight unhold")
	s.holds("/ipxe?os=installed&mac=" + mac)
	st.Contains(t, s.API(http.MethodGet, "/status", "").Body, "was deleted through Matchbox's API")
	if s.Client().Unhold(t.Context(), "install") == nil {
		t.Error("a hold that there is not was ended")
	}
	st.Must(t, s.Client().Unhold(t.Context(), "node"))
	s.serves(installed, "install")
	s.Stop()
	s.start()
	s.serves(installed, "install")
}

func TestHoldEndsInTime(t *testing.T) {
	s := withInstaller(t)
	s.Stop()
	s.Config.RPCHold = time.Millisecond
	s.start()
	st.Must(t, s.deleteGroup("node"))
	st.Eventually(t, "the hold to end", func() bool { return s.Get(installed).Body == config("install") })
}

func TestRenamedGroupTakesOverInEitherOrder(t *testing.T) {
	s, selector := withInstaller(t), map[string]string{"mac": mac, "os": "installed"}
	st.Must(t, s.deleteGroup("node"))
	s.create("second", selector)
	s.serves(installed, "second")
	s.create("third", selector)
	s.holds(installed, "second", "third")
	st.Must(t, s.deleteGroup("second"))
	s.serves(installed, "third")
}

func TestDanglingReferenceStopsNoOtherWriterAndNoStart(t *testing.T) {
	s := withInstaller(t)
	st.Must(t, s.deleteProfile("node"))
	st.Write(t, s.Config.DataPath, st.Files{"groups/file.json": `{"selector":{"rack":"1"},"profile":"install"}`})
	st.Eventually(t, "the new file", func() bool { return s.Get("/ignition?rack=1").Status == http.StatusOK })
	if reply := s.API(http.MethodPut, "/groups/native", `{"selector":{"rack":"2"},"profile":"install"}`); reply.Status/100 != 2 {
		t.Errorf("a valid write got %d: %s", reply.Status, reply.Body)
	}
	if reply := s.API(http.MethodPut, "/groups/invalid", `{"selector":{"rack":"3"},"profile":"absent"}`); reply.Status != http.StatusUnprocessableEntity {
		t.Errorf("the native API took a dangling reference with %d", reply.Status)
	}
	s.Stop()
	s.start()
	s.holds(installed, `"node"`)
	s.serves("/ignition?rack=2", "install")
}

func TestLegacyWriteStripsNoBundleAndNoBootstrap(t *testing.T) {
	s := withInstaller(t)
	for _, put := range [][2]string{
		{"/bundles/pki", `{"files":[{"path":"/etc/ca.key","content":"k"}]}`}, {"/bootstraps/cluster", `{"members":1,"command":"true"}`},
		{"/groups/node", `{"selector":{"mac":"` + mac + `","os":"installed"},"profile":"node","bundles":["pki"],"bootstrap":"cluster"}`},
	} {
		if reply := s.API(http.MethodPut, put[0], put[1]); reply.Status/100 != 2 {
			t.Fatal(reply.Body)
		}
	}
	st.Must(t, s.putGroup("node", "node", map[string]string{"mac": mac, "os": "disk"}))
	s.refused(s.deleteGroup("node"), codes.FailedPrecondition, "bundles and bootstrap", "pilotlight delete group")
	st.Contains(t, s.API(http.MethodGet, "/groups/node", "").Body, `"disk"`, `"pki"`, `"cluster"`)
}
