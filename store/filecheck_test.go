package store

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// These are offsets in bbolt's file format.
const (
	countAt, idsAt             = 10, 16
	rootAt, freelistAt, txidAt = 32, 48, 64
)

// latestMeta returns the meta page of the last commit.
func latestMeta(file []byte) []byte {
	first, second := file[:os.Getpagesize()], file[os.Getpagesize():2*os.Getpagesize()]
	if binary.NativeEndian.Uint64(first[txidAt:]) > binary.NativeEndian.Uint64(second[txidAt:]) {
		return first
	}
	return second
}

// damageFreelist returns a function that changes the list of free pages. It is given the id of a page in use.
func damageFreelist(change func(ids []uint64, inUse uint64) []uint64) func([]byte) []byte {
	return func(file []byte) []byte {
		order, meta := binary.NativeEndian, latestMeta(file)
		page := file[int(order.Uint64(meta[freelistAt:]))*os.Getpagesize():]
		ids := make([]uint64, order.Uint16(page[countAt:]))
		_, _ = binary.Decode(page[idsAt:], order, ids)
		ids = change(ids, order.Uint64(meta[rootAt:]))
		order.PutUint16(page[countAt:], uint16(len(ids)))
		_, _ = binary.Encode(page[idsAt:], order, ids)
		return file
	}
}

func TestALostMetaPageIsTreatedAsARestore(t *testing.T) {
	for _, commits := range []int{1, 2} { // so that each of the two is the latest
		f := newFixture(t)
		f.must(f.Update(t.Context(), func(tx *Tx) error { return tx.Reprovision(declaredMAC, "", nil) }))
		for range commits {
			f.must(f.Record(t.Context(), lifecycle.Event{Kind: "test"}))
		}
		f.stop()
		file, err := os.ReadFile(f.path)
		f.must(err)
		clear(latestMeta(file))
		f.must(os.WriteFile(f.path, file, 0o600))
		f.open()
		f.reopen() // the next commit has mended it, so it is noticed once
		events := f.events(EventQuery{Limit: 2, Latest: true})
		if events[0].Kind != "voided" || !strings.Contains(events[1].Message, "meta pages is damaged") {
			t.Errorf("the last events are %+v", events)
		}
	}
}

func TestAWriteThatCannotBeStoredHarmsNoOther(t *testing.T) { unstorableWriteIsRefused(newFixture(t)) }

func unstorableWriteIsRefused(f *fixture) {
	err := f.try(func(tx *Tx) { tx.PutToken(Token{Name: strings.Repeat("x", 33_000)}) })
	if err == nil || !strings.Contains(err.Error(), "cannot be stored") || f.Health().Err != nil {
		f.t.Errorf("got error %.200v, and the store's health is %v", err, f.Health().Err)
	}
	f.must(f.Update(f.t.Context(), changeEverything))
}
