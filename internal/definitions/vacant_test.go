package definitions

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
)

// everyMachine returns all the labels that tell someGroup's groups apart.
func everyMachine() (all []groups.Labels) {
	for n := range 12 {
		for _, uuid := range []string{"", "0", "1"} {
			for _, os := range []string{"", "0", "1"} {
				all = append(all, groups.Labels{"uuid": uuid, "os": os}.WithMAC(groups.MAC(fewMAC(n))))
			}
		}
	}
	return all
}

func selectAsAsked(s *Snapshot, labels groups.Labels) Selection {
	return s.Select(labels.WithMAC(s.Index.Primary(labels.MAC())))
}

func TestNoWriteOfGroupsLetsAMachineFall(t *testing.T) {
	random, d := rand.New(rand.NewPCG(4, 4)), validSet()
	s, _ := NewSnapshot(d, Options{})
	machines, stored, holds := everyMachine(), map[string]bool{}, 0
	for step := range 2000 {
		next, id := maps.Clone(d), fmt.Sprint("g", random.IntN(12))
		var written *Group
		delete(next, KindGroup.Ref(id))
		if random.IntN(3) > 0 {
			written = someGroup(random, id)
			next.Add(written)
		}
		whole, faults := NewSnapshot(next, Options{Vacant: s.Vacant})
		if faults != nil {
			continue
		}
		var left []*Vacancy
		if old := s.Group(id); old != nil {
			left = VacanciesOf(old, FromAPI)
		}
		var ended []string
		if step%20 == 0 {
			ended = s.Vacant.byKey.Keys()
		}
		whole = whole.WithVacancies(left, ended)
		got := whole
		if derived := s.WithGroups(map[string]*Group{id: written}); derived != nil {
			got = derived.WithVacancies(left, ended)
		}
		for _, labels := range machines {
			was, is := selectAsAsked(s, labels), selectAsAsked(got, labels)
			if want := selectAsAsked(whole, labels); is.Group != want.Group || (is.Hold == "") != (want.Hold == "") {
				t.Fatalf("step %d: {%s} gets %+v, and from a new snapshot %+v", step, labels, is, want)
			}
			sameMachine := s.Index.Primary(labels.MAC()) == got.Index.Primary(labels.MAC())
			if sameMachine && was.Group != nil && is.Group != nil && is.Group.ID != was.Group.ID && was.Group.Outranks(is.Group) {
				t.Fatalf("step %d: {%s} fell from %+v to %+v", step, labels, was.Group, is.Group)
			}
			if is.Hold != "" {
				holds++
				asked := labels.WithMAC(got.Index.Primary(labels.MAC()))
				if v := got.Vacant.holding(asked, got.Index.Match(asked)); !got.MayHold(v) {
					t.Fatalf("step %d: %+v holds {%s}, and is not shown", step, v, labels)
				}
			}
		}
		for key := range cow.Diff(s.Vacant.byKey, got.Vacant.byKey) {
			stored[key] = got.Vacant.Get(key) != nil
		}
		maps.DeleteFunc(stored, func(_ string, kept bool) bool { return !kept })
		if want := slices.Sorted(slices.Values(whole.Vacant.byKey.Keys())); !slices.Equal(slices.Sorted(maps.Keys(stored)), want) {
			t.Fatalf("step %d: the stored vacancies are %v, not %q", step, stored, want)
		}
		s, d = got, next
	}
	if holds < 1000 {
		t.Errorf("machines were held only %d times", holds)
	}
}
