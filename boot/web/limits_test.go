package web

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestLimitOfRequestsFromOneAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for perSecond, refusals := range map[time.Duration]bool{1000: false, 1100: true} {
			l, refused := newLimiter(1000), false
			for range 60 * perSecond {
				refused = refused || !l.allow(netip.MustParseAddr("192.0.2.1"))
				time.Sleep(time.Second / perSecond) // of the bubble's clock
			}
			if refused != refusals {
				t.Errorf("at %d a second, some were refused: %t", perSecond, refused)
			}
		}
	})
}

func TestLimitOfLongPollsLeavesRoomForASmallGate(t *testing.T) {
	p, entered := newPolls(100), map[string]int{}
	for _, gate := range []string{"large", "small", "third"} {
		for p.enter(gate) {
			entered[gate]++
		}
	}
	if p.leave("large"); entered["large"] != 75 || entered["small"] != 16 || entered["third"] != 9 || p.enter("large") || !p.enter("third") {
		t.Errorf("these entered: %v", entered)
	}
}

func TestLimitsOfPauses(t *testing.T) {
	for machines, want := range map[int][2]time.Duration{3: {10, 30}, 450: {10, 30}, 2400: {10, 160}, 7500: {30, 500}, 9000: {30, 600}, 100_000: {30, 600}} {
		got := [2]time.Duration{pauseFor(false, machines) / time.Second, pauseFor(true, machines) / time.Second}
		if got != want {
			t.Errorf("%d machines pause for %d seconds, want %d", machines, got, want)
		}
	}
}
