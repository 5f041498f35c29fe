package catalog_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const flatcarHead = "variant: flatcar\nversion: 1.1.0\n"

// checked returns what check says of a directory with machine 1 and the files, with its path left out.
func checked(t *testing.T, files st.Files) (text string, valid bool) {
	dir := t.TempDir()
	st.Write(t, dir, st.Files{"groups/node1.yaml": st.Group(1, ""), "profiles/node.yaml": "ignition_id: a.yaml", "ignition/a.yaml": flatcarHead,
		"assets/k": "", "assets/i": "", "assets/os.raw": "", "generic/g": ""}.With(files))
	_, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, filepath.Join(dir, "assets"), ignition.NewRenderer())
	return strings.ReplaceAll(faults.Error(), dir+"/", ""), faults.Err() == nil
}

func TestBootSettingsThatCannotWork(t *testing.T) {
	const (
		own     = "${pilotlight_url}"
		config  = "ignition.config.url=" + own + "/ignition?mac=${mac:hexhyp} "
		flatcar = config + "flatcar.first_boot=1 "
		fedora  = config + "ignition.firstboot ignition.platform.id=metal "
		install = "coreos.inst.ignition_url=" + own + "/ignition?mac=${mac} "
		mirror  = "http://mirror.example/"
	)
	for _, c := range []struct{ kernel, initrd, args, want string }{
		{args: flatcar},
		{args: fedora + "coreos.live.rootfs_url=" + own + "/assets/os.raw", kernel: mirror + "fcos-live-kernel", initrd: mirror + "fcos-live-initramfs.img"},
		{args: install + "coreos.inst.install_dev=/dev/sda coreos.inst.insecure coreos.inst.image_url=" + own + "/assets/os.raw"},
		{args: flatcar + "initrd=main a=" + mirror + "assets/other", initrd: "--name main /assets/i"},
		{args: "ignition.config.url=http://${net0/next-server}:8080/ignition?mac=${mac}&os=installed flatcar.first_boot=1"},

		{args: flatcar + "talos.platform=metal talos.config=" + own + "/assets/m.yaml", want: "/assets/m.yaml is not there"},
		{args: flatcar + "x=" + own + "/assets/{{.hostname}}.yaml", want: "/assets/node1.yaml is not there"},
		{args: flatcar + "ds=nocloud;s=" + own + "/assets/seed/", want: "/assets/seed/ is not there"},
		{args: "ignition.config.url=http://boot:8080/ignition?mac=${mac} flatcar.first_boot=1 x=http://boot:8080/assets/x", want: "/assets/x is not there"},
		{args: "ignition.config.url=http://boot/assets/a.ign flatcar.first_boot=1", want: "unless http://boot is another server"},
		{args: flatcar, kernel: "/assets/{{.hostname}}/k", want: "/assets/node1/k is not there"},
		{args: flatcar, kernel: "vmlinuz", want: "a file's path begins with /assets/"},
		{args: flatcar, initrd: "/images/0123/i", want: "none of the profile's images"},
		{args: flatcar + "x=" + own + "/generci?mac=${mac}", want: "did you mean /generic?"},
		{args: flatcar + "x=" + own + "/cloud?mac=${mac}", want: "the profile has no cloud_id"},
		{args: "flatcar.first_boot=1 ignition.config.url=" + own + "/ignition?uuid=${uuid}", want: "with no mac in its query"},
		{args: "flatcar.first_boot=1 ignition.config.url=" + own + "/ignition", want: "add mac=${netX/mac:hexhyp}"},
		{args: "quiet", want: "name no Ignition config"},
		{args: config, want: "no first boot"},
		{args: config + "flatcar.first_boot=0", want: "no first boot"},
		{args: config + "ignition.firstboot", want: "lack ignition.platform.id=metal"},
		{args: fedora, kernel: mirror + "flatcar_production_pxe.vmlinuz", want: "lack flatcar.first_boot=1"},
		{args: flatcar, kernel: mirror + "fcos-live-kernel", want: "are Flatcar's"},
		{args: flatcar, kernel: mirror + "flatcar_production_pxe.vmlinuz", initrd: "-", want: "go with no initrd"},
		{args: fedora, initrd: mirror + "fcos-live-initramfs.img", want: "lack coreos.live.rootfs_url"},
		{args: install, want: "lack coreos.inst.install_dev"},
		{args: install + "coreos.inst.install_dev=/dev/sda coreos.inst.image_url=" + own + "/assets/os.raw", want: "/assets/os.raw.sig is not there"},
		{args: flatcar + "flatcar.autologn", want: "did you mean flatcar.autologin?"},
		{args: "flatcar.first_boot=1 ignition.config.url=/ignition?mac=1", want: "no whole URL"},
		{args: flatcar + "initrd=main", want: "no initrd has that name"},
		{args: flatcar + "x=${mac:hexyp}", want: `no type "hexyp"`},
		{args: flatcar + "x=${pilotlight-url}/a", want: "did you mean ${pilotlight_url}?"},
		{args: flatcar + "x=“a”", want: "curly quote"},
		{args: flatcar + `x="a`, want: "never closed"},
		{args: flatcar + "x = a", want: "a space before ="},
		{args: flatcar + strings.Repeat("x", 2048), want: "the kernel keeps 2047"},
		{args: flatcar + "talos.config=http://a/b", want: "lack talos.platform"},
		{args: flatcar, kernel: "https://mirror.example/k", want: "needs HTTPS"},
	} {
		kernel, initrd := cmp.Or(c.kernel, "/assets/k"), cmp.Or(c.initrd, "/assets/i")
		initrds, script := fmt.Sprintf("%q", initrd), "initrd "+initrd
		if initrd == "-" {
			initrds, script = "", ""
		}
		for form, files := range map[string]st.Files{
			"a profile": {"profiles/node.yaml": fmt.Sprintf("boot: {kernel: %q, initrd: [%s], args: [%q]}\nignition_id: a.yaml", kernel, initrds, c.args)},
			"a script": {"profiles/node.yaml": "ipxe_id: own\nignition_id: a.yaml",
				"ipxe/own": fmt.Sprintf("#!ipxe\nset k %s\nkernel ${k} %s\n%s\nboot", kernel, c.args, script)},
		} {
			if form == "a script" && c.want == "name no Ignition config" {
				continue
			}
			if got, valid := checked(t, files); !valid || !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("%s with %s %s %.200s gives %q, want a warning with %q", form, kernel, initrd, c.args, got, c.want)
			}
		}
	}
}

