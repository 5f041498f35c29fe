package cli

import "testing"

func TestALargeHeapIsCollectedSooner(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 400 << 20: 100, 800 << 20: 50, 1000 << 20: 40, 64 << 30: 30} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d MiB live, the percentage is %d, want %d", live>>20, got, want)
		}
	}
}
