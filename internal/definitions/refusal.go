package definitions

import "fmt"

// Reason says why a request was refused. Each API turns it into a status of its own.
type Reason int

// The reasons for a refusal.
const (
	// Invalid means that the request, or the definitions that it would make, break a rule.
	Invalid Reason = iota + 1
	// Conflict means that something else must change first.
	Conflict
	// NotFound means that the object does not exist.
	NotFound
	// Stale means that the object is not in the state that the sender saw.
	Stale
	// Truncated means that an upload ended early.
	Truncated
	// TooLarge means that an upload is over the limit.
	TooLarge
	// NoRoom means that the state folder cannot be written.
	NoRoom
)

// Refusal is the error of a request that changed nothing.
type Refusal struct {
	Reason Reason
	Detail string
	Faults Faults
}

// Refusef returns a refusal for this reason.
func (r Reason) Refusef(format string, args ...any) *Refusal {
	return &Refusal{Reason: r, Detail: fmt.Sprintf(format, args...)}
}

// With adds faults to the refusal, and returns it.
func (r *Refusal) With(faults ...Fault) *Refusal {
	r.Faults = append(r.Faults, faults...)
	return r
}

// Error returns the detail, and then a line for each fault.
func (r *Refusal) Error() string {
	if len(r.Faults) == 0 {
		return r.Detail
	}
	return r.Detail + "\n" + r.Faults.Error()
}
