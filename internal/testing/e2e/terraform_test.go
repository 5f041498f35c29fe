//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

// module is examples/terraform, and the five machines that it is for.
type module struct {
	*site
	*tofutest.Project
	controllers, workers []*lab.Node
	key                  string
}

func exampleMAC(last string) string { return "52:54:00:a1:9c:" + last }

// startModule powers the machines on before anything is defined.
func startModule(t *testing.T) *module {
	t.Helper()
	m := &module{site: startSite(t, lab.ServerConfig{})}
	m.Project = tofutest.New(t, m.server.Command)
	sources, err := filepath.Glob(lab.Path(t, "examples/terraform/*.[ty][fa]*"))
	m.check(err)
	for _, source := range sources {
		if name := filepath.Base(source); !strings.Contains(name, "tfstate") { // which a user may have left there
			m.check(os.Symlink(source, filepath.Join(m.Dir, name)))
		}
	}
	m.generateKeys()
	m.Must("init")
	for _, last := range []string{"01", "02", "03"} {
		m.controllers = append(m.controllers, m.BootNode(lab.NodeConfig{MAC: exampleMAC(last)}))
	}
	for _, last := range []string{"11", "12"} {
		m.workers = append(m.workers, m.BootNode(lab.NodeConfig{MAC: exampleMAC(last)}))
	}
	return m
}

func (m *module) generateKeys() {
	m.key = rand.Text()
	assets, err := json.Marshal(files{"tls/k8s/ca.key": m.key, "tls/etcd/peer.key": m.key, "kubelet/kubeconfig": m.key})
	m.check(err)
	m.Env = append(m.Env, "TF_VAR_assets="+string(assets))
}

// expectCluster fails unless all are ready in their first attempt, and the
// bootstrap was granted once, after every controller had confirmed, and ran once.
func (m *module) expectCluster() {
	m.t.Helper()
	confirmed, grants := map[string]bool{}, 0
	for _, e := range ask[[]lifecycle.Event](m.site, "events", "--bootstrap", "control-plane") {
		switch e.Kind {
		case "confirmed":
			confirmed[string(e.Machine)] = true
		case "granted":
			grants++
			if len(confirmed) != 3 {
				m.t.Errorf("the bootstrap was granted when only %v had confirmed", confirmed)
			}
		}
	}
	runs := 0
	for _, node := range slices.Concat(m.controllers, m.workers) {
		if status := m.machine(node.MAC); status.Stage != lifecycle.Ready || status.Attempt != 1 {
			m.t.Errorf("the apply has ended, and a machine is %+v", status)
		}
		notes, _ := node.ReadFile("/opt/bootstrap/runs") // only the holder has it
		runs += strings.Count(string(notes), "\n")
		m.expect(node.Machine, "cat /etc/kubernetes/kubeconfig", m.key)
	}
	if got := m.Read("kubeconfig"); got != "Stand-in for auth/admin.conf\n" {
		m.t.Errorf("the apply has left the kubeconfig %q", got)
	}
	if grants != 1 || runs != 1 {
		m.t.Errorf("the bootstrap was granted %d times, and ran %d", grants, runs)
	}
}

