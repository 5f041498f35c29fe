package store

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// maxDiscovered bounds the records that hold nothing but sightings of a machine
// which no group names. Past it, the one seen longest ago is dropped.
const maxDiscovered = 10000

// Tx is one decision's access to the records. It is valid only during the call
// that is given it, which holds up every other write and so must do no I/O.
type Tx struct {
	lifecycle.World
	// Version is this transaction's place in the order of all of them.
	Version Version

	store   *Store
	changes []change
	writes  []write
	topics  []Topic
	served  int // arrivals
	err     error
}

// change is one step of a transaction. It is applied to the writer's state at
// once, and to the readers' when it is durable.
type change struct{ apply, undo func(*state) }

// Snapshot returns the definitions that the transaction decides by.
func (tx *Tx) Snapshot() *definitions.Snapshot { return tx.store.working.snapshot }

func (tx *Tx) setSnapshot(snapshot *definitions.Snapshot) {
	old := tx.Snapshot()
	first := old == tx.store.empty
	tx.do(func(s *state) { s.setSnapshot(snapshot, first) }, func(s *state) { s.setSnapshot(old, false) })
	tx.Definitions = snapshot
	if snapshot.Touched() == nil || snapshot == old {
		tx.topics = append(tx.topics, DefinitionsTopic)
	}
	for _, mac := range snapshot.Touched() { // so that one more group does not wake a fleet
		tx.topics = append(tx.topics, MachineTopic(mac))
	}
}

func (tx *Tx) do(apply, undo func(*state)) {
	apply(tx.store.working)
	tx.changes = append(tx.changes, change{apply, undo})
}

func (tx *Tx) put(b bucket, key []byte, record any) {
	value, err := json.Marshal(record)
	if err != nil {
		tx.err = err
	}
	tx.writes = append(tx.writes, write{b, key, value})
}

func (tx *Tx) delete(b bucket, key []byte) { tx.writes = append(tx.writes, write{b, key, nil}) }

// setRecord stores a record that is also kept in one of the state's maps, or deletes
// it if it is nil.
func setRecord[T any](tx *Tx, b bucket, of func(*state) map[string]T, key string, record *T) {
	var old *T
	if was, found := of(tx.store.working)[key]; found {
		old = &was
	}
	if tx.do(setting(of, key, record), setting(of, key, old)); record == nil {
		tx.delete(b, []byte(key))
	} else {
		tx.put(b, []byte(key), record)
	}
}

func (tx *Tx) rollBack() {
	for _, c := range slices.Backward(tx.changes) {
		c.undo(tx.store.working)
	}
}

// txWriter keeps lifecycle.Writer's methods off the exported Tx.
type txWriter struct{ *Tx }

func (tx txWriter) PutMachine(m lifecycle.Machine) {
	working := tx.store.working
	old := working.machines[m.MAC]
	tx.do(func(s *state) { s.setMachine(m.MAC, &m) }, tx.restore(m.MAC, old))
	tx.put(machinesBucket, []byte(m.MAC), &m)
	if old != nil && old.Attempt != m.Attempt {
		tx.store.sightings.slot(m.MAC).Store(0) // its next is news, whatever it repeats
	}
	if m.Node.Ready && (old == nil || !old.Node.Ready) {
		tx.topics = append(tx.topics, GateTopic(m.Node.Gate)) // for the gates that come after it
	}

	tx.store.track(m.MAC, &m)
	discovered := tx.store.discovered
	for discovered.Len() > maxDiscovered {
		oldest, _, _ := discovered.RemoveOldest()
		if record := working.machines[oldest]; record != nil && !record.Lasting() && !working.declared(oldest) {
			tx.forget(record)
		}
	}
}

// restore returns the undoing of a change to a record. A record that came back
// without its place among the discovered could never be dropped.
func (tx txWriter) restore(mac groups.MAC, old *lifecycle.Machine) func(*state) {
	return func(s *state) {
		s.setMachine(mac, old)
		tx.store.track(mac, old)
	}
}

// track keeps a record among the discovered for as long as it may be dropped.
func (s *Store) track(mac groups.MAC, m *lifecycle.Machine) {
	if m == nil || m.Lasting() || s.working.declared(mac) {
		s.discovered.Remove(mac)
	} else {
		s.discovered.Add(mac, struct{}{})
	}
}

func (tx txWriter) forget(m *lifecycle.Machine) {
	tx.do(func(s *state) { s.setMachine(m.MAC, nil) }, tx.restore(m.MAC, m))
	tx.delete(machinesBucket, []byte(m.MAC))
	tx.keepHistory(string(m.MAC), tx.store.working.history[string(m.MAC)], 0)
}

func (tx txWriter) PutGate(gate lifecycle.Gate) {
	old := tx.store.working.Gate(gate.ID)
	tx.do(func(s *state) { s.setGate(gate) }, func(s *state) { s.setGate(old) })
	tx.put(gatesBucket, []byte(gate.ID), gate)
	tx.topics = append(tx.topics, GateTopic(gate.ID))
}

func (tx txWriter) Emit(e lifecycle.Event) {
	working := tx.store.working
	e.Message = string(assets.HidePasswords([]byte(e.Message)))
	e.Seq, e.Time = working.seq+1, e.Time.UTC().Truncate(time.Millisecond)
	tx.do(func(s *state) { s.seq = e.Seq }, func(s *state) { s.seq = e.Seq - 1 })
	subject, limit := subjectOf(e), maxEvents
	// A restore has no definitions, and must not take every machine for a stranger.
	if e.Machine != "" && working.snapshot != tx.store.empty && !working.declared(e.Machine) {
		limit = maxUndeclaredEvents
	}
	tx.put(eventsBucket, eventKey(e.Seq, subject), e)
	tx.writes = append(tx.writes, write{metaBucket, []byte(seqKey), strconv.AppendUint(nil, e.Seq, 10)})
	tx.keepHistory(subject, append(slices.Clip(working.history[subject]), e.Seq), limit)
	tx.topics = append(tx.topics, EventsTopic)
	if e.Machine != "" {
		tx.topics = append(tx.topics, MachineTopic(e.Machine))
	}
}

// keepHistory makes the last limit of seqs the subject's events.
func (tx txWriter) keepHistory(subject string, seqs []uint64, limit int) {
	old, drop := tx.store.working.history[subject], max(0, len(seqs)-limit)
	for _, seq := range seqs[:drop] {
		tx.delete(eventsBucket, eventKey(seq, subject))
	}
	tx.do(func(s *state) { s.setHistory(subject, seqs[drop:]) }, func(s *state) { s.setHistory(subject, old) })
}
