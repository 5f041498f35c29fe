package assets

import "slices"

// These kinds of line are only in an Update.
const (
	kindRemove   kind = "remove"
	kindOnChange kind = "on_change"
)

// Update is the part of a manifest that a node lays out in a rollout. Its text has a manifest's lines, in
// the order in which the node acts on them: removals, folders, files, scripts, and the bundles' on_change.
type Update struct {
	entries []*entry
	// List has that text.
	List *Blob
}

// Update returns what takes a machine through the changes to this manifest.
func (m *Manifest) Update(changes []*BundleChange) *Update {
	u := &Update{}
	written, above, byBundle := map[string]bool{}, map[string]bool{}, map[string]BundleChange{}
	for _, c := range changes {
		byBundle[c.Bundle] = *c
		for _, p := range c.Paths {
			if p.Change == Removed {
				u.entries = append(u.entries, &entry{kind: kindRemove, path: p.Path})
				continue
			}
			written[p.Path] = true
			for dir := range foldersAbove(p.Path) {
				above[dir] = true
			}
		}
	}
	for e := range m.entries() {
		switch {
		case e.kind == kindScript && byBundle[e.bundle].Script, e.kind != kindScript && written[e.path]:
			u.entries = append(u.entries, e)
		case e.kind != kindScript && above[e.path]:
			u.entries = append(u.entries, &entry{kind: kindParent, path: e.path, Attributes: e.Attributes})
		}
	}
	for _, c := range m.bundles {
		if b := c.Bundle; byBundle[b.ID].OnChange {
			u.entries = append(u.entries, &entry{kind: kindOnChange, path: b.ID, blob: NewBlob([]byte(b.OnChange))})
		}
	}
	u.List = NewBlob(lines(u.entries))
	return u
}

// Blob returns the list, or the contents of one of its files or scripts, by digest. It returns nil for any other.
func (u *Update) Blob(digest string) *Blob {
	if digest == u.List.Digest {
		return u.List
	}
	for _, e := range u.entries {
		if e.blob != nil && e.blob.Digest == digest {
			return e.blob
		}
	}
	return nil
}

// Outputs returns the outputs that the update has placeholders for.
func (u *Update) Outputs() (refs []OutputRef) {
	for _, e := range u.entries {
		if e.blob != nil && e.blob.output != "" {
			refs = append(refs, e.blob.output)
		}
	}
	return refs
}

// Compare is Manifest.Compare, for the update's paths.
func (u *Update) Compare(measured []Measurement) []Difference {
	return compare(slices.Values(u.entries), measured)
}
