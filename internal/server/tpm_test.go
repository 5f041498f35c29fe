package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// These tests have a simulated TPM. swtpm_test.go has the real one, and the node's own script.

const groupFile = "groups/node1.yaml"

func tpmGroup(settings string) st.Files {
	return st.Files{groupFile: st.Group(1, "bootstrap: cluster\nrelease: tpm\ntpm: {"+settings+"}")}
}

func withTPM(s *st.Server, tpm *sim.TPM) *st.Node {
	n := s.Node(st.MAC(1), "127.0.0.1")
	n.TPM = tpm
	return n
}

func statusOf(t *testing.T, s *st.Server, machine string) lifecycle.MachineStatus {
	t.Helper()
	m, err := s.Client().Machine(t.Context(), machine)
	st.Must(t, err)
	return m
}

func expectRefused(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("it was accepted, and should be refused with %q", words)
	}
	st.Contains(t, err.Error(), words...)
}

// expectNothingFor asks, as the node, by every route that has a bundle under another policy.
func expectNothingFor(t *testing.T, s *st.Server, n *st.Node) {
	t.Helper()
	paths := []string{"/node/v1/blobs/" + st.Digest(st.Secret), "/node/v1/blobs/" + statusOf(t, s, "node1").Revision}
	for _, name := range []string{"2", "3", "files/config", "files/manifest", "files/staged.tar"} {
		paths = append(paths, "/sealed/"+name+"?mac="+n.MAC)
	}
	for _, path := range paths {
		reply, err := n.Call(t.Context(), http.MethodGet, path, "")
		st.Must(t, err)
		for _, leak := range []string{st.Secret, st.Digest(st.Secret), "/etc/pki/ca.key", "ticket\t"} {
			if strings.Contains(reply.Body, leak) {
				t.Errorf("%s gives %q", path, leak)
			}
		}
	}
}

func expectSecretFor(t *testing.T, n *st.Node) {
	t.Helper()
	if reply, err := n.Call(t.Context(), http.MethodGet, "/node/v1/blobs/"+st.Digest(st.Secret), ""); err != nil || reply.Body != st.Secret {
		t.Fatalf("it gets %+v, %v", reply, err)
	}
}

func TestATPMIsLearntAndKept(t *testing.T) {
	t.Parallel()
	s, ctx := st.Start(t, st.Cluster(1).With(tpmGroup(""))), t.Context()
	own, other := sim.NewTPM(), sim.NewTPM()
	node, twin, bare := withTPM(s, own), withTPM(s, other), withTPM(s, nil)
	st.Must(t, twin.Ignite(ctx))
	expectRefused(t, bare.Boot(ctx), "release: tpm")
	expectNothingFor(t, s, bare)

	st.Must(t, node.Boot(ctx))
	expectSecretFor(t, node)
	st.Must(t, node.StepUntil(ctx, "ready"))
	if m := statusOf(t, s, "node1"); m.Problem != "" || fmt.Sprint(*m.TPM) != fmt.Sprint(lifecycle.TPMStatus{Pin: own.Hash(), PinnedBy: "proof", Proved: own.Hash()}) {
		t.Fatalf("it is %+v, with %+v", m, m.TPM)
	}
	expectRefused(t, twin.Enrol(ctx), own.Hash(), other.Hash(), "pilotlight reprovision")
	_, err := s.Client().Approve(ctx, "node1", wire.Approve{TPM: other.Hash()})
	expectRefused(t, err, "has enrolled")

	_, err = s.Client().Reprovision(ctx, "node1", wire.Reprovision{})
	st.Must(t, err)
	s.Edit(nil)
	expectRefused(t, twin.Enrol(ctx), "system of another attempt")
	expectRefused(t, twin.Boot(ctx), own.Hash(), other.Hash(), "pilotlight approve "+st.MAC(1)+" --tpm "+other.Hash())
	expectNothingFor(t, s, twin)
	m := statusOf(t, s, "node1")
	st.Contains(t, m.Problem, own.Hash(), other.Hash())
	if !m.Unapproved || !m.Approvable {
		t.Errorf("it does not wait for approval: %+v", m)
	}

	// A pin is replaced only by name, and never by an address.
	for words, whom := range map[string]wire.Approve{"name the TPM": {}, "approve a TPM instead": {Address: "127.0.0.1"}, "64 hex digits": {TPM: "abc"}} {
		_, err = s.Client().Approve(ctx, "node1", whom)
		expectRefused(t, err, words)
	}
	_, err = s.Client().Approve(ctx, "node1", wire.Approve{TPM: strings.ToUpper(other.Hash()), Seen: &m.Basis})
	st.Must(t, err)
	_, err = s.Client().Approve(ctx, "node1", wire.Approve{TPM: own.Hash(), Seen: &m.Basis})
	expectRefused(t, err, "changed since you looked")
	expectRefused(t, withTPM(s, own).Boot(ctx), own.Hash(), other.Hash())
	st.Must(t, twin.Enrol(ctx))
	expectSecretFor(t, twin)
}

