package datadir

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/store"
)

// unknownKey reports a key of field that is none of the names.
func (d *decoder) unknownKey(p pair, field string, names []string) {
	choices := "the fields here are " + strings.Join(names, ", ")
	parent := d.properParent(field, strings.ToLower(p.key))
	switch meant := nearest(p.key, names); {
	case parent != "":
		d.fault(p.line, below(field, p.key), "is not a field here; indent it under "+parent)
	case meant != "":
		d.spoilt[below(field, meant)] = true
		d.fault(p.line, below(field, p.key), fmt.Sprintf("is not a field; did you mean %q?", meant))
	case d.secret:
		// The key may be a line of a file's contents, so it goes unnamed.
		d.fault(p.line, field, "has an unknown key on this line; indent it further if it is part of a file or a script, or else "+choices)
	default:
		d.fault(p.line, below(field, p.key), "is not a field; "+choices)
	}
}

// properParent returns the field that a key at the top belongs under, or "".
func (d *decoder) properParent(field, key string) string {
	switch {
	case field != "":
	case d.ref.Kind == store.KindGroup && slices.Contains([]string{"mac", "uuid", "serial"}, key):
		return "selector"
	case d.ref.Kind == store.KindProfile && slices.Contains([]string{"kernel", "initrd", "args"}, key):
		return "boot"
	}
	return ""
}

// nearest returns the name that word is a slip for, or "".
func nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", 3
	for _, name := range names {
		if word+"_id" == name {
			return name
		}
		if len(word) > len(name)+2 {
			continue
		}
		if edits := editDistance(word, name); edits < least && edits <= len(name)/3 {
			best, least = name, edits
		}
	}
	return best
}

// editDistance counts the letters added, dropped or changed, and the pairs of
// neighbours swapped, that turn a into b.
func editDistance(a, b string) int {
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			switch {
			case i == 0 || j == 0:
				edits[i][j] = i + j
			case a[i-1] == b[j-1]:
				edits[i][j] = edits[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				edits[i][j] = 1 + min(edits[i-1][j], edits[i][j-1], edits[i-2][j-2])
			default:
				edits[i][j] = 1 + min(edits[i-1][j], edits[i][j-1], edits[i-1][j-1])
			}
		}
	}
	return edits[len(a)][len(b)]
}
