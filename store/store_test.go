package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// changeEverything makes one change of each kind, and leaves declaredMAC holding a grant.
func changeEverything(tx *Tx) error {
	labels, from := groups.Labels{"mac": string(declaredMAC)}, netip.MustParseAddr("192.0.2.1")
	tx.See(lifecycle.Sighting{MAC: strangerMAC(int(tx.Version)), Step: lifecycle.StepDHCP})
	tx.PutToken(Token{Name: "ci", Digest: "digest", Created: tx.Now})
	tx.PutDocument(document(definitions.KindIgnition.Ref("config"), []byte(tx.Now.String())))
	key := "key of " + tx.Now.String()
	err := errors.Join(tx.Reset("control", false, nil), tx.Reprovision(declaredMAC, "", nil))
	release := tx.Claim(labels, lifecycle.Claimant{Address: from, Trusted: true}, "ticket")
	err = errors.Join(err, tx.Enrol(lifecycle.Enrolment{Labels: labels, Ticket: release.Ticket, Key: key, From: from}))
	_, reportErr := tx.Report(declaredMAC, key, lifecycle.Report{From: from, Measured: true, Laid: release.Plan.Manifest.Revision()})
	return errors.Join(err, reportErr)
}

// dump returns all that the store knows, having checked that its writer and its
// readers agree.
func (f *fixture) dump() string {
	f.t.Helper()
	var documents []string
	f.must(f.db.scan(documentsBucket, nil, false, func(_, value []byte) (bool, error) {
		documents = append(documents, string(value))
		return true, nil
	}))
	events := f.events(EventQuery{Limit: 1 << 20})
	encode := func(s *state) string {
		members := slices.Sorted(maps.Keys(s.members["control"]))
		data, _ := json.Marshal([]any{s.machines, s.gates, members, s.undeclared, s.enrolled, s.history, s.seq, tokens.in(s), s.snapshot.IDs(definitions.KindGroup), documents, events})
		return string(data)
	}
	var working, published string
	f.update(func(tx *Tx) { working = encode(tx.state) })
	f.Read(func(v View) { published = encode(v.state) })
	if working != published {
		f.t.Fatalf("the writer has\n%s\nand readers have\n%s", working, published)
	}
	return published
}

func (f *fixture) expect(want string) {
	f.t.Helper()
	if got := f.dump(); got != want {
		f.t.Fatalf("the store has\n%s\nwant\n%s", got, want)
	}
}

func reopenKeepsEverything(f *fixture) {
	t := f.t
	f.must(f.Update(t.Context(), changeEverything))
	f.must(f.Update(t.Context(), func(tx *Tx) error { sight(tx, 100, 101); return tx.Reprovision(strangerMAC(100), "", nil) }))
	want := f.dump()
	f.reopen()
	f.expect(want)
	f.Read(func(v View) {
		if holder := v.Bootstrap("control").Holder; holder.MAC != declaredMAC || len(v.MACs()) != 3 || v.Records.Undeclared() != 1 || len(v.Tokens()) != 1 {
			t.Errorf("got holder %+v, machines %v, %d of them lasting strangers, and tokens %v", holder, v.MACs(), v.Records.Undeclared(), v.Tokens())
		}
	})
}

func readingTheFleetHoldsUpNobody(f *fixture) {
	show := func(v View) string {
		v.Now = time.Time{}
		data, _ := json.Marshal([]any{v.Machines(v.MACs()...), v.Bootstraps(), v.Tally("control"), v.Enrolled()})
		return string(data)
	}
	shown := func() (text string, enrolled int) {
		f.Read(func(v View) { text, enrolled = show(v), v.Enrolled() })
		return text, enrolled
	}
	f.update(func(tx *Tx) { f.must(changeEverything(tx)) })
	before, enrolled := shown()
	f.ReadFleet(func(v View) {
		f.update(func(tx *Tx) { // which would wait for ever behind Read
			sight(tx, 100, 110)
			f.must(errors.Join(tx.Reset("control", false, nil), tx.Reprovision(declaredMAC, "", nil)))
		})
		if got := show(v); got != before {
			f.t.Errorf("the reading has\n%s\nwant\n%s", got, before)
		}
	})
	if after, left := shown(); after == before || enrolled != 1 || left != 0 {
		f.t.Errorf("%d and then %d machines are enrolled, and the store has\n%s", enrolled, left, after)
	}
}

func deletionsLast(f *fixture) {
	t := f.t
	f.must(f.Update(t.Context(), changeEverything))
	f.update(func(tx *Tx) {
		tx.DeleteToken("ci")
		tx.DeleteDocument(definitions.KindIgnition.Ref("config"))
	})
	f.reopen()
	documents := f.documents
	f.update(func(tx *Tx) {
		if tx.HasToken("ci") || len(documents) > 0 {
			t.Errorf("the token is back: %t; the documents are %v", tx.HasToken("ci"), documents)
		}
		tx.setSnapshot(f.empty)
	})
	f.Read(func(v View) {
		if ids := v.Bootstraps(); len(ids) != 1 || ids[0].ID != "control" {
			t.Errorf("the bootstraps are %v, want the record to outlive the definition", ids)
		}
	})
}

