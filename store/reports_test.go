package store

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// withGate gives every machine a group at a bootstrap that runs on each of that many members.
func (f *fixture) withGate(members int) *fixture {
	f.defined.Add(&definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{ID: "each", Members: members, Runs: lifecycle.RunsEach, Command: "join"}})
	f.defined.Add(&definitions.Group{Group: groups.Group{ID: "all", Profile: "node", Bootstrap: "each", Release: groups.ReleaseAlways}})
	f.must(f.Sync(f.t.Context()))
	f.serve()
	return f
}

// agent is a node that has its files.
type agent struct {
	mac groups.MAC
	lifecycle.Report
}

func (f *fixture) enrol(n int) *agent {
	a := &agent{mac: strangerMAC(n)}
	labels := groups.Labels{"mac": string(a.mac)}
	f.must(f.Update(f.t.Context(), func(tx *Tx) error { return tx.Enrol(lifecycle.Enrolment{Labels: labels, Key: "key"}) }))
	a.Measured, a.Laid = true, f.Snapshot().Match(labels).Manifest.Revision()
	return a
}

// hear returns once the report has had all its effects.
func (f *fixture) hear(a *agent) lifecycle.Answer {
	f.t.Helper()
	answer, _, err := f.Report(f.t.Context(), a.mac, "key", a.Report)
	f.must(errors.Join(err, f.try(func(*Tx) {})))
	a.Turn = answer.Turn
	return answer
}

// clocked opens a single server whose clock can be put forward.
func clocked(t testing.TB) (*fixture, *atomic.Int64) {
	passed := new(atomic.Int64)
	return openFixture(t, tempPath(t), func(s *Store) error {
		s.now = func() time.Time { return time.Now().Add(time.Duration(passed.Load())) }
		return s.startSingle()
	}), passed
}

func TestAReportThatChangesNothingCommitsNothingAndStillCounts(t *testing.T) {
	f, passed := clocked(t)
	first := f.withGate(2).enrol(1)
	f.hear(first)
	commits := f.Health().Commits
	for range 10 {
		passed.Add(int64(30 * time.Second))
		f.hear(first)
	}
	f.Read(func(v View) {
		if s := v.Machines(first.mac)[0]; f.now().Sub(s.LastSeen) > 20*time.Second || s.Problem != "" {
			t.Errorf("its status is %+v", s)
		}
	})
	if now := f.Health().Commits; now != commits {
		t.Errorf("ten repeats made %d commits", now-commits)
	}
	second := f.enrol(2)
	second.Succeeded = f.hear(second).Grant
	if second.Succeeded == "" || f.hear(second).Stage != lifecycle.Ready {
		t.Fatal("the first member did not count")
	}
	commits = f.Health().Commits
	passed.Add(int64(time.Hour))
	if f.hear(second); f.Health().Commits != commits {
		t.Error("a ready machine's report made a commit")
	}
}

func TestAStartDoesNotTakeAMachineThatOnlyRepeatedForSilent(t *testing.T) {
	f, passed := clocked(t)
	a := f.withGate(2).enrol(1)
	f.hear(a)
	passed.Add(int64(time.Hour))
	f.reopen()
	silent := func() (is bool) {
		f.Read(func(v View) { is = v.HasNewProblem(a.mac) })
		return is
	}
	if silent() || f.hear(f.enrol(2)).Action != lifecycle.Wait {
		t.Error("before its next report, it is called silent, or it counts")
	}
	if passed.Add(int64(2 * time.Minute)); !silent() {
		t.Error("it is never called silent")
	}
}

func TestTheKeptCountsAgreeWithTheRecords(t *testing.T) {
	f, passed := clocked(t)
	f.defined.Add(&definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{ID: "shut", Members: 9, Command: "apply"}})
	f.withGate(3)
	rng, tallies := rand.New(rand.NewPCG(1, 2)), map[lifecycle.Tally]bool{}
	var agents []*agent
	for n := range 5 {
		agents = append(agents, f.enrol(n))
	}
	for step := range 600 {
		switch a := agents[rng.IntN(len(agents))]; rng.IntN(30) {
		case 0:
			f.must(f.Update(t.Context(), func(tx *Tx) error { return tx.Reset("each", false, nil) }))
		case 1:
			all := f.defined[definitions.KindGroup.Ref("all")].(*definitions.Group).Group
			all.Bootstrap = []string{"each", "each", "each", "shut"}[rng.IntN(4)]
			f.defined.Add(&definitions.Group{Group: all})
			f.serve()
		case 2:
			_ = f.Update(t.Context(), func(tx *Tx) error { // which is undone
				err := tx.Reset("each", true, nil)
				tx.Tally("each")
				return errors.Join(err, errClosed)
			})
		case 3, 4, 5:
			passed.Add(int64(25 * time.Second))
		default:
			a.Measured = rng.IntN(6) > 0
			if grant := f.hear(a).Grant; grant != "" && rng.IntN(2) == 0 {
				a.Succeeded = grant
			}
		}
		check := func(v lifecycle.View) {
			kept := v.Tally("each")
			v.Records = uncounted{v.Records}
			if fresh := v.Tally("each"); kept != fresh {
				t.Errorf("step %d: the kept counts are %+v, and the records have %+v", step, kept, fresh)
			}
			tallies[kept] = true
		}
		f.Read(func(v View) { check(v.View) })
		f.update(func(tx *Tx) { check(tx.View) })
	}
	if len(tallies) < 15 {
		t.Errorf("only these came up: %v", tallies)
	}
}

type uncounted struct{ lifecycle.Reader }

func (uncounted) Census(_ string, use func(*lifecycle.Census)) { use(new(lifecycle.Census)) }

func TestOnlyTheMemberThatMakesABootstrapReadyWakesOthers(t *testing.T) {
	f := newFixture(t).withGate(3)
	agents := []*agent{f.enrol(1), f.enrol(2), f.enrol(3)}
	for _, a := range agents {
		a.Succeeded = f.hear(a).Grant
	}
	f.hear(agents[2]) // the first success
	var woken []bool
	for _, a := range agents[:2] {
		var since Version
		f.Read(func(v View) { since = v.Version })
		a.Succeeded = f.hear(a).Grant
		f.hear(a)
		woken = append(woken, f.Wait(ended(), since, GateTopic("each"), ReadyTopic("each")))
	}
	if !slices.Equal(woken, []bool{false, true}) {
		t.Errorf("the second and third members to be ready woke others: %v", woken)
	}
}

func TestANodeThatMissedItsLastAnswerIsToldAtOnce(t *testing.T) {
	f := newFixture(t).withGate(1)
	a := f.enrol(1)
	a.Succeeded = f.hear(a).Grant
	var advanced []bool
	for _, a.Probed = range []bool{true, true, false} {
		answer := f.hear(a)
		advanced = append(advanced, answer.Advanced && answer.Stage == lifecycle.Ready)
	}
	if !slices.Equal(advanced, []bool{true, true, false}) {
		t.Errorf("these answers were not delayed: %v", advanced)
	}
}
