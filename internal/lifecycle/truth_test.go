package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// withoutAgent makes node0 a machine of a profile that has no bundle and no Ignition config.
func (s *site) withoutAgent(boot profiles.Boot) {
	s.edit(func(d draft) {
		d.Profiles["plain"] = &profiles.Profile{ID: "plain", Boot: boot}
		d.Groups["node0"] = &groups.Group{ID: "node0", Selector: labelsOf(0), Profile: "plain"}
	})
}

func (s *site) getScript(i int) {
	plan := s.Definitions.Match(labelsOf(i))
	s.See(lifecycle.Sighting{MAC: macOf(i), Step: lifecycle.StepScript, Plan: plan, Message: "got its script", Address: addressOf(i),
		Labels: labelsOf(i), Fetches: plan.Profile.Boot.Fetches(""), HTTPS: plan.Profile.Boot.HTTPSImage()})
}

func (s *site) offer(i int, reached lifecycle.Milestone, lacksHTTPS bool) {
	s.See(lifecycle.Sighting{MAC: macOf(i), Step: lifecycle.StepDHCP, Reached: reached, Message: "was offered", Firmware: "uefi", LacksHTTPS: lacksHTTPS})
}

func TestATransferThatTimesOutLateIsNoProblem(t *testing.T) {
	s := newSite(t, "")
	s.withoutAgent(profiles.Boot{Kernel: "http://mirror.example/k"})
	brokeOff := lifecycle.Sighting{MAC: macOf(0), Guessed: true, Step: lifecycle.StepLoader, Problem: "it broke off", Age: 18 * time.Second}
	s.offer(0, lifecycle.OfferedLoader, false)
	s.wait(5 * time.Second)
	s.getScript(0)
	s.wait(13 * time.Second)
	events := len(s.events)
	s.See(brokeOff)
	if status := s.status(0); status.Stage != lifecycle.Ready || status.Problem != "" || len(s.events) != events {
		t.Errorf("a machine that had gone on is %+v, with the events %v", status, s.events[events:])
	}
	s.offer(0, lifecycle.OfferedLoader, false)
	s.wait(18 * time.Second)
	s.See(brokeOff)
	says(t, "the problem of a machine that had not", s.status(0).Problem, "it broke off")
}

func TestAStallNamesWhatWasNotFetched(t *testing.T) {
	config := []string{"url=" + profiles.URLVariable + "/assets/preseed.cfg"}
	for want, boot := range map[string]profiles.Boot{
		"it got its boot script and has not fetched /assets/k, /assets/preseed.cfg":                                        {Kernel: "/assets/k", Args: config},
		"may have no HTTPS, which https://mirror.example/k needs: list it under the profile's images, and the image cache": {Kernel: "https://mirror.example/k", Args: config},
	} {
		s := newSite(t, "")
		s.withoutAgent(boot)
		s.getScript(0)
		says(t, "its problem at first", s.status(0).Problem, "")
		s.wait(4 * time.Minute)
		says(t, "its problem", s.status(0).Problem, want)
	}
	s := newSite(t, "")
	s.withoutAgent(profiles.Boot{Kernel: "https://mirror.example/k"})
	s.offer(0, lifecycle.OfferedScript, true)
	s.getScript(0)
	says(t, "the problem of an iPXE that lists no HTTPS", s.status(0).Problem, "its iPXE has no HTTPS")
}

func TestAnOfferToAMachineWhoseLabelsWillDecide(t *testing.T) {
	s := newSite(t, "")
	s.offer(stranger, lifecycle.OfferedLoader, false)
	says(t, "what it waits for", fmt.Sprint(s.status(stranger).Stage, ": ", s.status(stranger).Waiting), "booting: it was offered a loader")
	s.See(lifecycle.Sighting{MAC: macOf(stranger), Step: lifecycle.StepScript, Labels: labelsOf(stranger), Unmatched: true})
	if status, last := s.status(stranger), s.events[len(s.events)-1]; status.Stage != lifecycle.Discovered || status.Problem != "" || last.Stage != lifecycle.Discovered {
		t.Errorf("once no group has matched, it is %+v, and its last event is %+v", status, last)
	}
}

func TestAMachineThatIsGivenABootstrapLateCanBeSilent(t *testing.T) {
	s := newSite(t, "")
	s.edit(func(d draft) { d.Groups["node0"].Bootstrap = "" })
	s.boot(0)
	s.report(0, lifecycle.Wait)
	s.wait(time.Hour)
	s.edit(func(d draft) { d.Groups["node0"].Bootstrap = "control" })
	says(t, "its problem", s.status(0).Problem, "it has not reported since")
	if !s.HasNewProblem(macOf(0)) {
		t.Error("no event would be recorded")
	}
}

func TestAWorkerNeverWaitsForABootstrapThatIsReady(t *testing.T) {
	s := newSite(t, "")
	s.edit(func(d draft) {
		d.Bootstraps["control"] = &lifecycle.Bootstrap{ID: "control", Members: 1, Runs: lifecycle.RunsEach, Command: "join"}
	})
	s.boot(0, 1)
	s.report(0, lifecycle.Wait, succeeded(s.report(0, lifecycle.Run).Grant))
	s.report(1, lifecycle.Run)
	says(t, "what it waits for", s.status(1).Waiting, `it is running bootstrap "control"`)
	says(t, "the bootstrap's problem", s.Bootstrap("control").Problem, "")
	s.report(1, lifecycle.Run, func(r *lifecycle.Report) { r.Failure.Message = "join exited 1" })
	says(t, "the bootstrap's problem", s.Bootstrap("control").Problem, "is ready; its run is failing on node1")
}

func TestABootstrapThatFailsOrIsStuckHasAProblem(t *testing.T) {
	failed := func(r *lifecycle.Report) { r.Failure.Message = "exited 1" }
	s := newSite(t, "")
	grant := s.open()
	says(t, "its problem as it runs", s.Bootstrap("control").Problem, "")
	s.report(1, lifecycle.Run, failed)
	says(t, "its problem", s.Bootstrap("control").Problem, "has not succeeded: its run is failing on node1")
	s.report(1, lifecycle.Probe, succeeded(grant))
	says(t, "its problem after a success", s.Bootstrap("control").Problem, "")
	s.report(0, lifecycle.Probe, failed)
	says(t, "its problem", s.Bootstrap("control").Problem, "its ready probe is failing on node0")

	s = newSite(t, "")
	s.open()
	s.must(s.Reprovision(macOf(1), "", nil))
	says(t, "its problem", s.Bootstrap("control").Problem, "has been reprovisioned since")
}
