package datadir

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestHowAFileIsSavedDoesNotMatter(t *testing.T) {
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"BOM":        func(s string) string { return "\ufeff" + s },
		"CRLF":       crlf,
		"CRLF twice": func(s string) string { return crlf(crlf(s)) },
		"CR":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"PowerShell": func(s string) string { return inUTF16(binary.LittleEndian, "\ufeff"+crlf(s)) },
		"UTF-16BE":   func(s string) string { return inUTF16(binary.BigEndian, "\ufeff"+s) },
	} {
		t.Run(name, func(t *testing.T) {
			const bundle = "files:\n- path: /a\n  content: |\n    one\n    two\n- path: /b\n  source: s/b\n"
			s := files{"groups/y.yaml": save(nodeYAML), "groups/j.json": save(nodeJSON), "ignition/t.yaml": save(nodeYAML),
				"bundles/b.yaml": save(bundle), "bundles/s/b": save(nodeYAML)}.loadClean(t)
			for _, id := range []string{"y", "j"} {
				want := &groups.Group{ID: id, Profile: "worker", Selector: map[string]string{"mac": "52:54:00:a1:9c:ae"},
					Metadata: groups.Metadata{"site": "Zürich 🚀"}}
				if diff := cmp.Diff(want, s.groups()[id]); diff != "" {
					t.Error(diff)
				}
			}
			if got := s.templates()[definitions.KindIgnition.Ref("t.yaml")]; got != nodeYAML {
				t.Errorf("template = %q", got)
			}
			for i, want := range []string{"one\ntwo\n", save(nodeYAML)} {
				if s.bundle("b").Bundle.Files[i].SHA256 != assets.NewBlob([]byte(want)).Digest {
					t.Errorf("file %d does not contain %q", i, want)
				}
			}
		})
	}
}

func TestInvalidTextNeverLoads(t *testing.T) {
	const before, after = "profile: p\nname: a", "b\n"
	le := func(text string) string { return inUTF16(binary.LittleEndian, text) }
	for name, c := range map[string]struct{ text, line string }{
		"Latin-1":                 {before + "\xfc" + after, "2"},
		"Latin-1 after a BOM":     {"\ufeff" + before + "\xfc" + after, "2"},
		"UTF-16LE with no BOM":    {le(before), "1"},
		"UTF-16BE with no BOM":    {inUTF16(binary.BigEndian, before), "1"},
		"UTF-16 cut short":        {le("\ufeff"+before) + "b", "2"},
		"half a surrogate pair":   {le("\ufeff"+before) + "\x3d\xd8" + le(after), "2"},
		"UTF-32, which has a BOM": {"\xff\xfe\x00\x00" + le(le(before)), "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s, faults := files{"groups/g.yaml": c.text, "ignition/t": c.text}.load(t)
			want := ":" + c.line + ": is not text in UTF-8…save it as UTF-8"
			wantFaults(t, faults, "groups/g.yaml"+want, "ignition/t"+want)
			if len(s.Objects) > 0 {
				t.Error("it loaded all the same")
			}
		})
	}
	_, faults := files{"generic/t": le("\ufeff"+before) + "b"}.load(t)
	wantFaults(t, faults, "generic/t:2: is not text in UTF-8")
	if s := (files{"groups/g.yaml": before + "\ufffd"}).loadClean(t); s.groups()["g"].Name != "a\ufffd" {
		t.Errorf("a U+FFFD that the file really has became %q", s.groups()["g"].Name)
	}
}

// For these mistakes the YAML library names lines 2 and 4, where the entry and the script begin.
func TestASyntaxErrorNamesTheLineToCorrect(t *testing.T) {
	const bundle = `# What every controller needs.
files:
  - path: /opt/cluster/bootstrap
    content: |
      #!/bin/bash
      set -euo pipefail
      for manifest in /etc/cluster/manifests/*; do
        kubectl apply -f "$manifest"
%sdone
`
	for _, indent := range []string{"     ", "\t"} {
		_, faults := files{"bundles/b.yaml": fmt.Sprintf(bundle, indent)}.load(t)
		wantFaults(t, faults, "bundles/b.yaml:9: is not valid YAML")
	}
}

