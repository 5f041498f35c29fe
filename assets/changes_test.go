package assets_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// manifestOfBundles takes the bundles as JSON.
func manifestOfBundles(t *testing.T, texts ...string) *assets.Manifest {
	t.Helper()
	var pinned []assets.Pinned
	for _, text := range texts {
		var b assets.Bundle
		if err := json.Unmarshal([]byte(text), &b); err != nil {
			t.Fatal(err)
		}
		pinned = append(pinned, b.Resolve(assets.Sources{}, func(field, message string) { t.Fatalf("%s: %s", field, message) }).Pin())
	}
	return assets.PinnedManifest(pinned)
}

func TestAnUpdateHasOnlyWhatHasChanged(t *testing.T) {
	const (
		keyA   = `{"path": "/k/a", "content": "1"}`
		keyB   = `{"path": "/k/b", "content": "2"}`
		pki    = `{"id": "pki", "on_change": "reload", "files": [%s]}`
		script = `{"id": "tools", "script": "%s", "on_change": "restart"}`
	)
	with := func(files ...string) string { return fmt.Sprintf(pki, strings.Join(files, ",")) }
	tools := fmt.Sprintf(script, "unpack")
	for name, c := range map[string]struct {
		after []string
		want  string
	}{
		"nothing":         {[]string{with(keyA, keyB), tools}, ""},
		"the order":       {[]string{tools, with(keyB, keyA)}, ""},
		"on_change":       {[]string{strings.Replace(with(keyA, keyB), "reload", "restart", 1), tools}, ""},
		"contents":        {[]string{with(keyA, `{"path": "/k/b", "content": "3"}`), tools}, "file /k/b, on_change pki"},
		"a mode":          {[]string{with(keyA, `{"path": "/k/b", "content": "2", "mode": "0400"}`), tools}, "file /k/b, on_change pki"},
		"a removal":       {[]string{with(keyA), tools}, "remove /k/b, on_change pki"},
		"a script":        {[]string{with(keyA, keyB), fmt.Sprintf(script, "other")}, "script tools"},
		"a bundle leaves": {[]string{tools}, "remove /k/a, remove /k/b"},
		"a file moves":    {[]string{with(keyA), tools, `{"id": "new", "files": [` + keyB + `]}`}, "file /k/b"},
	} {
		t.Run(name, func(t *testing.T) {
			after := manifestOfBundles(t, c.after...)
			list, _ := after.Update(after.ChangesSince(manifestOfBundles(t, with(keyA, keyB), tools).Inventories(), nil)).List.Small()
			var got []string
			for line := range strings.Lines(string(list)) {
				fields := strings.Split(strings.TrimSpace(line), "\t")
				got = append(got, fields[0]+" "+fields[6])
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("it has %q, want %q", got, c.want)
			}
		})
	}
}
