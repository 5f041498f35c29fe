package lifecycle

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// headcountFor is how long a headcount is kept, and so how late it may be to miss a machine that has gone silent.
const headcountFor = 5 * time.Second

// Headcount remembers which machines of a large rollout were up, so that a turn costs the same at any size.
// Whoever keeps it must call Touch after each change of any record, and drop it when the definitions change.
type Headcount struct {
	at     time.Time
	number int
	// up are those that need not be looked at again, and unsure those that must.
	up, unsure map[groups.MAC]struct{}
}

// Touch notes that a record has changed.
func (h *Headcount) Touch(mac groups.MAC) {
	if h.unsure != nil {
		h.unsure[mac] = struct{}{}
	}
}

// crowd is some machines. Of those that candidates yields, it has the ones that pass the test.
type crowd struct {
	name       string
	candidates iter.Seq[groups.MAC]
	has        func(m *Machine, up bool) bool
}

// count counts a crowd, apart from the machine that is to be taken.
func (v View) count(r Rollout, c crowd, except *Machine) (p pool) {
	if v.isSmall(r) {
		return new(Headcount).count(v, r, c, except)
	}
	v.Records.Headcount(r.Key()+" "+c.name, func(h *Headcount) { p = h.count(v, r, c, except) })
	return p
}

func (h *Headcount) count(v View, r Rollout, c crowd, except *Machine) (p pool) {
	if h.number != r.Number || !v.within(h.at, headcountFor) {
		*h = Headcount{v.Now, r.Number, map[groups.MAC]struct{}{}, map[groups.MAC]struct{}{}}
		for mac := range c.candidates {
			h.Touch(mac)
		}
	}
	since, unsure := v.freshSince(r), slices.Sorted(maps.Keys(h.unsure))
	h.unsure = map[groups.MAC]struct{}{} // as a map that was once large is slow to walk
	for _, mac := range unsure {
		delete(h.up, mac)
		m := v.Records.Machine(mac)
		if m == nil {
			continue
		}
		switch why := v.whyDown(m, since); {
		case !c.has(m, why == ""):
		case why == "":
			h.up[mac] = struct{}{}
		default:
			if h.Touch(mac); mac != except.MAC {
				p.add(func() string { return v.nameOf(m) }, why)
			}
		}
	}
	p.up = len(h.up)
	if _, counted := h.up[except.MAC]; counted {
		p.up--
	}
	return p
}
