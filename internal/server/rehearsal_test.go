package server_test

import (
	"net/http"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestARehearsalAnswersNoOtherProgramOnItsHost(t *testing.T) {
	for _, policy := range []string{"always", "once", "approved"} {
		s := st.New(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "release: "+policy)}))
		loaders := t.TempDir()
		st.Write(t, loaders, st.Files{"undionly.kpxe": "a stand-in"})
		s.Config.Rehearsal, s.Config.LoaderPaths = true, []string{loaders}
		s.Start()
		s.API("POST", "/machines/node1/approve", `{"address": "127.0.0.1"}`) // as the rehearsal does
		node := s.Node(st.MAC(1), "127.0.0.1")
		if err := node.Ignite(t.Context()); err == nil || !strings.Contains(err.Error(), "rehearsal") {
			t.Errorf("under release: %s it got %d files, and the error %v", policy, len(node.Files), err)
		}
		wantReply(t, s.Do("GET", s.TLSURL+"/sealed/3?mac="+st.MAC(1), ""), http.StatusForbidden, "rehearsal")
	}
}
