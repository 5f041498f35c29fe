package definitions

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Snapshot is a set of definitions that fit together, indexed for requests.
// Nothing in it changes once it is built.
type Snapshot struct {
	Shared
	Index *groups.Index

	groups    cow.Map[string, *groups.Group]
	plans     cow.Map[string, *lifecycle.Plan]
	waiting   map[string]cow.Map[string, *lifecycle.Plan] // by bootstrap, then by group
	manifests cow.Map[string, *assets.Manifest]           // by list of bundles, which many groups share

	holds  map[string]string // why a group has no plan
	twins  map[*groups.Group]string
	public map[string]assets.Image // the profiles' images, by digest
	// touched are the only machines whose plans differ from those of the snapshot
	// that this was derived from. It is nil if any may.
	touched []groups.MAC
}

// NewSnapshot links definitions and finds all that is wrong between them. If
// any fault is more than a warning, the snapshot has only the sound groups, and
// is fit for finding further faults but never for serving.
func NewSnapshot(d Set) (*Snapshot, Faults) {
	s := &Snapshot{Shared: d.Shared, waiting: map[string]cow.Map[string, *lifecycle.Plan]{},
		holds: map[string]string{}, twins: map[*groups.Group]string{}, public: map[string]assets.Image{}}
	l := newLinker(s)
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
		s.groups.Set(id, g)
		plan := l.link(g)
		if hold := cmp.Or(l.dangling[Ref{KindGroup, id}], l.dangling[Ref{KindProfile, g.Profile}]); hold != "" {
			s.holds[id] = hold
		} else if plan != nil {
			s.addPlan(plan)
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
	s.Vacant = d.Vacant.against(s.Index)
	for _, id := range slices.Sorted(maps.Keys(d.Bootstraps)) {
		l.checkBootstrap(d.Bootstraps[id])
	}
	return s, l.faults
}

func (s *Snapshot) addPlan(plan *lifecycle.Plan) {
	s.plans.Set(plan.Group.ID, plan)
	if plan.Bootstrap != nil {
		members := s.waiting[plan.Bootstrap.ID]
		members.Set(plan.Group.ID, plan)
		s.waiting[plan.Bootstrap.ID] = members
	}
}

// WithGroups returns the snapshot with some groups written, or deleted where they
// are nil, at a cost that does not depend on how many others there are. It returns
// nil unless all is sound before and after: NewSnapshot must then say what is not.
func (s *Snapshot) WithGroups(changes map[string]*groups.Group) *Snapshot {
	if len(s.Vacancies)+len(s.twins) > 0 {
		return nil
	}
	next := *s
	next.groups, next.plans, next.manifests, next.waiting = s.groups.Fork(), s.plans.Fork(), s.manifests.Fork(), maps.Clone(s.waiting)
	for id, members := range next.waiting {
		next.waiting[id] = members.Fork()
	}
	var removed, added []*groups.Group
	l := newLinker(&next)
	for id, g := range changes {
		if old := s.groups.Get(id); old != nil {
			if s.plans.Get(id) == nil || s.Legacy[Ref{KindGroup, id}] {
				return nil
			}
			members := next.waiting[old.Bootstrap]
			members.Delete(id)
			next.groups.Delete(id)
			next.plans.Delete(id)
			removed, next.waiting[old.Bootstrap] = append(removed, old), members
		}
		if g != nil {
			plan := l.link(g)
			if plan == nil || l.faults != nil || s.Legacy[Ref{KindProfile, g.Profile}] {
				return nil
			}
			next.groups.Set(id, g)
			next.addPlan(plan)
			added = append(added, g)
		}
	}
	if next.Index = s.Index.With(removed, added); next.Index == nil {
		return nil
	}
	next.Vacant = s.Vacant.afterAdding(added, next.Index)
	next.touched = nil
	for _, g := range slices.Concat(removed, added) {
		next.touched = append(next.touched, g.Labels().MAC())
		if len(g.Aliases) > 0 {
			next.touched = append(next.touched, "")
		}
	}
	if slices.Contains(next.touched, "") {
		next.touched = nil
	}
	return &next
}

// Touched returns the only machines whose plans differ from those of the snapshot that this
// one was derived from. It returns nil if any machine's plan may differ.
func (s *Snapshot) Touched() []groups.MAC { return s.touched }

// Group returns a group, or nil.
func (s *Snapshot) Group(id string) *groups.Group { return s.groups.Get(id) }

// GroupIDs returns the ids of the groups, in order.
func (s *Snapshot) GroupIDs() []string {
	ids := s.groups.Keys()
	slices.Sort(ids)
	return ids
}

// Plan returns a group's plan, or nil.
func (s *Snapshot) Plan(group string) *lifecycle.Plan { return s.plans.Get(group) }

// Image returns one of the profiles' images, which anyone may fetch, by its digest.
func (s *Snapshot) Image(digest string) (assets.Image, bool) {
	image, found := s.public[digest]
	return image, found
}

// Naming returns the plans that select the machine by its address.
func (s *Snapshot) Naming(mac groups.MAC) []*lifecycle.Plan {
	var plans []*lifecycle.Plan
	for _, g := range s.Index.Naming(mac) {
		if plan := s.plans.Get(g.ID); plan != nil {
			plans = append(plans, plan)
		}
	}
	return plans
}

// Bootstrap returns a bootstrap's definition, or nil.
func (s *Snapshot) Bootstrap(id string) *lifecycle.Bootstrap { return s.Bootstraps[id] }

// Waiting returns the plans that wait at a bootstrap's gate, in no order.
func (s *Snapshot) Waiting(id string) []*lifecycle.Plan {
	var plans []*lifecycle.Plan
	for _, plan := range s.waiting[id].All() {
		plans = append(plans, plan)
	}
	return plans
}

// Shortfall warns if fewer machines are given a bootstrap than it needs. That is no
// fault, as the groups of an apply come after their bootstrap.
func (s *Snapshot) Shortfall(id string) Faults {
	machines, b := map[groups.MAC]bool{}, s.Bootstraps[id]
	for _, plan := range s.Waiting(id) {
		machines[plan.MAC] = true
	}
	if anyNumber := machines[""]; b == nil || anyNumber || len(machines) >= b.Members {
		return nil
	}
	return Faults{{Ref: Ref{KindBootstrap, id}, Field: "members", Warning: true,
		Message: fmt.Sprintf("is %d, and the machines whose groups name this bootstrap are %d; its gate stays shut until there are enough", b.Members, len(machines))}}
}
