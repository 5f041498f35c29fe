package assets

import (
	"strings"
	"testing"
)

func text(content string) Data { return Data{Content: &content} }

func TestCheck(t *testing.T) {
	file := func(f File) Bundle { return Bundle{Files: []File{f}} }
	with := func(a Attributes) Bundle { return file(File{Path: "/a", Data: text(""), Attributes: a}) }
	const hidden = "hunter2!"
	for _, test := range []struct {
		bundle Bundle
		fields string
	}{
		{Bundle{}, ""},
		{with(Attributes{"4755", "etcd", "232", "container_file_t"}), ""},
		{with(Attributes{"rw", "a:b", "4294967296", "system_u:object_r"}), "files[0].mode files[0].owner files[0].group files[0].selinux"},
		{with(Attributes{Mode: "0648", Owner: "-root"}), "files[0].mode files[0].owner"},
		{with(Attributes{Mode: "17777"}), "files[0].mode"},
		{file(File{Path: "/a"}), "files[0]"},
		{file(File{Path: "/a", Source: "a", Data: text(hidden)}), "files[0]"},
		{file(File{Path: "/a", Tree: map[string]Data{"b": text("")}, Data: text(hidden)}), "files[0]"},
		{file(File{Path: "/a", Data: Data{Content: new(hidden), ContentBase64: new("")}}), "files[0]"},
		{file(File{Path: "/a", Data: Data{ContentBase64: new(hidden)}}), "files[0].content_base64"},
		{file(File{Path: "/a", Source: "a", Data: Data{SHA256: hidden}}), "files[0].sha256"},
		{file(File{Path: "/a", Tree: map[string]Data{"../b": text(""), "c": {}}}), "files[0].tree files[0].tree.c"},
		{Bundle{Directories: []Directory{{"etc", Attributes{Mode: "7"}}}, Script: hidden + "\x00"}, "directories[0].path directories[0].mode script"},
	} {
		var fields []string
		test.bundle.Check(func(field, message string) {
			fields = append(fields, field)
			if strings.Contains(message, hidden) {
				t.Errorf("%s repeats the contents: %s", field, message)
			}
		})
		if got := strings.Join(fields, " "); got != test.fields {
			t.Errorf("%+v has faults in %q, want %q", test.bundle, got, test.fields)
		}
	}
}

func destinations() map[string]string {
	return map[string]string{
		"/etc/a": "", "/etc/a/": "", `/opt/it's "$HOME" *`: "", "/var/lib/pilotlight2": "",
		"/etc/systemd/system/pilotlight-agent.service.d/proxy.conf": "",

		"": "is missing", "etc/a": "is relative", "/": "below /", "/etc/../a": "below /", "/etc//a": "below /",
		"/a\tb": "control character", "/a\nb": "control character", "/\xff": "not UTF-8",
		"/" + strings.Repeat("a", 256): "too long", strings.Repeat("/a", 513): "too long",
		NodeDir: "reserved", NodeDir + "/state/succeeded": "reserved", "/run/pilotlight/grant/a.service": "reserved",
		"/etc/.pilotlight-tmp": "reserved", "/etc/systemd/system/a.service.d/pilotlight-gate.conf": "reserved",
	}
}

func TestDestinations(t *testing.T) {
	for path, want := range destinations() {
		if got := CheckPath(path); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.60q gets %q, want %q", path, got, want)
		}
	}
}