// If one of these groups were skipped silently, its machine would fall to the catch-all.
func TestAMisnamedGroupIsAnErrorAndNotesAreNot(t *testing.T) {
	for name, text := range map[string]string{
		"node1":          nodeYAML,
		"node1.lab.corp": nodeJSON,
		"node1.yaml.txt": inUTF16(binary.LittleEndian, "\ufeff"+nodeYAML),
		"node1.txt":      inUTF16(binary.BigEndian, nodeYAML),
	} {
		_, faults := files{"groups/" + name: text}.load(t)
		wantFaults(t, faults, "groups/"+name+": looks like a group")
	}
	files{"groups/Makefile": "all:\n\t./generate\n", "groups/notes.txt": "rack 4: new switch\n"}.loadClean(t)
}

func TestSpellingsOfOneGroup(t *testing.T) {
	want := &groups.Group{ID: "g", Profile: "a/b", Selector: map[string]string{"rack": "4"}}
	for _, c := range [][2]string{
		{"g.yml", "profile: a/b\nselector: {rack: 4}"},
		{"g.YAML", "PROFILE: a/b\nSelector: {rack: '4'}"},
		{"g.yaml", "%YAML 1.1\n---\nprofile: !!str a/b\nselector: {rack: 4}\n...\n---\n# nothing more\n"},
		{"g.yaml", "<<: [{profile: other, selector: {rack: 4}}, {selector: {rack: 5}}]\nprofile: a/b\nbundles:\n"},
		{"g.yaml", "{\n\t\"profile\": \"a\\/b\", \"selector\": {\"rack\": 4}}"},
		{"g.JSON", "{\n\t\"Profile\":\t\"\\u0061\\/b\",\"selector\":{\"rack\":4},\"metadata\":null,\"id\":\"g\"}"},
	} {
		if diff := cmp.Diff(want, (files{"groups/" + c[0]: c[1]}).loadClean(t).groups()["g"]); diff != "" {
			t.Errorf("%q: %s", c, diff)
		}
	}
}

