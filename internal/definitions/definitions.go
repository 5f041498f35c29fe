package definitions

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Kind is a kind of definition.
type Kind string

// The four kinds of object, and the four of template.
const (
	KindGroup     Kind = "group"
	KindProfile   Kind = "profile"
	KindBundle    Kind = "bundle"
	KindBootstrap Kind = "bootstrap"
	KindIgnition  Kind = "ignition"
	KindGeneric   Kind = "generic"
	KindCloud     Kind = "cloud"
	KindIPXE      Kind = "ipxe"
)

// Ref names one definition.
type Ref struct {
	Kind Kind   `json:"kind,omitempty"`
	ID   string `json:"id,omitempty"`
}

var validID = regexp.MustCompile(`^[\pL\pN_][\pL\pN_ .:@+=,()-]{0,199}$`)

// IsTemplate reports whether the kind is one of template.
func (k Kind) IsTemplate() bool {
	return k == KindIgnition || k == KindGeneric || k == KindCloud || k == KindIPXE
}

// CheckID says what is wrong with the id, or returns "". A template's may have
// folders in it.
func (r Ref) CheckID() string {
	for name := range strings.SplitSeq(r.ID, "/") {
		if !validID.MatchString(name) || name != r.ID && !r.Kind.IsTemplate() || len(r.ID) > 1024 {
			return fmt.Sprintf("%.80q cannot be an id; begin it with a letter or digit, and go on with up to 199 of those, spaces and _.:@+=,()-", r.ID)
		}
	}
	return ""
}

// Key returns the reference as the store keeps it.
func (r Ref) Key() string { return string(r.Kind) + "/" + r.ID }

// String returns the reference as it reads in a message.
func (r Ref) String() string { return fmt.Sprintf("%s %q", r.Kind, r.ID) }

// Set is a set of what operators wrote, by id. Each object has passed
// its own Check; whether they fit together is for NewSnapshot to say.
type Set struct {
	Groups map[string]*groups.Group
	Shared
}

// Shared is all the definitions but the groups, of which there may be very many.
type Shared struct {
	Profiles   map[string]*profiles.Profile
	Bundles    map[string]*assets.Contents
	Bootstraps map[string]*lifecycle.Bootstrap
	Templates  map[Ref]string

	// Legacy has those that come through Matchbox's API, whose clients write one
	// at a time and in any order. Where they do not fit yet, machines are held.
	Legacy map[Ref]bool
	// Vacancies are those of profiles and templates, and Vacant has those of groups.
	Vacancies []*Vacancy
	Vacant    Vacant

	// Directory is a digest of those that came from files. Only a replica has it.
	Directory string
	// Unsettled is nil if no server is following those files.
	Unsettled *Unsettled
}

// NewSet returns an empty set.
func NewSet() Set {
	return Set{
		Groups: map[string]*groups.Group{},
		Shared: Shared{
			Profiles:   map[string]*profiles.Profile{},
			Bundles:    map[string]*assets.Contents{},
			Bootstraps: map[string]*lifecycle.Bootstrap{},
			Templates:  map[Ref]string{},
		},
	}
}

// Template returns a template's text.
func (d Shared) Template(ref Ref) (text string, found bool) {
	text, found = d.Templates[ref]
	return text, found
}

// Fault is one thing wrong with a definition.
type Fault struct {
	Ref
	// File and Line are set if the definition came from a file.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Warning marks a fault that does not stop the definitions from loading.
	Warning bool `json:"warning,omitempty"`
	// Excused marks a warning that would be an error, but for Set.Legacy.
	Excused bool `json:"-"`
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
	line := strings.Join(slices.DeleteFunc([]string{where, f.Field, f.Message}, func(s string) bool { return s == "" }), ": ")
	return string(assets.HidePasswords([]byte(line)))
}

// Faults is everything that is wrong with a set of definitions.
type Faults []Fault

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
