package datadir

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

func TestLeftoversChangeNothing(t *testing.T) {
	littered := cluster()
	for _, dir := range []string{"", "groups/", "bundles/", "bundles/pki/", "ignition/"} {
		for _, name := range []string{".node.yaml.swp", ".node.yaml.swn", "node.yaml~", "#node.yaml#", "node.json.bak", "node.yaml.orig", "._node.json",
			".DS_Store", "Thumbs.db", "..2026_01_01/node.yaml", ".git/node.json", "node.yaml___jb_tmp___", "node.yaml:Zone.Identifier"} {
			littered[dir+name] = nodeYAML
		}
		littered[dir+".#node.json"] = "-> user@host.123"
	}
	maps.Copy(littered, files{"groups/README.md": nodeYAML, "groups/.gitkeep": "", "groups/a.yaml.disabled": nodeYAML,
		"groups/racks.disabled/a.yaml": nodeYAML, "groups/make.sh": "#!/bin/sh\nprofile=a\n", "ignition/.gitignore": "*",
		"assets/groups/a.yaml": nodeYAML, "compose.yaml": "services: {}", "state/pilotlight.db": ""})
	if !littered.loadClean(t).Same(cluster().loadClean(t)) {
		t.Error("the sets differ")
	}
}

func TestNothingIsSkippedInSilence(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"groups/.n.json", nodeJSON, "groups/.n.json: is hidden"},
		{"groups/.n.yaml", nodeYAML, "groups/.n.yaml: warning: is hidden"},
		{"groups/n", nodeYAML, "groups/n: looks like a group"},
		{"groups/n.json.txt", nodeJSON, "groups/n.json.txt: looks like a group"},
		{"groups/n.yaml ", nodeYAML, "groups/n.yaml : looks like a group"},
		{"groups/n.toml", "profile = 'a'", "groups/n.toml: looks like a group"},
		{"groups/n.txt", "boot: x\nprofile: a", "groups/n.txt: looks like a group"},
		{"groups/n.ymal", "profil: a", "groups/n.ymal: looks like a group"},
		{"groups/rack/1/n.yaml", nodeYAML, "groups/rack: is a subfolder"},
		{"groups/n.yaml", "-> gone.yaml", "groups/n.yaml: is a link that leads nowhere"},
		{"groups/n.yaml", "-> n.yaml", "groups/n.yaml: is a link that leads nowhere"},
		{"groups/a\nb.yaml", nodeYAML, `"groups/a\nb.yaml": the file's name is its id`},
		{"groups/node.json", nodeJSON, `groups/node.yaml: defines group "node", and so does groups/node.json`},
		{"profiles/old/p.yaml", "boot: {}", "profiles/old: warning: is a subfolder"},
		{"bootstraps/b.txt", "members: 1", "bootstraps/b.txt: warning: looks like a bootstrap"},
		{"group/n.yaml", nodeYAML, "group: is not read; if you meant groups/"},
		{"bootstrap/b.yaml", "members: 1", "bootstrap: warning: is not read; if you meant bootstraps/"},
		{"n.yaml", nodeYAML, "n.yaml: warning: looks like a group, but is not loaded from here; move it into groups/"},
		{"ignition/a#b", "x", "ignition/a#b: warning: is not loaded"},
		{"ignition/t.yaml", "a\n\xfc", "ignition/t.yaml:2: is not text in UTF-8"},
		{"ignition/sub/up", "-> ..", "ignition/sub/up: is a link to a folder that contains it"},
		{"generic", "a file", "generic: is not a folder"},
		{"cloud", "-> gone", "cloud: is a link that leads nowhere"},
	} {
		t.Run(c.file, func(t *testing.T) {
			all := cluster()
			all[c.file] = c.text
			_, faults := all.load(t)
			wantFaults(t, faults, c.want)
		})
	}
}

func TestOneIDInTwoFilesLoadsNeither(t *testing.T) {
	if s, _ := (files{"groups/n.yaml": nodeYAML, "groups/n.yml": nodeYAML}).load(t); len(s.groups()) > 0 || s.Faults.Err() == nil {
		t.Errorf("groups = %v, faults = %v", s.groups(), s.Faults)
	}
}

