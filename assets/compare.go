package assets

import (
	"fmt"
	"strconv"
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
}

// String returns the difference as a phrase.
func (d Difference) String() string { return d.Path + " " + d.Reason }

// Compare returns each path that the measurements do not show to be right. A
// path that was not measured is missing.
func (m *Manifest) Compare(measured []Measurement) []Difference {
	found := make(map[string]*Measurement, len(measured))
	for i := range measured {
		found[measured[i].Path] = &measured[i]
	}
	var differences []Difference
	for _, e := range m.entries {
		if e.kind != kindFile && e.kind != kindDirectory {
			continue
		}
		if reason := e.differs(found[e.path]); reason != "" {
			differences = append(differences, Difference{e.path, reason})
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
	case !isAccount(e.Owner, got.UID, got.User):
		return fmt.Sprintf("belongs to %s (%s), not to user %s", got.User, got.UID, e.Owner)
	case !isAccount(e.Group, got.GID, got.Group):
		return fmt.Sprintf("has group %s (%s), not %s", got.Group, got.GID, e.Group)
	case e.SELinux != "" && got.SELinux != "" && got.SELinux != e.SELinux:
		return fmt.Sprintf("is labelled %s, not %s", got.SELinux, e.SELinux)
	}
	return ""
}

func isAccount(want, id, name string) bool {
	if isNumber(want) {
		return want == id
	}
	return want == name
}
