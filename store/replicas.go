package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

var replicas = newTable[Replica](bucket{
	name:       "replicas",
	topic:      func(string) Topic { return ReplicasTopic },
	skipBackup: func(string) bool { return true }, // a restore replaces the servers
})

// Replica is one of the servers that share a store.
type Replica struct {
	Name    string `json:"name"`
	BootURL string `json:"boot_url"`
	TLSURL  string `json:"tls_url"`
	// APIURL is empty if only the replica's own host can reach that listener.
	APIURL  string `json:"api_url,omitempty"`
	Version string `json:"version"`
	// Format is the newest format that it can read. OpenReplica sets it, and it is 0 for format 1.
	Format int `json:"format,omitempty"`
	// Directory and Token are digests of its loaded data directory and of its admin.token.
	Directory string `json:"directory"`
	Token     string `json:"token"`
	// Proposed is the digest of a data directory that it will load once another replica has that too.
	Proposed string `json:"proposed,omitempty"`
}

// Replicas returns the registered replicas in order of name, and the digest of the active data directory.
func (v View) Replicas() (_ []Replica, directory string) {
	if len(replicas.in(v.state)) == 0 {
		return nil, ""
	}
	return replicas.sorted(v.state), v.state.directory
}

// Peers returns the replicas other than this one.
func (s *Store) Peers() (peers []Replica) {
	if s.shared != nil {
		s.Read(func(v View) { peers, _ = v.Replicas() })
	}
	return slices.DeleteFunc(peers, func(r Replica) bool { return r.Name == s.shared.self.Name })
}

// InService is false on a replica that lacks the active data directory, or cannot read the journal's format.
func (v View) InService() bool { return !v.state.outdated && v.Snapshot.Directory == v.state.directory }

// InService reports whether the transaction's snapshot is of the active data directory.
func (tx *Tx) InService() bool { return tx.Snapshot().Directory == tx.state.directory }

// checkDirectory fails if the replica is out of service because of its data directory.
func (s *state) checkDirectory() error {
	if s.snapshot.Directory == s.directory {
		return nil
	}
	return unavailablef("this replica's data directory differs from the active one: copy that of %s here; "+
		"or, if that is gone for good, run pilotlight replicas forget NAME",
		cmp.Or(strings.Join(s.othersInService(""), " or "), "another replica"))
}

// othersInService returns the replicas, except self, that have the active data directory.
func (s *state) othersInService(self string) (names []string) {
	for _, r := range replicas.sorted(s) {
		if r.Name != self && r.Directory == s.directory {
			names = append(names, r.Name)
		}
	}
	return names
}

// register updates this replica's record. Its data directory becomes the active one if it is an
// edit of the active one, or if no other replica has that. So a replica that comes back with an
// old or empty folder displaces nothing.
func (tx *Tx) register(editedActive bool) {
	self, old := tx.store.shared.self, tx.state.directory
	self.Directory = tx.Snapshot().Directory
	if replicas.in(tx.state)[self.Name] != self {
		replicas.set(tx, self.Name, &self)
	}
	older := func(r Replica) bool { return r.Format < formatVersion }
	if tx.state.format < formatVersion && !slices.ContainsFunc(replicas.sorted(tx.state), older) {
		tx.raiseFormat() // no sooner, so that a rolling upgrade stops no replica
	}
	if self.Directory != old && (editedActive || tx.state.othersInService(self.Name) == nil) {
		tx.do(func(s *state) { s.directory = self.Directory }, func(s *state) { s.directory = old })
		tx.write(metaWrite(directoryKey, self.Directory))
	}
}

// Propose announces a data directory that this replica will not activate alone. It returns the
// replicas that loading it would put out of service, or nil once it may be loaded. An empty
// digest withdraws the proposal.
func (s *Store) Propose(ctx context.Context, directory string) (objectors []string, _ error) {
	err := s.submit(ctx, nothing, func(tx *Tx) error {
		self := &s.shared.self
		self.Proposed = directory
		tx.register(false)
		agrees := func(r Replica) bool {
			return r.Name != self.Name && (r.Proposed == directory || r.Directory == directory)
		}
		objectors = nil
		// A replica that is out of service displaces nothing, whatever it loads.
		if tx.InService() && !slices.ContainsFunc(replicas.sorted(tx.state), agrees) {
			objectors = tx.state.othersInService(self.Name)
		}
		return nil
	})
	return objectors, err
}

// ForgetReplica deletes a replica's record, and reports whether there was one. A running
// replica registers again.
func (s *Store) ForgetReplica(ctx context.Context, actor, name string) (known bool, _ error) {
	err := s.submit(ctx, nothing, func(tx *Tx) error {
		_, known = replicas.in(tx.state)[name]
		if known {
			replicas.set(tx, name, nil)
			message := "replica " + name + " was forgotten"
			tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "forgotten", Message: message, Actor: actor})
			tx.register(false)
		}
		return nil
	})
	return known, err
}
