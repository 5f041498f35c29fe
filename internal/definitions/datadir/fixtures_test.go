package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// files is a directory's contents by path. Text that begins with "-> " is a link.
type files map[string]string

const (
	nodeYAML = "selector:\n  mac: 52:54:00:a1:9c:ae\nprofile: worker\nmetadata:\n  site: Zürich 🚀\n"
	nodeJSON = "{\n\t\"selector\": {\"mac\": \"52:54:00:a1:9c:ae\"},\n\t\"profile\": \"worker\",\n\t\"metadata\": {\"site\": \"Zürich 🚀\"}\n}\n"
)

// cluster has one of each kind.
func cluster() files {
	return files{
		"groups/node.yaml":       nodeYAML,
		"profiles/worker.yaml":   "boot:\n  kernel: /assets/vmlinuz\n  args: [quiet]\nignition_id: worker.yaml\nbundles: [pki]\n",
		"bundles/pki.yaml":       "files:\n  - path: /etc/pki\n    source: pki/\n",
		"bundles/pki/ca.crt":     "authority\n",
		"bundles/pki/etcd/a.key": "key\n",
		"bootstraps/plane.yaml":  "members: 1\ncommand: true\n",
		"ignition/worker.yaml":   "variant: flatcar\nversion: 1.0.0\n",
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (fs files) writeTo(t testing.TB, dir string) string {
	t.Helper()
	for name, text := range fs {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if to, link := strings.CutPrefix(text, "-> "); link {
			must(t, os.Symlink(to, name))
		} else {
			must(t, os.WriteFile(name, []byte(text), 0o644))
		}
	}
	return dir
}

// load also returns the faults as text, with paths from the data directory.
func (fs files) load(t *testing.T) (*Set, string) {
	t.Helper()
	dir := fs.writeTo(t, t.TempDir())
	s := Read(t.Context(), Dir{Path: dir}, nil)
	return s, strings.ReplaceAll(s.Faults.Error(), dir+"/", "")
}

func (fs files) loadClean(t *testing.T) *Set {
	t.Helper()
	s, faults := fs.load(t)
	if faults != "" {
		t.Fatalf("unexpected faults:\n%s", faults)
	}
	return s
}

// wantFaults wants one line for each pattern, which begins it. In a pattern, …
// stands for any text.
func wantFaults(t *testing.T, got string, patterns ...string) {
	t.Helper()
	lines := strings.FieldsFunc(got, func(r rune) bool { return r == '\n' })
	ok := len(lines) == len(patterns)
	for i := 0; ok && i < len(lines); i++ {
		parts := strings.Split(patterns[i], "…")
		rest, found := strings.CutPrefix(lines[i], parts[0])
		for _, part := range parts[1:] {
			ok = ok && found
			_, rest, found = strings.Cut(rest, part)
		}
		ok = ok && found
	}
	if !ok {
		t.Errorf("faults:\n%.3000s\nwant:\n%s", got, strings.Join(patterns, "\n"))
	}
}
