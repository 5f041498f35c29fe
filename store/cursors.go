package store

var cursors = newTable[Cursor](bucket{name: "cursors"})

// Cursor is how far a consumer of events has come.
type Cursor struct {
	Name string `json:"name"`
	// Seq is the last event that the consumer has handled.
	Seq uint64 `json:"seq"`
	// Owner is the replica that runs the consumer.
	Owner string `json:"owner,omitempty"`
	// Pulse is the owner's heartbeat while Seq cannot move.
	Pulse uint64 `json:"pulse,omitempty"`
}

// Cursor returns the named cursor, or the zero value if there is none.
func (v View) Cursor(name string) Cursor { return cursors.in(v.state)[name] }

// Cursor returns the named cursor, or the zero value if there is none.
func (tx *Tx) Cursor(name string) Cursor { return cursors.in(tx.state)[name] }

// PutCursor stores a cursor.
func (tx *Tx) PutCursor(c Cursor) { cursors.set(tx, c.Name, &c) }
