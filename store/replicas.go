package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Replica is one of the servers that share a store.
type Replica struct {
	Name string `json:"name"`
	// APIURL is empty if only its own host can reach that listener.
	BootURL string `json:"boot_url"`
	TLSURL  string `json:"tls_url"`
	APIURL  string `json:"api_url,omitempty"`
	Version string `json:"version"`
	// Directory is a digest of the data directory that it has loaded, and Token one of its admin.token.
	Directory string `json:"directory"`
	Token     string `json:"token"`
	// Proposed is the digest of a data directory that it will load once another replica has that too.
	Proposed string `json:"proposed,omitempty"`
}

func replicasOf(s *state) map[string]Replica { return s.replicas }

// Replicas returns, in order, all that have joined and have not been forgotten, with the
// digest of the data directory that they have agreed on.
func (v View) Replicas() (_ []Replica, directory string) {
	if len(v.state.replicas) == 0 {
		return nil, ""
	}
	return slices.SortedFunc(maps.Values(v.state.replicas), func(a, b Replica) int { return cmp.Compare(a.Name, b.Name) }), v.state.directory
}

// Peers returns the replicas other than this one.
func (s *Store) Peers() (peers []Replica) {
	if s.shared != nil {
		s.Read(func(v View) { peers, _ = v.Replicas() })
	}
	return slices.DeleteFunc(peers, func(r Replica) bool { return r.Name == s.shared.self.Name })
}

// InForce is false on a replica whose data directory is not the agreed one.
func (v View) InForce() bool { return v.Snapshot.Directory == v.state.directory }

// InForce is View's, for the snapshot that the transaction has now.
func (tx *Tx) InForce() bool { return tx.store.working.aside() == nil }

// aside says why a replica must decide nothing, if its data directory is not the agreed one.
func (s *state) aside() error {
	if s.snapshot.Directory == s.directory {
		return nil
	}
	return unavailablef("this replica's data directory differs from the one in force: copy that of %s here; "+
		"or, if that is gone for good, run pilotlight replicas forget NAME", cmp.Or(strings.Join(s.having(s.directory, ""), " or "), "another replica"))
}

// having returns the replicas, but for one, that have a data directory.
func (s *state) having(directory, but string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.replicas)) {
		if name != but && s.replicas[name].Directory == directory {
			names = append(names, name)
		}
	}
	return names
}

// standing returns what a replica's record should be, and whether its data directory is to
// become the one in force. That takes an edit of the one that was, or else that no other
// replica has that: so one which comes back with an old or an empty folder displaces nothing.
func (s *state) standing(self Replica, edited bool) (record Replica, leads bool) {
	self.Directory = s.snapshot.Directory
	return self, self.Directory != s.directory && (edited || s.having(s.directory, self.Name) == nil)
}

func (tx *Tx) checkIn(edited bool) {
	working := tx.store.working
	record, leads := working.standing(tx.store.shared.self, edited)
	if working.replicas[record.Name] != record {
		setRecord(tx, replicasBucket, replicasOf, record.Name, &record)
		tx.topics = append(tx.topics, ReplicasTopic)
	}
	if old := working.directory; leads {
		tx.do(func(s *state) { s.directory = record.Directory }, func(s *state) { s.directory = old })
		tx.writes = append(tx.writes, write{metaBucket, []byte(directoryKey), []byte(record.Directory)})
	}
}

// Propose tells the other replicas that this one has a data directory which it will not put in
// force alone. It returns the replicas that would have to stand aside, or nil once it may be
// loaded. An empty digest withdraws the proposal.
func (s *Store) Propose(ctx context.Context, directory string) (objectors []string, _ error) {
	err := s.submit(ctx, request{needs: nothing, decide: func(tx *Tx) error {
		s.shared.self.Proposed = directory
		tx.checkIn(false)
		objectors = s.working.objectors(s.shared.self.Name, directory)
		return nil
	}})
	return objectors, err
}

func (s *state) objectors(self, proposed string) []string {
	if s.aside() != nil { // it displaces nothing, whatever it loads
		return nil
	}
	for name, r := range s.replicas {
		if name != self && (r.Proposed == proposed || r.Directory == proposed) {
			return nil
		}
	}
	return s.having(s.directory, self)
}

// ForgetReplica drops the record of a replica, and returns false if there is none. One that
// is running joins again.
func (s *Store) ForgetReplica(ctx context.Context, actor, name string) (known bool, _ error) {
	err := s.submit(ctx, request{needs: nothing, decide: func(tx *Tx) error {
		if _, known = s.working.replicas[name]; known {
			setRecord(tx, replicasBucket, replicasOf, name, nil)
			tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "forgotten", Message: fmt.Sprintf("replica %s was forgotten", name), Actor: actor})
			tx.topics = append(tx.topics, ReplicasTopic)
			tx.checkIn(false)
		}
		return nil
	}})
	return known, err
}
