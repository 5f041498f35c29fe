package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go lets garbage grow to the size of the live heap. For a large fleet that is a gigabyte, so the
// server collects sooner to stay within 2 GB. A fixed limit would have a still larger fleet do little
// but collect, so the limit rises with the live heap.
const (
	leastMemoryLimit = 1850e6
	weighHeapEvery   = 3 * time.Second
)

func memoryLimit(live uint64) int64 { return int64(max(leastMemoryLimit, live+live*2/5)) }

// limitGarbage keeps Go's soft memory limit above the live heap, until ctx ends.
func limitGarbage(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for limit, ticks := int64(0), time.Tick(weighHeapEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(live)
		if next := memoryLimit(live[0].Value.Uint64()); next != limit {
			limit = next
			debug.SetMemoryLimit(limit)
		}
	}
}
