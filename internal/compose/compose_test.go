package compose

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	bootURL    = "http://192.0.2.1:8080"
	butaneHead = "variant: fcos\nversion: 1.5.0\n"
)

// templates are keyed by "kind/id".
type templates map[string]string

func (all templates) composer() Composer {
	return Composer{Renderer: ignition.NewRenderer(), Template: func(ref definitions.Ref) (string, bool) {
		text, found := all[string(ref.Kind)+"/"+ref.ID]
		return text, found
	}}
}

func requestFor(p profiles.Profile) ignition.Request {
	p.ID = "p"
	group := &groups.Group{ID: "g", Metadata: groups.Metadata{"rack": "r1", "empty": "", "chained": "a && b"}}
	return ignition.Request{
		Plan:   &lifecycle.Plan{Group: group, Profile: &p, Manifest: assets.NewManifest(nil, nil)},
		Labels: groups.Labels{"mac": "52:54:00:00:00:01"}, RawQuery: "mac=52:54:00:00:00:01",
		Server: ignition.Server{BootURL: bootURL},
	}
}

func kernelWith(args ...string) profiles.Boot {
	return profiles.Boot{Kernel: "/assets/k", Initrd: []string{"/assets/i"}, Args: args}
}

func wantError(t *testing.T, err error, text string, notDefined bool) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.As(err, new(NotDefinedError)) != notDefined {
		t.Errorf("got the error %#v, want one with %q that is a NotDefinedError: %v", err, text, notDefined)
	}
}

func TestEachLoaderGetsItsOwnLanguage(t *testing.T) {
	req := requestFor(profiles.Profile{Boot: kernelWith("u=${pilotlight_url}/x?m=${netX/mac:hexhyp}&s=${serial:uristring}")})
	const grubKernel = `/assets/k" u=` + bootURL + `/x?m=${net_default_mac}\&s=${serial}`
	for loader, want := range map[Loader][]string{
		IPXE: {"#!ipxe\nkernel /assets/k u=" + bootURL + "/x?m=${netX/mac:hexhyp}&s=${serial:uristring} initrd=i\ninitrd /assets/i\nboot\n"},
		GRUB: {"\nlinuxefi \"" + grubKernel + "\ninitrdefi \"/assets/i\"\n", "\nlinux \"" + grubKernel + "\ninitrd \"/assets/i\"\n"},
		SignedGRUB: {
			`if linux "(http,192.0.2.1:8080)` + grubKernel + `; then if initrd "(http,192.0.2.1:8080)/assets/i"; then boot; fi; fi` + "\n" +
				`if linux "` + grubKernel + `; then if initrd "/assets/i"; then boot; fi; fi`,
		},
	} {
		script, err := templates{}.composer().Script(req, loader)
		if err != nil || !script.Static || len(script.Fetches) < 2 || script.Fetches[0].Path != "/assets/k" || script.Fetches[1].Path != "/assets/i" {
			t.Errorf("loader %d gets %+v and the error %v", loader, script, err)
		}
		for _, part := range want {
			if !strings.Contains(string(script.Body), part) {
				t.Errorf("loader %d gets\n%s\nwhich lacks\n%s", loader, script.Body, part)
			}
		}
	}
}

func TestAScriptThatDependsOnTheMachineIsNotStatic(t *testing.T) {
	c := templates{"ipxe/own": "#!ipxe\necho {{.rack}}\n{{boot_commands}}"}.composer()
	for want, p := range map[string]profiles.Profile{
		"kernel /assets/k rack=r1 initrd=i\n": {Boot: kernelWith("rack={{.rack}}", "{{.empty}}")},
		"echo r1\nkernel /assets/k":           {Boot: kernelWith(), IPXEID: "own"},
		LiveRoute + "?mac=52%3A54":            {Boot: kernelWith("coreos.inst.ignition_url=x"), Installer: "i.service"},
	} {
		script, err := c.Script(requestFor(p), IPXE)
		if err != nil || script.Static || !strings.Contains(string(script.Body), want) {
			t.Errorf("got %q, static %v, error %v; want %q", script.Body, script.Static, err, want)
		}
	}
}

