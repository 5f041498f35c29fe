package lifecycle_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestHistoryOfAPlainRun(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.finish()
	var kinds []string
	for _, e := range s.events {
		if e.Machine == macOf(1) {
			kinds = append(kinds, e.Kind)
		}
	}
	if want := []string{"claimed", "enrolled", "confirmed", "granted", "succeeded", "bootstrapped", "ready"}; !slices.Equal(kinds, want) {
		t.Errorf("the holder's events are %v, want %v", kinds, want)
	}
}

func TestReplayedReportsChangeNothing(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0, 1)
	s.report(0, lifecycle.Wait)
	var sent []lifecycle.Report
	keep := func(r *lifecycle.Report) { sent = append(sent, *r) }
	replay := func() {
		t.Helper()
		writes := s.records.writes
		for _, r := range sent {
			answer, err := s.Report(macOf(1), keyOf(1), r)
			if want := (lifecycle.Answer{Action: lifecycle.Again, Turn: s.records.Seq<<32 | s.validReport(1).Turn}); err != nil || !reflect.DeepEqual(answer, want) || s.records.writes != writes {
				t.Fatalf("turn %d again got %+v and error %v, want %+v and no write", r.Turn, answer, err, want)
			}
		}
	}
	s.report(1, lifecycle.Repair, missing, keep)
	grant := s.report(1, lifecycle.Run, keep).Grant
	replay()
	s.report(1, lifecycle.Watch, running(grant), keep) // which changes nothing, and so may be repeated
	s.report(1, lifecycle.Probe, succeeded(grant), keep)
	replay()
	sent = append(sent, s.validReport(1)) // on its way during the reset
	s.must(s.Reset("control", false, nil))
	replay()
}

func TestReleasedGrantWaitsForItsFormerHolderToStop(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	grant := s.open()
	s.must(s.ReleaseGrant("control", nil))
	s.report(0, lifecycle.Wait)
	s.report(1, lifecycle.Stop, running(grant))
	s.report(0, lifecycle.Wait)
	s.report(1, lifecycle.Wait)
	s.report(0, lifecycle.Run)

	// The former holder had succeeded after all, so the second run is ended.
	s.report(1, lifecycle.Probe, succeeded(grant))
	s.report(0, lifecycle.Stop, running(grant))
	s.report(0, lifecycle.Probe)
}

func TestUnitThatHasSucceededIsNotStopped(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	grant := s.open()
	s.report(1, lifecycle.Probe, running(grant), succeeded(grant))
}

func TestFilesAreLeftAloneAfterTheBootstrap(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.report(1, lifecycle.Probe, succeeded(s.open()))
	s.report(0, lifecycle.Probe, missing)
	if s.status(0).Behind {
		t.Error("it is behind before any edit")
	}
	s.edit(func(d draft) { d.Bundles["node0"] = keyBundle(t, "node0", "renewed") })
	s.report(0, lifecycle.Wait, probed)
	if got := s.status(0); !got.Behind || got.Stage != lifecycle.Ready {
		t.Errorf("got %+v, want ready and behind", got)
	}
}

func TestOperatorIsRefused(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.refuses("never been seen", func() error { return s.Reprovision(macOf(stranger), "", nil) })
	s.refuses("nothing to release", func() error { return s.ReleaseGrant("control", nil) })
	s.refuses("there is no bootstrap", func() error { return s.Reset("contorl", false, nil) })
	s.finish()
	s.refuses("bootstrap reset", func() error { return s.ReleaseGrant("control", nil) })
}

func TestReprovisionKeys(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	for _, step := range []struct {
		key     string
		attempt int
	}{{"", 2}, {"", 3}, {"a", 4}, {"a", 4}, {"b", 5}, {"", 6}, {"a", 6}, {"b", 6}} {
		s.must(s.Reprovision(macOf(0), step.key, nil))
		if s.status(0).Attempt != step.attempt {
			t.Fatalf("key %q led to attempt %d, want %d", step.key, s.status(0).Attempt, step.attempt)
		}
	}
	s.boot(0)
	s.must(s.Reprovision(macOf(0), "a", nil))
	if s.status(0).Stage != lifecycle.Enrolled {
		t.Error("a repeated request undid an enrolment")
	}
}

func TestReprovisionTouchesOneMachine(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.finish()
	s.Actor = "admin"
	s.must(s.Reprovision(macOf(1), "", nil))
	if e := s.events[len(s.events)-1]; e.Kind != "reprovisioned" || e.Actor != "admin" || e.Attempt != 2 {
		t.Errorf("the event is %+v", e)
	}
	if got := s.Machines(macOf(0), macOf(1)); got[0].Stage != lifecycle.Ready || got[1].Stage != lifecycle.Expected {
		t.Errorf("the stages are %s and %s, want ready and expected", got[0].Stage, got[1].Stage)
	}
	s.must(s.enrol(1, s.claim(1, 1).Ticket, "new key"))
	if answer, err := s.Report(macOf(1), "new key", s.validReport(1)); err != nil || answer.Action != lifecycle.Probe {
		t.Errorf("got %+v and error %v, want it to pass with no run", answer, err)
	}
}

func TestResetWithReprovision(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.finish()
	s.wait(time.Hour)
	s.must(s.Reset("control", true, nil))
	if got := s.Bootstrap("control"); got.State != lifecycle.GateWaiting || got.Confirmed != 0 || s.status(0).Attempt != 2 || s.status(1).Attempt != 2 {
		t.Errorf("got %+v, want it waiting for two new attempts", got)
	}
}
