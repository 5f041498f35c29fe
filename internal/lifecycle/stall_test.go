package lifecycle_test

import (
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// bootSteps are the sightings of machine 0's boot under UEFI.
func (s *site) bootSteps() []lifecycle.Sighting {
	plan := s.Definitions.Match(labelsOf(0))
	steps := []lifecycle.Sighting{
		{Step: lifecycle.StepDHCP, Reached: lifecycle.OfferedLoader}, {Step: lifecycle.StepLoader, Reached: lifecycle.GotLoader},
		{Step: lifecycle.StepDHCP, Reached: lifecycle.OfferedScript}, {Step: lifecycle.StepScript, Plan: plan},
		{Step: lifecycle.StepImage, Reached: lifecycle.GotKernel}, {Step: lifecycle.StepConfig, Plan: plan},
	}
	for i := range steps {
		steps[i].MAC, steps[i].Message = macOf(0), "was answered"
	}
	return steps
}

func TestStallSaysWhereAndWhy(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	for i, want := range [][2]string{
		{"offered a loader and has not asked for it", "ports 69 and 4011"}, {"got its loader and has not asked", "secure_boot"},
		{"offered the boot script", "boot HTTP port"}, {"got its boot script", "no kernel"},
		{"got its kernel", "boot.args"}, {"got its Ignition config and has not enrolled", "--tls-address"},
	} {
		s.See(s.bootSteps()[i])
		s.wait(50 * time.Second)
		says(t, "the problem at first", s.status(0).Problem, "")
		says(t, "the wait", s.status(0).Waiting, want[0])
		s.wait(5 * time.Minute)
		says(t, "the problem", s.status(0).Problem, want[0])
		says(t, "its cause", s.status(0).Problem, want[1])
	}
	s.boot(0)
	says(t, "the problem once enrolled", s.status(0).Problem, "")
}

func TestBootLoopStallsWhereItGetsFurthest(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	for range 4 {
		for _, step := range s.bootSteps()[:5] {
			s.See(step)
		}
		s.wait(2 * time.Minute)
	}
	s.See(s.bootSteps()[0])
	says(t, "the problem in a loop", s.status(0).Problem, "got its kernel")
	s.wait(time.Hour)
	s.See(s.bootSteps()[0])
	says(t, "the problem of the next day's boot", s.status(0).Problem, "")
}

func TestHeldMachineIsNotStalled(t *testing.T) {
	s := newSite(t, groups.ReleaseApproved)
	for _, step := range s.bootSteps() {
		s.See(step)
	}
	for range 60 {
		s.claim(0, 1)
		s.wait(10 * time.Second)
	}
	says(t, "the problem while it awaits approval", s.status(0).Problem, "")
}

func TestFetchByAddressAloneBeginsNoBoot(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.See(s.bootSteps()[1])
	s.See(s.bootSteps()[4])
	if m := s.status(0); m.Stage != lifecycle.Expected {
		t.Errorf("it is %s", m.Stage)
	}
}
