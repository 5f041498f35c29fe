package ignition

import (
	"strings"
	"testing"
)

func TestAnInstallersConfigThatWipesIsKnown(t *testing.T) {
	const wiping = `'{"ignition":{"version":"3.0.0"},"storage":{"disks":[{"device":"/dev/sda","wipeTable":true}]}}'`
	padded := strings.Replace(wiping, "}}'", "}}"+strings.Repeat(" ", 2000)+"'", 1) // so that Butane compresses it
	for config, want := range map[string]string{
		"storage: {files: [{path: /opt/x, contents: {inline: wipefs -a /dev/sda}}]}":                                                                    "",
		"storage: {filesystems: [{device: /dev/sdb1, format: ext4}]}":                                                                                   "",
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
		req.Plan.Profile.Installer = "installer.service"
		if got := mustRender(t, req).Wipes; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.120s: got %q, want %q", config, got, want)
		}
	}
}