func TestTextIsTakenAsWritten(t *testing.T) {
	for _, text := range []string{"007", "0x1F", "1e3", "1.10", "1_000", "12:34:56", "no", "True", "2024-01-02", "123456789012345678901234567890"} {
		s := files{"groups/g.yaml": "profile: p\nselector:\n  serial: " + text}.loadClean(t)
		if got := s.groups()["g"].Selector["serial"]; got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
	s := files{"bundles/b.yaml": "directories:\n- {path: /a, mode: 0700, owner: 232, group: 0}\n- {path: /b, mode: '644'}\n- {path: /c, mode: 0o755}"}.loadClean(t)
	want := []assets.Directory{{Path: "/a", Attributes: assets.Attributes{Mode: "0700", Owner: "232", Group: "0"}},
		{Path: "/b", Attributes: assets.Attributes{Mode: "644"}}, {Path: "/c", Attributes: assets.Attributes{Mode: "0o755"}}}
	if diff := cmp.Diff(want, s.bundle("b").Bundle.Directories); diff != "" {
		t.Error(diff)
	}
}

func TestSelectorsMatchInAnySpelling(t *testing.T) {
	const want = "mac=52:54:00:01:02:03,uuid=16e7d8a7-bfa9-428b-9117-363341bb330b"
	for _, mac := range []string{"52:54:00:01:02:03", "01-52-54-00-01-02-03", "5254.0001.0203", "525400010203", `" 52:54:00:01:02:03 "`} {
		s := files{"groups/g.yaml": "profile: p\nselector:\n  UUID: 16E7D8A7-BFA9-428B-9117-363341BB330B\n  MAC: " + mac}.loadClean(t)
		if got := s.groups()["g"].Labels().String(); got != want {
			t.Errorf("%s gives %s", mac, got)
		}
	}
}

func TestMetadataIsKeptAsWritten(t *testing.T) {
	s, faults := files{
		"groups/y.yaml": "profile: p\nmetadata:\n  a: 10000000\n  b: 1.10\n  c: 007\n  d:\n  e: [~, {F: false}]\n  g: 18446744073709551616\n  h: '5'\n",
		"groups/j.json": `{"profile":"p","metadata":{"a":10000000,"b":1.10,"c":"007","d":null,` + "\n" + `"e":[null,{"F":false}],"g":18446744073709551616,"h":"5"}}`,
	}.load(t)
	wantFaults(t, faults, "groups/j.json:1: warning: metadata.d: has no value", "groups/j.json:2: warning: metadata.e[0]: ",
		"groups/y.yaml:6: warning: metadata.d: ", "groups/y.yaml:7: warning: metadata.e[0]: ")
	for _, id := range []string{"y", "j"} {
		data, err := json.Marshal(s.groups()[id].Metadata)
		must(t, err)
		if want := `{"a":10000000,"b":1.10,"c":"007","d":null,"e":[null,{"F":false}],"g":18446744073709551616,"h":"5"}`; string(data) != want {
			t.Errorf("%s is %s, want %s", id, data, want)
		}
	}
}

func TestFaultsOfOneFile(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"groups/g.json", "", ": is empty"},
		{"groups/g.json", "\ufeff \r\n", ": is empty"},
		{"groups/g.yaml", "# later\n---\n", ": is empty"},
		{"groups/g.json", "{}", ":1: profile: is missing"},
		{"groups/g.json", "null", ":1: is empty; write keys and values"},
		{"groups/g.yaml", "- profile: p", ":1: is a list; "},
		{"groups/g.json", nodeJSON[:60], ":3: is not valid JSON (unexpected end"},
		{"groups/g.json", "{\n\"profile\": \"p\",\n}", ":3: is not valid JSON…no comma after a last item"},
		{"groups/g.json", nodeJSON + nodeJSON, ":6: is not valid JSON"},
		{"groups/g.json", nodeYAML, ":1: is not valid JSON"},
		{"groups/g.yaml", nodeYAML + "---\n" + nodeYAML, ":7: begins a second YAML document"},
		{"groups/g.yaml", "profile: p\nselector:\n\tos: a\n", ":3: is not valid YAML…not tabs"},
		{"groups/g.yaml", "profile: p\nselector:\n    os: a\n    b: c\n  d: e\nname: n\n", ":5: is not valid YAML"},
		{"groups/g.yaml", "profile: p\nname: \"open\nrelease: once\n", ":2: is not valid YAML"},
		{"groups/g.yaml", "profile: p\n\nname: *star\nrelease: once\n", ":3: is not valid YAML (an alias has no anchor)"},
		{"groups/g.yaml", "name:\u00a0n\nprofile: p\n", ":1: is not valid YAML…not a no-break space"},
		{"groups/g.yaml", "```yaml\nprofile: p\n```\n", ":1: is not valid YAML…Markdown fence"},
		{"groups/g.yaml", "profile: p\nselectors: {os: a}", `:2: selectors: is not a field; did you mean "selector"?`},
		{"groups/g.json", "{\n\t\"porfile\": \"p\"\n}", `:2: porfile: is not a field; did you mean "profile"?`},
		{"groups/g.yaml", "profile: p\nmac: 52:54:00:a1:9c:ae", ":2: mac: is not a field here; indent it under selector"},
		{"groups/g.yaml", "profile: p\n\"a\\nb\": 1", `:2: "a\nb": is not a field; the fields here are id, name, selector`},
		{"groups/g.yaml", "profile: p\nselector:\n", ":2: selector: has nothing under it"},
		{"groups/g.yaml", "profile: p\nselector:\n  mac:52:54:00:a1:9c:ae", ":2: selector: is a single value; …space after each colon"},
		{"groups/g.json", "{\"profile\": \"p\",\n\"selector\": {\n\"os\": \"\"}}", ":3: selector.os: is empty"},
		{"groups/g.yaml", "profile: p\nselector:\n  os:\n", ":3: selector.os: is empty"},
		{"groups/g.yaml", "profile: p\nselector:\n  mac: 52:54:00", `:3: selector.mac: "52:54:00" is not a MAC`},
		{"groups/g.yaml", "profile: p\nselector:\n  os: [a, b]", ":3: selector.os: is a list; "},
		{"groups/g.yaml", "profile: p\nselector:\n  os: a\n  os: b", ":4: selector.os: is given twice, here and on line 3"},
		{"groups/g.json", "{\"profile\": \"p\",\n\"Profile\": \"q\"}", ":2: profile: is given twice, here and on line 1"},
		{"groups/g.json", `{"profile": "p", "metadata": {"a": {"b": 1, "b": 2}}}`, ":1: metadata.a.b: is given twice"},
		{"groups/g.yaml", "profile: p\nbundles: pki", ":2: bundles: is a single value; write a list"},
		{"groups/g.yaml", "profile: p\nbundles:\n- a\n-\n", ":4: bundles[1]: is empty"},
		{"groups/g.yaml", "profile: p\nmetadata:\n  key: !vault abc", ":3: metadata.key: has a YAML tag"},
		{"groups/g.yaml", "profile: p\nmetadata:\n  host: {{ name }}", ":3: metadata.host: has a key that is not text"},
		{"groups/g.yaml", "profile: p\n<<: text", ":2: merges something other"},
		{"groups/a#b.yaml", "profile: p", ": the file's name is its id, and "},
		{"profiles/p.yaml", "ignition: a.yaml", `:1: ignition: is not a field; did you mean "ignition_id"?`},
		{"profiles/p.yaml", "boot:\nkernel: k", ":2: kernel: is not a field here; indent it under boot"},
		{"profiles/p.yaml", "ignition_unchecked: 2", ":1: ignition_unchecked: is neither true nor false"},
		{"profiles/p.yaml", "boot:\n  kernel: k\n  args:\n  - a\n  - b || c", `:5: boot.args[1]: contains "||"`},
		{"bootstraps/b.yaml", "command: x\nmembers: three", ":2: members: is not a whole number"},
		{"bootstraps/b.yaml", "command: x\nmembers: 2.5", ":2: members: is not a whole number"},
		{"bootstraps/b.json", `{"members": 3.0}`, ":1: unit: is missing"},
		{"bootstraps/b.yaml", "# gate\nmembers: '3'", ":2: unit: is missing"},
		{"bundles/b.yaml", "directories:\n- path: /a\n  mode: 644", `:3: directories[0].mode: is a bare number…: "0644"`},
		{"bundles/b.json", `{"directories": [{"path": "/a", "mode": 420}]}`, `:1: directories[0].mode: …"0420", or "0644" if it was decimal`},
		{"bundles/b.json", `{"directories": [{"path": "/a", "mode": 493}]}`, `:1: directories[0].mode: …quotes: "0755"`},
		{"bundles/b.yaml", "files:\n- path: /a\n  content: a\n- path: b\n  content: b", ":4: files[1].path: is relative"},
		{"bundles/b.yaml", "files:\n- path: /a\n  tree:\n    x.y:\n      sha256: z", ":5: files[0].tree.x.y.sha256: is not a SHA-256"},
	} {
		t.Run(c.want, func(t *testing.T) {
			s, faults := files{c.file: c.text}.load(t)
			wantFaults(t, faults, c.file+c.want)
			if s.Faults.Err() == nil || len(s.Objects) > 0 {
				t.Error("it loaded all the same")
			}
		})
	}
}

