package butanetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	butane "github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func module(t *testing.T) string {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/coreos/butane").Output()
	st.Must(t, err)
	return strings.TrimSpace(string(out))
}

// compare gives a config to Butane and to check, with the files that are in the data directory's ignition/.
// It returns false if Butane refuses it, and otherwise says how the two differ, if they do.
func compare(t *testing.T, dir string, config []byte) (valid bool, difference string) {
	options := common.TranslateBytesOptions{Raw: true}
	options.FilesDir, options.NoResourceAutoCompression = filepath.Join(dir, "ignition"), true
	st.Write(t, options.FilesDir, nil)
	want, report, err := butane.TranslateBytes(config, options)
	if err != nil {
		return false, ""
	}
	// A tree of the whole folder has the config in it, so Butane is asked again.
	st.Write(t, dir, st.Files{"ignition/under-test.bu": string(config),
		"profiles/p.yaml": "ignition_id: under-test.bu", "groups/g.yaml": "profile: p"})
	if again, _, err := butane.TranslateBytes(config, options); err == nil {
		want = again
	}
	renderer := ignition.NewRenderer()
	snapshot, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", renderer)
	if err := faults.Err(); err != nil {
		return true, err.Error()
	}
	for _, e := range report.Entries {
		if !slices.ContainsFunc(faults, func(f definitions.Fault) bool { return f.Message == e.Message }) {
			return true, "check lacks the warning: " + e.String()
		}
	}
	got, err := compose.New(renderer, snapshot).Config(ignition.Request{Plan: snapshot.Plan("g")})
	st.Must(t, err)
	var gotValue, wantValue any
	st.Must(t, json.Unmarshal(got.JSON, &gotValue))
	st.Must(t, json.Unmarshal(want, &wantValue))
	if !reflect.DeepEqual(gotValue, wantValue) {
		return true, fmt.Sprintf("it is served as\n%.2000s\nand Butane gives\n%.2000s", got.JSON, want)
	}
	return true, ""
}

var (
	example = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	// named matches each file that an example reads, and each tree.
	named = regexp.MustCompile(`(?m)local:\s*(?:- )?(\S+)$|^\s+- (\S+\.pub)$`)
)

func TestButanesManual(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(module(t), "docs", "*.md"))
	st.Must(t, err)
	agreed, refused := 0, 0
	for _, page := range pages {
		for i, match := range example.FindAllSubmatch([]byte(st.Read(t, page)), -1) {
			dir, files := t.TempDir(), st.Files{}
			for _, name := range named.FindAllSubmatch(match[1], -1) {
				switch name := string(bytes.Join(name[1:], nil)); {
				case name == "tree":
					files["tree/etc/motd"] = "a {{tree}}\r\n"
				case strings.HasSuffix(name, ".ign"):
					files[name] = `{"ignition": {"version": "3.0.0"}}`
				default:
					files[name] = "# " + name + "\n"
				}
			}
			st.Must(t, os.Mkdir(filepath.Join(dir, "ignition"), 0o700))
			st.Write(t, filepath.Join(dir, "ignition"), files)
			switch valid, difference := compare(t, dir, match[1]); {
			case !valid:
				refused++
			case difference != "":
				t.Errorf("example %d of %s: %s", i+1, filepath.Base(page), difference)
			default:
				agreed++
			}
		}
	}
	t.Logf("%d examples agree, and Butane itself refuses %d", agreed, refused)
	if agreed < 70 {
		t.Error("too few examples were found")
	}
}
