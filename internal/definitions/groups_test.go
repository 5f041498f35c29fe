package definitions

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func fewMAC(n int) string { return fmt.Sprintf("52:54:00:00:00:%02x", n) }

// someGroup draws from so few values that many clash with another, or dangle.
func someGroup(random *rand.Rand, id string) *Group {
	g := &groups.Group{ID: id, Profile: "node", Selector: map[string]string{}, Release: groups.ReleaseAlways}
	sometimes := func(n int) bool { return random.IntN(n) == 0 }
	if !sometimes(4) {
		g.Selector["mac"] = fewMAC(random.IntN(8))
		if sometimes(6) {
			g.Aliases = []string{fewMAC(random.IntN(12))}
		}
	}
	for _, key := range []string{"uuid", "os"} {
		if sometimes(3) {
			g.Selector[key] = fmt.Sprint(random.IntN(2))
		}
	}
	if sometimes(2) {
		g.Bootstrap = "control"
	}
	if sometimes(20) {
		g.Profile = "absent"
	}
	return &Group{Group: *g}
}

// answers is all that a snapshot says about those values.
func answers(s *Snapshot) string {
	name := func(plans ...*lifecycle.Plan) (names []string) {
		for _, p := range plans {
			if p != nil {
				names = append(names, fmt.Sprintf("%p %s %v", p.Group, p.Manifest.Revision(), p.Bootstrap != nil))
			}
		}
		return names
	}
	text := fmt.Sprintln(s.IDs(KindGroup), s.Index.Declared(), slices.Sorted(slices.Values(name(s.Waiting("control")...))), s.Shortfall("control"))
	for n := range 12 {
		mac := groups.MAC(fewMAC(n))
		for _, uuid := range []string{"", "0", "1"} {
			text += fmt.Sprintln(name(s.Naming(mac)...), s.Index.CouldMatch(mac, uuid),
				name(s.Match(groups.Labels{"uuid": uuid}.WithMAC(mac)), s.Match(groups.Labels{"uuid": uuid, "os": "1"}.WithMAC(mac))))
		}
	}
	return text
}

func TestWithGroupsAgreesWithANewSnapshot(t *testing.T) {
	random, d := rand.New(rand.NewPCG(3, 3)), validSet()
	s, _ := NewSnapshot(d, Options{})
	derived := 0
	for step := range 3000 {
		next, changes := maps.Clone(d), map[string]*Group{}
		for range 1 + random.IntN(2) {
			id := fmt.Sprint("g", random.IntN(12))
			changes[id] = nil
			if random.IntN(3) > 0 {
				changes[id] = someGroup(random, id)
				next.Add(changes[id])
			} else {
				delete(next, KindGroup.Ref(id))
			}
		}
		before := answers(s)
		want, faults := NewSnapshot(next, Options{})
		got := s.WithGroups(changes)
		switch {
		case answers(s) != before:
			t.Fatalf("step %d changed the snapshot that it began with", step)
		case got != nil && faults != nil:
			t.Fatalf("step %d missed %v", step, faults)
		case got != nil && answers(got) != answers(want):
			t.Fatalf("step %d gives\n%s\nwant\n%s", step, answers(got), answers(want))
		case got != nil:
			for n := 0; n < 12 && got.touched != nil; n++ {
				labels := groups.Labels{"os": "1", "uuid": "1"}.WithMAC(groups.MAC(fewMAC(n)))
				if got.Match(labels) != s.Match(labels) && !slices.Contains(got.touched, s.Index.Primary(labels.MAC())) {
					t.Fatalf("step %d would not wake %s", step, labels.MAC())
				}
			}
			s, d, derived = got, next, derived+1
		case faults == nil:
			s, d = want, next
		}
	}
	if derived < 1000 {
		t.Errorf("only %d steps derived their snapshot", derived)
	}
}