func TestAGroupsPinDecides(t *testing.T) {
	t.Parallel()
	own, other, ctx := sim.NewTPM(), sim.NewTPM(), t.Context()
	s := st.Start(t, st.Cluster(1).With(tpmGroup("")))
	first := withTPM(s, other)
	st.Must(t, first.Boot(ctx))

	// The operator finds that the wrong host was learnt, and pins the right one.
	s.Edit(tpmGroup("ek: '" + own.Hash() + "'"))
	expectNothingFor(t, s, first)
	expectRefused(t, first.Enrol(ctx), own.Hash(), other.Hash())
	_, err := s.Client().Reprovision(ctx, "node1", wire.Reprovision{})
	st.Must(t, err)
	node := withTPM(s, own)
	st.Must(t, node.Boot(ctx))

	s.Edit(tpmGroup(""))
	expectSecretFor(t, node)
	if tpm := statusOf(t, s, "node1").TPM; tpm.Pin != own.Hash() {
		t.Errorf("without its ek it has %+v", tpm)
	}
}

func TestAnEnrolledNodeProvesItsTPMWhenAsked(t *testing.T) {
	t.Parallel()
	s, ctx := st.Start(t, st.Kept(1, "")), t.Context()
	node := s.BringUp(1)[0]
	asked := func() bool {
		for {
			a, err := node.Report(ctx, "probed\tyes") // which is answered at once
			if st.Must(t, err); a.Stage != "" {
				return sim.Field(a.Body, "prove") != ""
			}
		}
	}
	s.Edit(tpmGroup(""))
	if !asked() {
		t.Fatal("it is not asked")
	}
	st.Contains(t, statusOf(t, s, "node1").Waiting, "proved its TPM")
	node.TPM = sim.NewTPM()
	st.Must(t, node.Enrol(ctx))
	if asked() {
		t.Fatal("it is asked again")
	}

	// A new mainboard's TPM is accepted from the system on the disks, and from no other.
	old := node.TPM
	s.Edit(st.Files{groupFile: strings.Replace(tpmGroup("ek: '" + old.Hash() + "'")[groupFile], st.MAC(1), st.MAC(2), 1)})
	_, err := s.Client().Replace(ctx, st.MAC(1), st.MAC(2), nil)
	st.Must(t, err)
	stranger := s.Node(st.MAC(2), "127.0.0.1")
	stranger.TPM, stranger.Files, node.TPM = sim.NewTPM(), node.Files, sim.NewTPM()
	expectRefused(t, stranger.Enrol(ctx), "is not the system that has enrolled")
	if !asked() {
		t.Fatal("it is not asked on its new board")
	}
	st.Must(t, node.Enrol(ctx))
	if m := statusOf(t, s, "node1"); m.Stage != lifecycle.Ready || m.Attempt != 1 || m.TPM.Pin != node.TPM.Hash() || m.TPM.PinnedBy != "operator" {
		t.Errorf("it is %+v, with %+v", m, m.TPM)
	}
}

