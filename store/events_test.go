package store

import (
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func seqs(events []lifecycle.Event) (all []uint64) {
	for _, e := range events {
		all = append(all, e.Seq)
	}
	return all
}

func eventQueries(f *fixture) {
	t := f.t
	f.update(func(tx *Tx) {
		for range 3 {
			tx.Changes.Emit(lifecycle.Event{Machine: declaredMAC, Bootstrap: "control"}) // 1, 4, 7
			tx.Changes.Emit(lifecycle.Event{Machine: strangerMAC(0)})                    // 2, 5, 8
			tx.Changes.Emit(lifecycle.Event{Bootstrap: "control"})                       // 3, 6, 9
		}
	})
	for _, test := range []struct {
		query EventQuery
		want  []uint64
	}{
		{EventQuery{Limit: 4}, []uint64{1, 2, 3, 4}},
		{EventQuery{Limit: 4, After: 4}, []uint64{5, 6, 7, 8}},
		{EventQuery{Limit: 4, After: 8}, []uint64{9}},
		{EventQuery{Limit: 4, After: 9}, nil},
		{EventQuery{Limit: 2, Latest: true}, []uint64{8, 9}},
		{EventQuery{Limit: 5, Latest: true, After: 7}, []uint64{8, 9}},
		{EventQuery{Limit: 1, Machine: declaredMAC, After: 1}, []uint64{4}},
		{EventQuery{Limit: 2, Machine: declaredMAC, Latest: true}, []uint64{4, 7}},
		{EventQuery{Limit: 3, Bootstrap: "control", After: 1}, []uint64{3, 4, 6}},
		{EventQuery{Limit: 3, Bootstrap: "control", Machine: strangerMAC(0)}, nil},
		{EventQuery{Limit: 3, Machine: strangerMAC(1)}, nil},
	} {
		if got := seqs(f.events(test.query)); !slices.Equal(got, test.want) {
			t.Errorf("%+v gives %v, want %v", test.query, got, test.want)
		}
	}
}

func eachSubjectKeepsItsOwnBoundedHistory(f *fixture) {
	t := f.t
	f.update(func(tx *Tx) { tx.Changes.Emit(lifecycle.Event{Bootstrap: "quiet"}) })
	const rounds, each = 3, 150
	for range rounds {
		f.update(func(tx *Tx) {
			for range each {
				for _, e := range []lifecycle.Event{{Machine: strangerMAC(0)}, {Bootstrap: "control"}, {Machine: declaredMAC}} {
					tx.Changes.Emit(e)
				}
			}
		})
		f.reopen()
	}
	all := f.events(EventQuery{Limit: 1 << 20})
	if want := 1 + 2*maxEvents + maxUndeclaredEvents; len(all) != want || all[0].Bootstrap != "quiet" || all[len(all)-1].Seq != 1+3*rounds*each {
		t.Errorf("%d events are kept, from %+v to %+v; want %d, with the quiet one and the latest", len(all), all[0], all[len(all)-1], want)
	}
	if got := len(f.events(EventQuery{Machine: declaredMAC, Limit: 1 << 20})); got != maxEvents {
		t.Errorf("the declared machine has %d events, want %d", got, maxEvents)
	}
}