func TestAFullDiskLeavesNoTrace(t *testing.T) {
	leavesNoTrace(func(f *fixture) error { f.disk.full.Store(true); return nil }, ErrUnavailable)(newFixture(t))
}

func leavesNoTrace(end func(*fixture) error, want error) func(*fixture) {
	return func(f *fixture) {
		t := f.t
		f.must(f.Update(t.Context(), changeEverything))
		before := f.dump()
		var since Version
		f.Read(func(v View) { since = v.Version })
		err := f.Update(t.Context(), func(tx *Tx) error {
			if err := changeEverything(tx); err != nil {
				t.Error(err)
			}
			tx.setSnapshot(f.empty)
			return end(f)
		})
		if err == nil || want != nil && !errors.Is(err, want) {
			t.Fatalf("got error %v, want %v", err, want)
		}
		if f.Wait(ended(), since, EventsTopic, DefinitionsTopic, GateTopic("control")) {
			t.Error("a change was announced")
		}
		f.expect(before)

		f.disk.full.Store(false)
		f.must(f.Update(t.Context(), changeEverything))
		after := f.dump()
		f.reopen()
		f.expect(after)
	}
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func nothingIsServedOrAcknowledgedBeforeItIsDurable(f *fixture) {
	t := f.t
	committing, proceed, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	f.disk.beforeCommit.Store(new(func() { close(committing); <-proceed }))
	go func() { done <- f.Update(t.Context(), changeEverything) }()
	<-committing
	if f.machine(declaredMAC) != nil || len(done) > 0 {
		t.Error("the change is out before its commit")
	}
	close(proceed)
	f.must(<-done)
	if f.machine(declaredMAC) == nil {
		t.Error("an acknowledged change is not served")
	}
}

// batch has the writer take all of the decisions together, and returns their errors.
func (f *fixture) batch(decisions ...func(*Tx) error) (errs []error) {
	var queued []request
	f.update(func(*Tx) {
		for _, decide := range decisions {
			queued = append(queued, request{decide: decide, done: make(chan error, 1)})
			f.queue <- queued[len(queued)-1]
		}
	})
	for _, r := range queued {
		errs = append(errs, <-r.done)
	}
	return errs
}

func TestTransactionsThatShareACommit(t *testing.T) {
	f := newFixture(t)
	reprovision := func(tx *Tx) error { return tx.Reprovision(declaredMAC, "", nil) }
	errs := f.batch(reprovision, func(tx *Tx) error { return errors.Join(reprovision(tx), lifecycle.ErrRefused) }, reprovision)
	if attempt := f.machine(declaredMAC).Attempt; errs[0] != nil || errs[1] == nil || errs[2] != nil || attempt != 3 {
		t.Errorf("got errors %v and attempt %d, want only the second undone", errs, attempt)
	}

	// The repeat writes nothing, but its answer rests on a write that is then lost.
	before := f.dump()
	f.disk.full.Store(true)
	keyed := func(tx *Tx) error { return tx.Reprovision(declaredMAC, "key", nil) }
	for _, err := range f.batch(keyed, keyed, reprovision) {
		if !errors.Is(err, ErrUnavailable) {
			t.Errorf("got error %v, want ErrUnavailable", err)
		}
	}
	f.expect(before)
}

func concurrentUpdatesAreAllKept(f *fixture) {
	t := f.t
	const writers, each = 16, 20
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for range each {
				var attempt int
				err := f.Update(t.Context(), func(tx *Tx) error {
					attempt = tx.Machines(declaredMAC)[0].Attempt + 1
					return tx.Reprovision(declaredMAC, "", nil)
				})
				if _, readErr := f.Events(EventQuery{Machine: declaredMAC, Limit: 5}); err != nil || readErr != nil || f.machine(declaredMAC).Attempt < attempt {
					t.Errorf("attempt %d cannot be read back; errors %v and %v", attempt, err, readErr)
				}
			}
		})
	}
	all.Wait()
	f.reopen()
	if f.machine(declaredMAC).Attempt != 1+writers*each {
		t.Errorf("the attempt is %d, want %d", f.machine(declaredMAC).Attempt, 1+writers*each)
	}
}

func closeWritesWhatHasQueuedAndThenRefuses(f *fixture) {
	t := f.t
	closed := f.Store
	f.See(lifecycle.Sighting{MAC: declaredMAC, Step: lifecycle.StepDHCP})
	f.reopen()
	if f.machine(declaredMAC) == nil {
		t.Error("the sighting was lost")
	}
	if err := closed.Update(t.Context(), changeEverything); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got error %v, want ErrUnavailable", err)
	}
}

func sightingsNeverWaitNorFillTheQueue(f *fixture) {
	t := f.t
	f.update(func(*Tx) { // this blocks the writer
		for range 2 * queueSize {
			f.See(lifecycle.Sighting{MAC: declaredMAC, Step: lifecycle.StepDHCP})
		}
		if free := cap(f.queue) - len(f.queue); free < queueSize/2 {
			t.Errorf("there is room for only %d reports", free)
		}
	})
}
