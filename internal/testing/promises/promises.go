// Package promises holds each release to the last. Its files list, one to a line, all that a
// program may rely on, and its tests fail if a line stops being true.
package promises

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to the promises, and write the files that are generated")

// Root returns a path from the top of the repository.
func Root(path ...string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(here), "../../.."}, path...)...)
}

// compare returns the promises that no longer hold, and the facts that are not yet promised.
func compare(promised, facts []string) (broken, fresh []string) {
	without := func(all, those []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(those, line) })
	}
	return without(promised, facts), without(facts, promised)
}

// Keep fails unless the facts are those in a file here. With -update it adds new ones, but
// it never removes any.
func Keep(t testing.TB, name string, facts []string) {
	t.Helper()
	file := Root("internal/testing/promises", name+".txt")
	text, err := os.ReadFile(file)
	if err != nil && !*update {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	broken, fresh := compare(promised, facts)
	if len(broken) > 0 {
		t.Errorf("these were released, and must stay so:\n%s", strings.Join(broken, "\n"))
	}
	if len(fresh) > 0 && !*update {
		t.Errorf("these are new; if they are to hold for good, run make promises:\n%s", strings.Join(fresh, "\n"))
	} else if len(fresh) > 0 {
		all := slices.Compact(slices.Sorted(slices.Values(append(promised, fresh...))))
		Generate(t, "internal/testing/promises/"+name+".txt", strings.Join(all, "\n")+"\n")
	}
}

// Generate fails unless a file of the repository has the text. With -update it writes it.
func Generate(t testing.TB, path, text string) {
	t.Helper()
	if have, _ := os.ReadFile(Root(path)); string(have) == text {
		return
	} else if !*update {
		t.Errorf("%s is out of date; run make promises", path)
	} else if err := os.WriteFile(Root(path), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
