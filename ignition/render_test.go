package ignition

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	spec3 "github.com/coreos/ignition/v2/config"
	spec2 "github.com/flatcar/ignition/config/v2_4"
	"github.com/google/go-cmp/cmp"
	"github.com/vincent-petithory/dataurl"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	bundledText = "bundled-secret"
	butaneHead  = "variant: fcos\nversion: 1.5.0\n"
)

// sampleRequest is that of a machine with the given files, or with no bundle.
func sampleRequest(t testing.TB, name, template, query string, files ...assets.File) Request {
	t.Helper()
	fault := func(field, message string) { t.Fatalf("%s: %s", field, message) }
	plan := &lifecycle.Plan{
		Group: &groups.Group{ID: "g", Selector: map[string]string{"mac": "52:54:00:00:00:01"}, Release: groups.ReleaseAlways,
			Metadata: groups.Metadata{"hostname": "n1", "big": json.Number("10000000")}},
		Profile: &profiles.Profile{ID: "p", IgnitionID: name},
	}
	var contents []*assets.Contents
	if files != nil {
		plan.Group.Bundles = []string{"b"}
		contents = append(contents, (&assets.Bundle{ID: "b", Files: files}).Resolve(assets.Sources{}, fault))
	}
	plan.Manifest = assets.NewManifest(contents, func(_, field, message string) { fault(field, message) })
	query = "mac=52-54-00-00-00-01&" + query
	labels, _ := groups.ParseLabels(query)
	return Request{Plan: plan, Template: template, Labels: labels, RawQuery: query, Server: Server{BootURL: "http://boot.example:8080", URL: "https://192.0.2.1:8443", Authority: []byte("pem")}}
}

func inlineFile(path, content string) assets.File {
	return assets.File{Path: path, Data: assets.Data{Content: &content}}
}

// walked is what a client finds by following a config's data: URLs.
type walked struct {
	versions, remote []string
	files            map[string]string
	noProxy          []string
	// appends is the length of the longest list that spec 2 merges.
	appends int
}

// walk also has each config judged by the parser of its spec.
func walk(t testing.TB, config []byte, w *walked) *walked {
	t.Helper()
	if w == nil {
		w = &walked{files: map[string]string{}}
	}
	var c struct {
		Ignition struct {
			Version string
			Config  struct {
				Merge, Append []source
				Replace       source
			}
			Proxy struct{ NoProxy []string }
		}
		Storage struct{ Files []wireNode }
	}
	if err := json.Unmarshal(config, &c); err != nil {
		t.Fatalf("%v in %s", err, config)
	}
	var err error
	if strings.HasPrefix(c.Ignition.Version, "2") {
		_, _, err = spec2.Parse(config)
	} else {
		_, _, err = spec3.Parse(config)
	}
	if err != nil {
		t.Fatalf("Ignition refuses it: %v\n%.500s", err, config)
	}
	decode := func(url string) []byte {
		decoded, err := dataurl.DecodeString(url)
		if err != nil {
			t.Fatalf("%.100s: %v", url, err)
		}
		return decoded.Data
	}
	w.versions = append(w.versions, c.Ignition.Version)
	w.noProxy, w.appends = append(w.noProxy, c.Ignition.Proxy.NoProxy...), max(w.appends, len(c.Ignition.Config.Append))
	if replace := c.Ignition.Config.Replace.Source; replace != "" {
		w.remote = append(w.remote, replace)
		return w
	}
	for _, f := range c.Storage.Files {
		w.files[f.Path] = ""
		if strings.HasPrefix(f.Contents.Source, "https:") {
			w.remote = append(w.remote, f.Contents.Source)
		} else if f.Contents.Source != "" {
			w.files[f.Path] = string(decode(f.Contents.Source))
		}
	}
	for _, child := range slices.Concat(c.Ignition.Config.Merge, c.Ignition.Config.Append) {
		if strings.HasPrefix(child.Source, "data:") {
			walk(t, decode(child.Source), w)
		} else {
			w.remote = append(w.remote, child.Source)
		}
	}
	return w
}

func (w *walked) staged(content string) bool {
	return w.files[assets.NodeDir+"/staged/"+assets.NewBlob([]byte(content)).Digest] == content
}

