package promises_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const module = "github.com/pilotlight-boot/pilotlight/"

type listed struct {
	ImportPath string
	Imports    []string
}

func listPackages(t *testing.T) (packages []listed) {
	cmd := exec.Command("go", "list", "-json=ImportPath,Imports", "./...")
	cmd.Dir, cmd.Stderr = promises.Root(), os.Stderr
	out, err := cmd.Output()
	st.Must(t, err)
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		st.Must(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

// The layers are the rows of the map in docs/architecture.md, so that cannot drift either.
func TestImportsRunDownTheMap(t *testing.T) {
	layer := map[string]int{}
	for i, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(st.Read(t, promises.Root("docs/architecture.md")), -1) {
		for name := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
			layer[name] = i + 1
		}
	}
	for _, p := range listPackages(t) {
		name := strings.TrimPrefix(p.ImportPath, module)
		if layer[name] == 0 {
			t.Errorf("%s is not on the map", name)
		}
		for _, path := range p.Imports {
			if imported, ours := strings.CutPrefix(path, module); ours && layer[imported] <= layer[name] {
				t.Errorf("%s imports %s, which is not below it", name, imported)
			}
		}
		if name == "internal/lifecycle" && slices.ContainsFunc(p.Imports, regexp.MustCompile(`^(os|io|net|net/http|log/slog|sync|.*/rand.*)$`).MatchString) {
			t.Errorf("%s is to be pure, and imports %v", name, p.Imports)
		}
	}
}
