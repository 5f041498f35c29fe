package promises_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/servertest"
)

// The layers are the rows of the map in docs/architecture.md, so that cannot drift either.
func TestImportsRunDownTheMap(t *testing.T) {
	layer := map[string]int{}
	for i, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(st.Read(t, promises.Root("docs/architecture.md")), -1) {
		folder := ""
		for _, name := range strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ") {
			// A name with no folder is beside the one before it.
			if top, rest, found := strings.Cut(name, "/"); found && slices.Contains([]string{"cmd", "internal", "boot", "store"}, top) {
				folder, name = top+"/", rest
			}
			layer[folder+name] = i + 1
		}
	}
	for _, p := range list(t, "./...") {
		name := strings.TrimPrefix(p.ImportPath, module)
		if layer[name] == 0 {
			t.Errorf("%s is not on the map", name)
		}
		for _, path := range p.Imports {
			if imported, ours := strings.CutPrefix(path, module); ours && layer[imported] <= layer[name] {
				t.Errorf("%s imports %s, which is not below it", name, imported)
			}
		}
		if name == "boot/lifecycle" && slices.ContainsFunc(p.Imports, regexp.MustCompile(`^(os|io|net|net/http|log/slog|sync|.*/rand.*)$`).MatchString) {
			t.Errorf("%s is to be pure, and imports %v", name, p.Imports)
		}
	}
}
