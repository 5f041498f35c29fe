package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// unknownBucket is one that only a later version has.
var unknownBucket = &bucket{name: "later"}

func forEachBucket(t *testing.T, test func(*testing.T, *bucket)) {
	for _, b := range buckets {
		t.Run(b.name, func(t *testing.T) { test(t, b) })
	}
}

// sampler lets the tests write to any table without knowing its type.
type sampler interface {
	sample(tx *Tx, b *bucket, keep bool)
}

func (records[T]) sample(tx *Tx, b *bucket, keep bool) {
	var record *T
	if keep {
		record = new(T)
	}
	table[T]{b}.set(tx, "sample", record)
}

// sampleOf returns a transaction that stores a record in the bucket. If keep is false it returns
// one that deletes that record, or changes it where nothing deletes.
func sampleOf(t testing.TB, b *bucket, keep bool) func(*Tx) {
	if b.newMap != nil {
		return func(tx *Tx) { b.newMap().(sampler).sample(tx, b, keep) }
	}
	ref := definitions.KindGeneric.Ref("sample")
	number := map[bool]int{true: 1, false: 2}[keep]
	emit := func(tx *Tx) { tx.Changes.Emit(lifecycle.Event{Machine: declaredMAC}) }
	sample := map[*bucket]func(*Tx){
		metaBucket:     emit, // which counts in seqKey
		eventsBucket:   emit,
		machinesBucket: func(tx *Tx) { tx.Changes.PutMachine(lifecycle.Machine{MAC: declaredMAC, Attempt: number}) },
		gatesBucket:    func(tx *Tx) { tx.Changes.PutGate(lifecycle.Gate{ID: "sample", Generation: number}) },
		leasesBucket: func(tx *Tx) {
			tx.PutLeases(addressing.Lease{Address: netip.IPv4Unspecified(), MAC: declaredMAC, Released: !keep})
		},
		documentsBucket: func(tx *Tx) {
			if keep {
				tx.PutDocument(document(ref, []byte("text")))
			} else {
				tx.DeleteDocument(ref)
			}
		},
	}[b]
	if sample == nil {
		t.Fatalf("%s was not made by newTable, so give it a sample here, and add its state to contents", b.name)
	}
	return sample
}

// contents is one bucket on the disk and in memory, as JSON.
type contents struct{ disk, memory string }

func (f *fixture) contents(b *bucket) contents {
	f.t.Helper()
	stored := map[string]string{}
	f.must(f.db.scan(b, nil, false, func(key, value []byte) (bool, error) {
		if b != metaBucket || string(key) == seqKey { // the other keys differ between servers
			stored[string(key)] = string(value)
		}
		return true, nil
	}))
	encode := func(v any) string {
		data, err := json.Marshal(v)
		if err != nil {
			f.t.Error(err)
		}
		return string(data)
	}
	inMemory := func(s *state) string {
		if b.newMap != nil {
			return encode(s.tables[b.index])
		}
		return encode(map[*bucket]any{metaBucket: s.seq, machinesBucket: s.machines, gatesBucket: s.gates, eventsBucket: s.history,
			leasesBucket: slices.Collect(s.leases.All())}[b])
	}
	var working, published string
	f.update(func(tx *Tx) { working = inMemory(tx.state) })
	f.Read(func(v View) { published = inMemory(v.state) })
	if working != published {
		f.t.Fatalf("the writer has %s, and readers have %s", working, published)
	}
	return contents{encode(stored), published}
}

func (f *fixture) expectContents(b *bucket, want contents) {
	f.t.Helper()
	if got := f.contents(b); got != want {
		f.t.Fatalf("%s has %v, want %v", b.name, got, want)
	}
}

func TestEveryBucketIsWrittenRolledBackLoadedAndRestored(t *testing.T) {
	forEachBucket(t, func(t *testing.T, b *bucket) {
		if found, err := bucketNamed([]byte(b.name)); found != b {
			t.Fatalf("its name finds another bucket, with error %v", err)
		}
		f := newFixture(t)
		empty := f.contents(b)
		for _, keep := range []bool{true, false} {
			before, sample := f.contents(b), sampleOf(t, b, keep)
			err := f.Update(t.Context(), func(tx *Tx) error {
				sample(tx)
				return lifecycle.ErrRefused
			})
			if !errors.Is(err, lifecycle.ErrRefused) {
				t.Fatalf("got error %v, want ErrRefused", err)
			}
			f.expectContents(b, before)

			f.update(sample)
			want := f.contents(b)
			if want.disk == before.disk || want.memory == before.memory && b != documentsBucket {
				t.Fatalf("the write changed %v only to %v", before, want)
			}
			f.stop()
			f.start()
			pending, err := f.Pending()
			if err != nil || pending.Any() != (b.definitions && keep) {
				t.Errorf("after a start, definitions are pending: %t, with error %v", pending.Any(), err)
			}
			f.serve()
			f.expectContents(b, want)

			if b == replicas.bucket { // add any other bucket that a backup is meant to leave out
				want = empty
			}
			f.restored().expectContents(b, want)
		}
	})
}

func TestABackupWithAnUnknownBucketIsRefused(t *testing.T) {
	dump := write{unknownBucket, []byte("key"), []byte("{}")}.appendTo(formatWrite().appendTo(nil))
	err := Restore(tempPath(t), bytes.NewReader(dump))
	if err == nil || !strings.Contains(err.Error(), `"later", which this Pilotlight does not know; run the newer version`) {
		t.Errorf("got error %v", err)
	}
}
