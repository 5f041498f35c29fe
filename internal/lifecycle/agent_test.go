package lifecycle_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func lacking(actions ...lifecycle.Action) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) { r.Can = without(actions...) }
}

func busy(doing string) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) {
		r.Can, r.Busy, r.Laid, r.Measured, r.Measurements = without(), doing, "", false, nil
	}
}

func (s *site) count(kind string) (n int) {
	for _, e := range s.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func TestParseCapabilities(t *testing.T) {
	for text, want := range map[string]lifecycle.Capabilities{
		"":                                   {lifecycle.Again, lifecycle.Wait},
		"teleport running":                   {lifecycle.Again, lifecycle.Wait},
		strings.Repeat("probe x run ", 1000): {lifecycle.Again, lifecycle.Wait, lifecycle.Run, lifecycle.Probe},
	} {
		if got := lifecycle.ParseCapabilities(text); !slices.Equal(got, want) {
			t.Errorf("%.40q gives %v, want %v", text, got, want)
		}
	}
}

func TestAgentThatCannotRunIsGrantedNothing(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0, 1)
	s.report(0, lifecycle.Wait)
	if answer := s.report(1, lifecycle.Wait, lacking(lifecycle.Run)); answer.Grant != "" || s.count("granted") > 0 {
		t.Fatalf("it was granted the bootstrap: %+v", answer)
	}
	says(t, "the problem", s.status(1).Problem, `it needs the action "run"`)
	says(t, "its remedy", s.status(1).Problem, "pilotlight reprovision "+string(macOf(1)))
	if !s.HasNewProblem(macOf(1)) {
		t.Error("the problem would make no event")
	}

	s.report(0, lifecycle.Run)
	s.report(1, lifecycle.Wait, lacking(lifecycle.Run))
	says(t, "the problem once another member runs it", s.status(1).Problem, "")
}

func TestLongStepIsShownUntilTheMachineGoesSilent(t *testing.T) {
	const doing = `running the script of bundle "pki"`
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0, 1)
	s.report(0, lifecycle.Wait)
	s.report(0, lifecycle.Repair, lacking(), missing)
	for range 120 {
		s.wait(5 * time.Second)
		s.report(0, lifecycle.Again, busy(doing))
		s.report(1, lifecycle.Wait) // a member in mid-step does not open the gate
	}
	says(t, "the wait", s.status(0).Waiting, "it is "+doing)
	says(t, "the problem", s.status(0).Problem, "")

	s.wait(61 * time.Second)
	says(t, "the problem once silent", s.status(0).Problem, "when it was "+doing+"; check its power and network")
	if waiting := s.status(0).Waiting; strings.Contains(waiting, doing) {
		t.Errorf("a silent machine's wait is %q", waiting)
	}
}

func TestOldAgentIsNotSilentWhileItsScriptsMayRun(t *testing.T) {
	for name, c := range map[string]struct {
		can     lifecycle.Capabilities
		script  string
		allowed time.Duration
	}{
		"old, with a script": {nil, "slow", 11*time.Minute + 10*time.Second},
		"old, with none":     {nil, "", time.Minute},
		"new, with a script": {without(), "slow", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, groups.ReleaseOnce)
			s.edit(func(d draft) {
				fault := func(field, message string) { t.Fatal(field, message) }
				d.Bundles["script"] = (&assets.Bundle{ID: "script", Script: c.script}).Resolve(assets.Sources{}, fault)
				d.Groups["node0"].Bundles = []string{"node0", "script"}
			})
			s.boot(0)
			s.report(0, lifecycle.Repair, missing, func(r *lifecycle.Report) { r.Can = c.can })
			s.must(s.records.restart())
			s.wait(c.allowed)
			says(t, "the problem", s.status(0).Problem, "")
			if c.allowed > time.Minute {
				says(t, "the wait", s.status(0).Waiting, "too old to report until their scripts end")
			}
			s.wait(time.Second)
			says(t, "the problem later", s.status(0).Problem, "check its power and network")
		})
	}
}

// After a restore, a first version's agent shows that it has passed its gate by not measuring.
func TestLongStepAfterARestoreIsNoSuccess(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0)
	s.Restored()
	s.report(0, lifecycle.Again, busy("placing its files"))
	if b := s.Bootstrap("control"); b.State != lifecycle.GateWaiting || s.status(0).Stage != lifecycle.Enrolled {
		t.Errorf("the bootstrap %s, and the machine is %s", b.Summary, s.status(0).Stage)
	}
}

func TestUndoneLayoutIsOneProblemAcrossLongSteps(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0)
	s.report(0, lifecycle.Repair, lacking(), missing)
	for range 3 {
		s.report(0, lifecycle.Repair, lacking(), missing)
		s.report(0, lifecycle.Again, busy("placing its files"))
		says(t, "the problem", s.status(0).Problem, "after layout")
	}
	if n := s.count("problem"); n != 1 {
		t.Errorf("it made %d events, want 1", n)
	}
}
