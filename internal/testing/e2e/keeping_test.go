//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// These tests follow the guides to keeping a cluster, on machines with the real agent.

const (
	certificateGuide = "docs/guides/rotating-a-certificate.md"
	releaseGuide     = "docs/guides/moving-to-a-new-release.md"
	mainboardGuide   = "docs/guides/replacing-a-mainboard.md"

	serveRack = "pilotlight serve --data-path site --interface eth0"
	pinRack   = "pilotlight assets pull flatcar stable --pin site/profiles/flatcar.yaml"
)

// defineRack follows the guide to installing a rack for as long as that only writes files.
func (r *reader) defineRack() {
	for _, b := range blocks(r.t, rackGuide) {
		if b.language == "console" {
			return
		}
		if name := fileName.FindStringSubmatch(b.code); name != nil {
			st.Write(r.t, r.home, st.Files{name[1]: b.code})
		}
		for _, e := range b.examples() {
			r.run(e)
		}
	}
}

func (r *reader) awaitRack() {
	for n := 1; n <= 3; n++ {
		r.given(fmt.Sprintf("pilotlight wait node%d --for ready --healthy --timeout 15m", n))
	}
}

func (r *reader) rackOfContainers() (nodes []*lab.Node) {
	r.defineRack()
	r.given(serveRack, pinRack)
	for n := 1; n <= 3; n++ {
		nodes = append(nodes, r.BootNode(lab.NodeConfig{MAC: rackMAC(n), Addr: fmt.Sprint("10.77.0.2", n), SkipInstaller: true}))
	}
	r.awaitRack()
	return nodes
}

func retiringScript(r *reader) script {
	nodes := r.rackOfContainers()
	return script{cues: map[string]func(){"Then power the machine off": nodes[2].PowerOff}}
}

func movingScript(r *reader) script {
	nodes := r.rackOfContainers()
	return script{cues: map[string]func(){"Give the host its new address": func() {
		r.stopServing()
		r.given("ip address flush dev eth0 scope global", "ip address add 10.77.0.3/24 dev eth0")
		nodes[0].Crash() // what it was told must be on its disk
		nodes[0].PowerOn()
	}}}
}

// TestVMGuides moves three installed machines to another kernel, and then one of them to another mainboard.
func TestVMGuides(t *testing.T) {
	r := newReader(t)
	r.patience = 40 * time.Minute
	r.defineRack()
	r.downloads.publish(flatcar, "1.0.0", r.OlderRelease(flatcar.name))
	r.given(`printf 'min_ready: 2\ndrain: echo LAB-drained >/dev/console\n' >>site/bootstraps/cluster.yaml`, serveRack, pinRack)
	r.StartDHCP()
	var vms []*lab.VM
	for n, firmware := range []lab.Firmware{lab.BIOS, lab.UEFI, lab.BIOS} {
		vms = append(vms, r.BootVM(lab.VMConfig{MAC: rackMAC(n + 1), Firmware: firmware, Blank: 1}))
		r.given(fmt.Sprintf("pilotlight wait node%d --for confirmed --timeout 15m", n+1)) // firmware needs a core of its own
	}
	r.awaitRack()
	older := vms[0].Must("uname -r")

	r.downloads.publish(flatcar, "2.0.0", r.Release(flatcar.name))
	r.follow(releaseGuide, script{})
	r.server.StatePath = r.home + stateFolder
	for _, vm := range vms {
		r.expectBoots(vm, 2, 2)
		r.check(mentions(vm.Console(), "LAB-drained"))
		vm.Must("test -s /var/joined && test ! -e /var/bootstrapped")
		m := r.machine(vm.MAC)
		if kernel := vm.Must("uname -r"); kernel == older || m.Kernel != kernel || m.Attempt != 2 || m.Outdated {
			t.Errorf("it had the kernel %s, runs %s, and is %+v", older, kernel, m)
		}
		t.Logf("%s has moved from %s to %s", m.Group, older, m.Kernel)
	}
	r.expectOneAtATime(3)

	const board = "52:54:00:a1:9c:29"
	r.follow(mainboardGuide, script{cues: map[string]func(){
		"Swap the board": func() {
			vms[0].PowerOff()
			vms[0].ReplaceNIC(board)
		},
		"Power the machine on": vms[0].PowerOn,
	}})
	vms[0].Must("test -s /var/joined")
	r.expectBoots(vms[0], 2, 3)
	seen := r.machine(board).LastSeen
	r.awaitStatus(board, "to report", func(m lifecycle.MachineStatus) bool { return m.LastSeen.After(seen) && m.Problem == "" })
	if listed := r.server.MustCLI("machines"); strings.Contains(listed, rackMAC(1)) {
		t.Errorf("the old board is listed:\n%s", listed)
	}
	r.stopServing()
}

