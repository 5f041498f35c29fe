package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// Document is a definition that the API owns, as it is stored.
type Document struct {
	Ref
	// ViaMatchbox marks what Matchbox's API wrote last, or is expected to write next.
	ViaMatchbox bool `json:"legacy,omitempty"`
	Owner
	// Object has its Fields stored under the name of its kind, or under "template".
	Object Object `json:"-"`
	// Blobs has a bundle's small contents, by digest. The large ones are kept outside the database.
	Blobs map[string][]byte `json:"blobs,omitempty"`
	// PrivateKeys has the digests of the large contents that contain a private key, because a
	// replica must know a file's mode before it has the file.
	PrivateKeys []string `json:"private_keys,omitempty"`
}

// envelope is a Document without its methods.
type envelope Document

func (d *Document) field() string {
	if d.Kind.IsTemplate() {
		return "template"
	}
	return string(d.Kind)
}

// MarshalJSON adds the object's fields to the document's own.
func (d Document) MarshalJSON() ([]byte, error) {
	own := bytes.TrimSuffix(encode(envelope(d)), []byte("}"))
	fields, err := json.Marshal(d.Object.Fields())
	return fmt.Appendf(own, ",%q:%s}", d.field(), fields), err
}

// UnmarshalJSON refuses a kind that is not in the table.
func (d *Document) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, (*envelope)(d)), json.Unmarshal(data, &raw)); err != nil {
		return err
	}
	if !d.Kind.Known() {
		return fmt.Errorf("%w %q; run the version of Pilotlight that wrote it, or a later one", ErrUnknownKind, d.Kind)
	}
	if d.Kind.IsTemplate() {
		template := &Template{Kind: d.Kind, ID: d.ID}
		d.Object = template
		return template.setFields(raw[d.field()])
	}
	d.Object = d.Kind.New()
	return json.Unmarshal(raw[d.field()], d.Object.Fields())
}

// ErrUnknownKind means that a stored document is undamaged, but was written by a later version.
var ErrUnknownKind = errors.New("this version does not know the kind")
