package lifecycle_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestWhoGetsTheSealedConfig(t *testing.T) {
	nothing := func(*site) {}
	claimed := func(s *site) { s.claim(0, 0) }
	approved := func(s *site) { claimed(s); s.must(s.approve(0)) }
	tests := []struct {
		name     string
		release  groups.Release
		before   func(*site)
		from     int
		withheld string
	}{
		{"the first to ask", groups.ReleaseOnce, nothing, stranger, ""},
		{"the same address again", groups.ReleaseOnce, claimed, 0, ""},
		{"a second address", groups.ReleaseOnce, claimed, stranger, "another address"},
		{"the same address once enrolled", groups.ReleaseOnce, func(s *site) { s.boot(0) }, 0, "pilotlight reprovision"},
		{"a new address in the next attempt", groups.ReleaseOnce, func(s *site) { s.boot(0); s.must(s.Reprovision(macOf(0), "", nil)) }, stranger, ""},
		{"the owner, approved over a thief", groups.ReleaseOnce, func(s *site) { s.claim(0, stranger); approved(s) }, 0, ""},
		{"the thief, after that", groups.ReleaseOnce, func(s *site) { s.claim(0, stranger); approved(s) }, stranger, "another address"},
		{"anyone, with the group gone", groups.ReleaseOnce, func(s *site) { s.edit(func(d draft) { delete(d.Groups, "node0") }) }, 0, "no group"},
		{"the first to ask", groups.ReleaseApproved, nothing, 0, "pilotlight approve"},
		{"the approved address", groups.ReleaseApproved, approved, 0, ""},
		{"another address", groups.ReleaseApproved, approved, stranger, "pilotlight approve"},
		{"the approved address once enrolled", groups.ReleaseApproved, func(s *site) { approved(s); s.boot(0) }, 0, "pilotlight reprovision"},
		{"the approved address in the next attempt", groups.ReleaseApproved, func(s *site) { approved(s); s.must(s.Reprovision(macOf(0), "", nil)) }, 0, "pilotlight approve"},
		{"anyone, after an enrolment", groups.ReleaseAlways, func(s *site) { s.boot(0) }, stranger, ""},
	}
	for _, test := range tests {
		t.Run(string(test.release)+"/"+test.name, func(t *testing.T) {
			s := newSite(t, test.release)
			test.before(s)
			got := s.claim(0, test.from)
			says(t, "the reason", got.Withheld, test.withheld)
			if want := test.withheld == ""; (got.Plan != nil) != want || (got.Ticket != "") != (want && test.release != groups.ReleaseAlways) {
				t.Errorf("got plan %v and ticket %q, want released: %t", got.Plan, got.Ticket, want)
			}
		})
	}
}

func TestTicket(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	stolen, others := s.claim(0, stranger).Ticket, s.claim(1, 1).Ticket
	s.must(s.Approve(macOf(0), addressOf(0), nil))
	ticket := s.claim(0, 0).Ticket
	if again := s.claim(0, 0).Ticket; again != ticket {
		t.Errorf("a second fetch got ticket %q, which voids %q", again, ticket)
	}
	s.refuses("ticket", func() error { return s.enrol(0, stolen, "key") })
	s.refuses("ticket", func() error { return s.enrol(0, others, "key") })
	s.refuses("release: once", func() error { return s.enrol(0, "", "key") })

	s.must(s.enrol(0, ticket, "key"))
	writes := s.records.writes
	s.must(s.enrol(0, ticket, "key"))
	if s.records.writes != writes {
		t.Error("a repeated enrolment changed a record")
	}
	s.refuses("ticket", func() error { return s.enrol(0, ticket, "another key") })
	s.setRelease(groups.ReleaseAlways)
	s.refuses("another key", func() error { return s.enrol(0, "", "another key") })
}

func TestMachineNeverSlidesIntoACatchAll(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	ticket := s.claim(0, 0).Ticket
	s.boot(1)
	s.edit(func(d draft) {
		clear(d.Groups)
		d.Groups["any"] = &groups.Group{ID: "any", Profile: "node", Bootstrap: "control", Release: groups.ReleaseAlways}
	})
	s.refuses("no group", func() error { return s.enrol(0, ticket, keyOf(0)) })
	s.report(1, lifecycle.Wait)
	says(t, "the problem", s.status(1).Problem, `its group "node1" is gone`)
}

func TestApprove(t *testing.T) {
	tests := []struct {
		name    string
		release groups.Release
		before  func(*site)
		address netip.Addr
		refusal string
	}{
		{"no one has asked", groups.ReleaseApproved, func(*site) {}, netip.Addr{}, "no address has asked"},
		{"two have asked", groups.ReleaseApproved, func(s *site) { s.claim(0, 0); s.claim(0, stranger) }, netip.Addr{}, "192.0.2.10, 192.0.2.19"},
		{"the asker is long gone", groups.ReleaseApproved, func(s *site) { s.claim(0, 0); s.wait(25 * time.Hour) }, netip.Addr{}, "no address has asked"},
		{"nothing is sealed", groups.ReleaseAlways, func(*site) {}, addressOf(0), "nothing to approve"},
		{"it has enrolled", groups.ReleaseOnce, func(s *site) { s.boot(0) }, addressOf(stranger), "already enrolled"},
		{"it enrolled from elsewhere", groups.ReleaseOnce, func(s *site) { s.boot(0); s.setRelease(groups.ReleaseApproved) }, addressOf(stranger), "enrolled from 192.0.2.10"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t, test.release)
			test.before(s)
			s.refuses(test.refusal, func() error { return s.Approve(macOf(0), test.address, nil) })
		})
	}
}

