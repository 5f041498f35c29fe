package definitions

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
)

// Vacant is the vacancies of groups that no group has filled. A lookup or a change costs the
// same however many there are. The zero value is empty.
type Vacant struct {
	byKey cow.Map[string, *gap]
	// byPlace has them by MAC, or by the whole selector if that has no MAC.
	byPlace cow.Map[string, []*gap]
	// shapes are the sets of keys that the selectors without a MAC have had.
	shapes [][]string
}

// gap is a vacancy as it is matched.
type gap struct {
	*Vacancy
	// group and labels name the machine by its primary address, as its requests do.
	group  *groups.Group
	labels groups.Labels
}

func newGap(v *Vacancy, index *groups.Index) *gap {
	g := &gap{v, v.Group(), v.Group().Labels()}
	if primary := index.Primary(g.labels.MAC()); primary != g.labels.MAC() {
		g.labels = g.labels.WithMAC(primary)
		g.group.Selector = g.labels
	}
	return g
}

// filled reports whether a group has taken the vacancy's place.
func (g *gap) filled(index *groups.Index) bool {
	if g.AliasOf != "" {
		return len(index.Naming(g.labels.MAC())) > 0
	}
	successor := index.Match(g.labels)
	return successor != nil && !g.group.Outranks(successor)
}

// holds reports whether a machine that the gap matches is held. next is the group that it
// would get instead, or nil.
func (g *gap) holds(next *groups.Group) bool {
	if next == nil {
		return g.Origin == FromMatchbox
	}
	return next.ID != g.ID && (g.AliasOf != "" || g.group.Outranks(next))
}

func (g *gap) matches(labels groups.Labels) bool {
	for key, value := range g.labels {
		if labels[key] != value {
			return false
		}
	}
	return true
}

func placeOf(selector groups.Labels) string {
	if mac := selector.MAC(); mac != "" {
		return string(mac)
	}
	return selector.Query()
}

// Len returns the number of vacancies.
func (x Vacant) Len() int { return x.byKey.Len() }

// Get returns the vacancy with a key, or nil.
func (x Vacant) Get(key string) *Vacancy {
	if g := x.byKey.Get(key); g != nil {
		return g.Vacancy
	}
	return nil
}

// All visits the vacancies in no order.
func (x Vacant) All() iter.Seq[*Vacancy] {
	return func(yield func(*Vacancy) bool) {
		for _, g := range x.byKey.All() {
			if !yield(g.Vacancy) {
				return
			}
		}
	}
}

// ChangedSince visits the keys of the vacancies that differ from those of an earlier state.
func (x Vacant) ChangedSince(before Vacant) iter.Seq[string] { return cow.Diff(before.byKey, x.byKey) }

func (x Vacant) fork() Vacant {
	return Vacant{x.byKey.Fork(), x.byPlace.Fork(), slices.Clip(x.shapes)}
}

// put adds a vacancy in place of any with its key, unless it is filled.
func (x *Vacant) put(v *Vacancy, index *groups.Index) {
	g := newGap(v, index)
	if g.filled(index) {
		return
	}
	key, place := v.Key(), placeOf(g.labels)
	x.drop(key)
	x.byKey.Set(key, g)
	x.byPlace.Set(place, append(slices.Clip(x.byPlace.Get(place)), g))
	if g.labels.MAC() != "" {
		return
	}
	keys := slices.Sorted(maps.Keys(g.labels))
	if !slices.ContainsFunc(x.shapes, func(shape []string) bool { return slices.Equal(shape, keys) }) {
		x.shapes = append(x.shapes, keys)
	}
}

func (x *Vacant) drop(key string) {
	g := x.byKey.Get(key)
	if g == nil {
		return
	}
	x.byKey.Delete(key)
	place := placeOf(g.labels)
	rest := slices.DeleteFunc(slices.Clone(x.byPlace.Get(place)), func(other *gap) bool { return other == g })
	if len(rest) == 0 {
		x.byPlace.Delete(place)
	} else {
		x.byPlace.Set(place, rest)
	}
}

// against returns the vacancies that are left among all the groups of an index.
func (x Vacant) against(index *groups.Index) (left Vacant) {
	for v := range x.All() {
		left.put(v, index)
	}
	return left
}

// afterAdding is against for an index that differs from the last only by these new groups.
func (x Vacant) afterAdding(added []*groups.Group, index *groups.Index) Vacant {
	left := x.fork()
	for _, g := range added {
		places := []string{placeOf(g.Labels())}
		for _, alias := range aliasesOf(g) {
			places = append(places, string(alias))
		}
		for _, place := range places {
			for _, old := range x.byPlace.Get(place) {
				left.drop(old.Key())
				left.put(old.Vacancy, index)
			}
		}
	}
	return left
}

// holding returns the most specific vacancy that keeps a machine from the group next, or nil.
func (x Vacant) holding(labels groups.Labels, next *groups.Group) *Vacancy {
	var places []string
	if mac := labels.MAC(); mac != "" {
		places = append(places, string(mac))
	}
	for _, keys := range x.shapes {
		selector := groups.Labels{}
		for _, key := range keys {
			selector[key] = labels[key]
		}
		places = append(places, placeOf(selector))
	}
	var best *gap
	for _, place := range places {
		for _, g := range x.byPlace.Get(place) {
			if g.matches(labels) && g.holds(next) && (best == nil || g.group.Outranks(best.group)) {
				best = g
			}
		}
	}
	if best == nil {
		return nil
	}
	return best.Vacancy
}

// MightHold returns a vacancy that would keep a machine from the group next, had it sent some of
// the unknown labels. It looks at every vacancy.
func (x Vacant) MightHold(labels groups.Labels, next *groups.Group, unknown ...string) *Vacancy {
	for _, g := range x.byKey.All() {
		assumed := maps.Clone(labels)
		for _, key := range unknown {
			assumed[key] = cmp.Or(labels[key], g.labels[key])
		}
		if g.matches(assumed) && g.holds(next) {
			return g.Vacancy
		}
	}
	return nil
}

// WithVacancies returns the snapshot with some vacancies of groups dropped, by key, and others
// added. One that a group fills is left out.
func (s *Snapshot) WithVacancies(added []*Vacancy, dropped []string) *Snapshot {
	next := *s
	next.Vacant = s.Vacant.fork()
	for _, key := range dropped {
		next.Vacant.drop(key)
	}
	for _, v := range added {
		next.Vacant.put(v, s.Index)
	}
	if dropped != nil {
		next.touched = nil
	}
	return &next
}

// MayHold reports whether one of the snapshot's vacancies could hold any machine. A vacancy that
// cannot is not shown, but is kept in case a less specific group is written before it ends.
func (s *Snapshot) MayHold(v *Vacancy) bool {
	switch g := newGap(v, s.Index); {
	case v.Origin == FromMatchbox:
		return true
	case v.AliasOf != "":
		return s.Index.CouldMatch(g.labels.MAC(), "")
	default:
		return s.Index.HasFallback(g.group)
	}
}
