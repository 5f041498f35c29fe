package servertest

import (
	"encoding/json"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

// ForgetWriters restarts a single server with its definitions as the first version stored them: with no owner.
func (s *Server) ForgetWriters() {
	s.t.Helper()
	s.Stop()
	db, err := bbolt.Open(filepath.Join(s.Config.StatePath, statedir.DatabaseFile), 0o600, nil)
	Must(s.t, err)
	Must(s.t, db.Update(func(tx *bbolt.Tx) error {
		bucket, documents := tx.Bucket([]byte("documents")), map[string]map[string]json.RawMessage{}
		err := bucket.ForEach(func(key, value []byte) error {
			var fields map[string]json.RawMessage
			err := json.Unmarshal(value, &fields)
			documents[string(key)] = fields
			return err
		})
		for key, fields := range documents {
			delete(fields, "writer")
			delete(fields, "instance")
			value, _ := json.Marshal(fields) // it came from JSON
			Must(s.t, bucket.Put([]byte(key), value))
		}
		return err
	}))
	Must(s.t, db.Close())
	s.Start()
}
