package cli

import "testing"

func TestTheMemoryLimitLeavesAnyHeapRoom(t *testing.T) {
	for live, want := range map[uint64]int64{0: 1850e6, 1300e6: 1850e6, 2000e6: 2800e6, 50e9: 70e9} {
		if got := memoryLimit(live); got != want {
			t.Errorf("with %d bytes live, the limit is %d, want %d", live, got, want)
		}
	}
}
