package server_test

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// shows waits until a machine's stage, problem and waiting have the parts, and returns its status.
func shows(t *testing.T, s *st.Server, mac string, parts ...string) (m lifecycle.MachineStatus) {
	t.Helper()
	var line string
	defer func() {
		if t.Failed() {
			t.Log(line)
		}
	}()
	st.Eventually(t, fmt.Sprint(mac, " to show ", parts), func() bool {
		m, _ = s.Client().Machine(t.Context(), mac)
		line = fmt.Sprintf("stage=%s problem=[%s] waiting=[%s] refused=%s", m.Stage, m.Problem, m.Waiting, m.Refused)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
	return m
}

const noProblem = "problem=[]"

// bootSite has machines 1 and 2, whose profile boots /assets/kernel and /assets/initrd with the argument.
func bootSite(t *testing.T, arg, more string) *st.Server {
	s := st.New(t, st.Files{
		"profiles/node.yaml": fmt.Sprintf("boot: {kernel: /assets/kernel, initrd: [/assets/initrd], args: [%q]}\n%s", arg, more),
		"groups/node1.yaml":  st.Group(1, ""), "groups/node2.yaml": st.Group(2, ""),
		"generic/answers": "answers", "cloud/user": "#cloud-config\n", "ignition/a.ign": `{"ignition": {"version": "3.3.0"}}`,
	})
	st.Write(t, s.Config.AssetsPath, st.Files{"kernel": "kernel", "initrd": "initrd", "talos.yaml": "a", "seed/user-data": "a", "tree/.treeinfo": "a"})
	s.Start()
	return s
}

func TestAMachineIsReadyOnlyWithAllThatItsProfileGivesIt(t *testing.T) {
	query := "?mac=" + st.MAC(1)
	for name, c := range map[string]struct {
		arg, more string
		fetches   []string
	}{
		"preseed":            {"url=${pilotlight_url}/generic?mac=${mac}", "generic_id: answers", []string{"/assets/kernel", "/generic" + query}},
		"config first":       {"url=${pilotlight_url}/generic?mac=${mac}", "generic_id: answers", []string{"/generic" + query, "/assets/kernel"}},
		"Talos":              {"talos.config=http://matchbox.example/assets/talos.yaml", "", []string{"/assets/kernel", "/assets/initrd", "/assets/talos.yaml"}},
		"kickstart and tree": {"inst.ks=${pilotlight_url}/generic?mac=${mac} inst.repo=${pilotlight_url}/assets/tree", "generic_id: answers", []string{"/assets/kernel", "/generic" + query, "/assets/tree/.treeinfo"}},
		"cloud-init":         {"ds=nocloud;s=${pilotlight_url}/assets/seed/", "", []string{"/assets/kernel", "/assets/seed/user-data"}},
		"an unnamed config":  {"quiet", "cloud_id: user", []string{"/assets/kernel", "/cloud" + query}},
		"no config":          {"quiet", "", []string{"/assets/kernel", "/assets/initrd"}},
		"another server's":   {"url=http://mirror.example/assets/other.cfg", "", []string{"/assets/kernel", "/assets/initrd"}},
		"Ignition and more":  {"ignition.config.url=${pilotlight_url}/ignition?mac=${mac} x=${pilotlight_url}/generic?mac=${mac}", "ignition_id: a.ign\ngeneric_id: answers", []string{"/ignition" + query, "/generic" + query}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := bootSite(t, c.arg, c.more)
			wantReply(t, s.Get("/ipxe"+query), http.StatusOK, "kernel")
			for _, path := range c.fetches {
				awaited, _, _ := strings.Cut(path, "?")
				if !strings.HasPrefix(awaited, "/ignition") {
					shows(t, s, st.MAC(1), "stage=booting", noProblem, "has not fetched", strings.TrimSuffix(strings.TrimSuffix(awaited, "/.treeinfo"), "user-data"))
				}
				s.Do(http.MethodHead, s.BootURL+path, "")
				wantReply(t, s.Get(path), http.StatusOK, "")
			}
			shows(t, s, st.MAC(1), "stage=ready", noProblem)
		})
	}
}

func TestMachinesBehindOneAddressEachNeedAFetch(t *testing.T) {
	s := bootSite(t, "quiet", "")
	s.Get("/ipxe?mac=" + st.MAC(1))
	s.Get("/ipxe?mac=" + st.MAC(2))
	s.Get("/assets/kernel")
	s.Get("/assets/kernel")
	s.Get("/assets/initrd", "Range", "bytes=0-1")
	s.Get("/assets/initrd")
	shows(t, s, st.MAC(2), "stage=ready")
	shows(t, s, st.MAC(1), "stage=booting", "it got its kernel and has not fetched /assets/initrd]")
	s.Stop()
	s.Start()
	s.Get("/assets/initrd")
	shows(t, s, st.MAC(1), "stage=ready")
}

func TestAMissingFileIsAProblemUntilItIsFetched(t *testing.T) {
	s := bootSite(t, "talos.config=${pilotlight_url}/assets/machine.yaml", "")
	s.Get("/ipxe?mac=" + st.MAC(1))
	s.Get("/assets/kernel")
	wantReply(t, s.Get("/assets/machine.yaml"), http.StatusNotFound, "")
	shows(t, s, st.MAC(1), "stage=booting", "cannot boot: /assets/machine.yaml is not there", "refused=[its request for /assets/machine.yaml got 404")
	st.Write(t, s.Config.AssetsPath, st.Files{"machine.yaml": "a"})
	s.Get("/assets/machine.yaml")
	shows(t, s, st.MAC(1), "stage=ready", noProblem)
}

func TestEveryRefusalShowsOnItsMachine(t *testing.T) {
	query := "?mac=" + st.MAC(1)
	for _, c := range []struct {
		path, agent string
		ready       bool
		want        string
	}{
		{"/ignitoin" + query, "", false, "problem=[its request for /ignitoin got 404"},
		{"/assets/rootfs.img", "curl/8", false, "problem=[its request for /assets/rootfs.img got 404"},
		{"/images/0123/kernel", "iPXE/1.0", false, "problem=[its request for /images/0123/kernel got 404"},
		{"/ignition?uuid=1", "Ignition/2.20", false, "problem=[its request for /ignition got 404: no group matches"},
		{"/ipxe" + query + "&" + strings.Repeat("x", 3000), "", false, "problem=[its request for /ipxe was refused: the query is longer"},
		{"/assets/unit.service", "Ignition/2.20", true, "problem=[its request for /assets/unit.service got 404"},
		{"/assets/tree/images/updates.img", "", false, noProblem + " waiting=[it got its boot script and has not asked for its Ignition config] refused=[its request"},
		{"/cloud" + query, "", false, noProblem + " waiting=[it got its boot script and has not asked for its Ignition config] refused=[its request for /cloud got 404"},
		{"/assets/later", "curl/8", true, noProblem + " waiting=[] refused=[its request for /assets/later got 404"},
	} {
		s := bootSite(t, "ignition.config.url=${pilotlight_url}/ignition?mac=${mac}", "ignition_id: a.ign")
		s.Get("/ipxe" + query)
		if c.ready {
			s.Get("/ignition" + query)
		}
		s.Get(c.path, "User-Agent", c.agent)
		shows(t, s, st.MAC(1), c.want)
		s.Get("/ipxe" + query)
		s.Get("/ignition" + query)
		shows(t, s, st.MAC(1), "stage=ready", noProblem)
		s.Stop()
	}
}

func TestOnlyALabelThatIsReadCanStopABoot(t *testing.T) {
	const uuid = "16e7d8a7-bfa9-428b-9117-363341bb330b"
	s := st.Start(t, st.Files{
		"profiles/node.yaml": "boot: {kernel: http://images.invalid/k}\ngeneric_id: serial", "generic/serial": "{{.request.query.serial}}",
		"groups/node1.yaml": st.Group(1, ""), "groups/any.yaml": "profile: node", "groups/board.yaml": "profile: node\nselector: {uuid: " + uuid + "}",
		"groups/installed.yaml": fmt.Sprintf("profile: node\nselector: {mac: %q, os: installed}", st.MAC(1)),
	})
	own := "mac=" + st.MAC(1)
	for query, group := range map[string]string{
		own + "&serial=AB%FF": "node1", own + "&serial=100%": "node1", own + "&a%0Ab=c": "node1", own + "%0A": "node1",
		"mac=02-00-5e-10-00-00-00-01&uuid=" + uuid: "board", "mac=${mac}&uuid=" + uuid: "board",
	} {
		wantReply(t, s.Get("/ipxe?"+query), http.StatusOK, "kernel")
		if reply := s.Get("/metadata?" + query); reply.Status != http.StatusOK || strings.Contains(reply.Body, "HOSTNAME=node1") != (group == "node1") {
			t.Errorf("%s is not served as %s: %v", query, group, reply)
		}
	}
	shows(t, s, "02:00:5e:10:00:00:00:01", "stage=booting")
	wantReply(t, s.Get("/generic?"+own+"&serial=AB%FF"), http.StatusServiceUnavailable, `"serial" contains a control character`)
	wantReply(t, s.Get("/ipxe?mac=${mac}"), http.StatusBadRequest, "a group selects by that label")
	wantReply(t, s.Get("/ipxe?"+own+"&os=installed%0D"), http.StatusBadRequest, "control character")
	shows(t, s, st.MAC(1), `its request for /ipxe was refused: label "os"`)
}

func TestTwoMachinesWithOneUUIDBothHaveAProblem(t *testing.T) {
	const uuid = "16e7d8a7-bfa9-428b-9117-363341bb330b"
	s := st.Start(t, st.Files{"profiles/node.yaml": "boot: {kernel: http://images.invalid/k}", "groups/board.yaml": "profile: node\nselector: {uuid: " + uuid + "}"})
	s.Get("/ipxe?uuid=" + uuid + "&mac=" + st.MAC(1))
	shows(t, s, st.MAC(1), "stage=ready", noProblem)
	s.Get("/ipxe?uuid=" + uuid + "&mac=" + st.MAC(2))
	shows(t, s, st.MAC(1), "same UUID as "+st.MAC(2))
	shows(t, s, st.MAC(2), "same UUID as "+st.MAC(1), `group "board"`)
	st.Write(t, s.Config.DataPath, st.Files{"groups/board.yaml": st.Group(1, "")})
	shows(t, s, st.MAC(1), noProblem)
}

func TestWhatAnEditDoesToAStatus(t *testing.T) {
	s := st.Start(t, st.Files{"profiles/node.yaml": "boot: {kernel: http://images.invalid/k}", "profiles/other.yaml": "boot: {kernel: http://images.invalid/other}",
		"profiles/renamed.yaml": "boot: {kernel: http://images.invalid/k}", "bootstraps/late.yaml": "{members: 1, command: a}",
		"groups/node2.yaml": fmt.Sprintf("profile: node\nselector: {mac: %q, os: installed}", st.MAC(2)), "groups/node3.yaml": fmt.Sprintf("metadata: {a: b}\nselector: {mac: %q}", st.MAC(3))})
	edit := func(profile, more string) {
		st.Write(t, s.Config.DataPath, st.Files{"groups/node1.yaml": strings.Replace(st.Group(1, more), "profile: node", "profile: "+profile, 1)})
		st.Eventually(t, "the edit", func() bool { m, _ := s.Client().Machine(t.Context(), st.MAC(1)); return m.Profile == profile })
	}
	s.Get("/ipxe?mac=" + st.MAC(1))
	shows(t, s, st.MAC(1), "stage=discovered")
	edit("node", "")
	shows(t, s, st.MAC(1), "stage=expected", "it asked to boot before it had a group")
	s.Get("/ipxe?mac=" + st.MAC(1))
	shows(t, s, st.MAC(1), "stage=ready")
	edit("renamed", "")
	shows(t, s, st.MAC(1), "stage=ready")
	edit("other", "")
	shows(t, s, st.MAC(1), "stage=expected", noProblem, `it runs what profile "node" gave it`)
	s.Get("/ipxe?mac=" + st.MAC(1))
	shows(t, s, st.MAC(1), "stage=ready")
	edit("other", "bootstrap: late")
	shows(t, s, st.MAC(1), "stage=expected", "it has no agent and will never report")

	s.Get("/ipxe?mac=" + st.MAC(2))
	shows(t, s, st.MAC(2), "no group matches its request for /ipxe", "os=installed", "it has asked to boot, and was given nothing")
	all, err := s.Client().Machines(t.Context(), client.MachineFilter{Stage: "expected"})
	st.Must(t, err)
	if len(all) != 3 || !strings.Contains(all[2].Waiting, `it is held: group "node3"`) {
		t.Errorf("the expected machines are %+v", all)
	}
}

func TestAKernelByHTTPS(t *testing.T) {
	s := st.Start(t, st.Files{"profiles/node.yaml": "boot: {kernel: https://images.invalid/k}\nignition_id: a.ign", "groups/node1.yaml": st.Group(1, ""),
		"ignition/a.ign": `{"ignition": {"version": "3.3.0"}}`})
	st.Contains(t, s.Log(), "needs HTTPS", "the image cache")
	st.Eventually(t, "a second request for the script", func() bool {
		s.Get("/ipxe?mac=" + st.MAC(1))
		m, _ := s.Client().Machine(t.Context(), st.MAC(1))
		return m.Problem != ""
	})
	shows(t, s, st.MAC(1), "may have no HTTPS, which https://images.invalid/k needs", "the image cache")
	s.Get("/ignition?mac=" + st.MAC(1))
	shows(t, s, st.MAC(1), "stage=ready", noProblem)
}

func TestAStartOnAnotherAddressNamesTheNodesThatItStrands(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	if len(s.Config.Etcd.Endpoints) > 0 {
		return // the nodes of replicas know them all
	}
	n := s.Node(st.MAC(1), "127.0.0.11")
	st.Must(t, n.Boot(t.Context()))
	st.Must(t, n.StepUntil(t.Context(), "ready"))
	s.Stop()
	called, address := s.TLSURL, s.Config.TLSAddress
	s.Config.TLSAddress = strings.Replace(address, "127.0.0.1", "127.0.0.2", 1)
	s.Start()
	st.Contains(t, s.Log(), "enrolled nodes report to "+called, "nodes=1")
	shows(t, s, st.MAC(1), "stage=ready", "it reports to "+called+", where this server no longer listens")
	s.Stop()
	s.Config.TLSAddress = address
	s.Start()
	shows(t, s, st.MAC(1), "stage=ready", noProblem)
}

func TestANodeThatTrustsAnotherAuthority(t *testing.T) {
	other := st.Start(t, nil)
	for name, call := range map[string]func(address string){
		"Ignition": func(address string) {
			if conn, err := tls.Dial("tcp", strings.TrimPrefix(address, "https://"), &tls.Config{RootCAs: x509.NewCertPool()}); err == nil {
				t.Error("the handshake succeeded", conn.Close())
			}
		},
		"curl": func(address string) {
			err := exec.Command("curl", "--noproxy", "*", "--cacert", filepath.Join(cmp.Or(other.Config.KeyPath, other.Config.StatePath), "ca.crt"), address).Run()
			if _, ran := errors.AsType[*exec.ExitError](err); !ran {
				t.Errorf("curl: %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := st.Start(t, st.Cluster(1))
			s.Get("/ipxe?mac=" + st.MAC(1))
			shows(t, s, st.MAC(1), "stage=booting")
			s.Stop()
			s.Start()
			conn, err := net.Dial("tcp", strings.TrimPrefix(s.TLSURL, "https://")) // a port scan is no such client
			st.Must(t, err)
			st.Must(t, conn.Close())
			call(s.TLSURL)
			shows(t, s, st.MAC(1), "127.0.0.1 ends its TLS handshake, as it trusts another authority")
			st.Eventually(t, "the warning", func() bool { return strings.Contains(s.Log(), `level=WARN msg="a client ended its TLS handshake`) })
		})
	}
}

func TestBehindAProxy(t *testing.T) {
	s := st.New(t, st.Cluster(1).With(st.Files{"profiles/node.yaml": "boot: {kernel: '${pilotlight_url}/assets/k'}\nbundles: [pki]"}))
	st.Write(t, s.Config.AssetsPath, st.Files{"k": "kernel"})
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(s.BootURL)
		r.SetURL(target)
	}})
	defer proxy.Close()
	for advertised, want := range map[string]string{
		proxy.URL + "/": proxy.URL, strings.TrimPrefix(proxy.URL, "http://"): proxy.URL,
		"https://boot.example.org": "https://boot.example.org", "[2001:db8::1]:81": "http://[2001:db8::1]:81",
	} {
		s.Config.Advertise = advertised
		s.Start()
		wantReply(t, s.Do(http.MethodGet, proxy.URL+"/ipxe?mac="+st.MAC(1), ""), http.StatusOK, "kernel "+want+"/assets/k")
		if want == proxy.URL { // the TLS listener keeps its own port
			n := st.Endpoints{BootURL: proxy.URL, TLSURL: s.TLSURL, Roots: s.Roots}.Node(st.MAC(1), "127.0.0.1")
			st.Must(t, n.Ignite(t.Context()))
		}
		s.Stop()
	}
}

