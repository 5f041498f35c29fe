package lifecycle_test

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// stranger is the index of an address and a MAC that no group names.
const stranger = 9

// site is a server with groups node0 and node1, which are the two members of the
// bootstrap "control". Its methods act as machines do, and fail the test on an error.
type site struct {
	lifecycle.World
	t           *testing.T
	records     *records
	definitions draft
	events      []lifecycle.Event
	tickets     int
}

func newSite(t *testing.T, release groups.Release) *site {
	s := &site{t: t, records: &records{}, definitions: newDraft()}
	s.records.onEvent = func(e lifecycle.Event) { s.events = append(s.events, e) }
	s.World = lifecycle.World{View: lifecycle.View{Records: s.records, Now: epoch()}, Changes: s.records}
	s.edit(func(d draft) {
		d.Templates[definitions.KindIgnition.Ref("config")] = ""
		d.Profiles["node"] = &profiles.Profile{ID: "node", IgnitionID: "config"}
		d.Profiles["install"] = &profiles.Profile{ID: "install", IgnitionID: "config", Installer: "installer.service"}
		d.Bootstraps["control"] = &lifecycle.Bootstrap{ID: "control", Members: 2, Command: "apply", Ready: "probe"}
		for i := range 2 {
			id := "node" + strconv.Itoa(i)
			d.Bundles[id] = keyBundle(t, id, secret(i))
			d.Groups[id] = &groups.Group{
				ID: id, Selector: labelsOf(i), Profile: "node", Bundles: []string{id}, Bootstrap: "control", Release: release,
			}
		}
	})
	return s
}

func (s *site) edit(change func(draft)) {
	s.t.Helper()
	change(s.definitions)
	s.Definitions = link(s.t, s.definitions)
}

func (s *site) setRelease(release groups.Release) {
	s.edit(func(d draft) { d.Groups["node0"].Release = release })
}

func (s *site) wait(d time.Duration) { s.Now = s.Now.Add(d) }

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// refuses checks that act is refused with a given phrase, and changes nothing.
func (s *site) refuses(phrase string, act func() error) {
	s.t.Helper()
	writes := s.records.writes
	if err := act(); !errors.Is(err, lifecycle.ErrRefused) || !strings.Contains(err.Error(), phrase) {
		s.t.Fatalf("got error %v, want a refusal that says %q", err, phrase)
	}
	if s.records.writes != writes {
		s.t.Fatal("the refusal changed a record")
	}
}

func trusted(address netip.Addr) lifecycle.Claimant {
	return lifecycle.Claimant{Address: address, Trusted: true}
}

func (s *site) claim(machine, from int) lifecycle.Release {
	s.tickets++
	return s.Claim(labelsOf(machine), trusted(addressOf(from)), "ticket"+strconv.Itoa(s.tickets))
}

func (s *site) enrol(i int, ticket, key string) error {
	return s.Enrol(lifecycle.Enrolment{Labels: labelsOf(i), Ticket: ticket, Key: key, From: addressOf(i)})
}

func (s *site) approve(i int) error { return s.Approve(macOf(i), netip.Addr{}, nil) }

func keyOf(i int) string { return "key of node" + strconv.Itoa(i) }

// boot takes machines as far as their enrolment.
func (s *site) boot(machines ...int) {
	s.t.Helper()
	for _, i := range machines {
		ticket := ""
		if s.Definitions.Match(labelsOf(i)).Group.Policy() != groups.ReleaseAlways {
			ticket = s.claim(i, i).Ticket
		}
		s.must(s.enrol(i, ticket, keyOf(i)))
	}
}

// validReport returns the next report of a node whose files are right.
func (s *site) validReport(i int) lifecycle.Report {
	r := lifecycle.Report{Turn: s.records.Machine(macOf(i)).Node.Turn, From: addressOf(i), Measured: true, Measurements: keyOnDisk(secret(i))}
	if plan := s.Definitions.Match(labelsOf(i)); plan != nil {
		r.Laid = plan.Manifest.Revision()
	}
	return r
}

// report sends a valid report, after any changes, and checks the answer's action.
func (s *site) report(i int, want lifecycle.Action, changes ...func(*lifecycle.Report)) lifecycle.Answer {
	s.t.Helper()
	r := s.validReport(i)
	for _, change := range changes {
		change(&r)
	}
	answer, err := s.Report(macOf(i), keyOf(i), r)
	s.must(err)
	if answer.Action != want {
		s.t.Fatalf("node%d was told to %s, want %s", i, answer.Action, want)
	}
	return answer
}

func running(grant string) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) { r.Running, r.Measured, r.Measurements = grant, false, nil }
}

func succeeded(grant string) func(*lifecycle.Report) {
	return func(r *lifecycle.Report) { r.Succeeded = grant }
}

func probed(r *lifecycle.Report)  { r.Probed = true }
func missing(r *lifecycle.Report) { r.Measurements = nil }

// open boots both members, and returns the grant, which node1 holds.
func (s *site) open() string {
	s.t.Helper()
	s.boot(0, 1)
	s.report(0, lifecycle.Wait)
	return s.report(1, lifecycle.Run).Grant
}

// finish takes both members from firmware to ready.
func (s *site) finish() {
	s.t.Helper()
	s.report(1, lifecycle.Probe, succeeded(s.open()))
	s.report(0, lifecycle.Wait, probed)
	s.report(1, lifecycle.Wait, probed)
}

func (s *site) status(i int) lifecycle.MachineStatus { return s.Machines(macOf(i))[0] }

// says checks that a sentence has a phrase in it, or is empty if the phrase is.
func says(t *testing.T, what, sentence, phrase string) {
	t.Helper()
	if !strings.Contains(sentence, phrase) || phrase == "" && sentence != "" {
		t.Errorf("%s is %q, want %q", what, sentence, phrase)
	}
}
