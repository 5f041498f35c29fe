package lifecycle_test

import (
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// current makes a report that of a ready node with this version's agent.
func current(r *lifecycle.Report) {
	r.Agent, r.Can, r.Measured, r.Laid = keptAgent, lifecycle.Actions(), false, ""
}

func verdict(id, failure string) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) { r.Checked, r.Unhealthy.Message = id, failure }
}

// keptSite has two ready members with this version's agent.
func keptSite(t *testing.T) *site {
	s := newSite(t, groups.ReleaseOnce)
	s.Agent = keptAgent
	s.finish()
	s.report(0, lifecycle.Wait, current)
	s.report(1, lifecycle.Wait, current)
	return s
}

func (s *site) expectHealth(i int, want lifecycle.Health, problem string) {
	s.t.Helper()
	m := s.status(i)
	if m.Health != want || m.Stage != lifecycle.Ready {
		s.t.Fatalf("node%d is %s and %s, want ready and %s", i, m.Stage, m.Health, want)
	}
	says(s.t, "its problem", m.Problem, problem)
}

func (s *site) healthEvents() (all string) {
	for _, e := range s.events {
		if e.Health != "" {
			all += string(e.Health) + " "
		}
	}
	return all
}

func TestAMachineIsSilentWithinTwoMinutesAndNotForOurOutage(t *testing.T) {
	s := keptSite(t)
	s.wait(lifecycle.PulseEvery + 10*time.Second)
	s.expectHealth(0, lifecycle.Up, "")
	s.report(1, lifecycle.Wait, current)
	s.wait(19 * time.Second)
	s.expectHealth(0, lifecycle.Silent, "pilotlight forget")
	s.RecordProblem(macOf(0))
	s.RecordProblem(macOf(0))

	s.wait(time.Hour)
	s.must(s.records.restart())
	s.Listening = s.Now
	s.wait(lifecycle.PulseEvery)
	s.expectHealth(0, lifecycle.Silent, "has not reported")
	s.expectHealth(1, lifecycle.Up, "")
	if s.Healthy(macOf(1)) {
		t.Error("what was last known of it passes for news")
	}
	s.wait(30 * time.Second)
	s.expectHealth(1, lifecycle.Silent, "has not reported")
	s.report(0, lifecycle.Wait, current)
	s.expectHealth(0, lifecycle.Up, "")
	says(t, "the events", s.healthEvents(), "silent up ")
}

func TestAMachineWithNoWordOfItsHealthIsUnknown(t *testing.T) {
	s := keptSite(t)
	s.report(0, lifecycle.Wait) // as the first version's agent does
	inFlight := s.validReport(1)
	current(&inFlight)
	s.must(s.Stop(macOf(1), keyOf(1)))
	_, err := s.Report(macOf(1), keyOf(1), inFlight)
	s.must(err)
	s.wait(24 * time.Hour)
	s.expectHealth(0, lifecycle.Unknown, "")
	s.expectHealth(1, lifecycle.Unknown, "")
	if s.Stop(macOf(0), keyOf(1)) == nil {
		t.Error("another's key has stopped it")
	}
	s.report(1, lifecycle.Wait, current)
	s.expectHealth(1, lifecycle.Up, "")
}

func TestAVerdictCountsOnlyForTheCurrentCheck(t *testing.T) {
	s := keptSite(t)
	s.edit(func(d draft) { d.Bootstraps["control"].Health = "first" })
	answer := s.report(0, lifecycle.Wait, current)
	if first := answer.Check.ID; s.Healthy(macOf(0)) || answer.Urgency != lifecycle.Soon {
		t.Errorf("with no verdict of %s it is healthy, or is left to sleep", first)
	}
	s.report(0, lifecycle.Wait, current, verdict(answer.Check.ID, "it is sick"))
	s.expectHealth(0, lifecycle.Failing, "it is sick")
	s.edit(func(d draft) { d.Bootstraps["control"].Health = "second" })
	second := s.report(0, lifecycle.Wait, current, verdict(answer.Check.ID, "")).Check.ID
	s.expectHealth(0, lifecycle.Failing, "it is sick")
	s.report(0, lifecycle.Wait, current, verdict(second, ""))
	s.expectHealth(0, lifecycle.Up, "")
	writes := s.records.writes
	if s.report(0, lifecycle.Wait, current, verdict(second, "")).Urgency != lifecycle.Idle || s.records.writes != writes {
		t.Error("a verdict that changes nothing is stored, or is asked for again")
	}
}

func TestAPulseCountsOnlyAtItsTimeAndWhileThereIsNoNews(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*site, *lifecycle.Pulse)
		taken     bool
	}{
		"on time":     {func(*site, *lifecycle.Pulse) {}, true},
		"replayed":    {func(s *site, _ *lifecycle.Pulse) { s.wait(time.Minute) }, false},
		"moved":       {func(_ *site, p *lifecycle.Pulse) { p.At++ }, false},
		"another's":   {func(s *site, p *lifecycle.Pulse) { p.Proof = s.Pulses(macOf(1), keyOf(1), 1)[0].Proof }, false},
		"stopped":     {func(s *site, _ *lifecycle.Pulse) { s.must(s.Stop(macOf(0), keyOf(0))) }, false},
		"forgotten":   {func(s *site, _ *lifecycle.Pulse) { s.must(s.Forget(macOf(0), nil)) }, false},
		"new attempt": {func(s *site, _ *lifecycle.Pulse) { s.must(s.Reprovision(macOf(0), "", nil)) }, false},
		"moving":      {func(s *site, _ *lifecycle.Pulse) { s.NextServer = "https://192.0.2.7:8443" }, false},
		"new check":   {func(s *site, _ *lifecycle.Pulse) { s.edit(func(d draft) { d.Bootstraps["control"].Health = "check" }) }, false},
		"restored":    {func(s *site, _ *lifecycle.Pulse) { s.Restored() }, false},
		"a rollout": {func(s *site, _ *lifecycle.Pulse) {
			s.edit(func(d draft) { d.Bundles["node1"] = keyBundle(s.t, "node1", "another") })
			o := lifecycle.RolloutOptions{Scope: keptScope()}
			_, err := s.StartRollout(o, s.PlanRollout(o).Basis, "")
			s.must(err)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := keptSite(t)
			pulse := s.Pulses(macOf(0), keyOf(0), 2)[0]
			s.wait(lifecycle.PulseEvery)
			c.meanwhile(s, &pulse)
			if s.TakesPulse(macOf(0), pulse) != c.taken {
				t.Errorf("want taken: %t", c.taken)
			}
		})
	}
}
