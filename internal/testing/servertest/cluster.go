package servertest

import (
	"fmt"
	"maps"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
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

// BringUp takes machines 1 to n to ready, and returns them in order. Their bootstrap must need only one member.
func (s *Server) BringUp(n int) (nodes []*Node) {
	s.t.Helper()
	for i := 1; i <= n; i++ {
		node := s.Node(MAC(i), "127.0.0.1")
		Must(s.t, node.Boot(s.t.Context()))
		Must(s.t, node.StepUntil(s.t.Context(), "ready"))
		nodes = append(nodes, node)
	}
	return nodes
}

// Edit changes files of the data directory, and starts the server again, so that they are served when it returns.
func (s *Server) Edit(files Files) {
	s.t.Helper()
	s.Stop()
	Write(s.t, s.Config.DataPath, files)
	s.Start()
}

// Kept returns Cluster(n) with a bootstrap that needs one member, and has these further lines.
func Kept(n int, more string) Files {
	return Cluster(n).With(Files{"bootstraps/cluster.yaml": "members: 1\ncommand: /opt/bootstrap\n" + more})
}

// PKI returns the bundle of Cluster with another key, and further lines.
func PKI(key, more string) Files {
	return Files{"bundles/pki.yaml": "files:\n  - {path: /etc/pki/ca.key, content: " + key + ", mode: \"0600\"}\n" + more}
}

// KeptScope is the bootstrap of Kept.
var KeptScope = lifecycle.Scope{Bootstrap: "cluster"}

// StartRollout gives the bundle another key, and begins to roll it out.
func (s *Server) StartRollout(key string) {
	s.t.Helper()
	s.Edit(PKI(key, ""))
	start := wire.StartRollout{RolloutOptions: lifecycle.RolloutOptions{Scope: KeptScope}}
	_, err := s.Client().StartRollout(s.t.Context(), start)
	Must(s.t, err)
}
