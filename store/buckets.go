package store

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// buckets is the table of all that is stored. To add a kind of record, declare its bucket
// with newTable in a file of its own, as tokens.go does, and list it last here.
var buckets = numbered(
	metaBucket,
	machinesBucket,
	gatesBucket,
	eventsBucket,
	documentsBucket,
	vacancies.bucket,
	adoptions.bucket,
	uploads.bucket,
	tokens.bucket,
	cursors.bucket,
	replicas.bucket,
	outputs.bucket,
	rollouts.bucket,
	bindings.bucket,
	inventories.bucket,
	leasesBucket,
	powers.bucket,
	pins.bucket,
)

// bucket says how one kind of record is loaded, followed and backed up. A name and decode
// are enough for its records to reach every replica, checkpoint and backup.
type bucket struct {
	name string
	// decode checks a stored write, and returns its effect on the state in memory.
	decode func(write) (apply func(*state), err error)
	// topic, if set, is signalled by each write, on every replica.
	topic func(key string) Topic
	// followed, if set, runs when another replica's write is in the working state and
	// not yet in the published one. It returns more topics to signal.
	followed func(s *Store, w write, received span) []Topic
	// definitions is true if the snapshot is built from these records.
	definitions bool
	// skipBackup, if set, selects the keys that a backup leaves out.
	skipBackup func(key string) bool
	// summaryKey, if set, names a record in Summary.Written.
	summaryKey func(key string) string

	// index is the bucket's place in buckets and in state.tables. newMap is set by newTable.
	index  int
	newMap func() any
}

func numbered(all ...*bucket) []*bucket {
	for i, b := range all {
		b.index = i
	}
	return all
}

// bucketNamed refuses an unknown bucket, whose records may forbid what this version would allow.
func bucketNamed(name []byte) (*bucket, error) {
	for _, b := range buckets {
		if b.name == string(name) {
			return b, nil
		}
	}
	return nil, fmt.Errorf("it has the bucket %.64q, which this Pilotlight does not know; %w", name, journal.ErrNewer)
}
