package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func TestLargeDirectoryIsServedBeforeEveryGroupIsTried(t *testing.T) {
	files := st.Cluster(300)
	files["groups/zz.yaml"] = "selector: {mac: '" + st.MAC(301) + "'}\nprofile: node\n" // last in order, and with no hostname
	s := st.Start(t, files)
	if got := s.Get("/ignition?mac=" + st.MAC(301)); got.Status != http.StatusServiceUnavailable {
		t.Errorf("its machine gets %v", got)
	}
	st.Eventually(t, "the trials to end", func() bool { return strings.Contains(s.Log(), "every group's configs have been tried") })
	st.Contains(t, s.API(http.MethodGet, "/status", "").Body, `add \"hostname\"`, "groups/zz.yaml")

	// That fault blocks no valid write, and lets no invalid one through.
	for _, c := range []struct {
		path, body string
		status     int
	}{
		{"/bootstraps/other", `{"members": 1, "command": "true"}`, http.StatusCreated},
		{"/groups/valid", fmt.Sprintf(`{"selector": {"mac": %q}, "profile": "node", "metadata": {"hostname": "h"}}`, st.MAC(302)), http.StatusCreated},
		{"/groups/invalid", fmt.Sprintf(`{"selector": {"mac": %q}, "profile": "node"}`, st.MAC(303)), http.StatusUnprocessableEntity},
	} {
		if got := s.API(http.MethodPut, c.path, c.body); got.Status != c.status {
			t.Errorf("%s: %d %s", c.path, got.Status, got.Body)
		}
	}

	// A fault that every group shares is in the sample, so the last good set stays.
	st.Write(t, s.Config.DataPath, st.Files{"ignition/node.yaml": "variant: fcos\nversion: 1.5.0\nnonsense: {{.hostname}}\n"})
	st.Eventually(t, "the edit to be refused", func() bool { return strings.Contains(s.Log(), "nonsense") })
	if got := s.Get("/ignition?mac=" + st.MAC(99)); got.Status != http.StatusOK {
		t.Errorf("after a bad edit: %v", got)
	}
}

func TestEditIsServedPastEveryCache(t *testing.T) {
	s := st.Start(t, nil)
	for _, word := range []string{"first", "second", "first"} {
		if got := s.API(http.MethodPost, "/apply", fmt.Sprintf(`{
			"templates": [{"kind": "ignition", "id": "t", "content": "{variant: fcos, version: 1.5.0, passwd: {users: [{name: %s-{{.name}} }]}}"}],
			"profiles": [{"id": "p", "ignition_id": "t", "boot": {"kernel": "http://images.invalid/%[1]s"}}],
			"groups": [{"id": "g", "profile": "p", "metadata": {"name": "%[1]s"}}]}`, word)); got.Status != http.StatusOK {
			t.Fatal(got.Body)
		}
		for range 2 {
			st.Contains(t, s.Get("/ipxe?mac="+st.MAC(1)).Body, "/"+word)
			st.Contains(t, s.Get("/ignition?mac="+st.MAC(1)).Body, word+"-"+word)
		}
	}
}

func TestRepeatedRequestAfterAReprovisionIsRecorded(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	for range 3 {
		s.Get("/ipxe?mac=" + st.MAC(1))
		st.Eventually(t, "it to be booting", func() bool {
			return strings.Contains(s.API(http.MethodGet, "/machines/node1", "").Body, `"booting"`)
		})
		_, err := s.Client().Reprovision(t.Context(), "node1", wire.Reprovision{})
		st.Must(t, err)
	}
}
