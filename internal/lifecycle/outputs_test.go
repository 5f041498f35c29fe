package lifecycle_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// newJoiningSite gives the bootstrap "control" a join, and the output "token".
func newJoiningSite(t *testing.T) *site {
	s := newSite(t, groups.ReleaseOnce)
	s.edit(func(d draft) {
		b := d.Bootstraps["control"]
		b.Join, b.Outputs = "join", map[string]lifecycle.Recipe{"token": {Command: "token", MaxAge: "1h"}}
	})
	return s
}

func modern(r *lifecycle.Report) { r.Can = lifecycle.Actions() }

func passed(grant string) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) { r.Passed, r.Measured, r.Measurements = grant, false, nil }
}

func (s *site) deliver(i int, answer lifecycle.Answer, value string) error {
	return s.Deliver(lifecycle.Delivery{
		MAC: macOf(i), Key: keyOf(i), Name: "token", Ticket: answer.Wanted[0].Ticket, Value: assets.NewBlob([]byte(value)),
	})
}

// initialise has node1 run the bootstrap, make its output and become ready. It returns the grant.
func (s *site) initialise() string {
	s.t.Helper()
	grant := s.open()
	s.must(s.deliver(1, s.report(1, lifecycle.Collect, modern, succeeded(grant)), "first"))
	s.report(1, lifecycle.Wait, modern, probed)
	return grant
}

func (s *site) finishJoining() {
	s.t.Helper()
	s.initialise()
	s.report(0, lifecycle.Wait, modern, succeeded(s.report(0, lifecycle.Join, modern).Grant), probed)
}

func (s *site) expectOutput(id, want string) {
	s.t.Helper()
	if value, waiting := s.ReadOutput(id, "token"); string(value) != want {
		s.t.Fatalf("the output is %q (%s), want %q", value, waiting, want)
	}
}

// backUp returns a function that restores the records as they are now.
func (s *site) backUp() (restore func()) {
	data, err := json.Marshal(s.records)
	s.must(err)
	return func() {
		s.records.Machines, s.records.Bootstraps, s.records.Values = nil, nil, nil
		s.must(json.Unmarshal(data, s.records))
		s.Restored()
	}
}

func TestAnOutputThatFailsIsTriedAgainAndTheBootstrapIsNot(t *testing.T) {
	s := newJoiningSite(t)
	grant := s.open()
	s.report(1, lifecycle.Collect, modern, succeeded(grant), missing, func(r *lifecycle.Report) { r.Failure.Message = "no such file" })
	s.report(0, lifecycle.Wait, modern)
	b := s.Bootstrap("control")
	says(t, "the problem", b.Problem, "an output is failing on node1")
	if b.State != lifecycle.GateRunning || b.Ran.MAC != macOf(1) || s.status(1).Basis.Holds != "control" {
		t.Errorf("the bootstrap is %+v", b)
	}
	s.refuses("already succeeded", func() error { return s.ReleaseGrant("control", nil) })

	s.edit(func(d draft) { d.Bootstraps["control"].Outputs = nil })
	s.report(1, lifecycle.Probe, modern, succeeded(grant))
	s.report(0, lifecycle.Join, modern)
}

func TestAHolderThatLosesItsSystemBeforeItsOutputsNeedsAReset(t *testing.T) {
	s := newJoiningSite(t)
	s.report(1, lifecycle.Collect, modern, succeeded(s.open()))
	s.must(s.Reprovision(macOf(1), "", nil))
	s.must(s.enrol(1, s.claim(1, 1).Ticket, "a new key"))
	answer, err := s.Report(macOf(1), "a new key", s.validReport(1))
	if err != nil || answer.Action != lifecycle.Wait {
		t.Errorf("its new system is told to %s: %v", answer.Action, err)
	}
	says(t, "the problem", s.Bootstrap("control").Problem, "has lost that system, and its outputs (token) are missing")
}

func TestAnOldOutputIsMadeAnewByOneMemberAndThenByAnother(t *testing.T) {
	s := newJoiningSite(t)
	s.finishJoining()
	s.wait(2 * time.Hour)
	s.report(1, lifecycle.Wait, modern) // no one needs it
	s.expectOutput("control", "")
	first := s.report(1, lifecycle.Collect, modern)
	s.report(0, lifecycle.Wait, modern)
	s.report(1, lifecycle.Wait, modern, func(r *lifecycle.Report) { r.Failure.Message = "it failed" })
	says(t, "its problem", s.status(1).Problem, "it failed")
	second := s.report(0, lifecycle.Collect, modern)
	s.refuses("no longer asked", func() error { return s.deliver(1, first, "late") })
	s.must(s.deliver(0, second, "second"))
	s.expectOutput("control", "second")
	s.report(1, lifecycle.Wait, modern)
	says(t, "its problem", s.status(1).Problem, "")

	s.edit(func(d draft) { d.Bootstraps["control"].Outputs["token"] = lifecycle.Recipe{Path: "/etc/token"} })
	s.expectOutput("control", "")
	s.wait(2 * time.Minute)
	says(t, "the problem", s.Bootstrap("control").Problem, "no member that is ready and up")
}

func TestOutputsFollowARenameAndEndWithAReset(t *testing.T) {
	s := newJoiningSite(t)
	s.finishJoining()
	s.edit(func(d draft) {
		d.Bootstraps["control"].ID, d.Groups["node0"].Bootstrap, d.Groups["node1"].Bootstrap = "renamed", "renamed", "renamed"
	})
	s.FollowRenames()
	s.expectOutput("renamed", "first")
	s.must(s.Reset("renamed", false, nil))
	if left := slices.Collect(s.records.Outputs()); left != nil {
		t.Errorf("the reset has left %+v", left[0])
	}
}