func TestWrongDirectory(t *testing.T) {
	dir := cluster().writeTo(t, filepath.Join(t.TempDir(), "data"))
	for at, want := range map[string]string{
		dir + "/gone":             ": the data directory does not exist",
		dir + "/groups/node.yaml": ": is not a folder",
		dir + "/groups":           "/node.yaml: looks like a group",
		filepath.Dir(dir):         ": warning: has no groups/",
	} {
		wantFaults(t, Read(t.Context(), Dir{Path: at}, nil).Faults.Error(), at+want)
	}
	if !(files{"assets/vmlinuz": ""}).loadClean(t).Same(Empty()) {
		t.Error("a directory of assets alone is not empty")
	}
}

func TestAPipeIsRefusedAndNotOpened(t *testing.T) {
	dir := cluster().writeTo(t, t.TempDir())
	for _, name := range []string{"groups/p.yaml", "groups/p", "ignition/p", "bundles/pki/p"} {
		must(t, syscall.Mkfifo(filepath.Join(dir, name), 0o644))
	}
	wantFaults(t, Read(t.Context(), Dir{Path: dir}, nil).Faults.Error(), "…bundles/pki/p is not a regular file", "…groups/p.yaml: is not a regular file", "…ignition/p: is not a regular file")
}

func TestTemplates(t *testing.T) {
	s := files{"ignition/a/b.ign": "{}", "cloud/empty": "", "generic/latin": "Z\xfcrich\r\n", "generic/link": "-> ../ignition/a/b.ign"}.loadClean(t)
	want := map[definitions.Ref]string{
		{Kind: definitions.KindIgnition, ID: "a/b.ign"}: "{}",
		{Kind: definitions.KindCloud, ID: "empty"}:      "",
		{Kind: definitions.KindGeneric, ID: "latin"}:    "Z\xfcrich\r\n",
		{Kind: definitions.KindGeneric, ID: "link"}:     "{}",
	}
	if diff := cmp.Diff(want, s.templates()); diff != "" {
		t.Error(diff)
	}
}

func TestSources(t *testing.T) {
	s := files{
		"bundles/b.yaml":        "files:\n- {path: /a, source: tree}\n- {path: /b, source: ../secrets/key}\n",
		"bundles/tree/.bashrc":  "a",
		"bundles/tree/x/y.yaml": "",
		"bundles/tree/linked":   "-> ../../secrets",
		"secrets/key":           "key",
	}.loadClean(t)
	got := s.bundle("b").Bundle.Files
	if diff := cmp.Diff([]string{".bashrc", "linked/key", "x/y.yaml"}, slices.Sorted(maps.Keys(got[0].Tree))); diff != "" {
		t.Error(diff)
	}
	if data, _ := s.bundle("b").Blobs()[got[1].SHA256].Small(); string(data) != "key" {
		t.Errorf("/b holds %q", data)
	}
}

func TestBadSources(t *testing.T) {
	top := files{"outside/key": "key", "data-other/key": "key", "data/assets/image": "image", "data/bundles/empty/a~": "",
		"data/bundles/s/file": "-> ../../../outside/key", "data/bundles/t/folder": "-> ../../../outside",
		"data/bundles/u/loop": "-> .", "data/bundles/v/gone": "-> nowhere", "data/bundles/w/image": "-> ../../assets/image"}.writeTo(t, t.TempDir())
	for source, want := range map[string]string{
		"../../outside/key":    "leads outside the data directory",
		"../../data-other/key": "leads outside the data directory",
		top + "/outside/key":   "is an absolute path",
		"s/file":               "…bundles/s/file leads outside",
		"s":                    "…bundles/s/file leads outside",
		"t/folder/key":         "…leads outside",
		"t":                    "…bundles/t/folder leads outside",
		"u":                    "…bundles/u/loop is a link to a folder that contains it",
		"v":                    "…bundles/v/gone is a link that leads nowhere",
		"w":                    "…leads into assets/",
		"../assets/image":      "…leads into assets/",
		".":                    "would include all of bundles/",
		"..":                   "would include all of bundles/",
		"empty":                "is a folder with no files",
		"gone":                 "…bundles/gone does not exist",
	} {
		s := Read(t.Context(), Dir{Path: files{"bundles/b.yaml": "files:\n- path: /a\n  source: " + source}.writeTo(t, top+"/data")}, nil)
		wantFaults(t, s.Faults.Error(), top+"/data/bundles/b.yaml:3: files[0].source: "+want)
		if s.Objects.Count(definitions.KindBundle) > 0 {
			t.Errorf("%s was loaded", source)
		}
	}
}

