package matchbox_test

import (
	"net/http"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

const asNode = "?mac=52-54-00-a1-9c-ae"

// everyRoute has one machine with something at each route, and one with nothing.
func everyRoute() st.Files {
	return st.Files{
		"groups/node.json": `{"profile": "node", "selector": {"mac": "` + mac + `"}, "metadata": {"name": "n1", "net": {"mtu": 9000, "gateway": "10.0.0.1"}, "list": [1]}}`,
		"groups/bare.json": `{"profile": "bare", "selector": {"rack": "bare"}}`,
		"profiles/node.json": `{"id": "node", "ignition_id": "node.yaml", "generic_id": "sub/node", "cloud_id": "node.yaml", "boot": {
			"kernel": "/assets/vmlinuz", "initrd": ["--name main /assets/initrd"],
			"args": ["url={{pilotlight_url}}/ignition?mac=${mac:hexhyp}&os=x", "host={{.name}}", "{{if .request.query.debug | default \"\"}}debug{{end}}"]}}`,
		"profiles/bare.json": `{"id": "bare"}`,
		"ignition/node.yaml": butane + "storage: {files: [{path: /long, contents: {inline: " + strings.Repeat("x", 30000) + "}}]}\n",
		"generic/sub/node":   "{{.name}} at {{.net.gateway}}\n",
		"cloud/node.yaml":    "#cloud-config\nhostname: {{.name}}\n",
	}
}

func TestEachRoute(t *testing.T) {
	s := st.Start(t, everyRoute())
	for path, want := range map[string]string{
		"/":                 "pilotlight\n",
		"/generic" + asNode: "n1 at 10.0.0.1\n",
		"/cloud" + asNode:   "#cloud-config\nhostname: n1\n",
		"/metadata" + asNode: "MAC=" + mac + "\nNAME=n1\nNET_GATEWAY=10.0.0.1\nNET_MTU=9000\nREQUEST_QUERY_MAC=" + mac +
			"\nREQUEST_RAW_QUERY=mac=52-54-00-a1-9c-ae\n",
		"/ipxe" + asNode: "#!ipxe\nkernel /assets/vmlinuz url=" + s.BootURL + "/ignition?mac=${mac:hexhyp}&os=x host=n1 initrd=main\ninitrd --name main /assets/initrd\nboot\n",
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if got := s.Do(method, s.BootURL+path, ""); got.Status != http.StatusOK || got.Body != want {
				t.Errorf("%s %s: status %d and %q, want %q", method, path, got.Status, got.Body, want)
			}
		}
	}
	expect(t, s, "/ipxe"+asNode+"&debug=1", http.StatusOK, "host=n1 debug ")
	expect(t, s, "/grub"+asNode, http.StatusOK,
		`linuxefi "/assets/vmlinuz" url=`+s.BootURL+`/ignition?mac=${net_default_mac}\&os=x host=n1`+"\ninitrdefi \"/assets/initrd\"\n", "\ninitrd \"/assets/initrd\"\n")
	if got := s.Get("/generic"+asNode, "Range", "bytes=0-1"); got.Status != http.StatusPartialContent || got.Body != "n1" {
		t.Errorf("a range gives %d and %q", got.Status, got.Body)
	}
	for route, lacks := range map[string]string{"/ipxe": "boot.kernel", "/grub": "boot.kernel", "/generic": "generic_id", "/cloud": "cloud_id"} {
		expect(t, s, route+"?rack=bare", http.StatusNotFound, lacks)
		expect(t, s, route+"?rack=other", http.StatusNotFound, "no group")
	}
	expect(t, s, "/ipxe.sig"+asNode, http.StatusNotFound, "--key-ring-path")
}

func TestOnlyAMachineWithNothingToBootIsSentOn(t *testing.T) {
	s := st.Start(t, everyRoute())
	expect(t, s, "/boot.ipxe", http.StatusOK, "stranger.ipxe?")
	expect(t, s, "/stranger.ipxe?rack=other", http.StatusOK, "next boot device")
	expect(t, s, "/stranger.ipxe?rack=bare", http.StatusOK, "next boot device")
	expect(t, s, "/stranger.ipxe"+asNode, http.StatusNotFound)

	held := withInstaller(t)
	st.Must(t, held.deleteGroup("install"))
	expect(t, held.Server, "/stranger.ipxe"+asNode, http.StatusNotFound)
}

