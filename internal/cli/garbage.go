package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go lets garbage grow to the size of the live heap. For a large fleet that is a gigabyte, so the
// server collects sooner. The floor keeps the collector's share of the CPU from growing with the fleet.
const (
	mostGarbage                    = 400 << 20
	leastGCPercent, usualGCPercent = 30, 100
	weighHeapEvery                 = 3 * time.Second
)

func gcPercent(live uint64) int {
	return int(min(max(100*mostGarbage/max(live, 1), leastGCPercent), usualGCPercent))
}

// limitGarbage sets the collector's pace by the live heap, until ctx ends.
func limitGarbage(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent, ticks := usualGCPercent, time.Tick(weighHeapEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(live)
		if next := gcPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}
