package store

import (
	"errors"
	"os"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// flood shows the store as many new strangers as it keeps, and returns the size
// of its file and the number of machines that it then lists.
func (f *fixture) flood(wave int) (size int64, machines int) {
	f.t.Helper()
	const step = maxDiscovered / 10
	for from := wave * maxDiscovered; from < (wave+1)*maxDiscovered; from += step {
		f.update(func(tx *Tx) { sight(tx, from, from+step) })
	}
	info, err := os.Stat(f.path)
	f.must(err)
	f.Read(func(v View) { machines = len(v.MACs()) })
	return info.Size(), machines
}

func floodOfStrangersIsBounded(f *fixture) {
	t := f.t
	lasting := strangerMAC(0)
	f.must(f.Update(t.Context(), func(tx *Tx) error {
		tx.See(lifecycle.Sighting{MAC: declaredMAC, Step: lifecycle.StepDHCP, Message: "was offered a loader"})
		sight(tx, 0, 1)
		return tx.Reprovision(lasting, "", nil)
	}))
	f.flood(1)
	f.reopen()
	full, _ := f.flood(2)
	f.flood(3)
	size, machines := f.flood(4)

	if size > full+full/4 || machines != maxDiscovered+2 {
		t.Errorf("the file grew from %d to %d bytes, and has %d machines", full, size, machines)
	}
	if f.machine(declaredMAC) == nil || f.machine(lasting) == nil || len(f.events(EventQuery{Machine: declaredMAC, Limit: 1})) == 0 {
		t.Error("a record that matters was evicted")
	}
	if f.machine(strangerMAC(4*maxDiscovered-1)) != nil || f.machine(strangerMAC(4*maxDiscovered)) == nil {
		t.Error("the strangers that are kept are not the latest")
	}
	if got := len(f.events(EventQuery{Limit: 1 << 20})); got != maxDiscovered+3 {
		t.Errorf("%d events are kept, want those of the machines that are", got)
	}
}

func TestFloodStaysBoundedThroughAFullDisk(t *testing.T) {
	f := newFixture(t)
	f.flood(0)
	f.disk.full.Store(true)
	if err := f.try(func(tx *Tx) { sight(tx, maxDiscovered, maxDiscovered+100) }); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("got error %v, want ErrUnavailable", err)
	}
	f.disk.full.Store(false)
	if _, machines := f.flood(2); machines != maxDiscovered+1 {
		t.Errorf("there are %d machines, want %d", machines, maxDiscovered+1)
	}
}
