package lifecycle_test

import (
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// installingSite installs any machine, and node0 is what the first becomes.
func installingSite(t *testing.T) (*site, *lifecycle.Plan) {
	s := newSite(t, groups.ReleaseOnce)
	s.edit(func(d draft) {
		d.Groups["install"] = &groups.Group{ID: "install", Profile: "install"}
		d.Groups["node0"].Selector["os"] = "installed"
	})
	return s, s.Definitions.Match(labelsOf(0))
}

func TestInstallOnce(t *testing.T) {
	s, installer := installingSite(t)
	mac := macOf(0)
	expect := func(onDisk bool, stage lifecycle.Stage, problem string) {
		t.Helper()
		got := s.status(0)
		if s.OnDisk(mac, installer) != onDisk || s.OnDisk(mac, nil) != onDisk || got.Installed != onDisk || got.Stage != stage {
			t.Errorf("got %+v, want stage %s and on disk: %t", got, stage, onDisk)
		}
		says(t, "the problem", got.Problem, problem)
	}
	s.See(lifecycle.Sighting{MAC: mac, Step: lifecycle.StepConfig, Plan: installer, Message: "served", Labels: labelsOf(0)})
	expect(false, lifecycle.Booting, "")
	says(t, "the wait", s.status(0).Waiting, "the installer has not reported")

	failure := lifecycle.Failure{Message: "the installer failed", Log: "no such disk"}
	s.must(s.Installed(mac, 1, failure))
	expect(false, lifecycle.Booting, "the installer failed\nno such disk")

	s.must(s.Installed(mac, 1, lifecycle.Failure{}))
	s.must(s.records.restart())
	writes := s.records.writes
	s.must(s.Installed(mac, 1, lifecycle.Failure{}))
	s.must(s.Installed(mac, 1, failure))
	if s.records.writes != writes {
		t.Error("a replay changed a record")
	}
	expect(true, lifecycle.Installed, "")

	s.must(s.Reprovision(mac, "", nil))
	s.refuses("attempt 1", func() error { return s.Installed(mac, 1, lifecycle.Failure{}) })
	expect(false, lifecycle.Expected, "")
}

func TestWhichInstallersAreBelieved(t *testing.T) {
	serve := func(s *site, plan *lifecycle.Plan) {
		s.See(lifecycle.Sighting{MAC: macOf(stranger), Step: lifecycle.StepScript, Plan: plan, Message: "served"})
	}
	remove := func(s *site, _ *lifecycle.Plan) { s.edit(func(d draft) { delete(d.Groups, "install") }) }
	tests := []struct {
		name    string
		before  func(*site, *lifecycle.Plan)
		refusal string
	}{
		{"its sighting was lost", func(*site, *lifecycle.Plan) {}, ""},
		{"its group has gone since", func(s *site, p *lifecycle.Plan) { serve(s, p); remove(s, p) }, ""},
		{"it was never given one", remove, "no installer"},
		{"too many strangers have reported", func(s *site, _ *lifecycle.Plan) { s.records.undeclared = 50000 }, "limit"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s, installer := installingSite(t)
			test.before(s, installer)
			report := func() error { return s.Installed(macOf(stranger), 1, lifecycle.Failure{}) }
			if test.refusal != "" {
				s.refuses(test.refusal, report)
			} else if s.must(report()); !s.OnDisk(macOf(stranger), installer) {
				t.Error("it would be installed again")
			}
		})
	}
}

func TestStrangersCannotCrowdOutADeclaredMachine(t *testing.T) {
	s, _ := installingSite(t)
	s.records.undeclared = 50000
	s.must(s.Installed(macOf(0), 1, lifecycle.Failure{}))
	s.boot(1)
}

func TestEnrolmentKeepsTheInstallerAway(t *testing.T) {
	s, installer := installingSite(t)
	labels := groups.Labels{"mac": string(macOf(0)), "os": "installed"}
	s.must(s.enrol(0, s.Claim(labels, trusted(addressOf(0)), "ticket").Ticket, keyOf(0)))
	if !s.OnDisk(macOf(0), installer) {
		t.Error("an enrolled machine whose installer never reported would be installed again")
	}
	if s.OnDisk(macOf(0), s.Definitions.Match(labels)) {
		t.Error("it is sent to a disk that it is not known to have")
	}
}
