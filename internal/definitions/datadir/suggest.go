package datadir

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// unknownKey reports a key that is not among the names that field allows.
func (d *decoder) unknownKey(p pair, field string, names []string) {
	choices := "the fields here are " + strings.Join(names, ", ")
	parent := d.properParent(field, strings.ToLower(p.key))
	if field == "" {
		names = slices.Concat(names, forEachKeys)
	}
	switch meant := spelling.Nearest(p.key, names); {
	case slices.Contains(forEachKeys, meant) && strings.EqualFold(meant, p.key):
		d.fault(p.line, meant, "goes with for_each; add that, or remove this")
	case field == "" && d.ref.Kind == definitions.KindGroup && strings.EqualFold(p.key, "install"):
		d.fault(p.line, p.key, "is a field of a profile; a group may have only its disk, written like disk: {serial: ...}")
	case parent != "":
		d.fault(p.line, below(field, p.key), "is not a field here; indent it under "+parent)
	case meant != "" && (d.ref.Kind != definitions.KindBMC || !strings.ContainsAny(p.key, ":= ")):
		d.undecoded[below(field, meant)] = true
		d.fault(p.line, below(field, p.key), fmt.Sprintf("is not a field; did you mean %q?", meant))
	case d.ref.Kind == definitions.KindBMC: // the key may be password:hunter2
		d.fault(p.line, field, "has an unknown key on this line; put a space after each colon; "+choices)
	case d.secret:
		// The key may be a line of a file's contents, so the fault must not quote it.
		d.fault(p.line, field, "has an unknown key on this line; "+
			"indent it further if it is part of a file or a script, or else "+choices)
	default:
		d.fault(p.line, below(field, p.key), "is not a field; "+choices)
	}
}

// properParent returns the field that a misplaced top-level key belongs under, or "".
func (d *decoder) properParent(field, key string) string {
	switch {
	case field != "":
	case d.ref.Kind == definitions.KindGroup && slices.Contains([]string{"mac", "uuid", "serial", "maker", "model"}, key):
		return "selector"
	case d.ref.Kind == definitions.KindProfile && slices.Contains([]string{"os", "disk"}, key):
		return "install"
	case d.ref.Kind == definitions.KindProfile && slices.Contains([]string{"kernel", "initrd", "args"}, key):
		return "boot"
	}
	return ""
}
