package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const (
	histories    = 100_000
	perStoryline = 100
)

// milestone is a state that the histories must reach for the test to mean much.
type milestone int

const (
	grantedOnce milestone = iota
	grantedEach
	grantedAgain
	grantedAfterRelease
	grantedAfterAnother
	grantLost
	crashedRunning
	restartedWhileHeld
	holderReprovisioned
	stopped
	succeededAfterRelease
	succeededUndefined
	editedAfterSuccess
	resetAfterSuccess
	renamed
	repaired
	replayIgnored
	oldKeyRefused
	enrolledAgain
	forged
	firstVersionReported
	reportedInMidStep
	lackedAnAction
	helpRelease
	helpReprovision
	helpReboot
	unaided
	milestones
)

type tally [milestones]int

func (t *tally) addIf(reached bool, m milestone) {
	if reached {
		t[m]++
	}
}

// TestModel plays random histories against the real decisions. The oracle judges
// each step, and every history must end with all machines ready.
func TestModel(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // nearly all is garbage at once
	m := &model{faults: allFaults(), everything: without()}
	for version := range m.measurements {
		m.measurements[version] = keyOnDisk(secret(version))
	}
	for i := range m.nodes {
		m.nodes[i] = node{index: i, mac: macOf(i), labels: labelsOf(i)}
	}
	var reached tally
	var story *storyline
	for seed := range uint64(histories) {
		if seed%perStoryline == 0 {
			story = newStoryline(t, seed)
		}
		h := m.play(seed, story, nil)
		if h.failure != "" {
			told := m.play(seed, story, []string{fmt.Sprintf("diskless: %v", story.diskless)})
			t.Fatalf("seed %d: %s\n%s", seed, h.failure, strings.Join(told.trace, "\n"))
		}
		for i, count := range h.seen {
			reached.addIf(count > 0, milestone(i))
		}
	}

	for i, want := range [milestones]struct {
		what  string
		least int
	}{
		grantedOnce:           {"granted a bootstrap that runs once", 50000},
		grantedEach:           {"granted one that runs on each member", 30000},
		grantedAgain:          {"had a holder run again", 15000},
		grantedAfterRelease:   {"gave a released grant away", 5000},
		grantedAfterAnother:   {"opened a gate after another", 30000},
		grantLost:             {"lost the answer with the grant", 4000},
		crashedRunning:        {"cut the power in mid-run", 5000},
		restartedWhileHeld:    {"restarted the server with a grant out", 5000},
		holderReprovisioned:   {"reprovisioned a holder", 2500},
		stopped:               {"stopped a run", 5000},
		succeededAfterRelease: {"heard of a success after a release", 5000},
		succeededUndefined:    {"heard of a success after a delete", 500},
		editedAfterSuccess:    {"edited the definitions after a success", 7000},
		resetAfterSuccess:     {"reset a success", 2000},
		renamed:               {"renamed a bootstrap that had been granted", 300},
		repaired:              {"repaired a file", 10000},
		replayIgnored:         {"ignored a report that was out of turn", 30000},
		oldKeyRefused:         {"refused an old key", 7000},
		enrolledAgain:         {"enrolled a new boot in the same attempt", 5000},
		forged:                {"heard from a run with a made-up grant", 1500},
		firstVersionReported:  {"heard from the first version's agent", 50000},
		reportedInMidStep:     {"heard from an agent in mid-step", 3000},
		lackedAnAction:        {"needed an action that an agent lacked", 1000},
		helpRelease:           {"needed a release to finish", 2000},
		helpReprovision:       {"needed a reprovision to finish", 2000},
		helpReboot:            {"needed a fresh boot to finish", 100},
		unaided:               {"finished with none of those", 85000},
	} {
		t.Logf("%6d histories %s", reached[i], want.what)
		if reached[i] < want.least {
			t.Errorf("only %d histories %s, want at least %d", reached[i], want.what, want.least)
		}
	}
}

// play runs the history of a seed, and tells it if trace is not nil.
func (m *model) play(seed uint64, story *storyline, trace []string) *history {
	h := &history{
		model: m, rng: rand.New(rand.NewPCG(seed, 0)), story: story, nodes: m.nodes, enrolledKeys: map[string]bool{}, trace: trace,
	}
	h.world = lifecycle.World{View: lifecycle.View{Records: &h.records, Now: epoch()}, Changes: &h.records}
	for i := range h.oracle.machines {
		h.oracle.machines[i].attempt = 1
	}
	h.apply(story.editions[0])
	h.suffer()
	if h.failure == "" {
		h.settle()
	}
	return h
}

func epoch() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }
