//go:build linux

package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

type files map[string]string

func macOf(n int) net.HardwareAddr {
	return net.HardwareAddr{0x52, 0x54, 0, byte(n >> 16), byte(n >> 8), byte(n)}
}

func addressOf(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(1 + n/62500), byte(n / 250 % 250), byte(1 + n%250)})
}

// nameOf returns a name that is in one machine's config, and in no other's.
func nameOf(n int) string { return fmt.Sprintf("node%06d", n) }

// hardwareOf returns the facts of a server with two NICs and two disks.
func hardwareOf(n int) []string {
	facts := []string{"maker Example Inc.", "model Example C100", fmt.Sprint("serial EX", n), "firmware 2.14.1",
		"processor Example Processor 6330 at 2.00GHz", "processors 2", "threads 112", "memory_kib 263921664"}
	for i := range 2 {
		facts = append(facts, fmt.Sprintf(`nic NAME="eno%d" MAC="%s" DRIVER="ice" SPEED="25000"`, i, macOf(n)),
			fmt.Sprintf(`disk NAME="nvme%dn1" TYPE="disk" SIZE="960197124096" ROTA="0" RM="0" RO="0" USB="0" TRAN="nvme" `+
				`MODEL="Example 960" SERIAL="S%[1]d%012[2]d" WWN="eui.%[1]d%015[2]d" `+
				`LINKS="/dev/disk/by-path/pci-0000:0%[1]d:00.0-nvme-1 /dev/disk/by-id/nvme-Example_960_S%[1]d%012[2]d"`, i, n))
	}
	return facts
}

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// butane returns an 8 KB config in the shape of a Kubernetes node's: six units and six files. A query
// with a new serial gives a config that no cache has.
func butane() string {
	text := "variant: fcos\nversion: 1.5.0\nsystemd:\n  units:\n"
	for i := range 6 {
		text += fmt.Sprintf("    - name: service%d.service\n      enabled: true\n      contents: |\n"+
			"        [Unit]\n        Description=Service %[1]d\n        [Service]\n"+
			"        ExecStart=/usr/bin/podman run \\\n", i)
		for j := range 10 {
			text += fmt.Sprintf("          --volume /var/lib/service%d/part%d:/part%[2]d:ro,z \\\n", i, j)
		}
		text += "          example.invalid/image --name={{.hostname}}\n" +
			"        [Install]\n        WantedBy=multi-user.target\n"
	}
	text += "storage:\n  files:\n    - path: /etc/hostname\n      contents:\n" +
		"        inline: '{{.hostname}} {{index .request.query \"serial\"}}'\n"
	for i := range 5 {
		text += fmt.Sprintf("    - path: /etc/app/part%d.conf\n      mode: 0644\n      contents:\n        inline: |\n", i)
		for j := range 12 {
			text += fmt.Sprintf("          setting.number.%d = value-%d-of-the-part\n", j, i*j)
		}
	}
	return text
}

// fleetOf returns a group for each machine, in files that Matchbox reads too.
func fleetOf(machines int, more func(n int) string) files {
	all := files{"data/ignition/node.yaml": butane(), "assets/vmlinuz": "kernel", "assets/initrd.img": "initrd"}
	for p := range profileCount {
		all[fmt.Sprintf("data/profiles/node%d.json", p)] = fmt.Sprintf(`{"id": "node%d", "ignition_id": "node.yaml",
			"boot": {"kernel": "/assets/vmlinuz", "initrd": ["/assets/initrd.img"],
			"args": ["initrd=initrd.img", "role=%[1]d", "console=tty0", "ignition.firstboot", "ignition.platform.id=metal",
			"ignition.config.url=http://boot.invalid:8080/ignition?uuid=${uuid}&mac=${mac:hexhyp}"]}}`, p)
	}
	for n := range machines {
		all["data/groups/"+nameOf(n)+".json"] = fmt.Sprintf(
			`{"id": %q, "profile": "node%d", "selector": {"mac": %q}, "metadata": {"hostname": %[1]q}%[4]s}`,
			nameOf(n), n%profileCount, macOf(n), more(n))
	}
	return all
}

const profileCount = 7

func plain(int) string { return "" }

// bundle returns 75 KB in 41 files, like the keys and manifests of a Kubernetes control plane.
func bundle() files {
	all := files{"data/bundles/pki.yaml": "files: [{path: /etc/kubernetes, source: pki/}]\n"}
	for i := range 41 {
		all[fmt.Sprintf("data/bundles/pki/part%d.pem", i)] = base64.StdEncoding.EncodeToString(noise(75_000/41*3/4, byte(i)))
	}
	return all
}

// site writes a server's folders, and returns the folder that contains them.
func (b *bench) site(name string, layers ...files) string {
	root := filepath.Join(b.folder, name)
	b.check(os.MkdirAll(root+"/data", 0o755))
	b.check(os.MkdirAll(root+"/assets", 0o755))
	for _, layer := range layers {
		for path, text := range layer {
			path = filepath.Join(root, path)
			b.check(os.MkdirAll(filepath.Dir(path), 0o755))
			b.check(os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return root
}

func thousands(n int) string {
	text := fmt.Sprint(n)
	if n >= 1000 {
		text = strings.TrimSuffix(text, "000") + ",000"
	}
	return text
}
