//go:build e2e

package dashboard_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/sim"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestATPMIsShownAndApproved(t *testing.T) {
	own, other := sim.NewTPM(), sim.NewTPM()
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "bootstrap: cluster\nrelease: tpm\ntpm: {diskless: true}")}))
	b := signedIn(t, s)
	b.visit("#/machines/node1")
	b.await("main", "The first TPM that it proves will be pinned")
	first, second := node(s, 1), node(s, 1)
	first.TPM, second.TPM = own, other
	st.Must(t, first.Boot(t.Context()))
	b.await("main", own.Hash(), "pinned by its first proof, and has been proved", "tpm.ek")
	b.lacks("main", "Approve…")

	if second.Boot(t.Context()) == nil {
		t.Fatal("another TPM was accepted")
	}
	b.prompt("#/machines/node1", "Approve", other.Hash())
	b.await("dialog", own.Hash(), other.Hash(), "is another host’s")
	b.look("approving-a-tpm")
	b.confirm("Approve")
	st.Must(t, second.Enrol(t.Context()))
	b.await("main", "pinned by an operator, and has been proved")
	b.look("a-machine-with-a-tpm")
}
