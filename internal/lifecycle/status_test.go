package lifecycle_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func seen(step lifecycle.Step) func(*site) {
	return func(s *site) {
		s.See(lifecycle.Sighting{MAC: macOf(1), Step: step, Reached: lifecycle.OfferedLoader, Plan: s.Definitions.Match(labelsOf(1)), Message: "served"})
	}
}

func deleteAll(d draft) { clear(d.Groups); clear(d.Bootstraps) }

func TestMachineStatus(t *testing.T) {
	approved := func(d draft) { d.Groups["node1"].Release = groups.ReleaseApproved }
	tests := []struct {
		name             string
		before           func(*site)
		stage            lifecycle.Stage
		waiting, problem string
	}{
		{"no group", func(s *site) { s.edit(deleteAll) }, lifecycle.Discovered, "pilotlight explain 52:54:00:00:00:01", ""},
		{"off", func(*site) {}, lifecycle.Expected, "power it on", ""},
		{"offered", seen(lifecycle.StepDHCP), lifecycle.Booting, "offered a loader", ""},
		{"scripted", seen(lifecycle.StepScript), lifecycle.Booting, "has not asked for its Ignition config", ""},
		{"configured", seen(lifecycle.StepConfig), lifecycle.Booting, "has not enrolled", ""},
		{"served, with nothing to report", func(s *site) {
			s.edit(func(d draft) { d.Groups["node1"].Bundles, d.Groups["node1"].Bootstrap = nil, "" })
			seen(lifecycle.StepConfig)(s)
		}, lifecycle.Ready, "", ""},
		{"claimed", func(s *site) { s.claim(1, 1) }, lifecycle.Booting, "192.0.2.11 fetched the sealed config", ""},
		{"held", func(s *site) { s.edit(approved); s.claim(1, 1) }, lifecycle.Booting, "run pilotlight approve 52:54:00:00:00:01", ""},
		{"held, and then the policy is eased", func(s *site) {
			s.edit(approved)
			s.claim(1, 1)
			s.edit(func(d draft) { d.Groups["node1"].Release = groups.ReleaseAlways })
			s.boot(1)
		}, lifecycle.Enrolled, "has not confirmed", ""},
		{"claimed by another", func(s *site) { s.claim(1, stranger); s.claim(1, 1) }, lifecycle.Booting, "192.0.2.19 fetched", "192.0.2.11 asked for its sealed config and was refused, as it is for 192.0.2.19"},
		{"lost its disk", func(s *site) { s.finish(); s.claim(1, 1) }, lifecycle.Ready, "", "run pilotlight reprovision 52:54:00:00:00:01"},
		{"a file is missing", func(s *site) { s.boot(1); s.report(1, lifecycle.Repair, missing) }, lifecycle.Enrolled, keyPath + " is missing", ""},
		{"and still is after layout", func(s *site) {
			s.boot(1)
			s.report(1, lifecycle.Repair, missing)
			s.report(1, lifecycle.Repair, missing)
		}, lifecycle.Enrolled, keyPath, "after layout, " + keyPath + " is missing"},
		{"a script fails", func(s *site) {
			s.boot(1)
			s.report(1, lifecycle.Repair, func(r *lifecycle.Report) {
				r.Laid, r.Failure = "", lifecycle.Failure{Message: "the script failed", Log: "no such user"}
			})
		}, lifecycle.Enrolled, "has not confirmed", "the script failed\nno such user"},
		{"at the gate", func(s *site) { s.boot(1); s.report(1, lifecycle.Wait) }, lifecycle.Confirmed, "1 of 2 members confirmed; missing: node0 (52:54:00:00:00:00, expected)", ""},
		{"edited since", func(s *site) {
			s.open()
			s.edit(func(d draft) { d.Bundles["node1"] = keyBundle(s.t, "node1", "renewed") })
		}, lifecycle.Enrolled, "current revision", ""},
		{"silent", func(s *site) { s.open(); s.wait(2 * time.Minute) }, lifecycle.Confirmed, "has gone silent", "has not reported since 2030-01-01T12:00:00Z"},
		{"its group is gone", func(s *site) { s.boot(1); s.edit(deleteAll) }, lifecycle.Enrolled, "", `its group "node1" is gone`},
		{"moved with the grant", func(s *site) {
			s.open()
			s.edit(func(d draft) { d.Groups["node1"].Bootstrap = "" })
			s.report(1, lifecycle.Wait)
		}, lifecycle.Enrolled, "has not confirmed", "pilotlight bootstrap release control"},
		{"done, not ready", func(s *site) { s.report(1, lifecycle.Probe, succeeded(s.open())) }, lifecycle.Bootstrapped, "the ready probe", ""},
		{"its probe is gone", func(s *site) {
			grant := s.open()
			s.edit(deleteAll)
			s.report(1, lifecycle.Wait, succeeded(grant), probed)
		}, lifecycle.Bootstrapped, "", "no longer defined"},
		{"ready, and long silent", func(s *site) { s.finish(); s.wait(time.Hour) }, lifecycle.Ready, "", ""},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t, groups.ReleaseOnce)
			test.before(s)
			got := s.status(1)
			says(t, "the stage", string(got.Stage), string(test.stage))
			says(t, "the wait", got.Waiting, test.waiting)
			says(t, "the problem", got.Problem, test.problem)
		})
	}
}

