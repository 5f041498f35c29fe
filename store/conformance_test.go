package store

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// conformance checks what a store promises, on bbolt or on etcd.
func conformance(t *testing.T, newStore func(*testing.T) *fixture) {
	for name, test := range map[string]func(*fixture){
		"reopening keeps everything":                  reopenKeepsEverything,
		"deletions last":                              deletionsLast,
		"a refused transaction leaves no trace":       leavesNoTrace(func(*fixture) error { return lifecycle.ErrRefused }, lifecycle.ErrRefused),
		"nor does one that panics":                    leavesNoTrace(func(*fixture) error { panic("a bug") }, nil),
		"nothing is shown before it is durable":       nothingIsServedOrAcknowledgedBeforeItIsDurable,
		"concurrent updates are all kept":             concurrentUpdatesAreAllKept,
		"closing writes what has queued":              closeWritesWhatHasQueuedAndThenRefuses,
		"sightings never wait nor fill the queue":     sightingsNeverWaitNorFillTheQueue,
		"events can be queried":                       eventQueries,
		"each subject has a bounded history":          eachSubjectKeepsItsOwnBoundedHistory,
		"a flood of strangers is bounded":             floodOfStrangersIsBounded,
		"a wait wakes on its topic":                   waitWakesOnItsTopic,
		"and sleeps through others":                   waitSleepsThroughOtherTopicsAndEndsWithItsContext,
		"a large transaction is whole":                largeTransactionIsWhole,
		"stored definitions come before any decision": storedDefinitionsComeFirst,
		"a reading of the fleet holds up nobody":      readingTheFleetHoldsUpNobody,
		"a dump restores":                             dumpRestores,
	} {
		t.Run(name, func(t *testing.T) { test(newStore(t)) })
	}
}

func TestConformanceOnBolt(t *testing.T) { conformance(t, newFixture) }

func largeTransactionIsWhole(f *fixture) {
	f.update(putLargeDocuments)
	f.reopen()
	if len(f.documents) != largeDocuments {
		f.t.Errorf("%d documents were kept", len(f.documents))
	}
}

func storedDefinitionsComeFirst(f *fixture) {
	f.must(f.Update(f.t.Context(), changeEverything))
	f.stop()
	f.start()
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	if err := f.Define(ctx, f.empty, func(*Tx) {}); !errors.Is(err, ErrBehind) {
		f.t.Fatalf("got error %v, want ErrBehind", err)
	}
	done := make(chan error)
	go func() { done <- f.Update(ctx, changeEverything) }() // which needs the group
	f.serve()
	f.must(<-done)
}

func dumpRestores(f *fixture) {
	f.must(f.Update(f.t.Context(), changeEverything))
	f.restored().expect(f.dump())
}

// restored returns a single server that was restored from this store's backup.
func (f *fixture) restored() *fixture {
	var dump bytes.Buffer
	f.must(f.Dump(&dump))
	path := tempPath(f.t)
	f.must(Restore(path, &dump))
	return openFixture(f.t, path, (*Store).startSingle)
}