func TestAnUnusedProfileBecomesAFaultWhenAGroupNamesIt(t *testing.T) {
	s := st.Start(t, st.Files{"profiles/old.yaml": "ignition_id: gone.ign", "profiles/older.json": "{"})
	for profile, fault := range map[string]string{"old": "gone.ign", "older": "is not valid JSON"} {
		wantReply(t, s.API(http.MethodPut, "/groups/g", `{"profile": "`+profile+`"}`), http.StatusUnprocessableEntity, fault)
	}
	wantReply(t, s.API(http.MethodPut, "/profiles/new", `{"ignition_id": "gone.ign"}`), http.StatusUnprocessableEntity, "gone.ign")
}

func TestAStoredInstallerWithNoDiskOnlyHoldsItsMachines(t *testing.T) {
	s := st.Start(t, st.Files{"groups/node1.yaml": st.Group(1, "")}.With(st.Files{"profiles/node.yaml": "{}"}))
	const profile = `{"installer": "coreos-installer.service", "boot": {"kernel": "http://images.invalid/k", "args": ["coreos.inst.ignition_url=http://a/b"]}}`
	wantReply(t, s.API(http.MethodPut, "/profiles/install", profile), http.StatusUnprocessableEntity, "coreos.inst.install_dev")
	s.Stop()
	if len(s.Config.Etcd.Endpoints) > 0 {
		return
	}
	// An earlier version accepted it.
	db, err := bbolt.Open(filepath.Join(s.Config.StatePath, "pilotlight.db"), 0o600, nil)
	st.Must(t, err)
	st.Must(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		documents, err := tx.CreateBucketIfNotExists([]byte("documents"))
		st.Must(t, err)
		return documents.Put([]byte("profile/install"), []byte(`{"kind":"profile","id":"install","profile":{"id":"install",`+profile[1:]+`}`))
	}), db.Close()))
	st.Write(t, s.Config.DataPath, st.Files{"groups/node1.yaml": strings.Replace(st.Group(1, ""), "profile: node", "profile: install", 1)})
	s.Start()
	wantReply(t, s.Get("/ipxe?mac="+st.MAC(1)), http.StatusServiceUnavailable, "lack coreos.inst.install_dev")
}

func TestALiveNodeThatGets401IsNotSaidNeverToHaveBooted(t *testing.T) {
	s := st.New(t, st.Cluster(2))
	s.Config.TLSAddress, s.Config.ReplicaAddress = "0.0.0.0:0", "127.0.0.1" // so that loopback is no evidence
	s.Start()
	reply, err := s.Node(st.MAC(1), "127.0.0.11").Call(t.Context(), http.MethodPost, "/node/v1/report", "")
	st.Must(t, err)
	wantReply(t, reply, http.StatusUnauthorized)
	m := shows(t, s, st.MAC(1), "a system at 127.0.0.11 reports as this machine", "--boot-network 127.0.0.0/24", "waiting=[it runs a system that cannot report]")
	if m.LastSeen.IsZero() {
		t.Error("it has never been seen")
	}

	n := s.Node(st.MAC(2), "127.0.0.12")
	s.API(http.MethodPost, "/machines/node2/approve", `{"address": "127.0.0.12"}`)
	st.Must(t, n.Boot(t.Context()))
	s.API(http.MethodPost, "/machines/node2/reprovision", "{}")
	_, _ = n.Report(t.Context()) // it is refused
	shows(t, s, st.MAC(2), noProblem, "it still runs the system of its last attempt")
}
