//go:build linux && e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
)

// files are definitions, by their paths in a data directory.
type files = map[string]string

const (
	secret     = "stand-in-for-key-4f9c2a71"
	secretPath = "/etc/cluster/key"

	profile = `
boot:
  kernel: /assets/vmlinuz
  initrd: [/assets/initrd.img]
  args: [console=ttyS0, quiet, flatcar.first_boot=1, "ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}"]
`
	// template gives a test's scripts two commands. "note NAME" adds a line to /var/notes/NAME, and
	// "pause NAME" returns once the test has made /var/NAME.
	template = `
variant: flatcar
version: 1.0.0
passwd:
  users: [{name: etcd, uid: 232, no_create_home: true}]
storage:
  directories: [{path: /var/notes, mode: 0777}]
  files:
    - path: /usr/local/bin/note
      mode: 0755
      contents:
        inline: |
          #!/bin/bash
          echo "${*:2}" >>"/var/notes/$1"
          sync "/var/notes/$1" /var/notes
    - path: /usr/local/bin/pause
      mode: 0755
      contents:
        inline: |
          #!/bin/bash
          until [ -e "/var/$1" ]; do sleep 0.3; done
`
)

// base has no groups. Its machines get one secret, and wait alone at the bootstrap "main".
func base() files {
	return files{
		"ignition/node.yaml":   template,
		"profiles/node.yaml":   profile + "ignition_id: node.yaml\nbundles: [pki]\n",
		"bundles/pki.yaml":     pki(secret),
		"bootstraps/main.yaml": "{members: 1, command: note run}",
	}
}

// pki is a bundle of one key. Further lines may add files, or fields.
func pki(key string, more ...string) string {
	return fmt.Sprintf("files:\n- {path: %s, content: %s, mode: '0400', owner: etcd}\n%s\n", secretPath, key, strings.Join(more, "\n"))
}

func mac(n int) string { return fmt.Sprintf("52:54:00:00:00:%02x", n) }

func groupPath(n int) string { return fmt.Sprintf("groups/node%d.yaml", n) }

// group selects mac(n) for the profile "node".
func group(n int, fields ...string) string {
	return fmt.Sprintf("selector: {mac: %q}\nprofile: node\n%s\n", mac(n), strings.Join(fields, "\n"))
}

// members makes machines 1 to count wait at the bootstrap "main", which has this definition.
func members(count int, bootstrap string, fields ...string) files {
	all := files{"bootstraps/main.yaml": bootstrap}
	for n := 1; n <= count; n++ {
		all[groupPath(n)] = group(n, append([]string{"bootstrap: main"}, fields...)...)
	}
	return all
}

// withUnit has Ignition write and enable a unit, whose [Service] section has these lines.
func withUnit(name string, service ...string) files {
	unit := "[Install]\nWantedBy=multi-user.target\n[Service]\n" + strings.Join(service, "\n")
	return files{"ignition/node.yaml": template + "systemd:\n  units: [{name: " + name + ", enabled: true, contents: " + strconv.Quote(unit) + "}]\n"}
}
