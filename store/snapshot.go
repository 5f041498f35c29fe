package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Snapshot is a set of definitions that fit together, indexed for requests.
// Nothing in it changes once it is built.
type Snapshot struct {
	Definitions
	Index *groups.Index

	plans   map[string]*lifecycle.Plan
	waiting map[string][]*lifecycle.Plan

	holds  map[string]string // why a group has no plan
	twins  map[*groups.Group]string
	vacant *groups.Index
	public map[string]assets.Image // the profiles' images, by digest
}

// NewSnapshot links definitions and finds all that is wrong between them. If
// any fault is more than a warning, the snapshot has only the sound groups, and
// is fit for finding further faults but never for serving.
func NewSnapshot(d Definitions) (*Snapshot, Faults) {
	l := linker{Definitions: d, manifests: map[string]*assets.Manifest{}, used: map[string]bool{}, said: map[Fault]bool{},
		vacated: map[Ref]bool{}, dangling: map[Ref]string{}}
	s := &Snapshot{Definitions: d, plans: map[string]*lifecycle.Plan{}, waiting: map[string][]*lifecycle.Plan{},
		holds: map[string]string{}, twins: map[*groups.Group]string{}, vacant: vacantIndex(d.Vacancies), public: map[string]assets.Image{}}
	for _, v := range d.Vacancies {
		l.vacated[v.Ref] = true
	}
	for _, id := range slices.Sorted(maps.Keys(d.Profiles)) {
		l.checkProfile(d.Profiles[id])
		for _, image := range d.Profiles[id].Images {
			s.public[image.Digest()] = image
		}
	}
	var all []*groups.Group
	for _, id := range slices.Sorted(maps.Keys(d.Groups)) {
		g := d.Groups[id]
		all = append(all, g)
		plan := l.link(g)
		if hold := cmp.Or(l.dangling[Ref{KindGroup, id}], l.dangling[Ref{KindProfile, g.Profile}]); hold != "" {
			s.holds[id] = hold
		} else if plan != nil {
			s.plans[id] = plan
			if plan.Bootstrap != nil {
				s.waiting[plan.Bootstrap.ID] = append(s.waiting[plan.Bootstrap.ID], plan)
			}
		}
	}
	// A bundle that clashes with itself is refused when written, not when first used.
	for _, id := range slices.Sorted(maps.Keys(d.Bundles)) {
		if !l.used[id] {
			l.manifest([]string{id})
		}
	}
	s.Index = groups.NewIndex(all, func(g, twin *groups.Group, field, message string) {
		fault := Fault{Ref: Ref{KindGroup, g.ID}, Field: field, Message: message}
		// Terraform may put a renamed group before it deletes the old one.
		if twin != nil && d.Legacy[fault.Ref] && d.Legacy[Ref{KindGroup, twin.ID}] {
			s.twins[twin] = fault.String()
			fault.Warning, fault.Excused = true, true
		}
		l.faults = append(l.faults, fault)
	})
	for _, id := range slices.Sorted(maps.Keys(d.Bootstraps)) {
		l.checkBootstrap(d.Bootstraps[id], s.waiting[id])
	}
	return s, l.faults
}

// Plan returns a group's plan, or nil.
func (s *Snapshot) Plan(group string) *lifecycle.Plan { return s.plans[group] }

// Image returns one of the profiles' images, which anyone may fetch, by its digest.
func (s *Snapshot) Image(digest string) (assets.Image, bool) {
	image, found := s.public[digest]
	return image, found
}

// Naming returns the plans that select the machine by its address.
func (s *Snapshot) Naming(mac groups.MAC) []*lifecycle.Plan {
	var plans []*lifecycle.Plan
	for _, g := range s.Index.Naming(mac) {
		if plan := s.plans[g.ID]; plan != nil {
			plans = append(plans, plan)
		}
	}
	return plans
}

// Bootstrap returns a bootstrap's definition, or nil.
func (s *Snapshot) Bootstrap(id string) *lifecycle.Bootstrap { return s.Bootstraps[id] }

// Waiting returns the plans that wait at a bootstrap's gate.
func (s *Snapshot) Waiting(id string) []*lifecycle.Plan { return s.waiting[id] }

type linker struct {
	Definitions
	manifests map[string]*assets.Manifest // by list of bundles, which many groups share
	used      map[string]bool             // the bundles in those lists
	faults    Faults
	said      map[Fault]bool // many lists may meet the same clash
	vacated   map[Ref]bool
	dangling  map[Ref]string // what an object lacks
}

func (l *linker) fault(ref Ref, field, message string) {
	if f := (Fault{Ref: ref, Field: field, Message: message}); !l.said[f] {
		l.said[f], l.faults = true, append(l.faults, f)
	}
}

// need reports a reference that leads nowhere, and returns found.
func (l *linker) need(from Ref, field string, to Ref, found bool) bool {
	if !found {
		message := fmt.Sprintf("there is no %s; define it first, or correct the name", to)
		if to.Kind.IsTemplate() {
			message = fmt.Sprintf("there is no template %s/%s; add it first, or correct the name", to.Kind, to.ID)
		}
		fault := Fault{Ref: from, Field: field, Message: message, Missing: to}
		l.dangling[from] = cmp.Or(l.dangling[from], fault.String())
		fault.Excused = l.vacated[to] || l.Legacy[from] && (to.Kind == KindProfile || to.Kind.IsTemplate())
		fault.Warning = fault.Excused
		l.faults = append(l.faults, fault)
	}
	return found
}

