package definitions

import (
	"maps"
	"slices"
	"sync"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Options is what a snapshot needs to know beside the definitions.
type Options struct {
	// ViaMatchbox has the objects that came through Matchbox's API, whose clients write one at a
	// time and in any order. Where those do not fit together yet, their machines are held.
	ViaMatchbox map[Ref]bool
	// Vacancies has the vacancies of profiles and templates, and Vacant has those of groups.
	Vacancies []*Vacancy
	Vacant    Vacant
	// Directory is the Digest of the data directory. Only a replica has it.
	Directory string
	// Source says which file and row an object came from, or returns "". It may be nil.
	Source func(Ref) string
	// Unsettled is nil if no server is watching the data directory.
	Unsettled *Unsettled
}

// Snapshot is a set of definitions that fit together, indexed for requests. It never changes.
type Snapshot struct {
	Options
	Index *groups.Index
	// Profiles, Bundles and Bootstraps are what plans are made of, by id.
	Profiles   map[string]*profiles.Profile
	Bundles    map[string]*assets.Contents
	Bootstraps map[string]*lifecycle.Bootstrap
	// Site has the subnets, and the groups' addresses.
	Site *addressing.Site

	objects   map[Kind]cow.Map[string, Object]
	plans     cow.Map[string, *lifecycle.Plan]
	waiting   map[string]cow.Map[string, *lifecycle.Plan] // by bootstrap, then by group
	manifests cow.Map[string, *assets.Manifest]           // by list of bundles, which many groups share
	holds     map[string]string                           // why a group has no plan
	dangling  map[Ref]string                              // the first reference of each object that leads nowhere
	twins     map[*groups.Group]string                    // the groups whose selector another has too
	images    map[string]assets.Image                     // the profiles' images, by digest
	bmcs      map[groups.MAC]string                       // the id of each machine's BMC
	powered   map[string]groups.MAC                       // and the reverse
	needs     needs
	touched   []groups.MAC
	sources   *sync.Map // what sourcesOf has returned, by profile
}

// NewSnapshot links definitions and finds all that is wrong between them. If any fault is more than
// a warning, the snapshot has plans only for the valid groups. It may then be used to find further
// faults, but must not be served.
func NewSnapshot(set Set, options Options) (*Snapshot, Faults) {
	s := &Snapshot{
		Options: options, Profiles: map[string]*profiles.Profile{}, Bundles: map[string]*assets.Contents{},
		Bootstraps: map[string]*lifecycle.Bootstrap{}, objects: map[Kind]cow.Map[string, Object]{},
		waiting: map[string]cow.Map[string, *lifecycle.Plan]{}, holds: map[string]string{},
		twins: map[*groups.Group]string{}, images: map[string]assets.Image{}, needs: needs{},
		sources: new(sync.Map), Site: &addressing.Site{}, bmcs: map[groups.MAC]string{}, powered: map[string]groups.MAC{},
	}
	for ref, o := range set {
		setIn(s.objects, ref.Kind, ref.ID, o)
		switch o := o.(type) {
		case *Profile:
			s.Profiles[ref.ID] = &o.Profile
		case *Bundle:
			s.Bundles[ref.ID] = o.contents
		case *Bootstrap:
			s.Bootstraps[ref.ID] = &o.Bootstrap
		}
	}
	l := newLinker(s)
	var all []*groups.Group
	for _, kind := range Kinds() {
		for _, id := range s.IDs(kind) {
			o := set[Ref{kind, id}]
			o.link(l)
			if g, ok := o.(*Group); ok {
				all = append(all, &g.Group)
			}
		}
	}
	// A bundle that clashes with itself is refused when it is written, not when it is first used.
	for _, id := range s.IDs(KindBundle) {
		if !l.inManifest[id] {
			l.manifest([]string{id})
		}
	}
	s.Index = groups.NewIndex(all, func(g, twin *groups.Group, field, message string) {
		fault := Fault{Ref: Ref{KindGroup, g.ID}, Field: field, Message: message}
		// Terraform may put a renamed group before it deletes the old one.
		if twin != nil && s.ViaMatchbox[fault.Ref] && s.ViaMatchbox[Ref{KindGroup, twin.ID}] {
			s.twins[twin] = fault.String()
			fault.Warning, fault.Tolerated = true, true
		}
		l.faults = append(l.faults, fault)
	})
	s.Vacant, s.dangling = s.Vacant.against(s.Index), l.dangling
	return s, l.faults
}

func setIn[K, V comparable](outer map[K]cow.Map[string, V], key K, id string, value V) {
	inner := outer[key]
	inner.Set(id, value)
	outer[key] = inner
}

func deleteIn[K, V comparable](outer map[K]cow.Map[string, V], key K, id string) {
	inner := outer[key]
	inner.Delete(id)
	outer[key] = inner
}

func (s *Snapshot) addPlan(plan *lifecycle.Plan) {
	s.plans.Set(plan.Group.ID, plan)
	if plan.Bootstrap != nil {
		setIn(s.waiting, plan.Bootstrap.ID, plan.Group.ID, plan)
	}
}

// WithGroups returns the snapshot with some groups written, or deleted where they are nil. Its cost
// does not depend on the number of other groups. It returns nil if there may be a fault before or
// after the change, and the caller must then rebuild the snapshot with NewSnapshot.
func (s *Snapshot) WithGroups(changes map[string]*Group) *Snapshot {
	if len(s.Vacancies)+len(s.twins) > 0 {
		return nil
	}
	next := *s
	next.plans, next.manifests = s.plans.Fork(), s.manifests.Fork()
	next.objects, next.waiting = maps.Clone(s.objects), maps.Clone(s.waiting)
	next.objects[KindGroup] = s.objects[KindGroup].Fork()
	for id, members := range next.waiting {
		next.waiting[id] = members.Fork()
	}
	var removed, added []*groups.Group
	l := newLinker(&next)
	for id, g := range changes {
		if old := s.Group(id); old != nil {
			if s.plans.Get(id) == nil || s.ViaMatchbox[Ref{KindGroup, id}] {
				return nil
			}
			deleteIn(next.waiting, old.Bootstrap, id)
			deleteIn(next.objects, KindGroup, id)
			next.plans.Delete(id)
			removed = append(removed, old)
		}
		if g != nil {
			plan := g.plan(l)
			profile := Ref{KindProfile, g.Profile}
			if plan == nil || l.faults != nil || s.ViaMatchbox[profile] || s.dangling[profile] != "" || !s.needs.cover(plan) {
				return nil
			}
			setIn(next.objects, KindGroup, id, Object(g))
			next.addPlan(plan)
			added = append(added, &g.Group)
		}
	}
	next.Index = s.Index.With(removed, added)
	if next.Index == nil || slices.ContainsFunc(slices.Concat(removed, added), hasOwnHardware) {
		return nil
	}
	next.Vacant = s.Vacant.afterAdding(added, next.Index)
	next.touched = machinesOf(slices.Concat(removed, added))
	return &next
}

// hasOwnHardware reports whether a group has what no other machine's may, which only NewSnapshot checks.
func hasOwnHardware(g *groups.Group) bool { return g.Address+g.BMC != "" }

// machinesOf returns the one machine that each group selects, or nil if any group may select others.
func machinesOf(changed []*groups.Group) (macs []groups.MAC) {
	for _, g := range changed {
		if g.Labels().MAC() == "" || len(g.Aliases) > 0 {
			return nil
		}
		macs = append(macs, g.Labels().MAC())
	}
	return macs
}

// Touched returns the only machines whose plans differ from those of the snapshot that this
// one was derived from. It returns nil if any machine's plan may differ.
func (s *Snapshot) Touched() []groups.MAC { return s.touched }

// Get returns a definition, or nil.
func (s *Snapshot) Get(ref Ref) Object { return s.objects[ref.Kind].Get(ref.ID) }

// IDs returns the ids of a kind's objects, in order.
func (s *Snapshot) IDs(kind Kind) []string {
	ids := s.objects[kind].Keys()
	slices.Sort(ids)
	return ids
}

// Count returns the number of a kind's objects.
func (s *Snapshot) Count(kind Kind) int { return s.objects[kind].Len() }

// Group returns a group, or nil.
func (s *Snapshot) Group(id string) *groups.Group {
	if g, ok := s.Get(Ref{KindGroup, id}).(*Group); ok {
		return &g.Group
	}
	return nil
}

// Template returns a template's text.
func (s *Snapshot) Template(ref Ref) (text string, found bool) {
	if t, ok := s.Get(ref).(*Template); ok {
		return t.Content, true
	}
	return "", false
}

// Bootstrap returns a bootstrap, or nil.
func (s *Snapshot) Bootstrap(id string) *lifecycle.Bootstrap { return s.Bootstraps[id] }

// Image returns one of the profiles' images, which anyone may fetch, by its digest.
func (s *Snapshot) Image(digest string) (assets.Image, bool) {
	image, found := s.images[digest]
	return image, found
}

// Plan returns a group's plan, or nil.
func (s *Snapshot) Plan(group string) *lifecycle.Plan { return s.plans.Get(group) }

// Waiting returns the plans that wait at a bootstrap's gate, in no order.
func (s *Snapshot) Waiting(id string) (plans []*lifecycle.Plan) {
	for _, plan := range s.waiting[id].All() {
		plans = append(plans, plan)
	}
	return plans
}