func TestAllFaultsComeAtOnce(t *testing.T) {
	_, faults := files{
		"groups/a.yaml":  "profile: p\nrelease: never\nbundle: [x]\nselector: {mac: z}\n",
		"groups/b.json":  "{",
		"bundles/b.yaml": "files:\n- path: /a\n  mode: 600\n  source: gone/a\n",
	}.load(t)
	wantFaults(t, faults, "bundles/b.yaml:3: files[0].mode: ", "bundles/b.yaml:4: files[0].source: bundles/gone/a does not exist",
		"groups/a.yaml:2: release: ", "groups/a.yaml:3: bundle: ", "groups/a.yaml:4: selector.mac: ", "groups/b.json:1: ")
}

func TestWhatMatchboxAllowsIsOnlyAWarning(t *testing.T) {
	s, faults := files{"profiles/p.json": "{\"id\": \"other\",\n\"boot\": {\"kernel\": \"k\",\n\"cmdline\": {\"a\": \"b\"}}}"}.load(t)
	wantFaults(t, faults, "profiles/p.json:1: warning: id: ", "profiles/p.json:3: warning: boot.cmdline: …boot.args")
	if p := s.profiles()["p"]; p == nil || p.ID != "p" || p.Boot.Kernel != "k" {
		t.Errorf("profile = %+v", p)
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string {
		return `{"profile": "p", "metadata": {"a": ` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}}"
	}
	laughs := "profile: p\nmetadata:\n  a0: &a0 [x]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	files{"groups/g.json": nested(60), "groups/h.yaml": "#\n" + nested(60)}.loadClean(t)
	for _, c := range []struct{ file, text, want string }{
		{"groups/g.json", nested(70), ":1: is nested deeper than the limit of 64"},
		{"groups/g.json", nested(20000), ":1: is nested deeper"},
		{"groups/g.yaml", "#\n" + nested(70), ":2: is nested deeper"},
		{"groups/g.yaml", "#\n" + nested(20000), ":2: is nested deeper"},
		{"groups/g.yaml", "metadata: &a {b: *a}", ":1: is nested deeper"},
		{"groups/g.yaml", laughs, ":9: is past the limit of 500000 values"},
		{"groups/g.yaml", "name: &a " + strings.Repeat("x", 1<<20) + "\nbundles: [" + strings.Repeat("*a,", 17) + "]", ":2: is past the limit…16 MiB"},
		{"groups/g.yaml", strings.Repeat("#", maxDefinitionBytes+1), ": is larger than the limit of 4 MiB"},
		{"generic/t", strings.Repeat("#", definitions.MaxTemplateBytes+1), ": is larger than the limit of 16 MiB"},
	} {
		_, faults := files{c.file: c.text}.load(t)
		wantFaults(t, faults, c.file+c.want)
	}
	s, faults := files{"groups/g.yaml": strings.Repeat("profile: p\n", 500)}.load(t)
	if len(s.Faults) != maxFaultsPerFile+1 || !strings.Contains(faults, "has more than 100 faults") {
		t.Errorf("got %d faults", len(s.Faults))
	}
}