func (w *walked) pointsToSealed() bool {
	return len(w.remote) > 0 && strings.Contains(w.remote[len(w.remote)-1], "/sealed/")
}

func mustUnseal(t testing.TB, req Request, spec int64) []byte {
	t.Helper()
	config, err := Unsealed(req, spec, "ticket")
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func mustRender(t testing.TB, req Request) Config {
	t.Helper()
	config, err := NewRenderer().Render(req)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestEveryVersionIsKept(t *testing.T) {
	type sample struct{ name, template, spec string }
	var samples []sample
	for variant, spec := range map[string]string{
		"fcos 1.0.0": "3.0.0", "fcos 1.1.0": "3.1.0", "fcos 1.2.0": "3.2.0", "fcos 1.3.0": "3.2.0", "fcos 1.4.0": "3.3.0",
		"fcos 1.5.0": "3.4.0", "fcos 1.6.0": "3.5.0", "fcos 1.7.0": "3.6.0", "flatcar 1.0.0": "3.3.0", "flatcar 1.1.0": "3.4.0",
	} {
		samples = append(samples, sample{variant + ".yaml", "variant: " + strings.Replace(variant, " ", "\nversion: ", 1) +
			"\nstorage: {files: [{path: /etc/hostname, contents: {inline: {{.hostname}} }}]}", spec})
	}
	for _, spec := range strings.Fields("2.0.0 2.1.0 2.2.0 2.3.0 2.4.0 3.0.0 3.1.0 3.2.0 3.3.0 3.4.0 3.5.0 3.6.0") {
		filesystem := map[byte]string{'2': `"filesystem":"root",`}[spec[0]]
		samples = append(samples, sample{spec + ".ign", fmt.Sprintf(
			`{"ignition":{"version":%q},"storage":{"files":[{%s"path":"/etc/hostname","mode":420,"contents":{"source":"data:,n1"}}]}}`, spec, filesystem), spec})
	}
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) {
			req := sampleRequest(t, s.name, s.template, "", inlineFile("/etc/key", bundledText))
			got := walk(t, mustRender(t, req).JSON, nil)
			if got.versions[0] != s.spec || got.versions[1][0] != s.spec[0] || s.spec[0] == '3' && got.versions[1] != "3.0.0" {
				t.Errorf("versions are %v, from a config of %s", got.versions, s.spec)
			}
			walk(t, mustUnseal(t, req, int64(s.spec[0]-'0')), got)
			if got.files["/etc/hostname"] != "n1" || !got.staged(bundledText) || got.files[assets.NodeDir+"/bin/layout.sh"] != string(embedded("bin/layout.sh")) {
				t.Error("the user's file, the bundle's or the layout script is missing")
			}

			pointer := mustRender(t, req)
			got = walk(t, pointer.JSON, nil)
			want := []string{"https://192.0.2.1:8443/sealed/" + s.spec[:1] + "?mac=52%3A54%3A00%3A00%3A00%3A01"}
			if diff := cmp.Diff(want, got.remote); diff != "" || len(got.files) != 1 || strings.Contains(string(pointer.JSON), bundledText) {
				t.Errorf("the pointer has %d files; %s", len(got.files), diff)
			}
			var written bytes.Buffer
			err := WriteSealed(&written, req, pointer.Version.Major)
			sealed := written.Bytes()
			if err != nil || len(walk(t, sealed, nil).remote) != 4 {
				t.Errorf("the sealed config does not name its mark and its three files: %v", err)
			}
			for _, secret := range []string{bundledText, assets.NewBlob([]byte(bundledText)).Digest, req.Plan.Manifest.Revision()} {
				if strings.Contains(string(sealed), secret) {
					t.Errorf("the sealed config, which Ignition may print, has %s", secret)
				}
			}
		})
	}
}

func TestPlainGroupGetsTheUsersBytes(t *testing.T) {
	const raw = "{\n  \"ignition\": {\"version\": \"3.5.0\"},\n  \"passwd\": {\"users\": [{\"name\": \"a&b<{{.x}}\"}]}\n}\n"
	if got := mustRender(t, sampleRequest(t, "raw.ign", raw, "")).JSON; string(got) != raw {
		t.Errorf("got %s", got)
	}
}

