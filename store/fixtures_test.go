package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// declaredMAC is the machine that the group "node" names.
const declaredMAC groups.MAC = "52:54:00:00:00:01"

func strangerMAC(i int) groups.MAC {
	return groups.MAC(fmt.Sprintf("02:00:00:%02x:%02x:%02x", i>>16, i>>8&0xff, i&0xff))
}

func validDefinitions() definitions.Set {
	d := definitions.Set{}
	d.Add(&definitions.Profile{Profile: profiles.Profile{ID: "node"}})
	d.Add(&definitions.Bootstrap{Bootstrap: lifecycle.Bootstrap{ID: "control", Members: 1, Command: "apply"}})
	d.Add(&definitions.Group{Group: groups.Group{ID: "node", Selector: map[string]string{"mac": string(declaredMAC)}, Profile: "node", Bootstrap: "control"}})
	return d
}

// faultyDisk can make a real database's commits fail at their last write, or watch them.
type faultyDisk struct {
	full         atomic.Bool
	beforeCommit atomic.Pointer[func()]
}

func (d *faultyDisk) attach(s *Store) {
	s.persist = func(writes []write) error {
		if before := d.beforeCommit.Load(); before != nil {
			(*before)()
		}
		if d.full.Load() {
			writes = append(slices.Clip(writes), metaWrite("", "bbolt refuses an empty key"))
		}
		return s.db.commit(writes)
	}
}

var quiet = slog.New(slog.DiscardHandler)

// fixture is a store with validDefinitions.
type fixture struct {
	*Store
	t       testing.TB
	path    string
	starter func(*Store) error
	// forgetful removes the file before each opening.
	forgetful bool
	disk      faultyDisk
	defined   definitions.Set
	documents map[definitions.Ref]*definitions.Document // those that have been pending since it was opened
}

// newFixture opens a single server's store.
func newFixture(t *testing.T) *fixture { return openFixture(t, tempPath(t), (*Store).startSingle) }

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "pilotlight.db") }

func openFixture(t testing.TB, path string, starter func(*Store) error) *fixture {
	f := &fixture{t: t, path: path, starter: starter, defined: validDefinitions()}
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
	f.start()
	f.serve()
}

func (f *fixture) start() {
	f.t.Helper()
	if f.forgetful {
		f.must(os.Remove(f.path))
	}
	s, err := open(f.path, quiet, func(s *Store) error {
		f.disk.attach(s)
		return f.starter(s)
	})
	f.must(err)
	f.Store, f.documents = s, map[definitions.Ref]*definitions.Document{}
}

func (f *fixture) serve() {
	f.t.Helper()
	snapshot, faults := definitions.NewSnapshot(f.defined, definitions.Options{})
	arrived, err := f.Pending()
	f.must(errors.Join(faults.Err(), err, f.Activate(arrived, snapshot)))
	maps.Copy(f.documents, arrived.Documents)
	maps.DeleteFunc(f.documents, func(_ definitions.Ref, d *definitions.Document) bool { return d == nil })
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

func noise(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// largeDocuments are past etcd's limits on a request's size and on its operations.
const largeDocuments = 400

func putLargeDocuments(tx *Tx) {
	for i := range largeDocuments {
		tx.PutDocument(document(definitions.Ref{Kind: definitions.KindGeneric, ID: fmt.Sprint(i)}, noise(10<<10)))
	}
}

// document builds a template's document from its stored JSON.
func document(ref definitions.Ref, template []byte) (d *definitions.Document) {
	stored, err := json.Marshal(map[string]any{"kind": ref.Kind, "id": ref.ID, "template": template})
	if err := errors.Join(err, json.Unmarshal(stored, &d)); err != nil {
		panic(err)
	}
	return d
}