func TestWhatCheckSaysOfFilesAsUsersWriteThem(t *testing.T) {
	butane := func(text string) st.Files { return st.Files{"ignition/a.yaml": flatcarHead + text} }
	for name, c := range map[string]struct {
		files st.Files
		valid bool
		want  []string
	}{
		"a merge":            {butane("storage:\n  directories:\n    - &d {path: /a, mode: 0700}\n    - <<: *d\n      path: /b\n"), true, nil},
		"a key for anchors":  {butane("x-common: &d {mode: 0700}\nstorage: {directories: [{<<: [*d], path: /a}]}"), true, nil},
		"a typo in a merge":  {butane("x-common: &d {mdoe: 0700}\nstorage: {directories: [{<<: *d, path: /a}]}"), false, []string{`did you mean "mode"?`}},
		"a typo by a merge":  {butane("storage:\n  directories:\n    - &d {path: /a}\n    - <<: *d\n      path: /b\n      usr: {id: 1}\n"), false, []string{"a.yaml:8: storage.directories.1.usr"}},
		"an anchored typo":   {butane("storgae: &d {}\nsystemd: *d"), false, []string{`did you mean "storage"?`}},
		"anchors in a group": {st.Files{"groups/node1.yaml": "x-base: &b {profile: node}\n<<: *b\nmetadata: {a: &n {b: c}, d: {<<: *n}}"}, true, nil},
		"Butane's warnings": {butane("storage:\n  files:\n    - path: /a\n      mode: 644\nsystemd:\n  units:\n    - name: a.service\n      enabled: true\n      contents: \"[Service]\"\n"),
			true, []string{"a.yaml:6: warning: storage.files.0.mode: ", "specified in octal", "a.yaml:11: warning: systemd.units.0.contents", "install section"}},
		"Ignition's warnings": {st.Files{"profiles/node.yaml": "ignition_id: a.ign", "ignition/a.ign": "{\"ignition\": {\"version\": \"3.0.0\"},\n\"storage\": {\"files\": [{\"path\": \"/a\", \"mode\": 2541}]}}"},
			true, []string{"a.ign:2: warning: storage.files.0"}},
		"spec 2's warnings": {st.Files{"profiles/node.yaml": "ignition_id: a.ign", "ignition/a.ign": `{"ignition": {"version": "2.2.0"}, "storage": {"files": [{"filesystem": "root", "path": "/a"}]}}`},
			true, []string{"a.ign:1: warning: ", "permissions unset"}},
		"an unused profile":      {st.Files{"profiles/old.yaml": "ignition_id: gone.ign", "profiles/older.json": "{", "profiles/oldest.yaml": "ignition_id: b.ign", "ignition/b.ign": "{"}, true, []string{"old.yaml:1: warning", "older.json:1: warning", "b.ign:1: warning", "once a group uses it"}},
		"that profile, in use":   {st.Files{"profiles/old.json": "{", "groups/old.yaml": "profile: old"}, false, []string{"old.json:1: is not valid"}},
		"dot-files":              {st.Files{"assets/os/.treeinfo": "", "assets/os/.env": "", "assets/.git/config": "", "assets/.gitkeep": ""}, true, []string{`assets: warning: ".git" is not served`, `"os/.env" is not served`}},
		"an installer, no disk":  {st.Files{"profiles/node.yaml": "boot: {kernel: /assets/k, args: ['coreos.inst.ignition_url=${pilotlight_url}/ignition?mac=${mac}']}\nignition_id: a.yaml\ninstaller: coreos-installer.service"}, false, []string{"node.yaml:1: boot.args: lack coreos.inst.install_dev"}},
		"Docker's braces":        {butane(`passwd: {users: [{name: "{{.Names}}"}]}`), false, []string{`add "Names" to the group's metadata`, `writing {{"{{"}}`, `(for group "node1" in groups/node1.yaml)`}},
		"Jinja's braces":         {butane(`passwd: {users: [{name: "{{ a | b(1) }}"}]}`), false, []string{`writing {{"{{"}}`}},
		"braces that are kept":   {butane(`passwd: {users: [{name: '{{"{{"}}.Names}}'}]}`), true, nil},
		"a list of MACs":         {st.Files{"groups/pool.json": `{"profile": "node", "selector": {"mac": ["52:54:00:aa:00:02"]}}`}, false, []string{"one profile to many machines"}},
		"MACs with commas":       {st.Files{"groups/pool.yaml": "profile: node\nselector: {mac: '52:54:00:aa:00:02, 52:54:00:aa:00:03'}"}, false, []string{"one profile to many machines"}},
		"a parked group":         {st.Files{"groups/spare.yaml": "profile: node\nselector: {mac: nobody}"}, false, []string{"six pairs", ".disabled"}},
		"one group's metadata":   {butane("passwd: {users: [{name: {{.hostname}}}]}").With(st.Files{"groups/new.yaml": "profile: node\nmetadata: {}"}), false, []string{"groups/new.yaml:2: metadata: does not suit ignition/a.yaml:3: .hostname: has no value"}},
		"a missing local file":   {butane("storage: {files: [{path: /a, contents: {local: gone}}]}"), false, []string{"a.yaml:3: ", "open ignition/gone: no such file", "put the file itself below ignition/"}},
		"a local file elsewhere": {butane("storage: {files: [{path: /a, contents: {local: ../generic/g}}]}"), false, []string{"outside the files directory"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, valid := checked(t, c.files)
			st.Contains(t, got, c.want...)
			if valid != c.valid || c.want == nil && got != "" || strings.Contains(got, "treeinfo") || strings.Contains(got, "in YAML, put") {
				t.Errorf("valid: %v, with %s", valid, got)
			}
		})
	}
}

