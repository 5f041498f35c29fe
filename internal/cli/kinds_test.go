package cli_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// oneOfEachKind returns a data directory with a definition "a" of every kind in the table. A kind
// needs a sample here unless "name: sample" is a valid file of it.
func oneOfEachKind() st.Files {
	samples := map[definitions.Kind]string{
		definitions.KindIgnition:  `{"ignition": {"version": "3.0.0"}}`,
		definitions.KindBundle:    "files: [{path: /sample, content: a}]",
		definitions.KindBootstrap: "{members: 1, command: sample}",
		definitions.KindSubnet:    "{cidr: 10.0.0.0/24, domain: sample}",
		definitions.KindBMC:       "{url: 'ipmi://bmc.invalid', username: sample, password: secret}",
		definitions.KindGroup:     "{name: sample, profile: a}",
	}
	files := st.Files{}
	for _, kind := range definitions.Kinds() {
		name := kind.Folder() + "/a"
		if !kind.IsTemplate() {
			name += ".yaml"
		}
		files[name] = cmp.Or(samples[kind], "name: sample")
	}
	return files
}

// showEachKind returns what the commands print of those definitions, without their owner.
func showEachKind(term *terminal, owner string) (all string) {
	term.t.Helper()
	for _, kind := range definitions.Kinds() {
		term.run("get "+string(kind), 0, owner)
		all += term.run("get "+string(kind)+" a", 0)
	}
	return regexp.MustCompile("# owned by .*\n").ReplaceAllString(all, "")
}

func TestEveryKindReachesTheDirectoryTheAPITheCommandsAndABackup(t *testing.T) {
	files := oneOfEachKind()
	want := showEachKind(at(t, st.Start(t, files)), "/a")
	if got := strings.Count(want, "sample"); got != len(files)-1 {
		t.Fatalf("only %d definitions have their fields:\n%s", got, want)
	}

	s := st.Start(t, nil)
	term := at(t, s)
	term.run("apply "+folder(t, files), 0, fmt.Sprintf("%d created", len(files)))
	backup := filepath.Join(t.TempDir(), "backup")
	term.run("backup "+backup, 0)
	for _, kind := range slices.Backward(definitions.Kinds()) {
		term.run("delete "+string(kind)+" a", 0, "was deleted")
	}
	s.Stop()
	term.run("restore --replace --yes "+backup, 0)
	s.Start()
	if got := showEachKind(term, "API (apply)"); got != want {
		t.Errorf("after an apply and a restore it shows\n%s\nand from files\n%s", got, want)
	}
}
