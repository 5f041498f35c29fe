package assets

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func randomBundle(rng *rand.Rand, id string) *Contents {
	name := func() string { return "/" + strings.Join(strings.Split(fmt.Sprintf("%o", 8+rng.IntN(200)), ""), "/") }
	b := Bundle{ID: id, Script: []string{"", "true"}[rng.IntN(2)]}
	for range rng.IntN(3) {
		b.Directories = append(b.Directories, Directory{Path: name(), Attributes: Attributes{Mode: []Mode{"", "0700"}[rng.IntN(2)]}})
	}
	tree := map[string]Data{name()[1:]: {Content: new("a")}}
	for i := range rng.IntN(2) * largeBundle {
		tree[fmt.Sprint(id, "/", i)] = Data{Content: new(fmt.Sprint(i))}
	}
	b.Files = []File{{Path: name(), Data: Data{Content: new(id)}}, {Path: name()[:2], Tree: tree, Attributes: Attributes{Owner: id}}}
	return b.Resolve(Sources{}, func(string, string) {})
}

func TestAManifestOfSharedPartsIsTheSameAsOneLaidOutWhole(t *testing.T) {
	rng, outcomes := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	var pool []*Contents
	for i := range 40 {
		pool = append(pool, randomBundle(rng, fmt.Sprint("b", i)))
	}
	for range 3000 {
		var bundles []*Contents
		for _, i := range rng.Perm(len(pool))[:1+rng.IntN(4)] {
			bundles = append(bundles, pool[i])
		}
		faulty, whole := false, newLayout(bundles, nil)
		m := NewManifest(bundles, func(_, _, _ string) { faulty = true })
		want := lines(slices.Concat(whole.folders, whole.files, whole.scripts))
		if faulty != whole.faulty || surelyFit(bundles) == faulty || !faulty && string(m.Text()) != string(want) {
			t.Fatalf("faulty is %t, and the text is\n%s\nwant %t and\n%s", faulty, m.Text(), whole.faulty, want)
		}
		outcomes[faulty]++
	}
	if min(outcomes[true], outcomes[false]) < 300 {
		t.Errorf("the cases are lopsided: %v", outcomes)
	}
}

func sharedTree(id string, files int) *Contents {
	tree := map[string]Data{}
	for i := range files {
		tree[fmt.Sprint("file", i)] = Data{Content: new(fmt.Sprint(i))}
	}
	return (&Bundle{ID: id, Files: []File{{Path: "/" + id, Tree: tree}}}).Resolve(Sources{}, nil)
}

func TestAManifestCostsTheSameWhateverTheSizeOfItsSharedBundles(t *testing.T) {
	allocated := func(files int) uint64 {
		first, second, own := sharedTree("a", files), sharedTree("b", files), sharedTree("own", 1)
		NewManifest([]*Contents{first, second}, nil)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range 100 {
			NewManifest([]*Contents{own, first, second}, nil).Revision()
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(40), allocated(4500); large > 2*small {
		t.Errorf("100 manifests took %d bytes with 80 shared files, and %d with 9,000", small, large)
	}
}

func BenchmarkRedactWithAnEightMegabyteBundle(b *testing.B) {
	tree, rng := map[string]Data{}, rand.New(rand.NewPCG(1, 2))
	for i := range 40 {
		var text strings.Builder
		for text.Len() < 200_000 {
			fmt.Fprintf(&text, "setting.%d = %x\n", rng.Uint32(), rng.Uint64())
		}
		tree[fmt.Sprint(i)] = Data{Content: new(text.String())}
	}
	m := NewManifest([]*Contents{(&Bundle{Files: []File{{Path: "/a", Tree: tree}}}).Resolve(Sources{}, nil)}, nil)
	log := strings.Repeat("the script says: setting it up has failed, with status 1\n", 70)
	for b.Loop() {
		Secrets{Manifests: []*Manifest{m}}.Redact(log)
	}
}