func TestAReleaseFreesTheTurnOfADeadJoiner(t *testing.T) {
	s := newJoiningSite(t)
	s.edit(func(d draft) {
		d.Groups["node2"] = &groups.Group{ID: "node2", Selector: labelsOf(2), Profile: "node", Bootstrap: "control"}
	})
	s.initialise()
	join := s.report(0, lifecycle.Join, modern).Grant
	s.boot(2)
	s.wait(2 * time.Minute)
	s.report(2, lifecycle.Wait, modern)
	says(t, "what it waits for", s.status(2).Waiting, "which "+string(macOf(0))+" is joining now")
	says(t, "the problem", s.Bootstrap("control").Problem, "the next member joins at 2030-01-01T12:17:00Z")
	s.must(s.ReleaseGrant("control", nil))
	s.report(0, lifecycle.Stop, modern, running(join))
	s.report(2, lifecycle.Wait, modern)
	s.report(0, lifecycle.Wait, modern)
	s.report(2, lifecycle.Join, modern)
}

func TestAJoinThatKeepsFailingDoesNotMakeAResetStale(t *testing.T) {
	s := newJoiningSite(t)
	s.initialise()
	seen := s.Bootstrap("control").Basis
	s.report(0, lifecycle.Join, modern)
	s.refuses("has begun to join", func() error { return s.ReleaseGrant("control", &seen) })
	s.must(s.Reset("control", true, &seen))
}

func TestASecondRunThatSucceedsIsHeld(t *testing.T) {
	s := newJoiningSite(t)
	grant := s.open()
	s.wait(2 * time.Minute)
	s.must(s.ReleaseGrant("control", nil))
	s.edit(func(d draft) { d.Bootstraps["control"].Members = 1 })
	s.report(0, lifecycle.Run)
	s.must(s.deliver(0, s.report(0, lifecycle.Collect, modern, succeeded(grant)), "first"))
	s.report(1, lifecycle.Wait, modern, succeeded(grant))
	says(t, "its problem", s.status(1).Problem, "has a cluster of its own")
	if s.status(1).Stage != lifecycle.Confirmed {
		t.Errorf("it is %s", s.status(1).Stage)
	}
}

func TestTheFirstVersionsAgentIsNotAskedToJoin(t *testing.T) {
	s := newJoiningSite(t)
	s.initialise()
	s.report(0, lifecycle.Wait)
	says(t, "its problem", s.status(0).Problem, `needs the action "join"`)
	if holder := s.Bootstrap("control").Holder; holder.MAC != "" {
		t.Errorf("%s has the turn", holder.MAC)
	}
}

func TestAfterARestoreAJoinShowsThatTheClusterExists(t *testing.T) {
	for name, c := range map[string]struct {
		report func(string) func(*lifecycle.Report)
		want   lifecycle.Action
	}{"running": {running, lifecycle.Watch}, "succeeded": {succeeded, lifecycle.Probe}} {
		t.Run(name, func(t *testing.T) {
			s := newJoiningSite(t)
			s.boot(0, 1)
			restore := s.backUp()
			grant := s.initialise()
			join := s.report(0, lifecycle.Join, modern).Grant
			restore()
			s.report(0, c.want, modern, c.report(join))
			s.report(1, lifecycle.Wait, modern, succeeded(grant), passed(grant), probed)
			s.expectOutput("control", "")
			s.must(s.deliver(1, s.report(1, lifecycle.Collect, modern), "again"))
			s.expectOutput("control", "again")
			if name == "running" {
				s.report(0, lifecycle.Join, modern) // its join has failed, and it does not initialise
			}
		})
	}
}

func TestARestoreToBeforeTheOutputsDoesNotSendMembersBack(t *testing.T) {
	s := newJoiningSite(t)
	grant := s.open()
	answer := s.report(1, lifecycle.Collect, modern, succeeded(grant))
	restore := s.backUp()
	s.must(s.deliver(1, answer, "first"))
	join := s.report(0, lifecycle.Join, modern).Grant
	restore()
	s.report(0, lifecycle.Wait, modern, succeeded(join), passed(grant), probed)
	s.report(1, lifecycle.Wait, modern, succeeded(grant), passed(grant), probed)
	if b := s.Bootstrap("control"); b.State != lifecycle.GateReady {
		t.Errorf("it %s", b.Summary)
	}
}

func TestMinReady(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	expect := func(ready bool, summary string) {
		t.Helper()
		says(t, "the summary", s.Bootstrap("control").Summary, summary)
		if s.IsReady("control") != ready {
			t.Errorf("it should satisfy after: %t", ready)
		}
	}
	s.edit(func(d draft) { d.Bootstraps["control"].MinReady = 1 })
	s.report(1, lifecycle.Wait, succeeded(s.open()), probed)
	expect(false, "1 of 2 members are ready")
	s.report(0, lifecycle.Wait, probed)
	s.must(s.Reprovision(macOf(0), "", nil))
	expect(true, "that is enough for what comes after it")
	s.wait(2 * time.Minute)
	expect(false, "has 0 of the 1 members ready and up")
	s.report(1, lifecycle.Wait)
	expect(true, "that is enough")
}
