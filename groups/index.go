package groups

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/cow"
)

// Index finds a machine's group at a cost that depends on how many different
// sets of selector keys are in use, not on how many groups there are. It does
// not change once built.
type Index struct {
	shapes  []shape // heaviest first
	byMAC   cow.Map[MAC, []*entry]
	uuids   cow.Map[string, int] // counts the groups that select by each uuid, and not by mac
	anyone  int                  // counts those that select by neither
	primary cow.Map[MAC, MAC]    // alias to the address in the selector
}

// shape has the groups whose selectors have the same keys.
type shape struct {
	keys     []string
	weight   int
	byValues cow.Map[string, *entry]
}

type entry struct {
	group  *Group
	labels Labels
	rank   string
}

// NewIndex indexes groups that pass Check. It calls fault for each group that
// would make a match ambiguous, with its twin if another has the same selector.
func NewIndex(all []*Group, fault func(g, twin *Group, field, message string)) *Index {
	x := &Index{}
	for _, g := range all {
		if twin := x.add(g); twin != nil {
			fault(g, twin, "selector", fmt.Sprintf("selects the same machines as group %q, so neither could win; "+
				"change or remove one", twin.ID))
		}
	}
	for _, g := range all {
		x.addAliases(g, fault)
	}
	return x
}

// With returns an index that lacks some groups and has others, at a cost that does
// not depend on the rest. It returns nil if only NewIndex can tell what is invalid,
// or which machine an alias belongs to.
func (x *Index) With(removed, added []*Group) *Index {
	next := &Index{slices.Clone(x.shapes), x.byMAC.Fork(), x.uuids.Fork(), x.anyone, x.primary.Fork()}
	for i := range next.shapes {
		next.shapes[i].byValues = next.shapes[i].byValues.Fork()
	}
	for _, g := range removed {
		if len(g.Aliases) > 0 || !next.remove(g) {
			return nil
		}
	}
	valid := true
	for _, g := range added {
		if twin := next.add(g); twin != nil || next.primary.Get(g.Labels().MAC()) != "" {
			return nil
		}
		next.addAliases(g, func(_, _ *Group, _, _ string) { valid = false })
	}
	if !valid {
		return nil
	}
	next.shapes = slices.DeleteFunc(next.shapes, func(s shape) bool { return s.byValues.Len() == 0 })
	return next
}

// shapeOf returns the shape of a selector, and adds it if it is new.
func (x *Index) shapeOf(labels Labels) *shape {
	keys, weight := slices.Sorted(maps.Keys(labels)), (&Group{Selector: labels}).Weight()
	i, found := slices.BinarySearchFunc(x.shapes, keys, func(s shape, keys []string) int {
		return cmp.Or(weight-s.weight, slices.Compare(s.keys, keys))
	})
	if !found {
		x.shapes = slices.Insert(x.shapes, i, shape{keys: keys, weight: weight})
	}
	return &x.shapes[i]
}

// add indexes the group, unless another has the same selector: then it returns that twin.
func (x *Index) add(g *Group) (twin *Group) {
	e := &entry{group: g, labels: g.Labels(), rank: g.rank()}
	s := x.shapeOf(e.labels)
	if rival := s.byValues.Get(s.values(e.labels)); rival != nil {
		return rival.group
	}
	s.byValues.Set(s.values(e.labels), e)
	if mac := e.labels.MAC(); mac != "" {
		x.byMAC.Set(mac, append(slices.Clip(x.byMAC.Get(mac)), e))
		slices.SortFunc(x.byMAC.Get(mac), func(a, b *entry) int { return strings.Compare(a.group.ID, b.group.ID) })
	} else {
		x.count(e.labels[uuidLabel], 1)
	}
	return nil
}

func (x *Index) remove(g *Group) (found bool) {
	labels := g.Labels()
	s := x.shapeOf(labels)
	e := s.byValues.Get(s.values(labels))
	if e == nil || e.group != g {
		return false
	}
	s.byValues.Delete(s.values(labels))
	mac := labels.MAC()
	switch rest := slices.DeleteFunc(slices.Clone(x.byMAC.Get(mac)), func(other *entry) bool { return other == e }); {
	case mac == "":
		x.count(labels[uuidLabel], -1)
	case len(rest) == 0:
		x.byMAC.Delete(mac)
	default:
		x.byMAC.Set(mac, rest)
	}
	return true
}

// count keeps track of the groups that select no address.
func (x *Index) count(uuid string, by int) {
	switch n := x.uuids.Get(uuid) + by; {
	case uuid == "":
		x.anyone += by
	case n == 0:
		x.uuids.Delete(uuid)
	default:
		x.uuids.Set(uuid, n)
	}
}

