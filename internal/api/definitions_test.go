package api_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	template = `{"content":"variant: fcos\nversion: 1.5.0\nstorage: {files: [{path: /n, contents: {inline: '{{.n}}'}}]}"}`
	mac      = "52:54:00:00:00:01"
)

// populated has one of each kind, written through the API.
func populated(t *testing.T) *st.Server {
	s := st.Start(t, nil)
	for _, put := range [][2]string{
		{"/templates/ignition/os/node%20a.yaml", template},
		{"/bundles/pki", `{"files":[{"path":"/k","content":"key"},{"path":"/t","tree":{"a/b":{"content_base64":"AP8="}}}],"script":"true"}`},
		{"/profiles/node", `{"ignition_id":"os/node a.yaml","bundles":["pki"],"boot":{"kernel":"/assets/os/k"}}`},
		{"/bootstraps/cluster", `{"members":1,"command":"true"}`},
		{"/groups/node1", `{"selector":{"mac":"52-54-00-00-00-01"},"profile":"node","bootstrap":"cluster","metadata":{"n":12345678901234567890}}`},
	} {
		want(t, s.API("GET", put[0], ""), 404)
		want(t, s.API("PUT", put[0], put[1]), 201)
	}
	return s
}

func everyPath() []string {
	return []string{"/groups/node1", "/bootstraps/cluster", "/profiles/node", "/bundles/pki", "/templates/ignition/os/node%20a.yaml"}
}

func TestWritesAreServedAtOnceAndOutliveARestart(t *testing.T) {
	s := populated(t)
	want(t, s.Get("/ignition?mac="+mac), 200, "12345678901234567890")
	before := map[string]st.Reply{}
	for _, path := range everyPath() {
		before[path] = want(t, s.API("GET", path, ""), 200)
		// What was read can be written back, digests and all, and changes nothing.
		if again := want(t, s.API("PUT", path, before[path].Body), 200); again.Body != before[path].Body {
			t.Errorf("%s became %s", before[path].Body, again.Body)
		}
	}
	st.Contains(t, before["/groups/node1"].Body, "52-54-00-00-00-01")
	s.Stop()
	s.Start()
	node := s.Node(mac, "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	for _, content := range []string{"key", "\x00\xff", "true"} {
		if !slices.Contains(slices.Collect(maps.Values(node.Files)), content) {
			t.Errorf("%q did not reach the node", content)
		}
	}
	for _, path := range everyPath() {
		if after := s.API("GET", path, ""); after.Body != before[path].Body || after.Header.Get("ETag") == "" {
			t.Errorf("%s became %s", before[path].Body, after.Body)
		}
		for range 2 {
			want(t, s.API("DELETE", path, ""), 204)
		}
	}
	s.Stop()
	s.Start()
	for _, kind := range definitions.Kinds() {
		want(t, s.API("GET", wire.Collection(kind), ""), 200, `{"items":[]}`)
	}
}

