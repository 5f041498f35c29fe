package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// play is what the models of joins and of rollouts share: their chances, their trace and their first breach.
type play struct {
	rng     *rand.Rand
	clock   *time.Time
	reached map[string]bool
	failure string
	trace   []string
}

// newPlay keeps a trace only if it is given one that is not nil.
func newPlay(source rand.Source, clock *time.Time, trace []string) play {
	return play{rng: rand.New(source), clock: clock, reached: map[string]bool{}, trace: trace}
}

func (h *play) chance(in100 int) bool { return h.rng.IntN(100) < in100 }

func (h *play) reach(did bool, what string) { h.reached[what] = h.reached[what] || did }

func (h *play) note(format string, args ...any) {
	if h.trace != nil && h.failure == "" {
		h.trace = append(h.trace, h.clock.Format("15:04:05 ")+fmt.Sprintf(format, args...))
	}
}

func (h *play) breach(format string, args ...any) {
	if h.failure == "" {
		h.failure = fmt.Sprintf(format, args...)
	}
}

// playHistories fails on a breach, or if fewer than one history in 100 reaches one of the situations.
func playHistories(t *testing.T, count int, run func(seed uint64, trace []string) *play, situations ...string) {
	reached := map[string]int{}
	for seed := range uint64(count) {
		h := run(seed, nil)
		if h.failure != "" {
			t.Fatalf("seed %d: %s\n%s", seed, h.failure, strings.Join(run(seed, []string{}).trace, "\n"))
		}
		for what, did := range h.reached {
			if did {
				reached[what]++
			}
		}
	}
	for _, what := range situations {
		t.Logf("%6d histories %s", reached[what], what)
		if reached[what] < count/100 {
			t.Errorf("only %d histories %s", reached[what], what)
		}
	}
}