func TestProfilesOwnScript(t *testing.T) {
	files := st.Files{
		"groups/node.yaml":   "profile: node\nmetadata: {vlan: 40}\n",
		"profiles/node.yaml": "ipxe_id: node.ipxe\nboot: {kernel: 'http://images.invalid/k', args: ['rack={{.request.query.rack}}']}\n",
		"ipxe/node.ipxe":     "#!ipxe\r\nvcreate --tag {{.vlan}} net0\r\necho {{.request.query.note | default \"none\"}}\r\n{{boot_commands}}\r\n",
	}
	s := st.Start(t, files)
	if got := expect(t, s, "/ipxe?rack=4", http.StatusOK); got != "#!ipxe\nvcreate --tag 40 net0\necho none\nkernel http://images.invalid/k rack=4\nboot\n" {
		t.Errorf("got %q", got)
	}
	expect(t, s, "/ipxe", http.StatusServiceUnavailable, "boot.args[0]", `add "rack" to the query`)
	for _, query := range []string{"rack=4+init%3D/bin/sh", "rack=4&note=a+%7C%7C+shell", "rack=%24%7Bpassword%7D"} {
		expect(t, s, "/ipxe?"+query, http.StatusServiceUnavailable, "a value in the query")
	}
	for changed, want := range map[[2]string]string{
		{"ipxe/node.ipxe", "kernel k\n"}:                               "begin it with #!ipxe",
		{"ipxe/node.ipxe", "#!ipxe\necho {{.zone}}\n"}:                 `add "zone"`,
		{"profiles/node.yaml", "boot: {kernel: k, args: ['{{.nope']}"}: "boot.args[0]",
		{"profiles/node.yaml", "cloud_id: a\n"}:                        "#cloud-config",
	} {
		if err := st.New(t, files.With(st.Files{"cloud/a": "hostname: a\n", changed[0]: changed[1]})).TryStart(); err == nil {
			t.Errorf("the server started with %q", changed)
		} else {
			st.Contains(t, err.Error(), want)
		}
	}
}

func TestAssetsAreListed(t *testing.T) {
	s := st.Start(t, nil)
	st.Write(t, s.Config.AssetsPath, st.Files{"os/<1>/vmlinuz": "kernel", "os/.secret": "s"})
	if listing := expect(t, s, "/assets/os/", http.StatusOK, "&lt;1&gt;/"); strings.Contains(listing, "secret") {
		t.Errorf("a hidden file is listed:\n%s", listing)
	}
	expect(t, s, "/assets/os/%3C1%3E/vmlinuz", http.StatusOK, "kernel")
}

func TestWebTLSReplacesHTTP(t *testing.T) {
	s, id := st.New(t, everyRoute()), st.SelfSigned(t, t.TempDir())
	s.Config.WebTLS, s.Config.WebCertFile, s.Config.WebKeyFile = true, id.CertFile, id.KeyFile
	s.Start()
	s.Roots = id.Roots
	expect(t, s, "/ipxe"+asNode, http.StatusOK, "url=https://127.0.0.1:")
	if got := s.Do(http.MethodGet, strings.Replace(s.BootURL, "https", "http", 1), ""); got.Status == http.StatusOK {
		t.Error("it answered in the clear")
	}
}

func TestTiesGoAsInMatchbox(t *testing.T) {
	files := st.Files{}
	for _, key := range []string{"Zone", "arch", "os", "uuid"} {
		files["groups/"+key+".json"] = `{"selector": {"` + key + `": "x"}, "metadata": {"won": "` + key + `"}}`
	}
	s := st.Start(t, files)
	for query, winner := range map[string]string{"Zone=x&arch=x": "arch", "os=x&arch=x": "os", "os=x&uuid=x&Zone=x": "uuid", "zone=x": "Zone"} {
		expect(t, s, "/metadata?"+query, http.StatusOK, "WON="+winner)
	}
}