func TestRefusalsNameTheObjectsAndChangeNothing(t *testing.T) {
	s := populated(t)
	want(t, s.API("PUT", "/bootstraps/workers", `{"members":1,"command":"x","after":["cluster"]}`), 201)
	want(t, s.API("PUT", "/bundles/rival", `{"files":[{"path":"/k","content":""}]}`), 201)
	before := s.API("GET", "/events", "").Body + s.API("GET", "/groups", "").Body
	group := `{"selector":{"mac":"52:54:00:00:00:02"},"profile":"node",`
	for _, c := range []struct {
		request, body string
		status        int
		text          string
	}{
		{"PUT /groups/g", `{"profile":"absent"}`, 422, `group "g": profile: there is no profile "absent"`},
		{"PUT /groups/g", group + `"metadata":{"n":1},"bundles":["rival"]}`, 422, `bundle "rival": files[0].path: /k is also claimed by files[0] of bundle "pki"`},
		{"PUT /groups/g", group + `"metadata":{}}`, 422, `group "g": metadata: does not suit ignition/os/node a.yaml:3: .n: has no value; add "n"`},
		{"PUT /groups/g", `{"selector":{"mac":"` + mac + `"},"profile":"node","metadata":{"n":1}}`, 422, `same machines as group "g"`},
		{"PUT /groups/g", `{"selector":{"mac":"52:54"},"profile":"node"}`, 422, "selector.mac"},
		{"PUT /groups/g", `{"selectors":{},"profile":"node"}`, 422, "selectors"},
		{"PUT /groups/g", `{"selector":{"serial":7},"profile":"node"}`, 422, "selector.serial"},
		{"PUT /groups/g", `{"id":"h","profile":"node"}`, 422, "id: "},
		{"PUT /groups/g", `{`, 400, ""},
		{"PUT /groups/a%2Fb", `{"profile":"node"}`, 422, "cannot be an id"},
		{"PUT /templates/ignition/..%2Fx", template, 422, "cannot be an id"},
		{"PUT /bootstraps/cluster", `{"members":1,"command":"x","after":["workers"]}`, 422, "cluster after workers after cluster"},
		{"PUT /templates/ignition/os/node%20a.yaml", `{"content":"variant: fcos\nversion: 1.5.0\nstorge: {}"}`, 422, `:3: storge`},
		{"PUT /bundles/b", `{"files":[{"path":"/p","source":"/etc/passwd"}]}`, 422, "files[0].source"},
		{"PUT /bundles/b", `{"files":[{"path":"/p","sha256":"` + st.Digest("key") + `"}]}`, 422, "files[0].sha256"},
		{"PUT /bundles/b", `{"script_sha256":"` + st.Digest("true") + `"}`, 422, "script_sha256"},
		{"PUT /bundles/b", `{"script":"` + strings.Repeat("x", 64<<20) + `"}`, 413, ""},
		{"DELETE /profiles/node", "", 409, `group "node1": profile: still uses profile "node"`},
		{"DELETE /bundles/pki", "", 409, `profile "node": bundles[0]`},
		{"DELETE /bootstraps/cluster", "", 409, `bootstrap "workers": after[0]`},
		{"DELETE /templates/ignition/os/node%20a.yaml", "", 409, `profile "node": ignition_id`},
		{"POST /apply", `{"profiles":[{"id":"fine"}],"groups":[{"id":"g","profile":"absent"}]}`, 422, "absent"},
		{"POST /apply", `{"profiles":[{"id":"p"},{"id":"p"}]}`, 422, "twice"},
		{"POST /apply", `{"delete":[{"kind":"groups","id":"node1"}]}`, 422, "not a kind"},
	} {
		t.Run(c.request, func(t *testing.T) {
			method, path, _ := strings.Cut(c.request, " ")
			want(t, s.API(method, path, c.body), c.status, c.text)
		})
	}
	want(t, s.API("GET", "/profiles/fine", ""), 404)
	if after := s.API("GET", "/events", "").Body + s.API("GET", "/groups", "").Body; after != before {
		t.Errorf("something changed:\n%s\n%s", before, after)
	}
}

func TestEachObjectHasOneOwner(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	file := filepath.Join(s.Config.DataPath, "groups", "node1.yaml")
	want(t, s.API("GET", "/groups/node1", ""), 200, file)
	want(t, s.API("PUT", "/groups/node1", `{"profile":"node"}`), 409, file)
	want(t, s.API("DELETE", "/groups/node1", ""), 409, file)
	want(t, s.API("POST", "/apply", `{"prune":true}`), 200, `"changes":[]`)

	want(t, s.API("PUT", "/profiles/mine", `{"boot":{"kernel":"from-the-api"}}`), 201)
	st.Write(t, s.Config.DataPath, st.Files{"profiles/mine.yaml": "boot: {kernel: from-a-file}"})
	st.Eventually(t, "the clash to show", func() bool { return strings.Contains(s.API("GET", "/status", "").Body, "the API already owns") })
	want(t, s.API("GET", "/profiles/mine", ""), 200, "from-the-api")
	want(t, s.API("DELETE", "/profiles/mine", ""), 204)
	st.Eventually(t, "the file to take over", func() bool { return strings.Contains(s.API("GET", "/profiles/mine", "").Body, "from-a-file") })
}

func TestETagsStopLostUpdates(t *testing.T) {
	s := st.Start(t, nil)
	first := want(t, s.API("PUT", "/profiles/p", `{"name":"a"}`, "If-None-Match", "*"), 201).Header.Get("ETag")
	want(t, s.API("PUT", "/profiles/p", `{"name":"b"}`, "If-None-Match", "*"), 412, "If-None-Match")
	want(t, s.API("PUT", "/profiles/q", `{}`, "If-Match", "*"), 412)

	var winner atomic.Value
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			body := fmt.Sprintf(`{"name":"%d"}`, i)
			if reply := s.API("PUT", "/profiles/p", body, "If-Match", first); reply.Status != 412 && winner.Swap(body) != nil {
				t.Error("two writes won")
			}
		})
	}
	writers.Wait()
	second := want(t, s.API("PUT", "/profiles/p", winner.Load().(string), "If-Match", first), 200).Header.Get("ETag") // a repeat
	want(t, s.API("DELETE", "/profiles/p", "", "If-Match", first), 412, `profile "p": If-Match`)
	for range 2 {
		want(t, s.API("DELETE", "/profiles/p", "", "If-Match", second), 204)
	}
}

