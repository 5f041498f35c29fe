//go:build linux && e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

// These tests run examples/kubernetes with the real kubeadm, kubelet, control plane and etcd. None of them runs a
// command on a node. lab/guest/kubernetes has what a container fakes.

const (
	kubernetesGuide = "docs/guides/kubernetes.md"
	// clusterPatience is for five nodes on two cores.
	clusterPatience = 10 * time.Minute
)

// kubeRack is the machines of a cluster, and a copy of the example that downloads from the lab.
type kubeRack struct {
	*site
	example, kubectl string
	layers           []string
	nodes            []*lab.Node
}

var pin = regexp.MustCompile(`(path: \S+/(\S+)\n +url: )https://\S+(\n +sha256: )\w+`)

func newKubeRack(s *site, example string) *kubeRack {
	layer, downloads := s.Kubernetes()
	r := &kubeRack{site: s, example: example, kubectl: filepath.Join(s.t.TempDir(), "kubectl")}
	r.layers = []string{s.t.TempDir(), layer}
	mirror := &http.Server{Handler: http.FileServer(http.Dir(downloads))}
	listener := s.server.Listen(8099)
	go func() { _ = mirror.Serve(listener) }()
	for _, bundle := range []string{"bundles/kubernetes.yaml", "bundles/controller-tools.yaml"} {
		st.Write(s.t, example, st.Files{bundle: pin.ReplaceAllStringFunc(st.Read(s.t, filepath.Join(example, bundle)), func(file string) string {
			part := pin.FindStringSubmatch(file)
			digest := sha256.Sum256([]byte(st.Read(s.t, filepath.Join(downloads, part[2]))))
			return fmt.Sprintf("%shttp://127.0.0.1:8099/%s%s%x", part[1], part[2], part[3], digest)
		})})
	}

	// The lab has no DNS, so the nodes and the operator's kubectl get the cluster's name from a hosts file.
	hosts := "127.0.0.1 localhost\n"
	for n := 1; n <= 3; n++ {
		hosts += fmt.Sprintf("10.77.0.2%d kubernetes.example.com\n", n)
	}
	r.ship("etc/hosts", hosts)
	r.check(os.WriteFile(r.kubectl, fmt.Appendf(nil,
		"#!/bin/sh\nexec unshare --mount sh -c 'mount --bind %s/etc/hosts /etc/hosts && exec %s/kubectl --cache-dir %s \"$@\"' - \"$@\"\n",
		r.layers[0], downloads, s.t.TempDir()), 0o700))
	return r
}