func TestUsersMergesAndReplaceSurvive(t *testing.T) {
	for _, config := range []string{
		`{"ignition":{"version":"3.2.0","config":{"merge":[{"source":"https://example.org/theirs"}]}}}`,
		`{"ignition":{"version":"3.2.0","config":{"replace":{"source":"https://example.org/theirs"}}}}`,
		`{"ignition":{"version":"2.2.0","config":{"append":[{"source":"https://example.org/theirs"}]}}}`,
		`{"ignition":{"version":"2.2.0","config":{"replace":{"source":"https://example.org/theirs"}}}}`,
	} {
		got := walk(t, mustRender(t, sampleRequest(t, "a.ign", config, "", inlineFile("/k", bundledText))).JSON, nil)
		if len(got.remote) != 2 || got.remote[0] != "https://example.org/theirs" || !got.pointsToSealed() || !strings.Contains(config, got.versions[0]) {
			t.Errorf("%s gave versions %v and remote %v", config, got.versions, got.remote)
		}
		if got.appends > 1 {
			t.Errorf("%s gave a list that Flatcar LTS 4081 cannot translate", config)
		}
	}
}

func TestAClientOfSpec2GetsNothingElse(t *testing.T) {
	req := sampleRequest(t, "a.ign", `{"ignition":{"version":"2.2.0","config":{"append":[{"source":"https://example.org/theirs"}]}}}`, "", inlineFile("/k", bundledText))
	req.OnlySpec2 = true
	if got := walk(t, mustRender(t, req).JSON, nil); slices.Max(got.versions) != "2.2.0" || len(got.remote) != 2 {
		t.Errorf("it gets versions %v and remote %v", got.versions, got.remote)
	}
}

func TestOurHostsAreNeverProxied(t *testing.T) {
	for section, exempt := range map[string]bool{
		`"3.1.0","proxy":{"httpsProxy":"https://proxy.example"}`:                true,
		`"2.4.0","proxy":{"httpProxy":"http://proxy.example"}`:                  true,
		`"3.0.0","config":{"merge":[{"source":"https://example.org/theirs"}]}`:  true,
		`"3.4.0","config":{"replace":{"source":"https://example.org/theirs"}}`:  true,
		`"2.2.0","config":{"append":[{"source":"https://example.org/theirs"}]}`: false,
		`"3.4.0"`: false,
	} {
		req := sampleRequest(t, "a.ign", `{"ignition":{"version":`+section+`}}`, "", inlineFile("/k", bundledText))
		if got := walk(t, mustRender(t, req).JSON, nil).noProxy; slices.Equal(got, []string{"192.0.2.1", "boot.example"}) != exempt {
			t.Errorf("with %s, noProxy is %q", section, got)
		}
	}
}

func TestWhichConfigsHaveOnlyFiles(t *testing.T) {
	for rest, want := range map[string]bool{
		"passwd: {users: [{name: core}]}":                             true,
		"storage: {files: [{path: /etc/a}]}":                          true,
		"storage: {disks: [{device: /dev/sdb}]}":                      false,
		"storage: {filesystems: [{device: /dev/sdb, format: xfs}]}":   false,
		"kernel_arguments: {should_exist: [a]}":                       false,
		"ignition: {config: {merge: [{source: 'http://a.example'}]}}": false,
	} {
		if got := mustRender(t, sampleRequest(t, "a.yaml", butaneHead+rest, "")).FilesOnly; got != want {
			t.Errorf("with %s, FilesOnly is %t", rest, got)
		}
	}
}

func TestATimeOutThatEndsAWaitIsWarnedOf(t *testing.T) {
	const config = butaneHead + "ignition: {timeouts: {http_total: 30}}\n"
	if _, warnings := NewRenderer().Check(sampleRequest(t, "a.yaml", config, "", inlineFile("/k", bundledText))); len(warnings) != 1 ||
		!strings.Contains(warnings[0].Message, "held for approval") {
		t.Errorf("the warnings are %+v", warnings)
	}
	if _, warnings := NewRenderer().Check(sampleRequest(t, "a.yaml", config, "")); warnings != nil {
		t.Errorf("with no sealed config, the warnings are %+v", warnings)
	}
}