func TestAssetUploads(t *testing.T) {
	s := populated(t)
	st.Write(t, s.Config.AssetsPath, st.Files{"theirs": "t"})
	put := func(name, content, sum string, headers ...string) st.Reply {
		return s.API("PUT", "/assets/"+name+"?sha256="+sum, content, headers...)
	}
	kernel := strings.Repeat("kernel", 1<<17)
	want(t, put("os/k", kernel[1:], st.Digest(kernel)), 422, "sha256")
	if s.Get("/assets/os/k").Status != http.StatusNotFound {
		t.Error("a damaged upload is served")
	}
	for range 2 {
		want(t, put("os/k", kernel, st.Digest(kernel)), 200, st.Digest(kernel))
	}
	want(t, put("os/k", "other", st.Digest("other"), "If-Match", `"`+st.Digest("stale")+`"`), 412)
	if s.Get("/assets/os/k").Body != kernel {
		t.Error("the upload is not served")
	}
	want(t, s.API("GET", "/assets", ""), 200, `{"name":"os/k","size":786432,"writer":"api"}`, filepath.Join(s.Config.AssetsPath, "theirs"))

	want(t, s.API("PUT", "/assets/x", "x"), 422, "sha256")
	want(t, put("theirs", "x", st.Digest("x")), 409, s.Config.AssetsPath)
	want(t, put("os", "x", st.Digest("x")), 409, "both a file and a folder")
	want(t, put("os/k/below", "x", st.Digest("x")), 409, "both a file and a folder")
	for _, name := range []string{"..%2Fadmin.token", ".hidden", "a//b"} {
		want(t, put(name, "x", st.Digest("x")), 422, "name")
	}
	want(t, s.API("GET", "/assets/..%2Fadmin.token", ""), 404)
	want(t, s.API("DELETE", "/assets/os/k", ""), 409, `profile "node"`)
	want(t, s.API("PUT", "/profiles/node", `{}`), 200)
	for range 2 {
		want(t, s.API("DELETE", "/assets/os/k", ""), 204)
	}
	s.Stop()
	st.Must(t, os.Chtimes(filepath.Join(s.Config.StatePath, "blobs", st.Digest(kernel)), time.Time{}, time.Now().Add(-48*time.Hour)))
	s.Start()
	for _, pattern := range []string{"uploaded-assets/*", "blobs/" + st.Digest(kernel)} {
		if left, _ := filepath.Glob(filepath.Join(s.Config.StatePath, pattern)); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestLargeContentsAreKeptWhileABundleNamesThem(t *testing.T) {
	s := populated(t)
	uploaded, inline := strings.Repeat("u", 1<<20), strings.Repeat("i", 1<<20)
	want(t, s.API("PUT", "/blobs/"+st.Digest(uploaded), inline), 422)
	want(t, s.API("GET", "/blobs/"+st.Digest(uploaded), ""), 404)
	want(t, s.API("PUT", "/blobs/"+st.Digest(uploaded), uploaded), 200)
	want(t, s.API("PUT", "/bundles/pki", `{"files":[{"path":"/u","sha256":"`+st.Digest(uploaded)+`"},{"path":"/i","content":"`+inline+`"}]}`), 200)
	kept, _ := filepath.Glob(filepath.Join(s.Config.StatePath, "blobs", "*"))
	s.Stop()
	for _, name := range kept {
		st.Must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-48*time.Hour)))
	}
	s.Start()
	node := s.Node(mac, "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	want(t, s.API("PUT", "/blobs/"+st.Digest(uploaded), uploaded), 200) // must not disturb what is served
	for _, content := range []string{uploaded, inline} {
		if reply, err := node.Call(t.Context(), "GET", "/node/v1/blobs/"+st.Digest(content), ""); err != nil || reply.Body != content {
			t.Errorf("status %d, %v", reply.Status, err)
		}
	}
	want(t, s.API("PUT", "/bundles/pki", `{}`), 200)
	s.Stop()
	s.Start()
	if left, _ := filepath.Glob(filepath.Join(s.Config.StatePath, "blobs", "*")); len(kept) != 2 || len(left) > 0 {
		t.Errorf("of %v, %v are left", kept, left)
	}
}