func (l *linker) needBundles(from Ref, ids []string) {
	for i, id := range ids {
		l.need(from, fmt.Sprintf("bundles[%d]", i), Ref{KindBundle, id}, l.Bundles[id] != nil)
	}
}

func (l *linker) checkProfile(p *profiles.Profile) {
	ref := Ref{KindProfile, p.ID}
	l.needBundles(ref, p.Bundles)
	for _, template := range []Ref{{KindIgnition, p.IgnitionID}, {KindGeneric, p.GenericID}, {KindCloud, p.CloudID}, {KindIPXE, p.IPXEID}} {
		if _, found := l.Templates[template]; template.ID != "" {
			l.need(ref, string(template.Kind)+"_id", template, found)
		}
	}
}

func (l *linker) link(g *groups.Group) *lifecycle.Plan {
	ref := Ref{KindGroup, g.ID}
	plan := &lifecycle.Plan{Group: g, Profile: l.Profiles[g.Profile], Bootstrap: l.Bootstraps[g.Bootstrap], MAC: g.Labels().MAC()}
	if g.Profile == "" {
		fault := Fault{Ref: ref, Field: "profile", Message: "is missing, so its machines get only /metadata; name the profile that they boot"}
		l.dangling[ref], fault.Warning = fault.String(), true
		l.faults = append(l.faults, fault)
		return nil
	}
	l.needBundles(ref, g.Bundles)
	hasBootstrap := l.need(ref, "bootstrap", Ref{KindBootstrap, g.Bootstrap}, g.Bootstrap == "" || plan.Bootstrap != nil)
	if !l.need(ref, "profile", Ref{KindProfile, g.Profile}, plan.Profile != nil) || !hasBootstrap {
		return nil
	}
	switch {
	case !plan.Managed():
	case plan.Profile.ConfiguresInstaller():
		l.fault(ref, "profile", fmt.Sprintf("%q configures the installer, whose files are gone once it reboots; "+
			"give the bundles and the bootstrap to the group of the installed system", g.Profile))
		return nil
	case plan.MAC == "" && g.Policy() != groups.ReleaseAlways:
		l.fault(ref, "release", fmt.Sprintf("%s needs a mac selector, to know whose secrets these are; "+
			"add one, or write release: always if the bundles hold no secret", g.Policy()))
		return nil
	}
	if plan.Manifest = l.manifest(slices.Concat(plan.Profile.Bundles, g.Bundles)); plan.Manifest == nil {
		return nil
	}
	return plan
}

func (l *linker) manifest(ids []string) *assets.Manifest {
	key := strings.Join(ids, "\n")
	if m, done := l.manifests[key]; done {
		return m
	}
	var bundles []*assets.Contents
	for _, id := range ids {
		if l.Bundles[id] == nil {
			return nil
		}
		if !slices.Contains(bundles, l.Bundles[id]) {
			bundles = append(bundles, l.Bundles[id])
		}
	}
	for _, id := range ids {
		l.used[id] = true
	}
	l.manifests[key] = assets.NewManifest(bundles, func(bundle, field, message string) {
		l.fault(Ref{KindBundle, bundle}, field, message)
	})
	return l.manifests[key]
}

func (l *linker) checkBootstrap(b *lifecycle.Bootstrap, waiting []*lifecycle.Plan) {
	ref := Ref{KindBootstrap, b.ID}
	for i, id := range b.After {
		l.need(ref, fmt.Sprintf("after[%d]", i), Ref{KindBootstrap, id}, l.Bootstraps[id] != nil)
	}
	if cycle := l.pathTo(b.ID, b, map[string]bool{}); cycle != nil {
		l.fault(ref, "after", fmt.Sprintf("makes a circle, so none could start: %s after %s; remove one step", b.ID, strings.Join(cycle, " after ")))
	}
	machines := map[groups.MAC]bool{}
	for _, plan := range waiting {
		machines[plan.MAC] = true
	}
	// Only a warning: the groups of an apply come after the bootstrap.
	if anyNumber := machines[""]; !anyNumber && len(machines) < b.Members {
		l.faults = append(l.faults, Fault{Ref: ref, Field: "members", Warning: true,
			Message: fmt.Sprintf("is %d, but groups name %d; its gate stays shut until more have bootstrap: %s", b.Members, len(machines), b.ID)})
	}
}

// pathTo returns the chain of after that leads from b to goal, or nil.
func (l *linker) pathTo(goal string, b *lifecycle.Bootstrap, visited map[string]bool) []string {
	for _, id := range b.After {
		if id == goal {
			return []string{id}
		}
		if next := l.Bootstraps[id]; next != nil && !visited[id] {
			visited[id] = true
			if rest := l.pathTo(goal, next, visited); rest != nil {
				return append([]string{id}, rest...)
			}
		}
	}
	return nil
}
