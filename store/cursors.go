package store

// Cursor is how far a consumer of events has come.
type Cursor struct {
	Name string `json:"name"`
	// Seq is that of the last event which it is done with.
	Seq uint64 `json:"seq"`
	// Owner is the replica that is consuming them.
	Owner string `json:"owner,omitempty"`
}

func cursorsOf(s *state) map[string]Cursor { return s.cursors }

// Cursor returns a consumer's place. One that has none begins after the latest event.
func (v View) Cursor(name string) (_ Cursor, stored bool) {
	if c, found := v.state.cursors[name]; found {
		return c, true
	}
	return Cursor{Name: name, Seq: v.state.seq}, false
}

// PutCursor stores a consumer's place.
func (tx *Tx) PutCursor(c Cursor) { setRecord(tx, cursorsBucket, cursorsOf, c.Name, &c) }
