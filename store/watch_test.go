package store

import (
	"context"
	"runtime"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (f *fixture) waiters(topic Topic) int {
	f.watchers.mu.Lock()
	defer f.watchers.mu.Unlock()
	return len(f.watchers.waiting[topic])
}

// startWait returns once the wait has begun.
func (f *fixture) startWait(ctx context.Context, topic Topic) (since Version, result chan bool) {
	f.Read(func(v View) { since = v.Version })
	result = make(chan bool, 1)
	go func() { result <- f.Wait(ctx, since, topic) }()
	for f.waiters(topic) == 0 && len(result) == 0 {
		runtime.Gosched()
	}
	return since, result
}

func waitWakesOnItsTopic(f *fixture) {
	t := f.t
	emit := func(tx *Tx) { tx.Changes.Emit(lifecycle.Event{Machine: declaredMAC}) }
	for topic, change := range map[Topic]func(*Tx){
		EventsTopic:               emit,
		MachineTopic(declaredMAC): emit,
		DefinitionsTopic:          func(tx *Tx) { tx.setSnapshot(tx.Snapshot()) },
		GateTopic("control"):      func(tx *Tx) { tx.Changes.PutGate(lifecycle.Gate{ID: "control", Generation: 1}) },
	} {
		since, result := f.startWait(t.Context(), topic)
		var version Version
		f.update(func(tx *Tx) { version = tx.Version; change(tx) })
		if !<-result || f.waiters(topic) != 0 {
			t.Error("the wait was not woken, or is still listed")
		}
		if !f.Wait(ended(), since, topic) || f.Wait(ended(), version, topic) {
			t.Error("a late wait must see the change, and only if it has not seen it yet")
		}
	}
}

func waitSleepsThroughOtherTopicsAndEndsWithItsContext(f *fixture) {
	t := f.t
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	topic := Topic("other")
	for f.watchers.last(topic) == f.watchers.last(DefinitionsTopic) { // topics may share a slot
		topic += "x"
	}
	_, result := f.startWait(ctx, topic)
	f.update(func(tx *Tx) { tx.setSnapshot(tx.Snapshot()) })
	cancel()
	if <-result || f.waiters(topic) != 0 {
		t.Error("the wait was woken, or is still listed")
	}
}