func TestAProofThatIsNoLongerWantedIsNoProblem(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, ""))
	node := s.BringUp(1)[0]
	node.TPM = sim.NewTPM()
	expectRefused(t, node.Enrol(t.Context()), "has changed")
	s.Edit(nil) // which stores what the server has seen
	if m := statusOf(t, s, "node1"); m.Problem != "" || m.TPM != nil {
		t.Errorf("it is %+v", m)
	}
}

func TestTheFirstVersionsAgentCannotProve(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Kept(1, ""))
	node := s.Node(st.MAC(1), "127.0.0.1")
	node.FirstVersion = true
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	s.Edit(tpmGroup(""))
	st.Contains(t, statusOf(t, s, "node1").Problem, "too old", "pilotlight reprovision")
}

func TestReplaceAcceptsADisklessBoard(t *testing.T) {
	t.Parallel()
	old, ctx := sim.NewTPM(), t.Context()
	group := tpmGroup("diskless: true, ek: '" + old.Hash() + "'")
	s := st.Start(t, st.Cluster(1).With(group))
	st.Must(t, withTPM(s, old).Boot(ctx))
	s.Edit(st.Files{groupFile: strings.Replace(group[groupFile], st.MAC(1), st.MAC(2), 1)})
	board := s.Node(st.MAC(2), "127.0.0.1")
	board.TPM = sim.NewTPM()
	expectRefused(t, board.Boot(ctx), old.Hash(), board.TPM.Hash())
	_, err := s.Client().Replace(ctx, st.MAC(1), st.MAC(2), nil)
	st.Must(t, err)
	st.Must(t, board.Enrol(ctx))
	expectSecretFor(t, board)
}

func TestEachLackOfATPMHasItsRemedy(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1).With(tpmGroup("")))
	node := withTPM(s, nil)
	for lack, remedy := range map[string]string{
		"no-tpm": "turn on TPM 2.0", "old-tpm": "TPM 1.2", "no-tools": "tpm2-tools", "password": "clear the TPM",
		"hierarchy-off": "turn that on", "failed": `"it is ?[1m hot"`, "other-tpm": "cannot use its TPM",
	} {
		reply, err := node.Call(t.Context(), http.MethodPost, "/node/v1/challenge", "lacks\t"+lack+"\ndetail\tit is \x1b[1m hot\n")
		st.Must(t, err)
		st.Contains(t, reply.Body, remedy)
		if m := statusOf(t, s, "node1"); !strings.Contains(m.Problem, remedy) || m.Approvable || reply.Status != http.StatusConflict {
			t.Errorf("after %s, with status %d, it is %+v", lack, reply.Status, m)
		}
	}
	expectNothingFor(t, s, node)
	node.TPM = sim.NewTPM()
	st.Must(t, node.Boot(t.Context()))
	if m := statusOf(t, s, "node1"); m.Problem != "" {
		t.Errorf("once it has enrolled: %s", m.Problem)
	}
}

func TestACrowdOfTPMsLeavesFewEvents(t *testing.T) {
	t.Parallel()
	s := st.Start(t, st.Cluster(1).With(tpmGroup("ek: '"+sim.NewTPM().Hash()+"'")))
	node := withTPM(s, nil)
	st.Must(t, node.Ignite(t.Context()))
	for range 40 {
		node.TPM = sim.NewTPM()
		expectRefused(t, node.Enrol(t.Context()), "gets no secret")
	}
	events := strings.Count(s.API(http.MethodGet, "/events?machine=node1", "").Body, "gets no secret")
	if refused := len(statusOf(t, s, "node1").TPM.Refused); refused != 8 || events < 1 || events > 20 {
		t.Errorf("it keeps %d, and its events tell of %d", refused, events)
	}
}
