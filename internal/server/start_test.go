package server_test

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/server"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestBrokenDirectoryStopsTheStartWithEveryFault(t *testing.T) {
	s := st.New(t, st.Cluster(3).With(st.Files{
		"groups/node1.yaml":      "selectors: {}\nprofile: node\n",
		"groups/node2.yaml":      st.Group(2, "bundles: [nothing]"),
		"groups/node3.yaml":      "selector: {mac: " + st.MAC(3) + "}\nprofile: node\n",
		"bootstraps/circle.yaml": "members: 1\ncommand: x\nafter: [circle]\n",
		"bundles/relative.json":  "{\n\"files\": [{\"path\": \"etc\", \"content\": \"\"}]}",
	}))
	err := s.TryStart()
	if err == nil {
		t.Fatal("it started")
	}
	st.Contains(t, err.Error(), "groups/node1.yaml:1: selectors", "groups/node2.yaml:4: bundles[0]", "circle.yaml:3: after",
		"relative.json:2: files[0].path", "ignition/node.yaml:6: .hostname", `group "node3"`)
}

func TestReloadKeepsTheLastGoodSet(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	config := func(n int) st.Reply { return s.Get("/ignition?mac=" + st.MAC(n)) }
	errors := func() string {
		status, err := s.Client().Status(t.Context())
		st.Must(t, err)
		return status.Errors.Error()
	}
	st.Write(t, s.Config.DataPath, st.Files{"groups/node1.yaml": "selector: [\n"})
	st.Write(t, s.Config.DataPath, st.Files{"groups/node2.yaml": st.Group(2, "")})
	st.Eventually(t, "the fault to show", func() bool { return strings.Contains(errors(), "groups/node1.yaml") })
	wantReply(t, config(1), 200, "node1")
	wantReply(t, config(2), 404)

	st.Write(t, s.Config.DataPath, st.Files{"groups/node1.yaml": st.Group(1, "")})
	st.Eventually(t, "the mended directory to load", func() bool { return errors() == "" })
	wantReply(t, config(2), 200, "node2")
	st.Contains(t, s.Log(), "groups/node1.yaml")
}

func TestDirectoryLoadsOnceTheAPIGivesWhatItLacks(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	st.Write(t, s.Config.DataPath, st.Files{"groups/node2.yaml": st.Group(2, "bundles: [late]")})
	st.Eventually(t, "the fault", func() bool { return strings.Contains(s.API(http.MethodGet, "/status", "").Body, "late") })
	wantReply(t, s.API(http.MethodPut, "/bundles/late", "{}"), 201)
	st.Eventually(t, "the group", func() bool { return s.Get("/ignition?mac="+st.MAC(2)).Status == 200 })
}

func TestStartRefusals(t *testing.T) {
	running := st.Start(t, nil)
	for want, change := range map[string]func(*server.Config){
		"another process has it open": func(c *server.Config) { c.StatePath = running.Config.StatePath },
		"another port with --address": func(c *server.Config) { c.Address = running.Config.Address },
		"--api-address":               func(c *server.Config) { c.APIAddress = "8090" },
		"--data-path":                 func(c *server.Config) { c.DataPath += "/absent" },
		"--advertise-address":         func(c *server.Config) { c.Advertise = "http://a:1/path" },
		"give both":                   func(c *server.Config) { c.APICertFile = "cert" },
		"anyone could then download":  func(c *server.Config) { c.AssetsPath = c.DataPath },
		"state, whose secrets":        func(c *server.Config) { c.StatePath = filepath.Join(c.AssetsPath, "state") },
		// It fails before any socket is opened.
		"install the package ipxe": func(c *server.Config) { c.Interfaces, c.LoaderPaths = []string{"absent0"}, []string{c.AssetsPath} },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := st.New(t, nil)
			change(&s.Config)
			if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestStateIsPrivateAndOutlivesARestart(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	token := s.Token
	s.Stop()
	s.Start()
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	if s.Token != token {
		t.Error("the token changed")
	}
	names, _ := filepath.Glob(filepath.Join(s.Config.StatePath, "*"))
	for _, name := range append(names, s.Config.StatePath) {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}

	s.Stop()
	st.Must(t, os.Remove(filepath.Join(s.Config.StatePath, "ca.key")))
	if err := s.TryStart(); err == nil || !strings.Contains(err.Error(), "backup") {
		t.Errorf("with the authority's key gone: %v", err)
	}
}

func TestAdvertisedHostIsInEveryURL(t *testing.T) {
	s := st.New(t, st.Cluster(1).With(st.Files{"profiles/node.yaml": "boot: {kernel: '${pilotlight_url}/k'}\nbundles: [pki]"}))
	s.Config.Advertise = "boot.example.org"
	s.Start()
	wantReply(t, s.Get("/ipxe?mac="+st.MAC(1)), 200, "kernel http://boot.example.org:")
	wantReply(t, s.Get("/ignition?mac="+st.MAC(1)), 200, "https:%2F%2Fboot.example.org:")
}

func TestStopEndsAStreamCleanly(t *testing.T) {
	s := st.Start(t, nil)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.APIURL+"/api/v1/events/stream", nil)
	st.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+s.Token)
	response, err := http.DefaultClient.Do(request)
	st.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	s.Stop()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		continue
	}
	if err := lines.Err(); err != nil {
		t.Errorf("the stream was cut, not ended: %v", err)
	}
}