func TestTerraformCluster(t *testing.T) {
	t.Parallel()
	m := startModule(t)
	shown := m.Must("apply")
	m.expectCluster()
	m.ExpectPlan()
	shown += m.Must("show", "-json", "plan") + m.Read("terraform.tfstate")
	if strings.Contains(shown, m.key) || strings.Contains(shown, "Stand-in for tls/") || strings.Contains(shown, "Stand-in for auth/") {
		t.Error("the apply's output, the plan or the state contains a key")
	}
	m.expectUnseen(m.key)
	const assets = "find /etc/kubernetes /etc/ssl/etcd /opt/bootstrap/assets -type f"
	for _, node := range m.controllers {
		m.expect(node.Machine, assets+" | wc -l; "+assets+" -newer /etc/kubernetes/kubeconfig", "44")
		m.expect(node.Machine, "stat -c '%a %u:%g' /var/lib/etcd /etc/ssl/etcd/etcd{,/peer.key} /etc/kubernetes/pki/ca.key",
			"700 232:232\n500 232:232\n400 232:232\n600 65534:0")
	}
	m.expect(m.workers[0].Machine, assets+" 2>/dev/null; true", "/etc/kubernetes/kubeconfig")

	t.Log("adding a worker, with every other machine off")
	for _, node := range slices.Concat(m.controllers, m.workers) {
		node.PowerOff()
	}
	m.Write("more.auto.tfvars", fmt.Sprintf("workers = {worker1 = %q, worker2 = %q, worker3 = %q}", exampleMAC("11"), "52-54-00-A1-9C-12", exampleMAC("13")))
	m.ExpectPlan(`create pilotlight_group.machine["worker3"]`, `create pilotlight_wait.ready["worker3"]`)
	added := m.BootNode(lab.NodeConfig{MAC: exampleMAC("13")})
	m.Must("apply")
	m.expectStage(lifecycle.Ready, added.MAC)

	m.Must("destroy")
	for _, kind := range []string{"groups", "profiles", "bundles", "bootstraps", "templates"} {
		if left := m.server.MustCLI("get", kind, "--json"); left != "[]" {
			t.Errorf("destroy has left %s: %s", kind, left)
		}
	}
}

// interruption is a point in an apply: the server has dealt with the nth request
// to a route, and its answer has not reached the provider.
type interruption struct {
	route string
	n     int32
}

// interrupt runs an apply as far as the point, and there has it stopped.
func (m *module) interrupt(at interruption, stop func(*lab.Job)) {
	m.t.Helper()
	target, err := url.Parse(lab.APIURL)
	m.check(err)
	var seen atomic.Int32
	reached, reach := context.WithCancel(m.t.Context())
	defer reach()
	proxy := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: m.server.Client().Transport,
		ModifyResponse: func(r *http.Response) error {
			if strings.HasSuffix(r.Request.URL.Path, at.route) && seen.Add(1) == at.n {
				reach()
				<-r.Request.Context().Done()
			}
			return r.Request.Context().Err()
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}}
	listener := m.server.Listen(8091)
	go func() { _ = proxy.Serve(listener) }()
	defer proxy.Close()

	apply := m.Command("apply")
	apply.Env = append(apply.Env, "PILOTLIGHT_URL=http://127.0.0.1:8091")
	job := m.Start(apply)
	select {
	case <-reached.Done():
		stop(job)
	case <-job.Done():
	}
	if result := job.Wait(); result.Status == 0 || seen.Load() < at.n {
		m.t.Fatalf("the apply was not interrupted: %s", result)
	}
}

func TestTerraformInterrupted(t *testing.T) {
	t.Parallel()
	testInterrupted(t, []interruption{{"/apply", 8}, {"/wait", 6}}, "SIGKILL at apply 8", "SIGINT at wait 6")
}

// testInterrupted stops an apply at each point, by each signal, and expects the next one to finish the cluster.
// The module makes 11 definitions, the last five of them groups, and then waits.
func testInterrupted(t *testing.T, points []interruption, short ...string) {
	run := sample(t, short...)
	for _, at := range points {
		for signal, stop := range map[string]func(*lab.Job){
			"SIGINT":  func(j *lab.Job) { j.Signal(os.Interrupt) },
			"SIGKILL": (*lab.Job).Kill,
		} {
			run(fmt.Sprintf("%s at %s %d", signal, at.route[1:], at.n), func(t *testing.T) {
				m := startModule(t)
				m.interrupt(at, stop)
				// Until every controller has its group, the gate is shut, and the keys may still change.
				if groups := m.server.MustCLI("get", "groups"); strings.Count(groups, "waits at control-plane") < 3 {
					m.generateKeys()
				}
				m.Must("apply")
				m.expectCluster()
			})
		}
	}
}
