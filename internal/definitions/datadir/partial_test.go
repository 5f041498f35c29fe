package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPartialFilesAreToldFromRealOnes(t *testing.T) {
	for _, c := range []struct {
		name    string
		mode    os.FileMode
		partial bool
	}{
		{".ca.key.Xk3q9Z", 0o600, true},
		{".ca.key.Xk3q9Z", 0o644, true},
		{".ca.key.qzvkwx", 0o600, true},
		{"ca.key.filepart", 0o644, true},
		{"ca.key.0a1b2c3d.partial", 0o644, true},
		{".syncthing.ca.key.tmp", 0o644, true},
		{".env.backup", 0o600, false},
		{".config.sample", 0o644, false},
		{".env.review", 0o644, false},
		{".bashrc", 0o600, false},
		{"ca.key.Xk3q9Z", 0o600, false},
	} {
		dir := files{"bundles/b.yaml": "files: [{path: /a, source: a/}]", "bundles/a/other": "", "bundles/a/" + c.name: ""}.writeTo(t, t.TempDir())
		must(t, os.Chmod(filepath.Join(dir, "bundles/a", c.name), c.mode))
		set := Read(t.Context(), Dir{Path: dir}, nil)
		placed, named := placedPaths(set.bundle("b").Bundle)["/a/"+c.name], strings.Contains(set.Partials.Error(), c.name)
		if placed == c.partial || named != c.partial {
			t.Errorf("%s with mode %o: placed is %t, and named as partial is %t", c.name, c.mode, placed, named)
		}
	}
}

func TestASourceThatIsBeingReplacedIsRefused(t *testing.T) {
	dir := files{"ca.key": "old", ".ca.key.Xk3q9Z": "ne", "other.key": ""}.writeTo(t, t.TempDir())
	for source, refused := range map[string]bool{"": true, "ca.key": true, "other.key": false, ".ca.key.Xk3q9Z": false} {
		if _, err := ReadSource(filepath.Join(dir, source)); (err != nil) != refused {
			t.Errorf("source %q gives %v", source, err)
		}
	}
}
