package groups

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Index finds a machine's group at a cost that depends on how many different
// sets of selector keys are in use, not on how many groups there are. It does
// not change once built.
type Index struct {
	shapes  []*shape // most keys first
	byMAC   map[MAC][]*entry
	uuids   map[string]bool // of the groups that select by uuid and not by mac
	anyone  bool            // some group selects by neither
	primary map[MAC]MAC     // alias to the address in the selector
}

// shape holds the groups whose selectors have the same keys.
type shape struct {
	keys     []string
	byValues map[string]*entry
}

type entry struct {
	group  *Group
	labels Labels
	rank   string
}

// NewIndex indexes groups that pass Check. It calls fault for each group that
// would make a match ambiguous, with its twin if another has the same selector.
func NewIndex(all []*Group, fault func(g, twin *Group, field, message string)) *Index {
	x := &Index{byMAC: map[MAC][]*entry{}, uuids: map[string]bool{}, primary: map[MAC]MAC{}}
	shapes := map[string]*shape{}
	for _, g := range all {
		e := &entry{group: g, labels: g.Labels(), rank: g.rank()}
		keys := slices.Sorted(maps.Keys(e.labels))
		name := strings.Join(keys, "\n")
		s := shapes[name]
		if s == nil {
			s = &shape{keys: keys, byValues: map[string]*entry{}}
			shapes[name] = s
			x.shapes = append(x.shapes, s)
		}
		values := string(s.values(nil, e.labels))
		if rival := s.byValues[values]; rival != nil {
			fault(g, rival.group, "selector", fmt.Sprintf("selects the same machines as group %q, so neither could win; change or remove one", rival.group.ID))
			continue
		}
		s.byValues[values] = e

		switch mac, uuid := e.labels.MAC(), e.labels[uuidLabel]; {
		case mac != "":
			x.byMAC[mac] = append(x.byMAC[mac], e)
		case uuid != "":
			x.uuids[uuid] = true
		default:
			x.anyone = true
		}
	}
	slices.SortStableFunc(x.shapes, func(a, b *shape) int { return len(b.keys) - len(a.keys) })
	for _, g := range all {
		x.addAliases(g, fault)
	}
	return x
}

func (x *Index) addAliases(g *Group, fault func(g, twin *Group, field, message string)) {
	for i, text := range g.Aliases {
		mac := g.Labels().MAC()
		alias, err := ParseMAC(text)
		if err != nil || alias == mac {
			continue
		}
		field := fmt.Sprintf("aliases[%d]", i)
		if own := x.byMAC[alias]; len(own) > 0 {
			fault(g, nil, field, fmt.Sprintf("%s is the machine of group %q; an address belongs to one machine", alias, own[0].group.ID))
		} else if other, taken := x.primary[alias]; taken && other != mac {
			fault(g, nil, field, fmt.Sprintf("%s is already an alias of %s; an address belongs to one machine", alias, other))
		} else {
			x.primary[alias] = mac
		}
	}
}

// values appends the shape's look-up key. No label holds a newline.
func (s *shape) values(key []byte, labels Labels) []byte {
	for _, name := range s.keys {
		key = append(append(key, labels[name]...), '\n')
	}
	return key
}

// Primary returns the address that names the machine which has the given NIC.
func (x *Index) Primary(mac MAC) MAC {
	if primary, ok := x.primary[mac]; ok {
		return primary
	}
	return mac
}

// Match returns the group for a machine, or nil: of those that match, the one
// whose selector outranks the others.
func (x *Index) Match(labels Labels) *Group {
	if primary, ok := x.primary[labels.MAC()]; ok {
		labels = labels.WithMAC(primary)
	}
	var best *entry
	var scratch [128]byte
	for _, s := range x.shapes {
		if best != nil && len(s.keys) < len(best.labels) {
			break
		}
		if e := s.byValues[string(s.values(scratch[:0], labels))]; e != nil && (best == nil || e.rank > best.rank) {
			best = e
		}
	}
	if best == nil {
		return nil
	}
	return best.group
}

// CouldMatch reports whether some group might match a machine of which only
// what DHCP shows is known. An empty uuid is unknown, and rules nothing out.
func (x *Index) CouldMatch(mac MAC, uuid string) bool {
	if x.anyone || x.uuids[uuid] || uuid == "" && len(x.uuids) > 0 {
		return true
	}
	return slices.ContainsFunc(x.byMAC[x.Primary(mac)], func(e *entry) bool {
		want := e.labels[uuidLabel]
		return want == "" || uuid == "" || want == uuid
	})
}

// Naming returns the groups that select the machine by its address.
func (x *Index) Naming(mac MAC) []*Group {
	var named []*Group
	for _, e := range x.byMAC[x.Primary(mac)] {
		named = append(named, e.group)
	}
	return named
}

// Declared returns, in order, the machines that some group selects by address.
func (x *Index) Declared() []MAC { return slices.Sorted(maps.Keys(x.byMAC)) }

// MightMatch returns the best of the groups that would match if the labels also had
// some of the unknown keys, which they lack. It looks at every group.
func (x *Index) MightMatch(labels Labels, unknown ...string) (best *Group) {
	for _, s := range x.shapes {
		open := func(key string) bool { return labels[key] == "" && slices.Contains(unknown, key) }
		if !slices.ContainsFunc(s.keys, open) {
			continue
		}
		for _, e := range s.byValues {
			differs := func(key string) bool { return !open(key) && e.labels[key] != labels[key] }
			if !slices.ContainsFunc(s.keys, differs) && (best == nil || e.group.Outranks(best)) {
				best = e.group
			}
		}
	}
	return best
}
