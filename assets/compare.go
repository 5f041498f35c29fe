package assets

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Measurement is what a node found at one path.
type Measurement struct {
	Path string
	// Type is "file", "directory", or whatever else stat called it.
	Type        string
	Mode        string
	UID, GID    string
	User, Group string
	// SELinux is the label's type, or empty on a node that has no SELinux.
	SELinux string
	Digest  string
}

// Difference is a path that is not as the manifest has it.
type Difference struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Found is what is there, as Expectation.Want would have it. It is empty if nothing is.
	Found string `json:"found,omitempty"`
}

// Expectation is a path that a node has to measure.
type Expectation struct {
	Path string `json:"path"`
	// Want is the path's type, mode, owner, label and the beginning of its digest.
	Want string `json:"want"`
}

// Expectations returns the paths in the order in which Compare takes them.
func (m *Manifest) Expectations() (all []Expectation) {
	for e := range m.entries() {
		want := Measurement{Type: string(e.kind), Mode: string(e.Mode), User: e.Owner, Group: e.Group, SELinux: e.SELinux}
		if e.kind == kindFile {
			want.Digest = e.blob.Digest
		}
		switch {
		case e.kind == kindFile && e.blob.output != "":
			want.Digest = ""
			all = append(all, Expectation{e.path, want.summary() + " output " + string(e.blob.output)})
		case e.measured():
			all = append(all, Expectation{e.path, want.summary()})
		}
	}
	return all
}

func (e *entry) measured() bool { return e.kind == kindFile || e.kind == kindDirectory }

// describe names the accounts of what was found in the way that the entry does.
func (e *entry) describe(found *Measurement) string {
	if found == nil {
		return ""
	}
	m := *found
	m.User, m.Group = accountLike(e.Owner, m.UID, m.User), accountLike(e.Group, m.GID, m.Group)
	return m.summary()
}

func (m *Measurement) summary() string {
	text := fmt.Sprintf("%s %04s %s:%s %s %.12s", m.Type, m.Mode, m.User, m.Group, m.SELinux, m.Digest)
	return strings.Join(strings.Fields(text), " ")
}

// String returns the difference as a phrase.
func (d Difference) String() string { return d.Path + " " + d.Reason }

// Compare returns each path that the measurements do not show to be right. A
// path that was not measured is missing.
func (m *Manifest) Compare(measured []Measurement) []Difference {
	return compare(m.entries(), measured)
}

func compare(entries iter.Seq[*entry], measured []Measurement) (differences []Difference) {
	found := make(map[string]*Measurement, len(measured))
	for i := range measured {
		found[measured[i].Path] = &measured[i]
	}
	for e := range entries {
		if reason := e.differs(found[e.path]); reason != "" && e.measured() {
			differences = append(differences, Difference{e.path, reason, e.describe(found[e.path])})
		}
	}
	return differences
}

func (e *entry) differs(got *Measurement) string {
	if got == nil {
		return "is missing"
	}
	bits, err := strconv.ParseUint(got.Mode, 8, 12)
	switch mode := Mode(fmt.Sprintf("%04o", bits)); {
	case got.Type != string(e.kind):
		return fmt.Sprintf("is a %s, not a %s", got.Type, e.kind)
	case e.kind == kindFile && got.Digest != e.blob.Digest:
		return "has other contents"
	case err != nil || mode != e.Mode:
		return fmt.Sprintf("has mode %s, not %s", mode, e.Mode)
	case accountLike(e.Owner, got.UID, got.User) != e.Owner:
		return fmt.Sprintf("belongs to %s (%s), not to user %s", got.User, got.UID, e.Owner)
	case accountLike(e.Group, got.GID, got.Group) != e.Group:
		return fmt.Sprintf("has group %s (%s), not %s", got.Group, got.GID, e.Group)
	case e.SELinux != "" && got.SELinux != "" && got.SELinux != e.SELinux:
		return fmt.Sprintf("is labelled %s, not %s", got.SELinux, e.SELinux)
	}
	return ""
}

// accountLike returns the id or the name, whichever way the bundle wrote the account.
func accountLike(written, id, name string) string {
	if isNumber(written) {
		return id
	}
	return name
}
