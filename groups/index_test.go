package groups

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const otherMAC, thirdMAC = "52:54:00:00:00:02", "52:54:00:00:00:03"

func index(t *testing.T, all ...*Group) *Index {
	return NewIndex(all, func(g, _ *Group, field, message string) { t.Fatalf("%s: %s: %s", g.ID, field, message) })
}

// pairs and naiveMatch are Matchbox's rule, put as plainly as can be, with maker and model counted last.
func pairs(s selector) string {
	var all []string
	for key, value := range s {
		all = append(all, key+"="+value)
	}
	slices.Sort(all)
	return strings.Join(all, ",")
}

func standing(s selector) string {
	hardware := min(1, len(s["maker"])) + min(1, len(s["model"]))
	return fmt.Sprint(len(s)-hardware, hardware, pairs(s))
}

func naiveMatch(all []*Group, labels Labels) (best *Group) {
next:
	for _, g := range all {
		for key, value := range g.Selector {
			if labels[key] != value {
				continue next
			}
		}
		if best == nil || standing(g.Selector) > standing(best.Selector) {
			best = g
		}
	}
	return best
}

func randomLabels(rng *rand.Rand, in10 int) selector {
	labels := selector{}
	// "os" and "os-id" sort one way as keys, and the other as pairs.
	for _, choice := range [][]string{{"mac", someMAC, otherMAC}, {"uuid", "u1", "u2"}, {"os", "a", "ab"}, {"os-id", "b", "B"}, {"arch", "x", "y"},
		{"maker", "m", "n"}, {"model", "m", "n"}} {
		if rng.IntN(10) < in10 {
			labels[choice[0]] = choice[1+rng.IntN(2)]
		}
	}
	return labels
}

func TestMatchAgreesWithANaiveSearch(t *testing.T) {
	var unmatched, ruledOut int
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var all []*Group
		for range rng.IntN(25) {
			s := randomLabels(rng, 4)
			if !slices.ContainsFunc(all, func(g *Group) bool { return g.ID == pairs(s) }) {
				all = append(all, &Group{ID: pairs(s), Selector: s})
			}
		}
		x := index(t, all...)
		for range 40 {
			labels := Labels(randomLabels(rng, 8))
			got, want := x.Match(labels), naiveMatch(all, labels)
			if got != want {
				t.Fatalf("seed %d: %s matches %+v, want %+v", seed, labels, got, want)
			}
			could := x.CouldMatch(labels.MAC(), labels["uuid"]) && x.CouldMatch(labels.MAC(), "")
			switch {
			case want != nil && !could:
				t.Fatalf("seed %d: DHCP would ignore %s, which matches %s", seed, labels, want.ID)
			case !could:
				ruledOut++
			case want == nil:
				unmatched++
			}
		}
	}
	if unmatched < 100 || ruledOut < 100 {
		t.Errorf("only %d machines had no match, and %d were ruled out", unmatched, ruledOut)
	}
}

func TestAGroupForAModelIsAFallbackOfAMachinesOwn(t *testing.T) {
	x := index(t, &Group{ID: "model", Selector: selector{"maker": "m", "model": "n"}})
	if !x.HasFallback(&Group{ID: "own", Selector: selector{"mac": someMAC}}) {
		t.Error("the machine would not be held when its group goes away")
	}
}

func TestMatchboxsOrderAmongEquals(t *testing.T) {
	labels := Labels{"arch": "x86_64", "mac": someMAC, "os": "installed", "uuid": "u1"}
	var all []*Group
	for _, key := range []string{"arch", "mac", "os", "uuid"} {
		all = append(all, &Group{ID: key, Selector: selector{key: labels[key]}})
		if got := index(t, all...).Match(labels); got.ID != key {
			t.Errorf("%s beats %s", got.ID, key)
		}
	}
}

func TestCouldMatch(t *testing.T) {
	for _, test := range []struct {
		selector selector
		mac      MAC
		uuid     string
		want     bool
	}{
		{selector{"os": "installed"}, otherMAC, "u2", true},
		{selector{"mac": someMAC, "os": "installed"}, someMAC, "u2", true},
		{selector{"mac": someMAC}, otherMAC, "", false},
		{selector{"uuid": "u1"}, otherMAC, "", true},
		{selector{"uuid": "u1"}, otherMAC, "u2", false},
		{selector{"mac": someMAC, "uuid": "u1"}, someMAC, "u2", false},
	} {
		if got := index(t, &Group{Selector: test.selector}).CouldMatch(test.mac, test.uuid); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestAliasIsTheSameMachine(t *testing.T) {
	install := &Group{ID: "install", Selector: selector{"MAC": "01-52-54-00-A1-0C-AE"}, Aliases: []string{"525400000002", someMAC}}
	installed := &Group{ID: "installed", Selector: selector{"mac": someMAC, "os": "installed"}, Aliases: []string{otherMAC}}
	x := index(t, install, installed, &Group{ID: "any"})
	if x.Match(Labels{"mac": otherMAC}) != install || x.Match(Labels{"mac": otherMAC, "os": "installed"}) != installed {
		t.Error("the second NIC does not get the machine's groups")
	}
	if x.Primary(otherMAC) != someMAC || x.Primary(thirdMAC) != thirdMAC || !slices.Equal(x.Naming(otherMAC), []*Group{install, installed}) {
		t.Error("the second NIC does not name the machine")
	}
	if got := x.Declared(); !slices.Equal(got, []MAC{someMAC}) {
		t.Errorf("the declared machines are %v, want one", got)
	}
}

func TestAmbiguityIsAFault(t *testing.T) {
	first := &Group{ID: "first", Selector: selector{"mac": someMAC}, Aliases: []string{thirdMAC}}
	for _, test := range []struct {
		second Group
		want   string
	}{
		{Group{Selector: selector{"MAC": "5254.00A1.0CAE"}}, `second: selector: selects the same machines as group "first"`},
		{Group{Selector: selector{"mac": thirdMAC}}, `first: aliases[0]: ` + thirdMAC + ` is the machine of group "second"`},
		{Group{Selector: selector{"mac": otherMAC}, Aliases: []string{thirdMAC}}, "second: aliases[0]: " + thirdMAC + " is already an alias of " + someMAC},
	} {
		var faults []string
		test.second.ID = "second"
		NewIndex([]*Group{first, &test.second}, func(g, _ *Group, field, message string) {
			faults = append(faults, fmt.Sprintf("%s: %s: %s", g.ID, field, message))
		})
		if len(faults) != 1 || !strings.HasPrefix(faults[0], test.want) {
			t.Errorf("got %q, want %q", faults, test.want)
		}
	}
}
