package ignition

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/coreos/vcontext/report"
)

// Fault is one thing wrong with a template or with the config that it gives.
type Fault struct {
	// Line is zero if it is not known.
	Line    int
	Field   string
	Message string
	// Unset is true if the template only lacks a variable or an include, which
	// another group, request or write might give it.
	Unset bool
	// Always is true if no metadata and no query could fix it.
	Always bool
	// Unsure is true if a label that Try made up may be the cause, or it may otherwise be harmless. It is a warning.
	Unsure bool
	// Warning is true of what is allowed, and may not do what was meant.
	Warning bool
	// Holds is true of a fault that an earlier version accepted, so that a stored profile which has it
	// only holds its machines.
	Holds bool

	key     string // the variable that is not set
	inQuery bool
}

// Variable returns the key of the metadata that the template lacks, or "".
func (f Fault) Variable() string {
	if f.inQuery {
		return ""
	}
	return f.key
}

// Error is the reason why a template gives no config.
type Error struct {
	// Template is the template's name, with its folder.
	Template string
	Faults   []Fault
}

// Error returns the faults on one line.
func (e *Error) Error() string {
	parts := make([]string, len(e.Faults))
	for i, f := range e.Faults {
		parts[i] = e.Template
		if f.Line > 0 {
			parts[i] += fmt.Sprintf(":%d", f.Line)
		}
		if f.Field != "" {
			parts[i] += ": " + f.Field
		}
		parts[i] += ": " + f.Message
	}
	return strings.Join(parts, "; ")
}

func faultf(format string, args ...any) []Fault {
	return []Fault{{Message: fmt.Sprintf(format, args...)}}
}

// certain marks faults that no variable could fix.
func certain(faults []Fault) []Fault {
	for i := range faults {
		faults[i].Always = true
	}
	return faults
}

func isUnusedKey(e report.Entry) bool {
	return strings.HasPrefix(strings.ToLower(e.Message), "unused key")
}

// reported returns a report's errors and warnings. An unused key counts as an error: it is
// nearly always a typo, which would otherwise write an empty file or drop a unit.
func reported(r report.Report, newest reflect.Type) (faults []Fault) {
	for _, e := range r.Entries {
		field := strings.TrimPrefix(strings.TrimPrefix(e.Context.String(), "$"), ".")
		fault := Fault{Field: field, Message: e.Message, Warning: !e.Kind.IsFatal()}
		if isUnusedKey(e) {
			fault = Fault{Field: field, Message: unknownField(newest, e.Context.Path), Always: true}
		}
		if e.Marker.StartP != nil {
			fault.Line = int(e.Marker.StartP.Line)
		}
		faults = append(faults, fault)
	}
	return faults
}

// split separates the errors from the warnings.
func split(all []Fault) (faults, warnings []Fault) {
	for _, f := range all {
		if f.Warning {
			warnings = append(warnings, f)
		} else {
			faults = append(faults, f)
		}
	}
	return faults, warnings
}
