package store

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// declaredMAC is the machine that the group "node" names.
const declaredMAC groups.MAC = "52:54:00:00:00:01"

func strangerMAC(i int) groups.MAC {
	return groups.MAC(fmt.Sprintf("02:00:00:%02x:%02x:%02x", i>>16, i>>8&0xff, i&0xff))
}

func soundDefinitions() Definitions {
	d := NewDefinitions()
	d.Profiles["node"] = &profiles.Profile{ID: "node"}
	d.Bootstraps["control"] = &lifecycle.Bootstrap{ID: "control", Members: 1, Command: "apply"}
	d.Groups["node"] = &groups.Group{ID: "node", Selector: map[string]string{"mac": string(declaredMAC)}, Profile: "node", Bootstrap: "control"}
	return d
}

// faultyBackend is a real database whose commits can be made to fail at their
// last write, or be watched.
type faultyBackend struct {
	backend
	full         atomic.Bool
	beforeCommit atomic.Pointer[func()]
}

func (b *faultyBackend) commit(writes []write) error {
	if before := b.beforeCommit.Load(); before != nil {
		(*before)()
	}
	if b.full.Load() {
		writes = append(slices.Clip(writes), write{metaBucket, nil, []byte("bbolt refuses an empty key")})
	}
	return b.backend.commit(writes)
}

// fixture is a store on a bbolt file, with soundDefinitions.
type fixture struct {
	*Store
	t    *testing.T
	path string
	disk *faultyBackend
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "pilotlight.db")}
	f.open()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) open() {
	f.t.Helper()
	db, err := openBolt(f.path)
	f.must(err)
	f.disk = &faultyBackend{backend: db}
	f.Store, err = start(f.disk, slog.New(slog.DiscardHandler))
	f.must(err)
	snapshot, faults := NewSnapshot(soundDefinitions())
	f.must(faults.Err())
	f.update(func(tx *Tx) { tx.SetSnapshot(snapshot) })
}

func (f *fixture) stop() {
	if f.Store != nil {
		f.must(f.Close())
		f.Store = nil
	}
}

func (f *fixture) reopen() {
	f.stop()
	f.open()
}

func (f *fixture) try(change func(*Tx)) error {
	return f.Update(f.t.Context(), func(tx *Tx) error { change(tx); return nil })
}

func (f *fixture) update(change func(*Tx)) {
	f.t.Helper()
	f.must(f.try(change))
}

func (f *fixture) events(q EventQuery) []lifecycle.Event {
	f.t.Helper()
	events, err := f.Events(q)
	f.must(err)
	return events
}

func (f *fixture) machine(mac groups.MAC) (m *lifecycle.Machine) {
	f.Read(func(v View) { m = v.Records.Machine(mac) })
	return m
}

func sight(tx *Tx, from, to int) {
	for i := from; i < to; i++ {
		tx.See(lifecycle.Sighting{MAC: strangerMAC(i), Step: lifecycle.StepDHCP})
	}
}