func (x *Index) addAliases(g *Group, fault func(g, twin *Group, field, message string)) {
	for i, text := range g.Aliases {
		mac := g.Labels().MAC()
		alias, err := ParseMAC(text)
		if err != nil || alias == mac {
			continue
		}
		const rule = "; an address belongs to one machine"
		field := fmt.Sprintf("aliases[%d]", i)
		if own := x.byMAC.Get(alias); len(own) > 0 {
			fault(g, nil, field, fmt.Sprintf("%s is the machine of group %q"+rule, alias, own[0].group.ID))
		} else if other := x.primary.Get(alias); other != "" && other != mac {
			fault(g, nil, field, fmt.Sprintf("%s is already an alias of %s"+rule, alias, other))
		} else {
			x.primary.Set(alias, mac)
		}
	}
}

// values returns the shape's look-up key. No label contains a newline.
func (s *shape) values(labels Labels) string {
	key := make([]byte, 0, 128)
	for _, name := range s.keys {
		key = append(append(key, labels[name]...), '\n')
	}
	return string(key)
}

// Primary returns the address that names the machine which has the given NIC.
func (x *Index) Primary(mac MAC) MAC { return cmp.Or(x.primary.Get(mac), mac) }

// Match returns the group for a machine, or nil: of those that match, the one
// whose selector outranks the others.
func (x *Index) Match(labels Labels) *Group {
	if primary := x.primary.Get(labels.MAC()); primary != "" {
		labels = labels.WithMAC(primary)
	}
	var best entry
	for i, weight := 0, 0; i < len(x.shapes) && x.shapes[i].weight >= weight; i++ {
		s := &x.shapes[i]
		if e := s.byValues.Get(s.values(labels)); e != nil && (best.group == nil || e.rank > best.rank) {
			best, weight = *e, s.weight
		}
	}
	return best.group
}

// CouldMatch reports whether some group might match a machine of which only
// what DHCP shows is known. An empty uuid is unknown, and rules nothing out.
func (x *Index) CouldMatch(mac MAC, uuid string) bool {
	if x.anyone > 0 || x.uuids.Get(uuid) > 0 || uuid == "" && x.uuids.Len() > 0 {
		return true
	}
	return slices.ContainsFunc(x.byMAC.Get(x.Primary(mac)), func(e *entry) bool {
		want := e.labels[uuidLabel]
		return want == "" || uuid == "" || want == uuid
	})
}

// SelectsUUID reports whether a group that could be the machine's selects the uuid.
func (x *Index) SelectsUUID(mac MAC, uuid string) bool {
	selects := func(e *entry) bool { return e.labels[uuidLabel] == uuid }
	return uuid != "" && (x.uuids.Get(uuid) > 0 || slices.ContainsFunc(x.byMAC.Get(x.Primary(mac)), selects))
}

// MightMatch returns the best of the groups that would match if the labels also had
// some of the unknown keys, which they lack. It looks at every group that has one.
func (x *Index) MightMatch(labels Labels, unknown ...string) (best *Group) {
	open := func(key string) bool { return labels[key] == "" && slices.Contains(unknown, key) }
	for _, s := range x.shapes {
		if !slices.ContainsFunc(s.keys, open) {
			continue
		}
		for _, e := range s.byValues.All() {
			differs := func(key string) bool { return !open(key) && e.labels[key] != labels[key] }
			if !slices.ContainsFunc(s.keys, differs) && (best == nil || e.group.Outranks(best)) {
				best = e.group
			}
		}
	}
	return best
}

// Naming returns the groups that select the machine by its address, in order of id.
func (x *Index) Naming(mac MAC) (named []*Group) {
	for _, e := range x.byMAC.Get(x.Primary(mac)) {
		named = append(named, e.group)
	}
	return named
}

// Declared returns, in order, the machines that some group selects by address.
func (x *Index) Declared() []MAC {
	macs := x.byMAC.Keys()
	slices.Sort(macs)
	return macs
}

// Names reports whether some group selects by address the machine that has the given NIC.
func (x *Index) Names(mac MAC) bool { return len(x.byMAC.Get(x.Primary(mac))) > 0 }

// Aliases returns all the aliases of the machine that has the given NIC.
func (x *Index) Aliases(mac MAC) (aliases []MAC) {
	primary := x.Primary(mac)
	for _, e := range x.byMAC.Get(primary) {
		for _, text := range e.group.Aliases {
			alias, err := ParseMAC(text)
			if err == nil && x.primary.Get(alias) == primary && !slices.Contains(aliases, alias) {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}