func TestWhatAScriptIsRefusedFor(t *testing.T) {
	c := templates{"ipxe/bare": "boot", "ipxe/silent": "#!ipxe\nkernel k coreos.inst.ignition_url=x"}.composer()
	for _, test := range []struct {
		profile    profiles.Profile
		loader     Loader
		want       string
		notDefined bool
	}{
		{profiles.Profile{}, IPXE, "no boot.kernel", true},
		{profiles.Profile{IPXEID: "bare"}, GRUB, "no boot.kernel", true},
		{profiles.Profile{IPXEID: "bare"}, IPXE, "ipxe/bare:1: is not an iPXE script", false},
		{profiles.Profile{IPXEID: "silent", Installer: "i.service"}, IPXE, "installed at every boot", false},
		{profiles.Profile{Boot: kernelWith("{{.chained}}")}, IPXE, "boot.args[0]: once its template has run", false},
		{profiles.Profile{Boot: profiles.Boot{Kernel: "https://a.invalid/k"}}, SignedGRUB, "cannot fetch https://a.invalid/k", false},
		{profiles.Profile{Boot: kernelWith()}, SignedGRUB + 1, "unknown loader", false},
	} {
		_, err := c.Script(requestFor(test.profile), test.loader)
		wantError(t, err, test.want, test.notDefined)
	}
	req := requestFor(profiles.Profile{Boot: kernelWith(), Installer: "i.service"})
	req.Labels = nil
	_, err := c.Script(req, IPXE)
	wantError(t, err, "the query has no mac", false)
}

func TestDiskScript(t *testing.T) {
	for _, way := range []profiles.DiskBoot{"", profiles.DiskNoOffer, profiles.DiskSanboot, profiles.DiskExit} {
		for loader, command := range map[Loader]string{IPXE: "sanboot", GRUB: "chainloader"} {
			got, err := DiskScript(requestFor(profiles.Profile{DiskBoot: way}).Plan, loader, false)
			if err != nil || strings.Contains(string(got), command) == (way == profiles.DiskExit) || !strings.HasSuffix(string(got), "\nexit 1\n") {
				t.Errorf("with %q, the script is %q and the error %v", way, got, err)
			}
		}
	}
	fedora := requestFor(profiles.Profile{Boot: kernelWith("coreos.inst.ignition_url=x"), Installer: "coreos-installer.service"}).Plan
	for plan, order := range map[*lifecycle.Plan][]string{
		nil:    {"0x80", "0x87", `\flatcar`, `\fedora\shim`, `\BOOT\BOOT${efiarch}.EFI ||`},
		fedora: {`\fedora\shim`, `\flatcar`, `\BOOT\BOOT${efiarch}.EFI ||`},
	} {
		got, _ := DiskScript(plan, IPXE, false)
		rest := string(got)
		for _, part := range order {
			var found bool
			if _, rest, found = strings.Cut(rest, part); !found {
				t.Fatalf("it does not try %q in turn:\n%s", order, got)
			}
		}
	}
	_, err := DiskScript(requestFor(profiles.Profile{DiskBoot: "usb"}).Plan, IPXE, false)
	wantError(t, err, `unknown disk_boot "usb"`, false)
}

func TestTheHookIsGivenOnlyWhereItIsWantedAndFits(t *testing.T) {
	for name, c := range map[string]struct {
		installer, arg string
		want           bool
	}{
		"a machine with no agent": {"", "quiet", false},
		"an installer":            {"i.service", strings.Repeat("x", 1000), true},
		"long arguments":          {"i.service", strings.Repeat("x", 1200), false},
	} {
		for _, loader := range []Loader{IPXE, GRUB, SignedGRUB} {
			boot := kernelWith(c.arg, "flatcar.first_boot=1", "ignition.config.url=/ignition")
			script, err := templates{}.composer().Script(requestFor(profiles.Profile{Boot: boot, Installer: c.installer}), loader)
			if err != nil || strings.Contains(string(script.Body), "pilotlight.failed="+bootURL) != c.want {
				t.Errorf("%s gets %s (%v)", name, script.Body, err)
			}
		}
	}
	if n := maxArgs + len(strings.Join(hookArgs, " ")); n > 2048-250 {
		t.Errorf("a command line may have %d bytes, before its loader has filled it in", n)
	}
}

func TestFirstScriptTriesPeersAndLeavesOnlyIfItMay(t *testing.T) {
	for _, wait := range []bool{false, true} {
		script := string(FirstScript(wait, []string{"http://peer.invalid"}, ""))
		if strings.Contains(script, StrangerRoute[1:]) == wait || !strings.Contains(script, " http://peer.invalid/ipxe?uuid=") {
			t.Errorf("waiting for a group: %v, the script is\n%s", wait, script)
		}
	}
}

