package lifecycle_test

import (
	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// draft is definitions that a test may edit, by id.
type draft struct {
	Groups     map[string]*groups.Group
	Profiles   map[string]*profiles.Profile
	Bundles    map[string]*assets.Contents
	Bootstraps map[string]*lifecycle.Bootstrap
	Templates  map[definitions.Ref]string
}

func newDraft() draft {
	return draft{
		map[string]*groups.Group{}, map[string]*profiles.Profile{},
		map[string]*assets.Contents{}, map[string]*lifecycle.Bootstrap{}, map[definitions.Ref]string{},
	}
}

func (d draft) set() definitions.Set {
	set := definitions.Set{}
	for _, g := range d.Groups {
		set.Add(&definitions.Group{Group: *g})
	}
	for _, p := range d.Profiles {
		set.Add(&definitions.Profile{Profile: *p})
	}
	for _, contents := range d.Bundles {
		set.Add(definitions.NewBundle(contents))
	}
	for _, b := range d.Bootstraps {
		set.Add(&definitions.Bootstrap{Bootstrap: *b})
	}
	for ref, text := range d.Templates {
		set.Add(&definitions.Template{Kind: ref.Kind, ID: ref.ID, Content: text})
	}
	return set
}
