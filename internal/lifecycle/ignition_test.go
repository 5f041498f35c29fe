package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (s *site) ignitionReaches(stages ...lifecycle.IgnitionStage) {
	for _, stage := range stages {
		s.See(lifecycle.Sighting{MAC: macOf(0), Step: lifecycle.StepIgnition, Address: addressOf(0), Ignition: stage})
	}
}

func (s *site) ignitionFails(from int, line string) {
	s.See(lifecycle.Sighting{MAC: macOf(0), Step: lifecycle.StepIgnition, Address: addressOf(from),
		IgnitionFailure: lifecycle.IgnitionFailure{Stage: "files", Line: line}})
}

// hasProblem fails unless the first machine's problem has the text, or is empty as the text is.
func (s *site) hasProblem(text string) {
	s.t.Helper()
	if got := s.Machines(macOf(0))[0].Problem; !strings.Contains(got, text) || text == "" && got != "" {
		s.t.Fatalf("its problem is %q, want %q", got, text)
	}
}

func TestIgnitionsSilenceIsAProblemWithinAMinute(t *testing.T) {
	for stage, want := range map[lifecycle.IgnitionStage]string{
		lifecycle.Fetching: "in its fetch stage", lifecycle.Fetched: "in its disks stage", lifecycle.Writing: "in its files stage",
		lifecycle.Preparing: "in its disks stage", lifecycle.Written: "",
	} {
		s := newSite(t, groups.ReleaseOnce)
		s.ignitionReaches(stage)
		s.wait(30 * time.Second)
		s.hasProblem("")
		s.wait(20 * time.Second)
		s.hasProblem(want)
		if s.HasNewProblem(macOf(0)) != (want != "") {
			t.Errorf("after %s, an event is due: %t", stage, want == "")
		}
		s.ignitionReaches(lifecycle.Written) // it was only slow
		s.hasProblem("")
	}
}

func TestASilenceIsNotBlamedOnAStageThatHasNoWork(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.See(lifecycle.Sighting{MAC: macOf(0), Step: lifecycle.StepConfig, Ignition: lifecycle.Fetching, FilesOnly: true})
	s.ignitionReaches(lifecycle.Fetched)
	s.wait(time.Minute)
	s.hasProblem("still busy, in its files stage")
	s.ignitionReaches(lifecycle.Writing, lifecycle.Fetched) // a boot whose config is on its disk, and unknown
	s.wait(time.Minute)
	s.hasProblem("in its disks stage, or early in its files stage")
}

func TestAMachineThatIsHeldHasNotFailed(t *testing.T) {
	s := newSite(t, groups.ReleaseApproved)
	s.ignitionReaches(lifecycle.Fetching)
	s.Admit(labelsOf(0), trusted(addressOf(0)))
	s.wait(time.Hour)
	s.hasProblem("")
}

func TestTheBootAfterAFailureGetsItsSecretsFromAnyAddress(t *testing.T) {
	const next = 5
	for name, c := range map[string]struct {
		before   func(*site)
		released bool
	}{
		"it ended before its secrets":    {func(s *site) { s.Admit(labelsOf(0), trusted(addressOf(0))) }, true},
		"it failed after them":           {func(s *site) { s.claim(0, 0); s.ignitionFails(0, "") }, true},
		"it went silent after them":      {func(s *site) { s.claim(0, 0); s.wait(time.Hour) }, false},
		"another says that it failed":    {func(s *site) { s.claim(0, 0); s.ignitionFails(next, "") }, false},
		"it says so once it is enrolled": {func(s *site) { s.boot(0); s.ignitionFails(0, "") }, false},
		"only its address was approved": {func(s *site) {
			s.must(s.Approve(macOf(0), addressOf(0), nil))
			s.claim(0, 0)
			s.ignitionFails(0, "")
		}, false},
	} {
		s := newSite(t, groups.ReleaseOnce)
		c.before(s)
		if got := s.claim(0, next); (got.Plan != nil) != c.released {
			t.Errorf("%s: the next boot gets %+v", name, got)
		}
	}
}

func TestAFailedBootsTicketIsVoid(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	ticket := s.claim(0, 0).Ticket
	s.ignitionFails(0, "no such user")
	s.hasProblem("Ignition failed in its files stage: no such user; once you have corrected its config, boot it again")
	s.refuses("the ticket is used up", func() error { return s.enrol(0, ticket, keyOf(0)) })
	s.boot(0)
	s.hasProblem("")
}

func TestASecondAddressIsFirstTakenForAReboot(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.claim(0, 0)
	s.claim(0, 5)
	s.hasProblem("most likely the machine has rebooted")
}

func TestAFalseReportOfAFailureDoesNoLastingHarm(t *testing.T) {
	s := newSite(t, groups.ReleaseAlways)
	s.boot(0)
	before := len(s.events)
	for _, line := range []string{"a", "b", "c"} {
		s.ignitionFails(5, line)
	}
	if n := len(s.events) - before; n != 1 {
		t.Errorf("three reports made %d events", n)
	}
	s.report(0, lifecycle.Wait)
	s.hasProblem("")
}

func TestAnInstalledMachineStallsWhereItStopped(t *testing.T) {
	s, installer := installingSite(t)
	s.See(lifecycle.Sighting{MAC: macOf(0), Step: lifecycle.StepConfig, Plan: installer, Labels: labelsOf(0)})
	s.must(s.Installed(macOf(0), 1, lifecycle.Failure{}))
	s.wait(14 * time.Minute)
	s.hasProblem("")
	s.wait(2 * time.Minute)
	s.hasProblem("check that it has rebooted and finds its disk")
	s.ignitionReaches(lifecycle.Fetched, lifecycle.Writing, lifecycle.Written)
	s.hasProblem("")
	s.wait(5 * time.Minute)
	s.hasProblem("it booted from its disk and has not enrolled; look on its console for an error from Ignition")
}
