package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

var eachMember = lifecycle.Scope{Bootstrap: "each"}

// tell reports within a transaction, and does at once what the answer asks for.
func (a *agent) tell(tx *Tx) lifecycle.Answer {
	answer, _ := tx.Report(a.mac, "key", a.Report) // a refusal shows as a rollout that does not end
	a.Turn, a.Checked = answer.Turn, answer.Check.ID
	switch {
	case answer.Action == lifecycle.Run:
		a.Succeeded = answer.Grant
	case answer.Action == lifecycle.TakeTurn:
		a.Roll = lifecycle.RollReport{Ticket: answer.Roll.Ticket, Outcome: lifecycle.RollDone}
		a.Laid = answer.Roll.Revision
	case answer.Ended != "":
		a.Roll = lifecycle.RollReport{}
	}
	return answer
}

// rollOutTo brings up that many members, gives them all a new script, and starts a rollout.
func (f *fixture) rollOutTo(size, minReady, maxUnavailable int) (agents []*agent) {
	f.defined.Add(&definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{
		ID: "each", Members: max(1, minReady), MinReady: minReady, Runs: lifecycle.RunsEach, Command: "join", Health: "check",
	}})
	all := groups.Group{ID: "all", Profile: "node", Bootstrap: "each", Release: groups.ReleaseAlways}
	f.defined.Add(&definitions.Group{Group: all})
	f.serve()
	f.update(func(tx *Tx) {
		for n := range size {
			a := &agent{mac: strangerMAC(n)}
			labels := groups.Labels{"mac": string(a.mac)}
			f.must(tx.Enrol(lifecycle.Enrolment{Labels: labels, Key: "key"}))
			a.Agent, a.Can, a.Measured, a.Laid = "agent", lifecycle.Actions(), true, tx.Definitions.Match(labels).Manifest.Revision()
			agents = append(agents, a)
		}
		for _, a := range slices.Repeat(agents, 4) {
			a.tell(tx)
		}
	})
	script := assets.Bundle{ID: "script", Script: "true"}
	all.Bundles = []string{script.ID}
	f.defined.Add(definitions.NewBundle(script.Resolve(assets.Sources{}, nil)))
	f.defined.Add(&definitions.Group{Group: all})
	f.serve()
	f.update(func(tx *Tx) {
		o := lifecycle.RolloutOptions{Scope: eachMember, MaxUnavailable: maxUnavailable}
		_, err := tx.StartRollout(o, tx.PlanRollout(o).Basis, "")
		f.must(err)
	})
	return agents
}

// A large rollout counts from memory, which the model of rollouts never does.
func TestALargeRolloutKeepsItsLimits(t *testing.T) {
	t.Parallel()
	const size = 120
	for _, c := range []struct{ minReady, maxUnavailable, mostDown int }{{0, 6, 6}, {size - 4, 10, 4}} {
		f, passed := clocked(t)
		agents, rng := f.rollOutTo(size, c.minReady, c.maxUnavailable), rand.New(rand.NewPCG(1, 2))
		off, failing, mostSeen := agents[size-1], map[*agent]bool{}, 0
		for round, state := 0, lifecycle.RolloutRunning; state != lifecycle.RolloutDone; round++ {
			if round > 600 {
				t.Fatalf("the rollout does not end: it is %s", state)
			}
			passed.Add(int64(2 * time.Second))
			// One is off from the start, counts as down a little after it is silent, and comes back later.
			missed := round > int((lifecycle.SilentAfter+10*time.Second)/(2*time.Second)) && round < 90
			f.update(func(tx *Tx) {
				for _, i := range rng.Perm(size) {
					a := agents[i]
					if a == off && round < 90 || a.Roll.Ticket != "" && rng.IntN(3) > 0 {
						continue
					}
					a.Unhealthy = lifecycle.Failure{}
					if failing[a] = a.Checked != "" && rng.IntN(100) == 0; failing[a] {
						a.Unhealthy.Message = "it fails"
					}
					if a.tell(tx).Action != lifecycle.TakeTurn || failing[a] {
						continue
					}
					down := 0
					for _, other := range agents {
						if other.Roll.Ticket != "" || failing[other] || other == off && missed {
							down++
						}
					}
					mostSeen = max(mostSeen, down)
				}
				tx.AdvanceRollouts()
				state = tx.Rollout(eachMember).State
			})
		}
		if mostSeen != c.mostDown {
			t.Errorf("with %+v, at most %d were down at the start of a turn", c, mostSeen)
		}
	}
}

// BenchmarkRollout gives the time that the server spends on deciding one machine's turn.
func BenchmarkRollout(b *testing.B) {
	for _, size := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var spent time.Duration
			for b.Loop() {
				f, _ := clocked(b)
				byMAC := map[groups.MAC]*agent{}
				for _, a := range f.rollOutTo(size, 0, size/20) {
					byMAC[a.mac] = a
				}
				began := time.Now()
				for going := true; going; {
					f.update(func(tx *Tx) {
						r := tx.Records.Rollout(eachMember.Key())
						for _, mac := range slices.Repeat(r.Next, 4) {
							byMAC[mac].tell(tx)
						}
						tx.AdvanceRollouts()
						going = r.State == lifecycle.RolloutRunning
					})
				}
				spent += time.Since(began)
			}
			b.ReportMetric(float64(spent.Microseconds())/float64(b.N*size), "µs/machine")
		})
	}
}

func TestAPulseKeepsAMachineUpWithNoCommit(t *testing.T) {
	t.Parallel()
	f, passed := clocked(t)
	agents := f.rollOutTo(2, 0, 1)
	f.update(func(tx *Tx) { f.must(tx.ActOnRollout(eachMember, lifecycle.CancelRollout, 0)) })
	var pulse lifecycle.Pulse
	f.Read(func(v View) { pulse = v.Pulses(agents[0].mac, "key", 1)[0] })
	commits := f.Health().Commits
	passed.Add(int64(lifecycle.PulseEvery))
	if !f.Pulse(agents[0].mac, pulse) || f.Pulse(agents[1].mac, lifecycle.Pulse{At: pulse.At}) {
		t.Fatal("want it taken with its proof, and not without")
	}
	passed.Add(int64(lifecycle.PulseEvery))
	f.flushPulses()
	f.update(func(tx *Tx) {
		if both := tx.Machines(agents[0].mac, agents[1].mac); both[0].Health != lifecycle.Up || both[1].Health != lifecycle.Silent {
			t.Errorf("they are %s and %s", both[0].Health, both[1].Health)
		}
	})
	if f.Health().Commits != commits {
		t.Error("the pulse was stored")
	}
}