func TestContentsArriveWholeOrAreLeftToTheNode(t *testing.T) {
	odd := []string{"", "a b+c%41,#?&\"'\\\r\n", "\x00\xff\xfe", "żółć 🔥"}
	large := strings.Repeat("x", 300<<10)
	files := []assets.File{inlineFile("/large", large)}
	for i, content := range odd {
		files = append(files, inlineFile(fmt.Sprint("/odd", i), content))
	}
	for i := range 30 {
		files = append(files, inlineFile(fmt.Sprint("/many", i), fmt.Sprint(i, large[:200<<10])))
	}
	req := sampleRequest(t, "", "", "", files...)
	config := mustUnseal(t, req, 3)
	got := walk(t, config, nil)
	for _, content := range odd {
		if !got.staged(content) {
			t.Errorf("%q did not arrive whole", content)
		}
	}
	if got.staged(large) || len(config) > maxInline+1<<20 {
		t.Errorf("the config has %d bytes", len(config))
	}
	req.HideContents = true
	if walk(t, mustUnseal(t, req, 3), nil).staged(odd[1]) {
		t.Error("contents were not hidden")
	}
}

func TestFaultsNameTheLineAndTheField(t *testing.T) {
	for name, c := range map[string]struct{ template, want string }{
		"key.yaml":      {butaneHead + "storage:\n  files:\n    - path: /a\n      content: {inline: x}\n", `key.yaml:6: storage.files.0.content: is not a field; did you mean "contents"?`},
		"newer.yaml":    {"variant: fcos\nversion: 1.0.0\nkernel_arguments: {}\n", "raise the version"},
		"key.ign":       {`{"ignition":{"version":"3.4.0"},"storage":{"flies":[]}}`, `did you mean "files"?`},
		"relative.yaml": {butaneHead + "storage:\n  files:\n    - path: a\n", "relative.yaml:5: storage.files.0.path"},
		"variable.yaml": {butaneHead + "# {{.zone}}\n", `variable.yaml:3: .zone: has no value; add "zone" to the group's metadata`},
		"syntax.yaml":   {butaneHead + "\n# {{if}}\n", "syntax.yaml:4:"},
		"local.yaml":    {butaneHead + "storage: {files: [{path: /a, contents: {local: /etc/shadow}}]}", "open ignition/etc/shadow: no such file"},
		"ours.yaml":     {butaneHead + "storage: {files: [{path: /var/lib/pilotlight/config}]}", "in the way of Pilotlight's own files"},
		"link.yaml":     {butaneHead + "storage: {links: [{path: /var/lib, target: /x}]}", "in the way of Pilotlight's own files"},
		"unit.yaml":     {butaneHead + "systemd: {units: [{name: pilotlight-agent.service, mask: true}]}", "reserved"},
		"output.yaml":   {`{{range 1000}}{{printf "%100000d" 1}}{{end}}`, "limit of 16 MiB"},
		"loop.yaml":     {"{{range 100000}}{{range 100000}}{{end}}{{end}}", "a million steps"},
		"variant.yaml":  {"variant: FLATCAR\nversion: 1.0.0\n", `no variant "FLATCAR" at version 1.0.0; write fcos with`},
		"version.yaml":  {"variant: fcos\nversion: 1.5\n", "needs a version of three numbers"},
		"empty.ign":     {"", "is empty"},
		"broken.ign":    {"{\n\"ignition\": {\n]", "broken.ign:3:"},
		"future.ign":    {`{"ignition":{"version":"3.9.0"}}`, "ignition.version"},
		"old.ign":       {`{"ignition":{"version":"2.2.0"},"storage":{"flies":[]}}`, "flies"},
	} {
		t.Run(name, func(t *testing.T) {
			req := sampleRequest(t, name, c.template, "", inlineFile("/k", bundledText))
			_, err := NewRenderer().Render(req)
			if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
			if faults := Try(req, faultsOf(NewRenderer())); len(faults) == 0 || faults[0].Unsure {
				t.Errorf("a trial finds %+v", faults)
			}
		})
	}
}

