package lifecycle_test

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestSightingsNeverMoveAMachineBackwards(t *testing.T) {
	starts := map[string]func(*site){
		"expected": func(*site) {},
		"claimed":  func(s *site) { s.claim(0, 0) },
		"installed": func(s *site) {
			s.See(lifecycle.Sighting{MAC: macOf(0), Plan: &lifecycle.Plan{Profile: s.definitions.Profiles["install"]}})
			s.must(s.Installed(macOf(0), 1, lifecycle.Failure{}))
		},
		"confirmed": func(s *site) { s.open() },
		"ready":     (*site).finish,
		"unmanaged": func(s *site) {
			s.edit(func(d draft) { d.Groups["node0"].Bundles, d.Groups["node0"].Bootstrap = nil, "" })
		},
	}
	for name, start := range starts {
		for seed := range uint64(100) {
			s, rng := newSite(t, groups.ReleaseOnce), rand.New(rand.NewPCG(seed, 0))
			start(s)
			s.See(lifecycle.Sighting{MAC: macOf(0), Step: lifecycle.StepDHCP})
			for range 20 {
				before, stage := *s.records.Machine(macOf(0)), s.status(0).Stage
				sighting := lifecycle.Sighting{
					MAC: macOf(0), Step: pick(rng, lifecycle.StepDHCP, lifecycle.StepScript, lifecycle.StepConfig, lifecycle.StepEnrol),
					Plan: pick(rng, nil, s.Definitions.Match(labelsOf(0))), Message: pick(rng, "", "served"), Problem: pick(rng, "", "", "broken"),
					Address: addressOf(rng.IntN(2)), Labels: pick(rng, nil, labelsOf(0), groups.Labels{"mac": string(macOf(0)), "os": "other"}),
				}
				s.wait(10 * time.Second)
				s.See(sighting)
				after := *s.records.Machine(macOf(0))
				if after.Seen, after.Told, after.Group = before.Seen, before.Told, before.Group; !reflect.DeepEqual(before, after) || !s.status(0).Stage.Reached(stage) {
					t.Fatalf("%s, seed %d: %+v took it from %s to %s, or changed more than what was seen", name, seed, sighting, stage, s.status(0).Stage)
				}
			}
		}
	}
}

func TestRepeatedSightingsAreSeldomWritten(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	for range 61 {
		s.See(lifecycle.Sighting{MAC: macOf(stranger), Step: lifecycle.StepDHCP})
		s.wait(time.Second)
	}
	if len(s.events) != 1 || s.events[0].Kind != "discovered" || s.records.writes != 1+3 {
		t.Errorf("a minute of requests made %d writes and events %+v, want three records and one event", s.records.writes, s.events)
	}
}

func TestSeenProblemLastsUntilItsStepSucceeds(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	for _, step := range []struct {
		step          lifecycle.Step
		problem, want string
	}{
		{lifecycle.StepConfig, "the template is broken", "the template is broken"},
		{lifecycle.StepDHCP, "", "the template is broken"},
		{lifecycle.StepScript, "", "the template is broken"},
		{lifecycle.StepConfig, "", ""},
	} {
		s.See(lifecycle.Sighting{MAC: macOf(0), Step: step.step, Problem: step.problem})
		says(t, "the problem after "+string(step.step), s.status(0).Problem, step.want)
	}
}
