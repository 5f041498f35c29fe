package assets

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Inventory is what one version of a bundle puts on a machine. It outlives the bundle, so that a
// later version can be compared with it.
type Inventory struct {
	// Key is a digest of the other fields.
	Key    string `json:"key"`
	Bundle string `json:"bundle"`
	// Lines has the kind, a digest of the manifest's line, and the path of each entry, with tabs between.
	Lines string `json:"lines"`
}

func (c *Contents) inventory() *Inventory {
	l := c.laid()
	if cached := l.inventory.Load(); cached != nil {
		return cached
	}
	var text strings.Builder
	for _, e := range slices.Concat(l.folders, l.files, l.scripts) {
		if e.kind != kindParent {
			fmt.Fprintf(&text, "%s\t%.8x\t%s\n", e.kind, sha256.Sum256(lines([]*entry{e})), e.path)
		}
	}
	key := fmt.Sprintf("%.8x", sha256.Sum256([]byte(c.Bundle.ID+"\n"+text.String())))
	l.inventory.Store(&Inventory{key, c.Bundle.ID, text.String()})
	return l.inventory.Load()
}

// Inventories returns one for each bundle.
func (m *Manifest) Inventories() (all []Inventory) {
	for _, c := range m.bundles {
		all = append(all, *c.inventory())
	}
	return all
}

// Change is what happens to a path.
type Change string

const (
	Added   Change = "added"
	Changed Change = "changed"
	Removed Change = "removed"
)

// PathChange is a path whose contents, mode, owner or label differ between two versions of a bundle.
type PathChange struct {
	Path   string `json:"path"`
	Change Change `json:"change" enum:"added,changed,removed"`
}

// BundleChange is how two versions of a bundle differ. It contains no secret.
type BundleChange struct {
	Bundle string `json:"bundle"`
	// Variant tells apart the changes of one bundle in a list, for machines that have different versions of it.
	Variant int          `json:"variant,omitempty"`
	Paths   []PathChange `json:"paths,omitempty"`
	// Script and OnChange are true if those run.
	Script   bool `json:"script,omitempty"`
	OnChange bool `json:"on_change,omitempty"`
}

// Comparisons remembers how pairs of inventories differ, as many machines share their bundles. It may be nil.
type Comparisons map[comparison]*BundleChange

type comparison struct{ before, after, moved string }

// ChangesSince returns how the manifest's bundles differ from those that a machine has. Machines with the
// same change get the same pointer. The manifest must have the placeholders of its outputs.
func (m *Manifest) ChangesSince(had []Inventory, known Comparisons) (changes []*BundleChange) {
	if known == nil {
		known = Comparisons{}
	}
	add := func(before, after Inventory, bundle *Bundle) {
		key := comparison{before: before.Key, after: after.Key}
		if known[key] == nil {
			known[key] = compareInventories(before, after, bundle)
		}
		whole := known[key]
		for _, p := range whole.Paths {
			if m.hasMoved(p) {
				key.moved += p.Path + "\n"
			}
		}
		if known[key] == nil {
			known[key] = new(*whole)
			known[key].Paths = slices.DeleteFunc(slices.Clone(whole.Paths), m.hasMoved)
		}
		changes = append(changes, known[key])
	}
	old := map[string]Inventory{}
	for _, inventory := range had {
		old[inventory.Bundle] = inventory
	}
	for _, c := range m.bundles {
		if before := old[c.Bundle.ID]; before.Key != c.inventory().Key {
			add(before, *c.inventory(), c.Bundle)
		}
		delete(old, c.Bundle.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(old)) {
		add(old[id], Inventory{}, &Bundle{ID: id})
	}
	return slices.DeleteFunc(changes, func(c *BundleChange) bool { return len(c.Paths) == 0 && !c.Script })
}

type inventoryLine struct {
	kind   kind
	digest string
}

// paths leaves out the script, whose digest it returns.
func (i Inventory) paths() (paths map[string]inventoryLine, script string) {
	paths = map[string]inventoryLine{}
	for line := range strings.Lines(i.Lines) {
		what, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		digest, path, _ := strings.Cut(rest, "\t")
		if kind(what) == kindScript {
			script = digest
		} else {
			paths[path] = inventoryLine{kind(what), digest}
		}
	}
	return paths, script
}

func compareInventories(before, after Inventory, bundle *Bundle) *BundleChange {
	change := &BundleChange{Bundle: bundle.ID}
	old, oldScript := before.paths()
	now, script := after.paths()
	for path, line := range now {
		if was, had := old[path]; !had {
			change.Paths = append(change.Paths, PathChange{path, Added})
		} else if was != line {
			change.Paths = append(change.Paths, PathChange{path, Changed})
		}
	}
	for path, line := range old {
		if _, kept := now[path]; !kept && line.kind == kindFile { // a folder may have other files in it
			change.Paths = append(change.Paths, PathChange{path, Removed})
		}
	}
	slices.SortFunc(change.Paths, func(a, b PathChange) int { return strings.Compare(a.Path, b.Path) })
	change.Script = script != "" && (len(change.Paths) > 0 || script != oldScript)
	change.OnChange = len(change.Paths) > 0 && strings.TrimSpace(bundle.OnChange) != ""
	return change
}

// hasMoved reports whether a path has left one bundle for another of the manifest's, and so must not be removed.
func (m *Manifest) hasMoved(p PathChange) bool {
	claims := func(c *Contents) bool { return c.laid().claimed[p.Path] != nil }
	return p.Change == Removed && slices.ContainsFunc(m.bundles, claims)
}
