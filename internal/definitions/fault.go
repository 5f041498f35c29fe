package definitions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// Fault is one thing wrong with a definition.
type Fault struct {
	Ref
	// File and Line are set if the definition came from a file.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Row and Column are set if it is in a cell of a sheet, which File then is.
	Row     int    `json:"row,omitempty"`
	Column  string `json:"column,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Warning marks a fault that does not stop the definitions from loading.
	Warning bool `json:"warning,omitempty"`
	// Tolerated marks a warning that would be an error if the definition were not already being
	// served, or had not come through Matchbox's API.
	Tolerated bool `json:"-"`
	// Missing is the definition that Field names, if the fault is its absence.
	Missing Ref `json:"-"`
}

// String returns the fault as compilers print theirs.
func (f Fault) String() string {
	where := f.File
	if where == "" && f.Kind != "" {
		where = f.Ref.String()
	}
	if f.Line > 0 {
		where += fmt.Sprintf(":%d", f.Line)
	}
	if f.Warning {
		where += ": warning"
	}
	var cell []string
	if f.Row > 0 {
		cell = append(cell, fmt.Sprint("row ", f.Row))
	}
	if f.Column != "" {
		cell = append(cell, "column "+f.Column)
	}
	parts := slices.DeleteFunc([]string{where, strings.Join(cell, ", "), f.Field, f.Message},
		func(s string) bool { return s == "" })
	return string(assets.HidePasswords([]byte(strings.Join(parts, ": "))))
}

// Faults is everything that is wrong with a set of definitions.
type Faults []Fault

// Errors returns the faults that are more than warnings.
func (fs Faults) Errors() Faults {
	return slices.DeleteFunc(slices.Clone(fs), func(f Fault) bool { return f.Warning })
}

// Err returns the faults as an error, or nil if all are warnings.
func (fs Faults) Err() error {
	if slices.ContainsFunc(fs, func(f Fault) bool { return !f.Warning }) {
		return fs
	}
	return nil
}

// Error returns a line for each fault.
func (fs Faults) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}
