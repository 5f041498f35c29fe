package lifecycle_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (s *site) rollOut(o lifecycle.RolloutOptions) {
	s.t.Helper()
	o.Scope = keptScope()
	_, err := s.StartRollout(o, s.PlanRollout(o).Basis, "")
	s.must(err)
}

func TestForgettingKeepsTheSuccessAndTheKeyRevoked(t *testing.T) {
	s := newSite(t, groups.ReleaseAlways)
	grant := s.open()
	s.refuses("holds the grant", func() error { return s.Forget(macOf(1), nil) })
	s.refuses("has no record", func() error { return s.Forget(macOf(stranger), nil) })
	s.report(1, lifecycle.Probe, succeeded(grant))
	s.must(s.Forget(macOf(1), nil))
	if _, err := s.Report(macOf(1), keyOf(1), lifecycle.Report{}); err == nil || s.enrol(1, "", keyOf(1)) == nil {
		t.Error("its key still works")
	}
	s.report(0, lifecycle.Probe) // and not Run
}

func TestAForgottenMachineHoldsNoRolloutOnceMembersIsLowered(t *testing.T) {
	s := keptSite(t)
	s.edit(func(d draft) { d.Bundles["node0"] = keyBundle(t, "node0", "another") })
	s.wait(2 * lifecycle.SilentAfter)
	s.rollOut(lifecycle.RolloutOptions{})
	s.report(0, lifecycle.Wait, current)
	says(t, "the problem", s.Rollout(keptScope()).Problem, "node1 ("+string(macOf(1))+") is silent")
	s.must(s.Forget(macOf(1), nil))
	s.report(0, lifecycle.Wait, current)
	says(t, "the problem", s.Rollout(keptScope()).Problem, "is missing")
	s.edit(func(d draft) {
		delete(d.Groups, "node1")
		d.Bootstraps["control"].Members = 1
	})
	s.AdvanceRollouts()
	s.report(0, lifecycle.TakeTurn, current)
}

func TestARolloutFollowsARecordToItsNewMainboard(t *testing.T) {
	s := keptSite(t)
	s.edit(func(d draft) { d.Bundles["node0"] = keyBundle(t, "node0", "another") })
	s.rollOut(lifecycle.RolloutOptions{})
	s.refuses("one machine already", func() error { return s.Replace(macOf(0), macOf(0), nil) })
	s.refuses("has no system on record", func() error { return s.Replace(macOf(stranger), macOf(0), nil) })
	s.must(s.Replace(macOf(0), macOf(stranger), nil))
	s.edit(func(d draft) { d.Groups["node0"].Selector = labelsOf(stranger) })
	s.AdvanceRollouts()
	s.report(1, lifecycle.Wait, current)
	r := lifecycle.Report{Turn: s.records.Machine(macOf(stranger)).Node.Turn}
	current(&r)
	if answer, err := s.Report(macOf(0), keyOf(0), r); err != nil || answer.Action != lifecycle.TakeTurn {
		t.Errorf("with the credential that is on its disk, it is told %q: %v", answer.Action, err)
	}
}

func TestCancellingTwoReprovisionsLeavesNoneInForce(t *testing.T) {
	s := keptSite(t)
	s.must(s.Reprovision(macOf(0), "first", nil))
	s.must(s.Reprovision(macOf(0), "second", nil))
	s.must(s.CancelReprovision(macOf(0), nil))
	s.report(0, lifecycle.Wait, current)
	s.must(s.Reprovision(macOf(0), "second", nil)) // a key works once, even if it was cancelled
	if m := s.status(0); m.Attempt != 1 || m.Stage != lifecycle.Ready || s.claim(0, 0).Ticket != "" {
		t.Errorf("it is %+v", m)
	}
	s.refuses("nothing to cancel", func() error { return s.CancelReprovision(macOf(0), nil) })
}

func TestACancelDoesNotBringAMachineIntoAClusterThatWasReset(t *testing.T) {
	s := keptSite(t)
	s.must(s.Reset("control", true, nil))
	s.must(s.CancelReprovision(macOf(0), nil))
	s.report(0, lifecycle.Wait, current)
	if b := s.Bootstrap("control"); b.Ready != 0 || b.Success.MAC != "" {
		t.Errorf("the bootstrap %s", b.Summary)
	}
}