func TestBootstrapStatus(t *testing.T) {
	tests := []struct {
		name    string
		before  func(*site)
		state   lifecycle.GateState
		summary string
	}{
		{"undefined", func(s *site) { s.edit(deleteAll) }, lifecycle.GateWaiting, "is not defined"},
		{"short of groups", func(s *site) { s.edit(func(d draft) { delete(d.Groups, "node0") }) }, lifecycle.GateWaiting, "1 more must be given a group"},
		{"a member is silent", func(s *site) {
			s.boot(0, 1)
			s.report(0, lifecycle.Wait)
			s.wait(61 * time.Second)
			s.report(1, lifecycle.Wait)
		}, lifecycle.GateWaiting, "missing: node0 (52:54:00:00:00:00, silent)"},
		{"after another", func(s *site) {
			s.edit(func(d draft) {
				d.Bootstraps["etcd"] = &lifecycle.Bootstrap{ID: "etcd", Members: 3}
				d.Bootstraps["control"].After = []string{"etcd"}
			})
			s.boot(0, 1)
			s.report(0, lifecycle.Wait)
			s.report(1, lifecycle.Wait)
		}, lifecycle.GateWaiting, `comes after bootstrap "etcd", which has 0 of 3 members`},
		{"running", func(s *site) { s.open() }, lifecycle.GateRunning, "is running on node1"},
		{"its holder is reprovisioned", func(s *site) { s.open(); s.must(s.Reprovision(macOf(1), "", nil)) }, lifecycle.GateRunning,
			"has been reprovisioned since; if that system is off for good, run pilotlight bootstrap release control"},
		{"succeeded", func(s *site) { s.report(1, lifecycle.Wait, succeeded(s.open()), probed) }, lifecycle.GateSucceeded, "1 of 2 members are ready, but not node0"},
		{"ready", (*site).finish, lifecycle.GateReady, "is ready"},
		{"deleted", func(s *site) { s.finish(); s.edit(deleteAll) }, lifecycle.GateSucceeded, "no longer defined"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t, groups.ReleaseOnce)
			test.before(s)
			got := s.Bootstrap("control")
			says(t, "the state", string(got.State), string(test.state))
			says(t, "the summary", got.Summary, test.summary)
		})
	}
}

func TestNoSecretIsShown(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	ticket := s.claim(0, 0).Ticket
	s.boot(1)
	s.report(1, lifecycle.Wait)
	before := s.Machines(macOf(0), macOf(1))
	s.edit(deleteAll)
	s.report(1, lifecycle.Wait)

	shown, err := json.Marshal([]any{before, s.Machines(macOf(0), macOf(1)), s.Bootstrap("control"), s.events})
	s.must(err)
	for _, hidden := range []string{secret(1), ticket, keyOf(1), s.records.Machine(macOf(1)).Node.Key} {
		if strings.Contains(string(shown), hidden) {
			t.Errorf("%q is shown in %s", hidden, shown)
		}
	}
}

func TestParseStage(t *testing.T) {
	stage, err := lifecycle.ParseStage("confirmed")
	if err != nil || !stage.Reached(lifecycle.Installed) || !stage.Reached(stage) || stage.Reached(lifecycle.Bootstrapped) {
		t.Errorf("got %q and error %v, want the stage between enrolled and bootstrapped", stage, err)
	}
	if _, err := lifecycle.ParseStage("done"); err == nil || !strings.Contains(err.Error(), "bootstrapped, ready") {
		t.Errorf("got error %v, want a list of the stages", err)
	}
}
