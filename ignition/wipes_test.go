package ignition

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/profiles"
)

func TestAnInstallersConfigThatWipesIsKnown(t *testing.T) {
	const wiping = `'{"ignition":{"version":"3.0.0"},"storage":{"disks":[{"device":"/dev/sda","wipeTable":true}]}}'`
	padded := strings.Replace(wiping, "}}'", "}}"+strings.Repeat(" ", 2000)+"'", 1) // so that Butane compresses it
	for config, want := range map[string]string{
		"storage: {files: [{path: /opt/x, contents: {inline: wipefs -a /dev/sda}}]}":                                                                    "",
		"storage: {filesystems: [{device: /dev/sda, format: ext4}]}":                                                                                    "storage.filesystems",
		"storage: {filesystems: [{device: /dev/disk/by-label/OEM, format: btrfs}]}":                                                                     "",
		`ignition: {config: {merge: [{inline: '{"ignition":{"version":"3.0.0"}}'}]}}`:                                                                   "",
		"storage: {disks: [{device: /dev/sda, wipe_table: true}]}":                                                                                      "storage.disks",
		"storage: {disks: [{device: /dev/sda, partitions: [{number: 1, wipe_partition_entry: true}]}]}":                                                 "storage.disks",
		"storage: {filesystems: [{device: /dev/sdb1, format: ext4, wipe_filesystem: true}]}":                                                            "storage.filesystems",
		"storage: {raid: [{name: a, level: raid1, devices: [/dev/sda, /dev/sdb]}]}":                                                                     "storage.raid",
		"storage: {luks: [{name: a, device: /dev/sda, wipe_volume: true}]}":                                                                             "storage.luks",
		"ignition: {config: {merge: [{inline: " + wiping + "}]}}":                                                                                       "storage.disks",
		"ignition: {config: {replace: {inline: " + padded + "}}}":                                                                                       "storage.disks",
		"ignition: {config: {merge: [{source: 'https://example.org/more.ign'}]}}":                                                                       "from a URL",
		`{"ignition":{"version":"2.2.0"},"storage":{"filesystems":[{"name":"a","mount":{"device":"/dev/sda","format":"ext4","wipeFilesystem":true}}]}}`: "storage.filesystems",
	} {
		req := sampleRequest(t, "a.yaml", butaneHead+config, "")
		if config[0] == '{' {
			req = sampleRequest(t, "a.ign", config, "")
		}
		req.Plan.Profile.Installer = profiles.CoreOSInstaller
		if got := mustRender(t, req).Wipes; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.120s: got %q, want %q", config, got, want)
		}
	}
}

func TestAMisspeltInstallerIsInvalid(t *testing.T) {
	req := sampleRequest(t, "a.yaml", butaneHead+"systemd: {units: [{name: install.service, enabled: true}]}", "")
	req.Plan.Profile.Installer = "installer.service"
	if _, err := NewRenderer().Render(req); err == nil || !strings.Contains(err.Error(), "has no installer.service") {
		t.Errorf("got %v", err)
	}
	if faults := Try(req, faultsOf(NewRenderer())); len(faults) != 1 {
		t.Errorf("a trial finds %v", faults)
	}
}

func TestTheGuardBlocksWhatPreparesForTheInstaller(t *testing.T) {
	const run = `\n[Service]\nExecStart=/bin/true"}`
	req := sampleRequest(t, "a.yaml", butaneHead+`systemd:
  units:
    - {name: installer.service, contents: "[Unit]\nAfter=clear.service bond.service`+run+`
    - {name: clear.service, contents: "[Unit]`+run+`
    - {name: earlier.service, contents: "[Unit]\nBefore=clear.service`+run+`
    - {name: bond.service, contents: "[Unit]\nBefore=network-online.target`+run+`
    - {name: unrelated.service, contents: "[Unit]`+run, "")
	req.Plan.Profile.Installer = "installer.service"
	var blocked []string
	for name, text := range walk(t, mustRender(t, req).JSON, nil).files {
		if strings.Contains(text, "Requires=pilotlight-guard.service") {
			blocked = append(blocked, strings.Split(name, "/")[4])
		}
	}
	slices.Sort(blocked)
	if want := []string{"clear.service.d", "earlier.service.d", "installer.service.d"}; !slices.Equal(blocked, want) {
		t.Errorf("it blocks %v, want %v", blocked, want)
	}
}
