package servertest

import (
	"fmt"
	"maps"
)

// Secret is the contents of the one file in Cluster's bundle.
const Secret = "k3yMaterial-Zq8vNw41xTp"

// MAC returns the address of Cluster's machine n, whose group is "node" and n.
func MAC(n int) string { return fmt.Sprintf("52:54:00:00:%02x:%02x", n>>8, n&0xff) }

// Cluster returns a data directory of machines 1 to n, which share a bundle with a secret and the bootstrap "cluster".
func Cluster(n int) Files {
	files := Files{
		"profiles/node.yaml": "boot: {kernel: http://images.invalid/vmlinuz}\nignition_id: node.yaml\nbundles: [pki]\n",
		"ignition/node.yaml": "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n" +
			"    - path: /etc/hostname\n      contents: {inline: {{.hostname}}}\n",
		"bundles/pki.yaml":        "files:\n  - {path: /etc/pki/ca.key, content: " + Secret + ", mode: \"0600\"}\n",
		"bootstraps/cluster.yaml": fmt.Sprintf("members: %d\ncommand: /opt/bootstrap\n", n),
	}
	for i := 1; i <= n; i++ {
		files[fmt.Sprintf("groups/node%d.yaml", i)] = Group(i, "bootstrap: cluster")
	}
	return files
}

// WithOutputs returns Cluster(2) with a join and the outputs "admin" and "token". Either machine
// opens the gate. Machine 3 is a worker, whose bundle names the token.
func WithOutputs() Files {
	return Cluster(2).With(Files{
		"bootstraps/cluster.yaml": "members: 1\ncommand: /opt/init\njoin: /opt/join\n" +
			"outputs: {admin: {path: /etc/admin.conf}, token: {command: make-token, max_age: 12h}}\n",
		"bundles/join.yaml": "files: [{path: /etc/join, output: cluster/token}]\n",
		"groups/node3.yaml": Group(3, "bundles: [join]"),
	})
}

// Group returns the group of machine n, with further lines.
func Group(n int, more string) string {
	return fmt.Sprintf("selector: {mac: %q}\nprofile: node\nmetadata: {hostname: node%d}\n%s\n", MAC(n), n, more)
}

// With returns the files with others added, or replacing those of the same name.
func (f Files) With(more Files) Files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}