func TestNoFaultRepeatsABundlesContents(t *testing.T) {
	const secret = "Hunter2Hunter2"
	var texts []string
	for _, line := range []string{"S", "S: x", "x: S", "S: {S: S}", "S: a\nS: b", "*S", "&S", "!S x", "!!S x", "- S", "- S: x", "? S", "[S]: x",
		"%S", "\"S", "\tS", "<<: S", "<<: {S: x}", "id: S", "mode: S", "owner: S!", "selinux: S", "source: S", "sha256: S", "- path: S", "content_base64: S!"} {
		for indent := range 9 {
			pad := strings.Repeat(" ", indent)
			stray := pad + strings.ReplaceAll(strings.ReplaceAll(line, "S", secret), "\n", "\n"+pad) + "\n"
			texts = append(texts, "files:\n  - path: /a\n    content: |\n      first\n"+stray,
				"files:\n  - path: /a\n    content: |\n"+stray,
				"files:\n  - path: /a\n    tree:\n      b:\n        content: |\n          first\n"+stray)
		}
	}
	texts = append(texts, secret, "files: "+secret, "files:\n- path: /a\n  source: |\n    "+secret+"\n    more\n",
		"files:\n- path: /a\n  source: data:,"+secret, "files:\n- path: /a\n  content: {"+secret+": x}")
	all := files{"bundles/j.json": `{"files": [{"path": "/a", "content": "a"` + secret + `"}]}`,
		"bundles/k.json": `{"files": [{"path": "/a", "content": "a", "` + secret + `": "b"}]}`}
	for i, text := range texts {
		all[fmt.Sprintf("bundles/b%d.yaml", i)] = text
	}
	s, faults := all.load(t)
	if len(s.Faults) < len(all)/2 {
		t.Errorf("only %d faults in %d files", len(s.Faults), len(all))
	}
	for line := range strings.Lines(faults) {
		if strings.Contains(strings.ToLower(line), "hunter") || strings.Contains(line, "'H'") {
			name, _, _ := strings.Cut(line, ":")
			t.Errorf("%s from:\n%s", line, all[name])
		}
	}
}
