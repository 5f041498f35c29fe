package server_test

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// publish serves each file's name as its contents, once it is allowed to.
func publish(t *testing.T) (site *httptest.Server, release func(), requests *atomic.Int64) {
	released, requests := make(chan struct{}), new(atomic.Int64)
	site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		select {
		case <-released:
			_, _ = w.Write([]byte(r.URL.Path[1:]))
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(site.Close)
	return site, func() { close(released) }, requests
}

func cached(site string) st.Files {
	return st.Cluster(2).With(st.Files{
		"profiles/node.yaml": "boot: {kernel: '${images.kernel}', initrd: ['${images.initrd}'], args: ['rootfs=${images.initrd}']}\n" +
			"ignition_id: node.yaml\ngeneric_id: text\nbundles: [pki]\n" +
			fmt.Sprintf("images:\n  kernel: {url: %s/vmlinuz, sha256: %s}\n  initrd: {url: %[1]s/initrd.img, sha256: %[3]s}\n", site, st.Digest("vmlinuz"), st.Digest("initrd.img")),
		"generic/text":     `{{image "kernel"}}`,
		"bundles/pki.yaml": fmt.Sprintf("files: [{path: /opt/tool, url: %s/tool, sha512: %x}]\n", site, sha512.Sum512([]byte("tool"))),
	})
}

func awaitProblem(t *testing.T, s *st.Server, parts ...string) {
	t.Helper()
	st.Eventually(t, fmt.Sprint("a problem with ", parts), func() bool {
		m, err := s.Client().Machine(t.Context(), st.MAC(1))
		return err == nil && strings.Contains(m.Problem, parts[0])
	})
	m, _ := s.Client().Machine(t.Context(), st.MAC(1))
	st.Contains(t, m.Problem, parts...)
}

func TestMachinesWaitForTheImageCache(t *testing.T) {
	site, release, requests := publish(t)
	s := st.Start(t, cached(site.URL))
	script, kernel, initrd := "/ipxe?mac="+st.MAC(1), "/images/"+st.Digest("vmlinuz")+"/vmlinuz", "/images/"+st.Digest("initrd.img")+"/initrd.img"
	for n := range 2 {
		if got := s.Get("/ipxe?mac=" + st.MAC(n+1)); got.Status != http.StatusServiceUnavailable {
			t.Fatalf("before the download: %v", got)
		}
	}
	awaitProblem(t, s, "are downloaded", "assets pull")
	release()
	_, err := s.Client().Pull(t.Context(), nil, nil)
	st.Must(t, err)
	site.Close()
	if requests.Load() != 3 {
		t.Errorf("three images took %d requests", requests.Load())
	}

	s.Stop()
	s.Start()
	st.Contains(t, s.Get(script).Body, "kernel "+s.BootURL+kernel+" rootfs="+s.BootURL+initrd+" initrd=initrd.img ", "\ninitrd "+s.BootURL+initrd+"\n")
	st.Contains(t, s.Get("/generic?mac="+st.MAC(1)).Body, s.BootURL+kernel)
	if got := s.Get(kernel, "Range", "bytes=2-"); got.Body != "linuz" {
		t.Errorf("got %v", got)
	}
	tool := fmt.Sprintf("%x", sha512.Sum512([]byte("tool")))
	for _, path := range []string{"/images/" + tool + "/tool", "/images/..%2fadmin.token/x", "/images/" + st.Digest("vmlinuz") + ".url/x"} {
		if got := s.Get(path); got.Status != http.StatusNotFound {
			t.Errorf("%s: %v", path, got)
		}
	}
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	if got, err := node.Call(t.Context(), http.MethodGet, "/node/v1/blobs/"+tool, ""); got.Body != "tool" {
		t.Errorf("the node got %v and %v", got, err)
	}
}

func TestWrongDigestIsTheMachinesProblem(t *testing.T) {
	site, release, _ := publish(t)
	release()
	files := cached(site.URL)
	files["profiles/node.yaml"] = strings.Replace(files["profiles/node.yaml"], st.Digest("vmlinuz"), st.Digest("other"), 1)
	files["bundles/pki.yaml"] = strings.Replace(files["bundles/pki.yaml"], "/tool, sha", "/tool2, sha", 1)
	s := st.Start(t, files)
	if got := s.Get("/images/" + st.Digest("other") + "/vmlinuz"); got.Status != http.StatusServiceUnavailable || strings.HasPrefix(got.Body, "vmlinuz") {
		t.Errorf("got %v", got)
	}
	s.Get("/ipxe?mac=" + st.MAC(1))
	awaitProblem(t, s, `image "kernel"`, "/vmlinuz", st.Digest("vmlinuz"), "correct the digest")

	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	if got, _ := node.Call(t.Context(), http.MethodGet, fmt.Sprintf("/node/v1/blobs/%x", sha512.Sum512([]byte("tool"))), ""); got.Status != http.StatusServiceUnavailable {
		t.Errorf("the node got %v", got)
	}
	awaitProblem(t, s, "/tool2", "correct the digest")
}

func TestPruneKeepsWhatIsNamed(t *testing.T) {
	site, release, _ := publish(t)
	release()
	s := st.Start(t, cached(site.URL))
	api := s.Client()
	for _, wanted := range [][]assets.Image{nil, {{URL: site.URL + "/old", SHA256: st.Digest("old")}}} {
		_, err := api.Pull(t.Context(), wanted, nil)
		st.Must(t, err)
	}
	for _, dryRun := range []bool{true, false} {
		if removed, err := api.Prune(t.Context(), dryRun); err != nil || len(removed) != 1 || removed[0].URL != site.URL+"/old" {
			t.Errorf("dry run %v: %v, %v", dryRun, removed, err)
		}
	}
	left, err := api.Images(t.Context())
	st.Must(t, err)
	if len(left) != 3 || strings.Count(fmt.Sprint(left), "ready") != 3 {
		t.Errorf("left: %v", left)
	}
}

func TestFaultsOfImages(t *testing.T) {
	digest := st.Digest("x")
	for text, want := range map[string]string{
		"images: {k: {url: 'https://a.invalid/k'}}":                                              "images.k.sha256: or else sha512 must be given",
		"images: {k: {url: 'https://a.invalid/k', sha512: " + digest + "}}":                      "or 64 under sha256",
		"images: {k: {url: /assets/k, sha256: " + digest + "}}":                                  "images.k.url",
		"images: {k: {url: 'file:///etc/shadow', sha256: " + digest + "}}":                       "images.k.url",
		"boot: {kernel: '${images.k}'}":                                                          `there is no image "k"`,
		"boot: {kernel: 'http://a/k'}\nimages: {k: {url: 'http://a/k', sha256: " + digest + "}}": "write ${images.k}",
		"boot: {kernel: 'http://a/k'}\nsecure_boot: true":                                        "out of a signed GRUB's reach",
	} {
		if err := st.New(t, st.Files{"profiles/p.yaml": text, "groups/g.yaml": "profile: p"}).TryStart(); err == nil {
			t.Errorf("%s is accepted", text)
		} else {
			st.Contains(t, err.Error(), "profiles/p.yaml:", want)
		}
	}
}
