package cow

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestForksAgreeWithCopiedMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	forks, copies := []Map[int, int]{{}}, []map[int]int{{}}
	for range 100 {
		from := random.IntN(len(forks))
		m, want := forks[from].Fork(), maps.Clone(copies[from])
		for range random.IntN(2000) {
			if key := random.IntN(5000); random.IntN(3) == 0 {
				m.Delete(key)
				delete(want, key)
			} else {
				want[key] = random.Int()
				m.Set(key, want[key])
			}
		}
		forks, copies = append(forks, m), append(copies, want)
	}
	for i, m := range forks {
		if !maps.Equal(maps.Collect(m.All()), copies[i]) || m.Len() != len(copies[i]) || len(m.Keys()) != m.Len() {
			t.Fatalf("fork %d differs", i)
		}
		for key := range 5000 {
			if m.Get(key) != copies[i][key] {
				t.Fatalf("fork %d differs at %d", i, key)
			}
		}
	}
}
