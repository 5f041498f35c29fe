package assets

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// OutputRef names one of a bootstrap's outputs, as BOOTSTRAP/NAME.
type OutputRef string

// Bootstrap returns the id of the bootstrap.
func (r OutputRef) Bootstrap() string {
	id, _, _ := strings.Cut(string(r), "/")
	return id
}

// Name returns the name of the output.
func (r OutputRef) Name() string {
	_, name, _ := strings.Cut(string(r), "/")
	return name
}

// An output's name is also a file's name and part of a URL.
var outputName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

// CheckOutputName says what is wrong with the name, or returns "".
func CheckOutputName(name string) string {
	if outputName.MatchString(name) {
		return ""
	}
	return fmt.Sprintf("%.80q cannot name an output; begin it with a letter or digit, "+
		"and go on with up to 62 of those and _.-", name)
}

func (f *File) checkOutput(at string, fault func(field, message string)) {
	switch {
	case f.Source != "" || len(f.Tree) > 0 || f.URL != "" || f.SHA512 != "" || f.Data != (Data{}):
		fault(at, "has both an output and other contents or a digest; keep one")
	case f.Output.Bootstrap() == "" || f.Output.Name() == "":
		fault(at+".output", fmt.Sprintf("%.80q is not an output; write BOOTSTRAP/NAME, like control-plane/join", f.Output))
	case CheckOutputName(f.Output.Name()) != "":
		fault(at+".output", CheckOutputName(f.Output.Name()))
	}
}

// placeholder stands for an output in a manifest, so that its revision does not change with the output.
// No contents have its digest, so a node that has it lays out nothing.
func placeholder(ref OutputRef) *Blob {
	return &Blob{Digest: NewBlob([]byte(NodeDir + "\x00" + string(ref))).Digest, output: ref}
}

// Outputs returns, in order, the outputs that the manifest has placeholders for.
func (m *Manifest) Outputs() (refs []OutputRef) {
	for _, c := range m.bundles {
		refs = append(refs, c.laid().outputs...)
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

// filled is a manifest with outputs in it, and their digests.
type filled struct {
	*Manifest
	digests string
}

// WithOutputs returns the manifest that a node lays out, which has each output's contents in place of
// its placeholder. It returns nil if find does, for any of them.
func (m *Manifest) WithOutputs(find func(OutputRef) *Blob) *Manifest {
	refs := m.Outputs()
	if len(refs) == 0 {
		return m
	}
	blobs, digests := map[OutputRef]*Blob{}, ""
	for _, ref := range refs {
		if blobs[ref] = find(ref); blobs[ref] == nil {
			return nil
		}
		digests += blobs[ref].Digest
	}
	if last := m.lastFilled.Load(); last != nil && last.digests == digests { // each report asks
		return last.Manifest
	}
	bundles := slices.Clone(m.bundles)
	for i, c := range bundles {
		if len(c.laid().outputs) > 0 {
			bundles[i] = c.with(blobs)
		}
	}
	result := &filled{manifestOf(bundles), digests}
	m.lastFilled.Store(result)
	return result.Manifest
}

func (c *Contents) with(outputs map[OutputRef]*Blob) *Contents {
	changed := &Contents{Bundle: c.Bundle, entries: slices.Clone(c.entries)}
	changed.laid = sync.OnceValue(func() *laidBundle { return layBundle(changed) })
	for i, e := range changed.entries {
		if e.blob != nil && e.blob.output != "" {
			changed.entries[i].blob = outputs[e.blob.output]
		}
	}
	return changed
}