func TestUncheckedServesWhatUpstreamRefuses(t *testing.T) {
	req := sampleRequest(t, "oem.ign", `{"ignition":{"version":"3.3.0","config":{"merge":[{"source":"oem:///base.ign"}]}}}`, "")
	renderer := NewRenderer()
	if _, err := renderer.Render(req); err == nil {
		t.Error("it was served though checked")
	}
	req.Plan.Profile.IgnitionUnchecked = true
	if _, err := renderer.Render(req); err != nil {
		t.Error(err)
	}
}

// FuzzQuery checks that a query's value reaches its file whole, or is refused.
func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"r4", "rack+%234", "x%0A++++-+path:+/evil", "a%22%7D%7D,%7Bpath:/evil", "null", "*a", "%27", "1e3", "~", "a:"} {
		f.Add(seed)
	}
	renderer := NewRenderer()
	f.Fuzz(func(t *testing.T, value string) {
		for _, form := range []string{"{{.request.query.v}}", `"{{.request.query.v}}"`, "|-\n          {{.request.query.v}}"} {
			req := sampleRequest(t, "a.yaml", butaneHead+"storage:\n  files:\n    - path: /v\n      contents:\n        inline: "+form+"\n", "v="+strings.ReplaceAll(value, "&", "%26"))
			if req.Labels["v"] == "" {
				return
			}
			if config, err := renderer.Render(req); err == nil {
				if diff := cmp.Diff(map[string]string{"/v": req.Labels["v"]}, walk(t, config.JSON, nil).files); diff != "" {
					t.Errorf("as %s: %s", form, diff)
				}
			}
		}
	})
}

// FuzzConfig checks that whatever is served is a config that leads to our files.
func FuzzConfig(f *testing.F) {
	f.Add(`{"ignition":{"version":"3.4.0","config":{"merge":null}},"storage":{"files":[{"path":"/a"}]}}`, true)
	f.Add(`{"ignition":{"version":"2.3.0","config":{"replace":{"source":"http://a/b"}}}}`, true)
	f.Add(butaneHead+"passwd: {users: [{name: {{.hostname}}{{range 2}}{{.}}{{end}} }]}", false)
	renderer := NewRenderer()
	f.Fuzz(func(t *testing.T, template string, raw bool) {
		name := map[bool]string{true: "a.ign", false: "a.yaml"}[raw]
		config, err := renderer.Render(sampleRequest(t, name, template, "", inlineFile("/k", bundledText)))
		if err != nil {
			return
		}
		var c wireConfig
		_ = json.Unmarshal(config.JSON, &c) // the user's entries need not fit our types
		var last source
		entries := map[int64][]json.RawMessage{2: c.Ignition.Config.Append, 3: c.Ignition.Config.Merge}[config.Version.Major]
		if len(entries) > 0 {
			_ = json.Unmarshal(entries[len(entries)-1], &last)
		}
		child, err := dataurl.DecodeString(last.Source)
		if err != nil || !strings.Contains(string(child.Data), "sealed") {
			t.Errorf("our fragment is not the last entry of %.300s", config.JSON)
		}
	})
}

func TestAnUnknownReleasePolicyIsRefused(t *testing.T) {
	req := sampleRequest(t, "", "", "", inlineFile("/a", bundledText))
	req.Plan.Group.Release = "never"
	if config, err := NewRenderer().Render(req); err == nil {
		t.Errorf("it is served %.200s", config.JSON)
	}
}

func TestOurConfigIsMergedWhereTheUserWroteNull(t *testing.T) {
	for _, rest := range []string{``, `, "config": null`, `, "Config": {"merge": null}`} {
		req := sampleRequest(t, "t.ign", `{"ignition": {"version": "3.0.0"`+rest+`}}`, "", inlineFile("/a", bundledText))
		req.Plan.Profile.IgnitionUnchecked = true
		if !walk(t, mustRender(t, req).JSON, nil).pointsToSealed() {
			t.Errorf("with %q, our config is missing", rest)
		}
	}
}

// faultsOf returns Check without its warnings.
func faultsOf(r *Renderer) func(Request) []Fault {
	return func(req Request) []Fault {
		faults, _ := r.Check(req)
		return faults
	}
}
