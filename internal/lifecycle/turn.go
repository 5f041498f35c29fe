package lifecycle

import "reflect"

// A report that changes nothing is not stored, so its record's turn stays the same. To show a server
// whose records have gone back, the number that a node carries also has the latest event's, in its upper half.

const turnBits = 32

func (v View) turnFor(m *Machine) uint64 { return v.Records.Mark()<<turnBits | lowerHalf(m.Node.Turn) }

func lowerHalf(turn uint64) uint64 { return turn & (1<<turnBits - 1) }

// IsAhead reports whether a node has had an answer that the records do not show.
func (v View) IsAhead(m *Machine, turn uint64) bool {
	return lowerHalf(turn) > lowerHalf(m.Node.Turn) || turn>>turnBits > lowerHalf(v.Records.Mark())
}

// repeats reports whether a report has left a record as it is stored, apart from its time and its turn.
// A machine that was silent does not repeat: every replica must count it again at once.
func (v View) repeats(m Machine) bool {
	stored := v.Records.Machine(m.MAC)
	m.Node.Turn, m.Node.ReportedAt = stored.Node.Turn, stored.Node.ReportedAt
	return v.Records.Mark() > 0 && (m.Node.Ready || v.recent(stored)) && reflect.DeepEqual(v.addressed(m), *stored)
}
