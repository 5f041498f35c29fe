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

// InUse returns the profiles that groups name, and the templates that those name.
func (s Set) InUse() map[Ref]bool {
	used := map[Ref]bool{}
	for _, o := range s {
		if g, isGroup := o.(*Group); isGroup {
			used[Ref{KindProfile, g.Profile}] = true
		}
	}
	for ref, o := range s {
		if p, isProfile := o.(*Profile); isProfile && used[ref] {
			for _, template := range TemplatesOf(&p.Profile) {
				used[template] = true
			}
		}
	}
	return used
}

func (p *Profile) link(l *linker) {
	l.needBundles(p.Ref(), p.Bundles)
	for _, template := range TemplatesOf(&p.Profile) {
		l.need(p.Ref(), string(template.Kind)+"_id", template)
	}
	for _, image := range p.Images {
		l.images[image.Digest()] = image
	}
}
