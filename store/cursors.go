package store

// Cursor is how far a consumer of events has come.
type Cursor struct {
	Name string `json:"name"`
	// Seq is that of the last event which it is done with.
	Seq uint64 `json:"seq"`
	// Owner is the replica that is consuming them.
	Owner string `json:"owner,omitempty"`
	// Pulse rises while the owner is at work and Seq cannot move.
	Pulse uint64 `json:"pulse,omitempty"`
}

func cursorsOf(s *state) map[string]Cursor { return s.cursors }

// Cursor returns a consumer's place, or the zero value if it has none.
func (v View) Cursor(name string) Cursor { return v.state.cursors[name] }

// Cursor is View's.
func (tx *Tx) Cursor(name string) Cursor { return tx.store.working.cursors[name] }

// PutCursor stores a consumer's place.
func (tx *Tx) PutCursor(c Cursor) { setRecord(tx, cursorsBucket, cursorsOf, c.Name, &c) }
