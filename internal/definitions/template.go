package definitions

import "fmt"

// The kinds of template.
const (
	KindIgnition Kind = "ignition"
	KindGeneric  Kind = "generic"
	KindCloud    Kind = "cloud"
	KindIPXE     Kind = "ipxe"
)

// MaxTemplateBytes is also the limit on what a template may give, so a larger one could never be served.
const MaxTemplateBytes = 16 << 20

// Template is a file of ignition/, generic/, cloud/ or ipxe/.
type Template struct {
	Kind    Kind   `json:"kind,omitempty" enum:"ignition,generic,cloud,ipxe"`
	ID      string `json:"id,omitempty"`
	Content string `json:"content"`
	Meta
}

func templateKind(kind Kind) kindInfo {
	empty := func() Object { return &Template{Kind: kind} }
	return kindInfo{kind: kind, folder: string(kind), empty: empty, template: true, matchbox: true}
}

func (t *Template) Ref() Ref        { return Ref{t.Kind, t.ID} }
func (t *Template) SetRef(r Ref)    { t.Kind, t.ID = r.Kind, r.ID }
func (t *Template) Shown() Object   { return new(*t) }
func (t *Template) Summary() string { return Count(len(t.Content), "byte") }
func (t *Template) link(*linker)    {}

// Fields returns a copy of the content as bytes, because JSON would change a string that is not UTF-8.
func (t *Template) Fields() any { return new([]byte(t.Content)) }

func (t *Template) Check(fault func(field, message string)) {
	if !t.Kind.IsTemplate() {
		fault("kind", "must be ignition, generic, cloud or ipxe")
	} else if len(t.Content) > MaxTemplateBytes {
		fault("content", fmt.Sprintf("is over the limit of %d MiB; put large files in a bundle", MaxTemplateBytes>>20))
	}
}