func TestTextUsesOnlyTheTemplatesOfItsKind(t *testing.T) {
	c := templates{
		"generic/t": `{{include "part" .}}`, "generic/part": "generic {{.rack}}",
		"cloud/t": `{{include "part" .}}`, "cloud/part": "#cloud-config\nrack: {{.rack}}",
		"cloud/plain": "rack: r1", "cloud/broken": "#cloud-config\na: [", "ipxe/t": "#!ipxe",
	}.composer()
	req := requestFor(profiles.Profile{GenericID: "t", CloudID: "t", IPXEID: "t"})
	for kind, want := range map[definitions.Kind]string{
		definitions.KindGeneric: "generic r1", definitions.KindCloud: "#cloud-config\nrack: r1",
	} {
		if got, err := c.Text(req, kind); string(got) != want {
			t.Errorf("%s gives %q and the error %v", kind, got, err)
		}
	}
	_, err := c.Text(req, "novel")
	wantError(t, err, "has no novel_id", true)
	for id, want := range map[string]string{"": "has no cloud_id", "plain": "neither a cloud-config", "broken": "does not give YAML"} {
		_, err := c.Text(requestFor(profiles.Profile{CloudID: id}), definitions.KindCloud)
		wantError(t, err, want, id == "")
	}
}

func TestAnInstallerThatWipesIsRefused(t *testing.T) {
	c := templates{
		"ignition/wipes": butaneHead + "storage: {disks: [{device: /dev/sda, wipe_table: true}]}",
		"ignition/safe":  butaneHead,
	}.composer()
	for id, refused := range map[string]bool{"wipes": true, "safe": false} {
		req := requestFor(profiles.Profile{IgnitionID: id, Installer: "coreos-installer.service"})
		config, err := c.Config(req)
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckWipes(req, config); refused {
			wantError(t, err, BeforeTheGuard, false)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestCheckBlamesEachTemplateAndTheProfile(t *testing.T) {
	c := templates{"ignition/t": "{{.unset}}", "generic/t": "{{.unset}}", "cloud/t": "x", "ipxe/t": "x"}.composer()
	// An iPXE template is not tried with boot commands that are invalid themselves.
	for arg, want := range map[string]string{"quiet": "ignition generic cloud ipxe", "{{.unset}}": "ignition generic cloud profile"} {
		var blamed []string
		req := requestFor(profiles.Profile{Boot: kernelWith(arg), IgnitionID: "t", GenericID: "t", CloudID: "t", IPXEID: "t"})
		c.Check(req, Findings{Fault: func(ref definitions.Ref, f ignition.Fault) {
			if !f.Warning {
				blamed = append(blamed, string(ref.Kind))
			}
		}})
		if got := strings.Join(blamed, " "); got != want {
			t.Errorf("with the argument %s, it blames %q, want %q", arg, got, want)
		}
	}
}

func TestAssetsStayInsideTheirFolders(t *testing.T) {
	first, second, outside := t.TempDir(), t.TempDir(), t.TempDir()
	write := func(folder, name string) error { return os.WriteFile(filepath.Join(folder, name), nil, 0o600) }
	err := errors.Join(write(first, "a"), write(first, ".hidden"), write(second, "b"), write(outside, "secret"),
		os.Mkdir(filepath.Join(first, "folder"), 0o700),
		os.Symlink(filepath.Join(first, "a"), filepath.Join(first, "inside")),
		os.Symlink(filepath.Join(outside, "secret"), filepath.Join(first, "outside")))
	if err != nil {
		t.Fatal(err)
	}
	folders, boot := []string{first, "", second}, profiles.Boot{Kernel: "https://a.invalid/k"}
	for _, name := range []string{"a", "b", "inside", ".hidden", "outside", "folder", "absent"} {
		boot.Initrd = append(boot.Initrd, "/assets/"+name)
	}
	boot.Args = []string{"inst.repo=${pilotlight_url}/assets/folder", "ks=${pilotlight_url}/assets/folder/${mac}.cfg",
		"url=${pilotlight_url}/assets/gone/${mac}.cfg", "config=${pilotlight_url}/assets/${mac}.yaml"}
	var got []string
	for _, f := range MissingAssets(folders, boot.Fetches("")) {
		got = append(got, strings.TrimPrefix(f.Path, "/assets/"))
	}
	if !slices.Equal(got, []string{".hidden", "outside", "folder", "absent", "gone/*"}) {
		t.Errorf("the missing assets are %q", got)
	}
	if got, _ := ListAssets(folders, ""); !slices.Equal(got, []string{"a", "b", "folder/", "inside"}) {
		t.Errorf("the listed assets are %q", got)
	}
}
