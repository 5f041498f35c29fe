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

	key string // the variable that is not set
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

// reported returns a report's errors. An unused key counts as one: it is nearly
// always a typo, which would otherwise write an empty file or drop a unit.
func reported(r report.Report, newest reflect.Type) (faults []Fault) {
	for _, e := range r.Entries {
		message := e.Message
		unused := strings.HasPrefix(strings.ToLower(message), "unused key")
		if unused {
			message = unknownField(newest, e.Context.Path)
		} else if !e.Kind.IsFatal() {
			continue
		}
		field := strings.TrimPrefix(strings.TrimPrefix(e.Context.String(), "$"), ".")
		fault := Fault{Field: field, Message: message, Always: unused}
		if e.Marker.StartP != nil {
			fault.Line = int(e.Marker.StartP.Line)
		}
		faults = append(faults, fault)
	}
	return faults
}
