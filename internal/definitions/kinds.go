// Package definitions has what operators write: the table of kinds, and the snapshot that links a
// set of definitions and indexes it for requests.
package definitions

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Kind is a kind of definition.
type Kind string

// kindInfo is one row of the table of kinds.
type kindInfo struct {
	kind Kind
	// folder has the kind's files in a data directory. Unless the kind is a template, it also names
	// the kind's API route and its list in an apply.
	folder string
	empty  func() Object
	// template is true for text that is served through a profile, and whose id may contain folders.
	template bool
	// secret keeps a file's text out of faults, and an object's ETag from read-only tokens.
	secret bool
	// matchbox is true if Matchbox has the kind too, so that its files can be adopted.
	matchbox bool
}

// kinds is all that the data directory, the API, the commands and the store know of the kinds.
// To add one, implement Object in a file of its own, and list it after the kinds that it refers to.
var kinds = []kindInfo{
	templateKind(KindIgnition),
	templateKind(KindGeneric),
	templateKind(KindCloud),
	templateKind(KindIPXE),
	{kind: KindSubnet, folder: "subnets", empty: func() Object { return new(Subnet) }},
	{kind: KindBMC, folder: "bmcs", empty: func() Object { return new(BMC) }, secret: true},
	{kind: KindBootstrap, folder: "bootstraps", empty: func() Object { return new(Bootstrap) }},
	{kind: KindBundle, folder: "bundles", empty: func() Object { return new(Bundle) }, secret: true},
	{kind: KindProfile, folder: "profiles", empty: func() Object { return new(Profile) }, matchbox: true},
	{kind: KindGroup, folder: "groups", empty: func() Object { return new(Group) }, matchbox: true},
}

// Kinds returns every kind, each after those that it may refer to.
func Kinds() []Kind {
	all := make([]Kind, len(kinds))
	for i, info := range kinds {
		all[i] = info.kind
	}
	return all
}

func (k Kind) position() int {
	return slices.IndexFunc(kinds, func(info kindInfo) bool { return info.kind == k })
}

func (k Kind) info() kindInfo {
	if i := k.position(); i >= 0 {
		return kinds[i]
	}
	return kindInfo{}
}

// Known reports whether the kind is in the table.
func (k Kind) Known() bool { return k.position() >= 0 }

// New returns an empty object of the kind, which must be Known.
func (k Kind) New() Object { return k.info().empty() }

// Folder returns the name of the kind's folder in a data directory.
func (k Kind) Folder() string { return k.info().folder }

// IsTemplate reports whether the kind's objects are of type *Template.
func (k Kind) IsTemplate() bool { return k.info().template }

// IsSecret reports whether the kind's objects may contain secrets.
func (k Kind) IsSecret() bool { return k.info().secret }

// InMatchbox reports whether Matchbox has the kind too.
func (k Kind) InMatchbox() bool { return k.info().matchbox }

// Ref names one definition.
type Ref struct {
	Kind Kind   `json:"kind,omitempty"`
	ID   string `json:"id,omitempty"`
}

var validID = regexp.MustCompile(`^[\pL\pN_][\pL\pN_ .:@+=,()-]{0,199}$`)

// CheckID says what is wrong with the id, or returns "".
func (r Ref) CheckID() string {
	for name := range strings.SplitSeq(r.ID, "/") {
		if !validID.MatchString(name) || name != r.ID && !r.Kind.IsTemplate() || len(r.ID) > 1024 {
			return fmt.Sprintf("%.80q cannot be an id; begin it with a letter or digit, "+
				"and go on with up to 199 of those, spaces and _.:@+=,()-", r.ID)
		}
	}
	return ""
}

// Ref returns the reference to the object of this kind that has the id.
func (k Kind) Ref(id string) Ref { return Ref{k, id} }

// Compare orders references as Kinds does, and then by id.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(r.Kind.position()-other.Kind.position(), cmp.Compare(r.ID, other.ID))
}

// Key returns the reference as the store keeps it.
func (r Ref) Key() string { return string(r.Kind) + "/" + r.ID }

// String returns the reference as it reads in a message.
func (r Ref) String() string { return fmt.Sprintf("%s %q", r.Kind, r.ID) }
