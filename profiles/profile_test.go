package profiles

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
)

func faultyFields(p Profile) string {
	var fields []string
	p.Check(func(field, _ string) { fields = append(fields, field) })
	return strings.Join(fields, " ")
}

func TestCheck(t *testing.T) {
	args := func(args ...string) Profile { return Profile{Boot: Boot{Kernel: "/assets/vmlinuz", Args: args}} }
	for _, test := range []struct {
		profile Profile
		fields  string
	}{
		{Profile{}, ""},
		{Profile{Installer: "installer@sda.service", DiskBoot: DiskSanboot}, ""},
		{args("console=ttyS0", "url=http://host/ignition?a=${mac:hexhyp}&b=1#c", "ds=nocloud;s=x"), ""},
		{Profile{Boot: Boot{Args: []string{"quiet"}}}, "boot.kernel"},
		{Profile{Boot: Boot{Kernel: "--name vmlinuz"}}, "boot.kernel"},
		{Profile{Boot: Boot{Kernel: "vmlinuz\nshell", Initrd: []string{"ok.img", "--name main", ""}}}, "boot.kernel boot.initrd[1] boot.initrd[2]"},
		{args("a || shell", "&&", "a ; b", "#c"), "boot.args[0] boot.args[1] boot.args[2] boot.args[3]"},
		{args(`\`, `root=C:\`, `a\b`), "boot.args[0] boot.args[1]"},
		{Profile{Installer: "installer", DiskBoot: "usb"}, "installer disk_boot"},
	} {
		if got := faultyFields(test.profile); got != test.fields {
			t.Errorf("%+v has faults in %q, want %q", test.profile, got, test.fields)
		}
	}
}

func TestCheckUnit(t *testing.T) {
	for name, good := range map[string]bool{
		"bootstrap.service": true, "coreos-installer.service": true, "join@eth0.service": true,
		"": false, "join@.service": false, "-h.service": false, "../a.service": false, "a b.service": false,
		"a.service\n": false, "a%n.service": false, "a.timer": false, "pilotlight-agent.service": false,
	} {
		if message := CheckUnit(name); (message == "") != good {
			t.Errorf("%q gets %q, want it accepted: %t", name, message, good)
		}
	}
}

func TestKindOfInstaller(t *testing.T) {
	for _, test := range []struct {
		installer, args      string
		fromArgs, configures bool
	}{
		{"", "coreos.inst.ignition_url=x", false, false},
		{"i.service", "flatcar.config.url=x", false, true},
		{"i.service", "quiet coreos.inst.ignition_url=x", true, false},
		{"i.service", "coreos.inst.ignition_url=x ignition.config.url=y", false, true},
	} {
		p := Profile{Installer: test.installer, Boot: Boot{Args: []string{test.args}}}
		if p.InstallsOwnConfig() != test.fromArgs || p.ConfiguresInstaller() != test.configures {
			t.Errorf("%+v: got %t and %t", test, p.InstallsOwnConfig(), p.ConfiguresInstaller())
		}
	}
}

type imageCase struct{ image, name, asset string }

func imageCases() []imageCase {
	return []imageCase{
		{"/assets/fcos/initrd.img", "initrd.img", "fcos/initrd.img"},
		{"assets/initrd.img?v=a/b", "initrd.img", "initrd.img"},
		{URLVariable + "/assets/my%20images/initrd.img", "initrd.img", "my images/initrd.img"},
		{"--name main /assets/initrd.img", "main", "initrd.img"},
		{"--timeout 5000 --name=main /assets/initrd.img", "main", "initrd.img"},
		{"-n main http://mirror.example/assets/initrd.img", "main", ""},
		{"/assets/${arch}/initrd.img", "initrd.img", "*"},
		{"/assets/%2e%2e/initrd.img", "initrd.img", ""},
	}
}

func assetsOf(b Boot) (names []string) {
	for _, f := range b.Fetches("") {
		if name, isAsset := f.Asset(); isAsset && f.Host == "" {
			names = append(names, name)
		}
	}
	return names
}

func TestImages(t *testing.T) {
	for _, test := range imageCases() {
		b := Boot{Kernel: "http://mirror.example/vmlinuz", Initrd: []string{test.image}, Args: []string{"quiet"}}
		if got, want := b.KernelArgs(), []string{"quiet", "initrd=" + test.name}; !slices.Equal(got, want) {
			t.Errorf("%q gives the arguments %q, want %q", test.image, got, want)
		}
		if got := strings.Join(assetsOf(b), ","); got != test.asset {
			t.Errorf("%q needs the assets %q, want %q", test.image, got, test.asset)
		}
	}
}

func TestProfilesOwnInitrdArgumentIsKept(t *testing.T) {
	b := Boot{Kernel: "/assets/vmlinuz", Initrd: []string{"a.img", "b.img"}, Args: []string{"quiet initrd=a.img"}}
	if got := b.KernelArgs(); !slices.Equal(got, b.Args) {
		t.Errorf("got %q, want %q", got, b.Args)
	}
}

// A Boot that passes Check makes one iPXE command of each line, has its initrd
// named, and needs no file from outside the assets folder.
func FuzzBoot(f *testing.F) {
	for _, test := range imageCases() {
		f.Add("/assets/vmlinuz", test.image, "console=ttyS0")
	}
	f.Add("k", "--name || i", `a\`)
	f.Add("k", `i\?v=1`, "a")
	f.Fuzz(func(t *testing.T, kernel, initrd, arg string) {
		b := Boot{Kernel: kernel, Initrd: []string{initrd}, Args: []string{arg}}
		if faultyFields(Profile{Boot: b}) != "" {
			return
		}
		args := b.KernelArgs()
		for _, line := range []string{kernel + " " + strings.Join(args, " "), initrd} {
			ends := func(word string) bool {
				return word == "||" || word == "&&" || word == ";" || strings.HasPrefix(word, "#")
			}
			if strings.ContainsAny(line, "\r\n\x00") || strings.HasSuffix(line, `\`) || slices.ContainsFunc(strings.Split(line, " "), ends) {
				t.Fatalf("%q is not one command", line)
			}
		}
		if args[0] != arg || !strings.Contains(strings.Join(args, " "), "initrd=") || strings.TrimSpace(kernel) == "" {
			t.Fatalf("%+v gives the arguments %q", b, args)
		}
		for _, name := range assetsOf(b) {
			if !fs.ValidPath(name) {
				t.Fatalf("%+v needs %q, which is not within the assets", b, name)
			}
		}
	})
}