// configMap lays files out as a Kubernetes volume does, or updates them so.
func configMap(t *testing.T, dir, version string, contents files) {
	t.Helper()
	contents.writeTo(t, filepath.Join(dir, version))
	files{"..data_tmp": "-> " + version}.writeTo(t, dir)
	must(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
	for name := range contents {
		first, _, _ := strings.Cut(name, "/")
		if _, err := os.Lstat(filepath.Join(dir, first)); err != nil {
			files{first: "-> ..data/" + first}.writeTo(t, dir)
		}
	}
}

func TestConfigMap(t *testing.T) {
	dir := t.TempDir()
	configMap(t, dir, "..1", cluster())
	if s := Read(t.Context(), Dir{Path: dir}, nil); !s.Same(cluster().loadClean(t)) {
		t.Errorf("the sets differ; faults: %v", s.Faults)
	}
}

func TestLocate(t *testing.T) {
	dir := files{
		"groups/a.yaml":        "profile: broken\nrelease: always\nbundles:\n- gone\n",
		"groups/b.json":        "{\n\"profile\": \"p\",\n\"selector\": {\"os\": \"x\"}}",
		"groups/c.yaml":        "profile: p\n\nSelector: {os: x}\n",
		"profiles/broken.yaml": "{",
		"profiles/p.yaml":      "ignition_id: broken\n",
		"ignition/broken":      "\xfc",
		"ignition/t":           "{{",
	}.writeTo(t, t.TempDir())
	s := Read(t.Context(), Dir{Path: dir}, nil)
	_, faults := definitions.NewSnapshot(s.Objects, definitions.Options{})
	faults = append(faults, definitions.Fault{Ref: definitions.KindIgnition.Ref("t"), Line: 7, Message: "set"},
		definitions.Fault{Ref: definitions.KindGroup.Ref("api"), Field: "profile", Message: "no file"})
	before := slices.Clone(faults)
	wantFaults(t, s.Locate(faults).Error(), dir+"/groups/a.yaml:4: bundles[0]: there is no bundle", dir+"/groups/c.yaml:3: selector: ",
		dir+"/ignition/t:7: set", `group "api": profile: no file`)
	if !slices.Equal(before, faults) {
		t.Error("Locate changed its argument")
	}
	if file, ok := s.File(definitions.KindProfile.Ref("broken")); !ok || file != dir+"/profiles/broken.yaml" {
		t.Errorf("File = %q, %v", file, ok)
	}
	if file, ok := s.File(definitions.KindBundle.Ref("gone")); ok {
		t.Errorf("File = %q", file)
	}
}

func TestReloadKeepsWhatHasNotChanged(t *testing.T) {
	for _, c := range []struct {
		edit files
		want string
		same bool
	}{
		{files{}, "", true},
		{files{"groups/node.yaml": "# note\n" + nodeYAML, "bundles/pki/ca.crt": "authority\n"}, "", true},
		{files{"groups/node.yaml": strings.Replace(nodeYAML, "ae", "af", 1)}, "group", false},
		{files{"profiles/worker.yaml": "name: a"}, "profile", false},
		{files{"bootstraps/plane.yaml": "members: 2\ncommand: true\n"}, "bootstrap", false},
		{files{"bundles/pki/ca.crt": "another\n"}, "bundle", false},
		{files{"bundles/pki/new": ""}, "bundle", false},
		{files{"ignition/worker.yaml": ""}, "", false},
		{files{"groups/broken.yaml": ""}, "", false},
	} {
		dir := cluster().writeTo(t, t.TempDir())
		before := Read(t.Context(), Dir{Path: dir}, nil)
		after := Read(t.Context(), Dir{Path: c.edit.writeTo(t, dir)}, before)
		for kind, kept := range map[string]bool{
			"group":     before.groups()["node"] == after.groups()["node"],
			"profile":   before.profiles()["worker"] == after.profiles()["worker"],
			"bundle":    before.bundle("pki") == after.bundle("pki"),
			"bootstrap": before.Objects[definitions.KindBootstrap.Ref("plane")] == after.Objects[definitions.KindBootstrap.Ref("plane")],
		} {
			if kept == (kind == c.want) {
				t.Errorf("%v: the %s kept its pointer: %v", c.edit, kind, kept)
			}
		}
		if after.Same(before) != c.same || !after.Same(Read(t.Context(), Dir{Path: dir}, nil)) {
			t.Errorf("%v: same as before: %v, as a fresh load: %v", c.edit, after.Same(before), after.Same(Read(t.Context(), Dir{Path: dir}, nil)))
		}
	}
}

func TestALargeSourceIsHashedAgainOnlyWhenTouched(t *testing.T) {
	large := strings.Repeat("x", 1<<20)
	dir := files{"bundles/b.yaml": "files: [{path: /a, source: s/large}]", "bundles/s/large": large}.writeTo(t, t.TempDir())
	first := Read(t.Context(), Dir{Path: dir}, nil)
	if again := Read(t.Context(), Dir{Path: dir}, first); again.bundle("b") != first.bundle("b") || !again.Same(first) {
		t.Error("an untouched bundle was made anew")
	}
	must(t, os.Chtimes(dir+"/bundles/s/large", time.Time{}, time.Unix(1, 0)))
	touched := Read(t.Context(), Dir{Path: dir}, first)
	if touched.Same(first) {
		t.Error("Same would keep a blob that no longer opens")
	}
	b := touched.bundle("b")
	r, err := b.Blobs()[b.Bundle.Files[0].SHA256].Open()
	must(t, err)
	defer func() { must(t, r.Close()) }()
	if data, err := io.ReadAll(r); err != nil || string(data) != large {
		t.Errorf("read %d bytes: %v", len(data), err)
	}
}

func BenchmarkLoad(b *testing.B) {
	all := cluster()
	for i := range 10000 {
		all[fmt.Sprintf("groups/n%d.yaml", i)] = fmt.Sprintf("selector: {mac: 52:54:00:00:%02x:%02x}\nprofile: worker\nmetadata: {hostname: n%d}\n", i>>8, i&255, i)
	}
	dir := all.writeTo(b, b.TempDir())
	for name, previous := range map[string]*Set{"first": nil, "again": Read(b.Context(), Dir{Path: dir}, nil)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(b, Read(b.Context(), Dir{Path: dir}, previous).Faults.Err())
			}
		})
	}
}

func objectsOf[T any](s *Set, kind definitions.Kind) map[string]*T {
	byID := map[string]*T{}
	for ref, o := range s.Objects {
		if ref.Kind == kind {
			byID[ref.ID] = o.Fields().(*T)
		}
	}
	return byID
}

func (s *Set) groups() map[string]*groups.Group {
	return objectsOf[groups.Group](s, definitions.KindGroup)
}

func (s *Set) profiles() map[string]*profiles.Profile {
	return objectsOf[profiles.Profile](s, definitions.KindProfile)
}

func (s *Set) bundle(id string) *assets.Contents {
	return definitions.ContentsOf(s.Objects[definitions.KindBundle.Ref(id)])
}

func (s *Set) templates() map[definitions.Ref]string {
	texts := map[definitions.Ref]string{}
	for ref, o := range s.Objects {
		if t, ok := o.(*definitions.Template); ok {
			texts[ref] = t.Content
		}
	}
	return texts
}
