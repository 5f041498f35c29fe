// Package wire holds the bodies of the API's requests and replies, which the
// server and its clients share.
package wire

import (
	"bytes"
	"encoding/json"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Object is a definition of any kind: a *Group, *Profile, *Bundle, *Bootstrap or
// *Template.
type Object interface {
	Ref() definitions.Ref
	// SetRef names the object.
	SetRef(definitions.Ref)
	About() *Meta
}

// Meta is what the server says about an object. It is ignored in a request.
type Meta struct {
	ETag string `json:"etag,omitempty" readOnly:"true" doc:"Changes whenever the object does. Send it as If-Match."`
	File string `json:"file,omitempty" readOnly:"true" doc:"The file that defines the object, if the data directory owns it."`
	definitions.Owner
}

// About returns the object's Meta.
func (m *Meta) About() *Meta { return m }

// Group is a group in the API.
type Group struct {
	groups.Group
	Meta
}

// Profile is a profile in the API.
type Profile struct {
	profiles.Profile
	Meta
}

// Bootstrap is a bootstrap in the API.
type Bootstrap struct {
	lifecycle.Bootstrap
	Meta
}

// Bundle is a bundle in the API. In a reply, digests stand for its files'
// contents and its script; sent back like that, they keep what is there.
type Bundle struct {
	assets.Bundle
	ScriptSHA256 string `json:"script_sha256,omitempty"`
	Meta
}

// Template is a file of ignition/, generic/, cloud/ or ipxe/.
type Template struct {
	Kind    definitions.Kind `json:"kind,omitempty" enum:"ignition,generic,cloud,ipxe"`
	ID      string           `json:"id,omitempty"`
	Content string           `json:"content"`
	Meta
}

func (o *Group) Ref() definitions.Ref { return definitions.Ref{Kind: definitions.KindGroup, ID: o.ID} }
func (o *Profile) Ref() definitions.Ref {
	return definitions.Ref{Kind: definitions.KindProfile, ID: o.ID}
}
func (o *Bundle) Ref() definitions.Ref {
	return definitions.Ref{Kind: definitions.KindBundle, ID: o.ID}
}
func (o *Bootstrap) Ref() definitions.Ref {
	return definitions.Ref{Kind: definitions.KindBootstrap, ID: o.ID}
}
func (o *Template) Ref() definitions.Ref { return definitions.Ref{Kind: o.Kind, ID: o.ID} }

func (o *Group) SetRef(r definitions.Ref)     { o.ID = r.ID }
func (o *Profile) SetRef(r definitions.Ref)   { o.ID = r.ID }
func (o *Bundle) SetRef(r definitions.Ref)    { o.ID = r.ID }
func (o *Bootstrap) SetRef(r definitions.Ref) { o.ID = r.ID }
func (o *Template) SetRef(r definitions.Ref)  { o.Kind, o.ID = r.Kind, r.ID }

// Kinds returns every kind of definition, each after those that it may refer to.
func Kinds() []definitions.Kind {
	return []definitions.Kind{definitions.KindIgnition, definitions.KindGeneric, definitions.KindCloud, definitions.KindIPXE, definitions.KindBundle, definitions.KindProfile, definitions.KindBootstrap, definitions.KindGroup}
}

// New returns an empty object of a kind.
func New(kind definitions.Kind) Object {
	switch kind {
	case definitions.KindGroup:
		return &Group{}
	case definitions.KindProfile:
		return &Profile{}
	case definitions.KindBundle:
		return &Bundle{}
	case definitions.KindBootstrap:
		return &Bootstrap{}
	}
	return &Template{Kind: kind}
}

// Collection returns the route, below /api/v1, of a kind's objects.
func Collection(kind definitions.Kind) string {
	if kind.IsTemplate() {
		return "/templates/" + string(kind)
	}
	return "/" + string(kind) + "s"
}

// YAML writes a value as an operator would, with its JSON's names and order.
func YAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	unstyle(&root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(&root)
	return out.Bytes(), err
}

func unstyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		unstyle(child)
	}
}