func TestAMergedFileThatIsNoConfig(t *testing.T) {
	for child, warned := range map[string]bool{"": true, `{"ign`: true, flatcarHead: true, `{"ignition":{"version":"3.3.0"}}`: false} {
		dir := t.TempDir()
		st.Write(t, dir, st.Files{"groups/g.yaml": "profile: p", "profiles/p.yaml": "ignition_id: a.yaml", "ignition/child.ign": child,
			"ignition/a.yaml": flatcarHead + "ignition: {config: {merge: [{local: child.ign}]}}"})
		_, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", ignition.NewRenderer())
		if strings.Contains(fmt.Sprint(faults), "merge.0: is not an Ignition config") != warned {
			t.Errorf("%q gives %v", child, faults)
		}
	}
}

func TestNoLocalFileIsReadFromOutsideItsFolder(t *testing.T) {
	for local, want := range map[string]string{
		"files: [{path: /a, contents: {local: tree/inside}}]":                             "data:,motd",
		"trees: [{local: tree}]":                                                          `"target":"../../secret"`,
		"files: [{path: /a, contents: {local: tree/inside}}], trees: [{local: tree}]":     `"target":"../motd"`,
		"files: [{path: /a, contents: {local: tree/out}}]":                                "",
		"files: [{path: /a, contents: {local: tree/out}}], trees: [{local: tree}]":        "",
		"files: [{path: /a, contents: {local: tree/folder/key}}], trees: [{local: tree}]": "",
		"files: [{path: /a, contents: {local: tree/folder/key}}]":                         "",
	} {
		dir := t.TempDir()
		st.Write(t, dir, st.Files{"groups/g.yaml": "profile: p", "profiles/p.yaml": "ignition_id: a.yaml", "ignition/motd": "motd", "ignition/tree/.hidden": "",
			"ignition/a.yaml": flatcarHead + "storage: {" + local + "}", "secret": st.Secret, "keys/key": st.Secret})
		for link, target := range map[string]string{"inside": "../motd", "out": "../../secret", "folder": "../../keys", "dangling": "/no/such"} {
			st.Must(t, os.Symlink(target, filepath.Join(dir, "ignition/tree", link)))
		}
		renderer := ignition.NewRenderer()
		snapshot, faults := catalog.Check(t.Context(), datadir.Dir{Path: dir}, "", renderer)
		config, _ := compose.New(renderer, snapshot).Config(ignition.Request{Plan: snapshot.Plan("g")})
		if (faults.Err() != nil) != (want == "") || !strings.Contains(string(config.JSON), want) || strings.Contains(string(config.JSON), st.Secret) {
			t.Errorf("%s gives %s and %v", local, config.JSON, faults)
		}
		if shared, _ := snapshot.Get(definitions.SharedFiles).(*definitions.Template); strings.Contains(fmt.Sprintf("%#v", shared.Files), st.Secret) {
			t.Error("a file from outside was read")
		}
	}
}
