package definitions

import (
	"bytes"
	"encoding/json"
	"fmt"
)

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
	Kind    Kind       `json:"kind,omitempty" enum:"ignition,generic,cloud,ipxe"`
	ID      string     `json:"id,omitempty"`
	Content string     `json:"content"`
	Files   LocalFiles `json:"files,omitempty" doc:"The local files of a Butane template. Without them, it reads the other Ignition templates."`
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
func (t *Template) Fields() any {
	if len(t.Files) > 0 {
		return &withFiles{Bytes(t.Content), t.Files}
	}
	return new([]byte(t.Content))
}

// withFiles is the Fields of a template that has local files.
type withFiles struct {
	Content Bytes      `json:"content_base64"`
	Files   LocalFiles `json:"files"`
}

// setFields reads the JSON of Fields, which may be absent.
func (t *Template) setFields(data []byte) (err error) {
	var stored withFiles
	if bytes.HasPrefix(data, []byte("{")) {
		err = json.Unmarshal(data, &stored)
	} else if len(data) > 0 {
		err = json.Unmarshal(data, &stored.Content)
	}
	t.Content, t.Files = string(stored.Content), stored.Files
	return err
}

func (t *Template) Check(fault func(field, message string)) {
	if !t.Kind.IsTemplate() {
		fault("kind", "must be ignition, generic, cloud or ipxe")
	} else if len(t.Content) > MaxTemplateBytes {
		fault("content", fmt.Sprintf("is over the limit of %d MiB; put large files in a bundle", MaxTemplateBytes>>20))
	} else if len(t.Files) > 0 && t.Kind != KindIgnition {
		fault("files", "are read only by Butane; remove them")
	}
	t.Files.Check(fault)
}