func TestStricterPolicyHoldsAnEnrolledNodeUntilItIsApproved(t *testing.T) {
	for _, change := range [][2]groups.Release{
		{groups.ReleaseAlways, groups.ReleaseOnce}, {groups.ReleaseAlways, groups.ReleaseApproved}, {groups.ReleaseOnce, groups.ReleaseApproved},
	} {
		t.Run(string(change[0]+" to "+change[1]), func(t *testing.T) {
			s := newSite(t, change[0])
			s.boot(0, 1)
			s.report(0, lifecycle.Wait)
			s.setRelease(change[1])
			if plan, err := s.Entitlement(macOf(0), keyOf(0)); plan != nil || err != nil {
				t.Errorf("its key still opens %v, with error %v", plan, err)
			}
			s.report(1, lifecycle.Wait)
			s.report(0, lifecycle.Wait)
			says(t, "the problem", s.status(0).Problem, "pilotlight approve")
			s.must(s.approve(0))
			s.report(0, lifecycle.Run)
		})
	}
}

func TestApprovalIsForTheBootThatAsked(t *testing.T) {
	s := newSite(t, groups.ReleaseAlways)
	s.must(s.enrol(0, "", "key of the first boot"))
	s.setRelease(groups.ReleaseApproved)
	s.claim(0, 0)
	s.must(s.approve(0))
	s.boot(0)
	says(t, "the problem", s.status(0).Problem, "")
}

func TestCrowdOfAskersIsBounded(t *testing.T) {
	s := newSite(t, groups.ReleaseApproved)
	for from := range 200 {
		s.claim(0, from)
	}
	if asking := s.status(0).Asking; len(asking) != 8 || len(s.events) != 8 || asking[7] != addressOf(199).String() {
		t.Errorf("%d events and askers %v, want 8 of each, ending with the latest", len(s.events), asking)
	}
}

func TestKeyIsGoodForOneNodeInOneAttempt(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.boot(0, 1)
	if plan, err := s.Entitlement(macOf(0), keyOf(0)); err != nil || plan.Group.ID != "node0" {
		t.Fatalf("its own key opens %v, with error %v", plan, err)
	}
	report, stored := s.validReport(1), s.records.Machine(macOf(1)).Node.Key
	s.must(s.Reprovision(macOf(0), "", nil))
	writes := s.records.writes
	for _, test := range []struct {
		name    string
		machine int
		key     string
	}{
		{"another node's", 1, keyOf(0)}, {"the stored hash", 1, stored}, {"none", 1, ""},
		{"an earlier attempt's", 0, keyOf(0)}, {"none, before enrolment", 0, ""}, {"for an unknown machine", stranger, keyOf(1)},
	} {
		_, reportErr := s.Report(macOf(test.machine), test.key, report)
		plan, fetchErr := s.Entitlement(macOf(test.machine), test.key)
		if !errors.Is(reportErr, lifecycle.ErrUnknownKey) || !errors.Is(fetchErr, lifecycle.ErrUnknownKey) || plan != nil || s.records.writes != writes {
			t.Errorf("%s: the report got %v and the fetch %v, want both refused with no effect", test.name, reportErr, fetchErr)
		}
	}
}

func TestKeyOpensNothingAfterTheBootstrap(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	s.finish()
	if plan, err := s.Entitlement(macOf(0), keyOf(0)); plan != nil || err != nil {
		t.Errorf("got %v and error %v, want neither", plan, err)
	}
}

func TestDisklessHolderKeepsItsGrantThroughAReboot(t *testing.T) {
	s := newSite(t, groups.ReleaseAlways)
	grant := s.open()
	if err := s.enrol(1, "", "second boot"); !errors.Is(err, lifecycle.ErrBusy) {
		t.Fatalf("got %v while the first boot may still be running, want ErrBusy", err)
	}
	s.wait(2 * time.Minute)
	s.must(s.enrol(1, "", "second boot"))
	s.refuses("earlier boot", func() error { return s.enrol(1, "", keyOf(1)) })
	s.report(0, lifecycle.Wait)
	if answer, err := s.Report(macOf(1), "second boot", s.validReport(1)); err != nil || answer.Grant != grant {
		t.Errorf("got %+v and error %v, want the same grant", answer, err)
	}
	s.must(s.Reprovision(macOf(1), "", nil))
	s.refuses("earlier boot or attempt", func() error { return s.enrol(1, "", "second boot") })
}
