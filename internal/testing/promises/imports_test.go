package promises_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const module = "github.com/pilotlight-boot/pilotlight/"

type listed struct {
	ImportPath string
	Imports    []string
	Deps       []string
}

func listPackages(t *testing.T) (packages []listed) {
	cmd := exec.Command("go", "list", "-json=ImportPath,Imports,Deps", "./...")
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

// layers returns each package's row in the map of docs/architecture.md, so that the map cannot drift.
func layers(t *testing.T) map[string]int {
	layer, page := map[string]int{}, st.Read(t, promises.Root("docs/architecture.md"))
	for i, row := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(page, -1) {
		for name := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
			layer[name] = i + 1
		}
	}
	return layer
}

func TestImportsRunDownTheMap(t *testing.T) {
	layer, stale := layers(t), layers(t)
	forbidden := map[string]string{
		"internal/lifecycle":           `^(os|io|net|net/http|log/slog|sync|.*/rand.*)$`, // it is pure
		"internal/definitions/catalog": `^net/http$`,                                     // it knows no HTTP status
		"internal/compose":             `^net/http$`,
	}
	for _, p := range listPackages(t) {
		name := strings.TrimPrefix(p.ImportPath, module)
		delete(stale, name)
		if layer[name] == 0 {
			t.Errorf("%s is not on the map", name)
		}
		for _, path := range p.Imports {
			imported, ours := strings.CutPrefix(path, module)
			switch {
			case ours && layer[imported] <= layer[name]:
				t.Errorf("%s imports %s, which is not below it", name, imported)
			case ours && isScaffolding(imported) && !isScaffolding(name):
				t.Errorf("%s imports %s, which is for tests", name, imported)
			case forbidden[name] != "" && regexp.MustCompile(forbidden[name]).MatchString(path):
				t.Errorf("%s must not import %s", name, path)
			}
		}
	}
	for name := range stale {
		t.Errorf("%s is on the map, but does not exist", name)
	}
}

func isScaffolding(name string) bool { return strings.HasPrefix(name, "internal/testing/") }

// The packages of internal are on every level, so a folder's imports are followed through them.
func TestImportsRunOneWayBetweenTheTopLevelFolders(t *testing.T) {
	level := map[string]int{"cmd": 1, "boot": 2, "store": 3, "ignition": 3, "profiles": 4, "groups": 5, "assets": 5}
	folderOf := func(path string) string {
		folder, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
		return folder
	}
	for _, p := range listPackages(t) {
		from := folderOf(p.ImportPath)
		if from != "internal" && level[from] == 0 {
			t.Errorf("%s is not one of the top-level folders", from)
		}
		for _, path := range p.Deps {
			if to := folderOf(path); strings.HasPrefix(path, module) && to != "internal" && to != from && level[to] <= level[from] {
				t.Errorf("%s depends on %s", p.ImportPath, path)
			}
		}
	}
}
