package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Tx is a write transaction. It is valid only during the call that receives it,
// which blocks every other write and so must do no I/O.
type Tx struct {
	lifecycle.World
	// Version is this transaction's place in the order of all transactions.
	Version Version

	store     *Store
	state     *state // the store's working state
	changes   []change
	writes    []write
	topics    []Topic
	activated int // how many pending writes its snapshot includes
	err       error
}

// change is applied to the working state at once, and to the published one when it is durable.
type change struct{ apply, undo func(*state) }

// txWriter keeps lifecycle.Writer's methods off the exported Tx.
type txWriter struct{ *Tx }

func (s *Store) begin() *Tx {
	s.lastBegun++
	tx := &Tx{Version: s.lastBegun, store: s, state: s.working}
	tx.View = s.viewOf(s.working, s.now().UTC())
	tx.Changes = txWriter{tx}
	return tx
}

// Snapshot returns the definitions that the transaction decides by.
func (tx *Tx) Snapshot() *definitions.Snapshot { return tx.state.snapshot }

func (tx *Tx) setSnapshot(snapshot *definitions.Snapshot) {
	old := tx.Snapshot()
	tx.do(func(s *state) {
		s.setSnapshot(snapshot)
		if old == tx.store.empty { // only then, so that an edit costs the same in any fleet
			maps.DeleteFunc(s.undeclared, func(mac groups.MAC, _ struct{}) bool { return s.declared(mac) })
		}
	}, func(s *state) { s.setSnapshot(old) })
	tx.Definitions = snapshot
	if snapshot.Touched() == nil || snapshot == old {
		tx.signal(DefinitionsTopic)
	}
	for _, mac := range snapshot.Touched() { // so that one more group does not wake a fleet
		tx.signal(MachineTopic(mac))
	}
}

func (tx *Tx) do(apply, undo func(*state)) {
	apply(tx.state)
	tx.changes = append(tx.changes, change{apply, undo})
}

func (tx *Tx) signal(topics ...Topic) { tx.topics = append(tx.topics, topics...) }

func (tx *Tx) write(w write) {
	if w.bucket.index >= format1Buckets {
		tx.raiseFormat() // a replica of the first version must stop, and not ignore this write
	}
	tx.err = cmp.Or(tx.err, tx.store.checkApplicable(w))
	tx.writes = append(tx.writes, w)
	if w.bucket.topic != nil {
		tx.signal(w.bucket.topic(string(w.key)))
	}
}

// checkApplicable refuses a write that bbolt or another replica would. In a journal, that would stop them all for good.
func (s *Store) checkApplicable(w write) (err error) {
	switch {
	case len(w.key) == 0 || len(w.key) > bolt.MaxKeySize:
		err = fmt.Errorf("its key has %d bytes, and may have from 1 to %d", len(w.key), bolt.MaxKeySize)
	case len(w.value) > maxPart || w.value != nil && len(w.value) == 0:
		err = fmt.Errorf("it has %d bytes, and may have from 1 to %d", len(w.value), maxPart)
	case s.shared != nil:
		_, err = w.bucket.decode(w)
	}
	if err != nil {
		return fmt.Errorf("the record %.64q cannot be stored in %s: %w", w.key, w.bucket.name, err)
	}
	return nil
}

func (tx *Tx) put(b *bucket, key []byte, record any) {
	value, err := json.Marshal(record)
	tx.err = cmp.Or(tx.err, err)
	tx.write(write{b, key, value})
}

func (tx *Tx) delete(b *bucket, key []byte) { tx.write(write{b, key, nil}) }

func (tx *Tx) rollBack() {
	for _, c := range slices.Backward(tx.changes) {
		c.undo(tx.state)
	}
}
