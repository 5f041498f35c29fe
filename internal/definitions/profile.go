package definitions

import (
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/profiles"
)

// KindProfile is the kind of a Profile.
const KindProfile Kind = "profile"

// Profile is a profile as an Object.
type Profile struct {
	profiles.Profile
	Meta
}

func (p *Profile) Ref() Ref        { return Ref{KindProfile, p.ID} }
func (p *Profile) SetRef(r Ref)    { p.ID = r.ID }
func (p *Profile) Fields() any     { return &p.Profile }
func (p *Profile) Shown() Object   { return new(*p) }
func (p *Profile) Summary() string { return strings.TrimSpace(p.Boot.Kernel + " " + p.IgnitionID) }

// TemplatesOf returns the templates that a profile names.
func TemplatesOf(p *profiles.Profile) []Ref {
	all := []Ref{{KindIgnition, p.IgnitionID}, {KindGeneric, p.GenericID}, {KindCloud, p.CloudID}, {KindIPXE, p.IPXEID}}
	return slices.DeleteFunc(all, func(ref Ref) bool { return ref.ID == "" })
}

func (p *Profile) link(l *linker) {
	l.needBundles(p.Ref(), p.Bundles)
	p.Warnings(func(field, message string) {
		l.faults = append(l.faults, Fault{Ref: p.Ref(), Field: field, Message: message, Warning: true})
	})
	for _, template := range TemplatesOf(&p.Profile) {
		l.need(p.Ref(), string(template.Kind)+"_id", template)
	}
	for _, image := range p.Images {
		l.images[image.Digest()] = image
	}
}