// ship adds a file to the system of every node. It must come before they are made.
func (r *kubeRack) ship(path, content string) {
	path = filepath.Join(r.layers[0], path)
	r.check(errors.Join(os.Chmod(r.layers[0], 0o755), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// add powers on a blank machine that has the guides' nth MAC, at the address of their machine number at.
func (r *kubeRack) add(n, at int) { r.place(n, at, "").PowerOn() }

// place is add for a machine that stays off, and may have a TPM.
func (r *kubeRack) place(n, at int, tpm string) *lab.Node {
	node := r.NewNode(lab.NodeConfig{MAC: rackMAC(n), Addr: fmt.Sprint("10.77.0.2", at), Layers: r.layers, SkipInstaller: true, TPM: tpm})
	r.check(node.Host.Run("ip", "route", "add", "default", "via", "10.77.0.1").Err())
	r.nodes = append(r.nodes, node)
	return node
}

func (r *kubeRack) powerOnAll() {
	for n := 1; n <= 5; n++ {
		r.add(n, n)
	}
}

// cluster is a rack that examples/kubernetes/terraform brings up.
type cluster struct {
	*kubeRack
	*tofutest.Project
	// wipedInits counts the runs of kubeadm init whose notes went with their disk.
	wipedInits int
}

func newCluster(t *testing.T) *cluster {
	s, example := startSite(t, lab.ServerConfig{}), t.TempDir()
	s.check(os.CopyFS(example, os.DirFS(lab.Path(t, "examples/kubernetes"))))
	s.pinStandIns(filepath.Join(example, "profiles/node.yaml"))
	c := &cluster{kubeRack: newKubeRack(s, example), Project: tofutest.New(t, s.server.Command)}
	c.Dir = filepath.Join(example, "terraform")
	left, _ := filepath.Glob(c.Dir + "/*tfstate*") // by a user of the example
	for _, file := range append(left, c.Dir+"/kubeconfig") {
		c.check(os.RemoveAll(file))
	}
	c.UseMirrors()
	c.Must("init")
	return c
}

func (c *cluster) startApply() *lab.Job { return c.Start(c.Command("apply")) }

func (c *cluster) finish(apply *lab.Job) string {
	c.t.Helper()
	result := apply.WaitFor(clusterPatience)
	c.check(result.Err())
	return result.Stdout + result.Stderr
}

func (c *cluster) ctl(args ...string) lab.Result {
	return c.server.Run(c.kubectl, append([]string{"--kubeconfig", filepath.Join(c.Dir, "kubeconfig")}, args...)...)
}

// expectNodes fails unless the cluster has just these nodes, and has been initialised once.
func (c *cluster) expectNodes(workers ...string) {
	c.t.Helper()
	want := []string{"controller1 control-plane", "controller2 control-plane", "controller3 control-plane"}
	for _, name := range workers {
		want = append(want, name+" <none>")
	}
	listed := c.ctl("get", "nodes", "--no-headers")
	var got []string
	for line := range strings.Lines(listed.Stdout) {
		columns := strings.Fields(line)
		got = append(got, columns[0]+" "+columns[2])
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("want the nodes %q, and kubectl says %s", want, listed)
	}
	c.t.Logf("kubectl get nodes:\n%s", listed.Stdout)
	c.expectTotal("init", 1-c.wipedInits, c.nodes...)
	if b := c.bootstrap("control-plane"); b.State != lifecycle.GateReady || b.Problem != "" {
		c.t.Errorf("the control plane %s", b.Summary)
	}
}

var joinToken = regexp.MustCompile(`--token (\w+)\.(\w+)`)

// workersToken returns the two halves of the token with which the first worker joined.
func (c *cluster) workersToken() (id, secret string) {
	command, err := c.nodes[3].ReadFile("/etc/kubernetes/join")
	c.check(err)
	token := joinToken.FindStringSubmatch(string(command))
	return token[1], token[2]
}

// expectSecretsKept looks for the cluster's keys in all that an operator's tools have shown or stored.
func (c *cluster) expectSecretsKept(shown string) {
	c.t.Helper()
	shown += c.server.Log() + c.server.MustCLI("events", "--json", "--limit", "0") + c.Read("terraform.tfstate")
	c.ExpectPlan()
	shown += c.Must("show", "-json", "plan")
	for _, node := range c.nodes {
		shown += c.server.MustCLI("logs", node.MAC)
	}
	c.check(mentions(shown, "[certs] Generating", "This node has joined the cluster"))
	authority, err := c.nodes[0].ReadFile("/etc/kubernetes/pki/ca.key")
	c.check(err)
	_, adminKey, _ := strings.Cut(c.Read("kubeconfig"), "client-key-data: ")
	decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(adminKey))
	_, token := c.workersToken()
	for name, secret := range map[string]string{
		"the authority's key": strings.Split(string(authority), "\n")[2], "the join token": token,
		"the admin's key": strings.Split(string(decoded), "\n")[2], "the admin's key in base64": adminKey[100:160],
		"the certificate key": c.server.MustCLI("bootstrap", "output", "control-plane", "certificate-key"),
	} {
		if strings.Contains(shown, secret) {
			c.t.Errorf("%s is in a log, an event, the plan or the state", name)
		}
	}
	for _, worker := range c.nodes[3:5] {
		if _, err := worker.ReadFile("/etc/kubernetes/pki/ca.key"); !errors.Is(err, fs.ErrNotExist) {
			c.t.Errorf("a worker may have the authority's key: %v", err)
		}
	}
}

func TestKubernetesFromTerraform(t *testing.T) {
	c := newCluster(t)
	// The example's own tokens last a day.
	const lasting, brief = `--ttl 24h --print-join-command", max_age = "12h"`, `--ttl 90s --print-join-command", max_age = "45s"`
	c.check(mentions(c.Read("cluster.tf"), lasting))
	c.Write("cluster.tf", strings.Replace(c.Read("cluster.tf"), lasting, brief, 1))
	c.powerOnAll()
	shown := c.finish(c.startApply())
	c.expectNodes("worker1", "worker2")
	c.expectSecretsKept(shown)

	t.Log("one controller dies, and every token expires")
	dead := slices.IndexFunc(c.nodes, func(node *lab.Node) bool { return tally("init", node) == 1 })
	c.nodes[dead].Crash()
	c.nodes[dead].Host.Unplug()
	id, _ := c.workersToken()
	c.eventually("the workers' token to expire", func() error {
		tokens := c.ctl("get", "secrets", "--namespace", "kube-system", "--output", "name")
		if tokens.Status == 0 && !strings.Contains(tokens.Stdout, id) {
			return nil
		}
		return errors.New(tokens.String())
	})

	t.Log("a worker joins the two that are left")
	workers := fmt.Sprintf("workers = {worker1 = %q, worker2 = %q, worker3 = %q}\n", rackMAC(4), rackMAC(5), rackMAC(6))
	c.Write("terraform.tfvars", workers)
	c.add(6, 6)
	c.finish(c.startApply())
	c.check(c.ctl("get", "node", "worker3").Err())
	if command, err := c.nodes[5].ReadFile("/etc/kubernetes/join"); err != nil || strings.Contains(string(command), id) {
		t.Errorf("it was not given a new token: %v", err)
	}
	if c.machine(rackMAC(4)).Behind {
		t.Error("the new token has put an earlier worker behind")
	}

	t.Log("a new machine takes the place of the dead one, which had initialised the cluster")
	macs := []any{rackMAC(1), rackMAC(2), rackMAC(3)}
	macs[dead] = rackMAC(7)
	c.Write("terraform.tfvars", workers+fmt.Sprintf("controllers = {controller1 = %q, controller2 = %q, controller3 = %q}", macs...))
	c.add(7, dead+1)
	c.finish(c.startApply())
	c.expectNodes("worker1", "worker2", "worker3")

	t.Log("its etcd counts: the cluster can still be written with another controller off")
	c.nodes[(dead+1)%3].Crash()
	c.eventually("a write", func() error {
		return c.ctl("annotate", "--overwrite", "--request-timeout", "10s", "node", "worker3", "written=yes").Err()
	})
}

func TestKubernetesInterrupted(t *testing.T) {
	for name, interrupt := range map[string]func(c *cluster, apply *lab.Job) *lab.Job{
		"the apply is killed": func(c *cluster, apply *lab.Job) *lab.Job {
			c.awaitNote("init", c.nodes...)
			apply.Kill()
			return c.startApply()
		},
		"the server is killed": func(c *cluster, apply *lab.Job) *lab.Job {
			for _, during := range []string{"init", "token", "join"} {
				c.awaitNote(during, c.nodes...)
				c.server.Kill()
				c.server.Start()
			}
			return apply
		},
		"a controller loses power in its join": func(c *cluster, apply *lab.Job) *lab.Job {
			joiner := c.awaitNote("join", c.nodes...)
			c.eventually("it to be added to etcd", func() error {
				_, err := joiner.ReadFile("/etc/kubernetes/manifests/etcd.yaml")
				return err
			})
			joiner.Crash()
			joiner.PowerOn()
			return apply
		},
		"the first controller is reprovisioned": func(c *cluster, apply *lab.Job) *lab.Job {
			c.finish(apply)
			i := slices.IndexFunc(c.nodes, func(node *lab.Node) bool { return tally("init", node) == 1 })
			c.Write("terraform.tfvars", fmt.Sprintf(`reprovision = {controller%d = "again"}`, i+1))
			apply = c.startApply()
			c.awaitStatus(c.nodes[i].MAC, "to be reprovisioned", func(m lifecycle.MachineStatus) bool { return m.Attempt == 2 })
			c.nodes[i].Wipe()
			c.wipedInits++
			c.nodes[i].PowerOn()
			return apply
		},
		"the holder loses power before its outputs": func(c *cluster, apply *lab.Job) *lab.Job {
			holder := c.awaitNote("token", c.nodes...)
			holder.Crash()
			if b := c.bootstrap("control-plane"); string(b.Ran.MAC) != holder.MAC || b.Success.MAC != "" {
				c.t.Fatalf("the power was not cut between the run and the outputs: the bootstrap %s", b.Summary)
			}
			holder.PowerOn()
			return apply
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			if strings.Contains(name, "outputs") {
				c.ship("etc/lab-stall-first-token", "")
			}
			c.powerOnAll()
			shown := c.finish(interrupt(c, c.startApply()))
			c.expectNodes("worker1", "worker2")
			c.expectSecretsKept(shown)
		})
	}
}

func TestKubernetesReprovisionedByARollout(t *testing.T) {
	c := newCluster(t)
	c.powerOnAll()
	c.finish(c.startApply())
	c.Write("../ignition/node.yaml", c.Read("../ignition/node.yaml")+"# another version\n")
	c.Write("rollout.tf", `
resource "pilotlight_rollout" "controllers" {
  bootstrap   = pilotlight_bootstrap.control_plane.name
  reprovision = true
  triggers    = { config = sha256(pilotlight_profile.node.butane) }
}`)
	apply := c.startApply()
	for _, node := range c.nodes[:3] {
		c.awaitStatus(node.MAC, "to be reprovisioned", func(m lifecycle.MachineStatus) bool { return m.Attempt == 2 })
		c.check(mentions(node.Journal(), "drained"))
		c.wipedInits += tally("init", node)
		node.Wipe() // as its installer would
		node.PowerOn()
	}
	c.finish(apply)
	c.expectOneAtATime(3)
	c.expectNodes("worker1", "worker2")
	if nodes := c.ctl("get", "nodes").Stdout; strings.Contains(nodes, "SchedulingDisabled") {
		t.Errorf("a controller is still cordoned:\n%s", nodes)
	}
}