// apiWatch asks /readyz of the three controllers each second, as a client that trusts the cluster's authority.
type apiWatch struct {
	client *http.Client
	mu     sync.Mutex
	// answered counts the rounds by how many controllers answered, and missed the rounds that each did not.
	answered [4]int
	missed   [3]int
	serving  [3]*x509.Certificate
}

func (r *kubeRack) watchAPI() (w *apiWatch, stop func()) {
	authority, err := r.nodes[0].ReadFile("/etc/kubernetes/pki/ca.crt")
	r.check(err)
	w = &apiWatch{client: r.AddHost(lab.HostConfig{Name: "client", Addr: "10.77.0.99"}).Client()}
	transport := w.client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.TLSClientConfig = true, &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority)
	w.client.Timeout = 5 * time.Second // the whole cluster shares two cores
	ctx, cancel := context.WithCancel(r.t.Context())
	var rounds sync.WaitGroup
	rounds.Go(func() {
		for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
			rounds.Go(w.ask)
		}
	})
	stop = func() {
		cancel()
		rounds.Wait()
	}
	r.t.Cleanup(stop)
	return w, stop
}

func (w *apiWatch) ask() {
	var serving [3]*x509.Certificate
	var asking sync.WaitGroup
	for i := range serving {
		asking.Go(func() {
			reply, err := w.client.Get(fmt.Sprintf("https://10.77.0.2%d:6443/readyz", i+1))
			if err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK {
				serving[i] = reply.TLS.PeerCertificates[0]
			}
		})
	}
	asking.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	up := len(serving)
	for i, certificate := range serving {
		if certificate == nil {
			up--
			w.missed[i]++
		}
	}
	w.answered[up]++
	w.serving = serving
}

// await returns once all three serve the certificate, with the rounds that each has missed since it was last called.
func (w *apiWatch) await(s *site, certificate []byte) (missed [3]int) {
	block, _ := pem.Decode(certificate)
	s.eventually("all three to serve the certificate", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		for i, served := range w.serving {
			if served == nil || !slices.Equal(served.Raw, block.Bytes) {
				return fmt.Errorf("controller%d does not", i+1)
			}
		}
		missed, w.missed = w.missed, [3]int{}
		return nil
	})
	s.t.Logf("the controllers have missed %v rounds", missed)
	return missed
}

func TestKubernetesGuides(t *testing.T) {
	r := newReader(t)
	machines := newKubeRack(r.site, r.home+"/examples/kubernetes")
	r.check(os.Symlink(machines.kubectl, r.home+"/bin/kubectl"))
	r.follow(kubernetesGuide, script{cues: map[string]func(){"Power the five machines on": machines.powerOnAll}})
	for n := 1; n <= 3; n++ {
		r.given(fmt.Sprintf("pilotlight wait controller%d --for ready --healthy", n))
	}

	watch, stop := machines.watchAPI()
	signed := func() []byte { return r.read(filepath.Join(r.home, "cluster/bundles/apiserver/apiserver.crt")) }
	var good []byte
	r.follow(certificateGuide, script{cues: map[string]func(){
		"Suppose that next year": func() {
			good = signed()
			if missed := watch.await(r.site, good); slices.Contains(missed[:], 0) {
				t.Error("a controller was never seen to restart")
			}
		},
		"Correct the file": func() {
			missed := watch.await(r.site, good)
			if slices.Sort(missed[:]); missed[1] != 0 || missed[2] == 0 {
				t.Error("the broken certificate did not reach exactly one controller")
			}
		},
	}})
	watch.await(r.site, signed())
	stop()
	t.Logf("the rounds in which 0, 1, 2 and 3 controllers answered: %v", watch.answered)
	if watch.answered[0]+watch.answered[1] > 0 {
		t.Error("there were rounds in which fewer than two answered")
	}
	r.expectTotal("init", 1, machines.nodes...)
	r.given("kubectl --kubeconfig kubeconfig get nodes")
	r.stopServing()
}
