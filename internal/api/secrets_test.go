package api_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func lacksAll(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("%s shows %s: ...%.200s", where, secret, text[max(0, at-60):])
		}
	}
}

func readOnly(t *testing.T, s *st.Server) []string {
	reader, err := s.Client().CreateToken(t.Context(), "reader", true)
	st.Must(t, err)
	return []string{"Authorization", "Bearer " + reader.Secret}
}

func TestPruneMustBeConfirmed(t *testing.T) {
	s := st.Start(t, nil)
	want(t, s.API("PUT", "/profiles/plain", "{}"), 201)
	refusal := want(t, s.API("POST", "/apply", `{"prune":true}`), 409, `profile "plain"`, "would be deleted")
	want(t, s.API("POST", "/apply", `{"writer":"terraform","profiles":[{"id":"theirs"}]}`), 200)
	confirmed := fmt.Sprintf(`{"prune":true,"confirmed":%s}`, decode[struct{ Victims json.RawMessage }](t, refusal).Victims)
	for range 2 {
		want(t, s.API("POST", "/apply", confirmed), 200)
	}
	want(t, s.API("GET", "/profiles/plain", ""), 404)
	want(t, s.API("GET", "/profiles/theirs", ""), 200, `"writer":"terraform"`)
}

func TestNoReplyShowsAPasswordInAURL(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "hunter2&" && r.URL.Query().Get("token") == "hunter3" {
			_, _ = w.Write([]byte(r.URL.Path))
		}
	}))
	defer site.Close()
	url := func(path string) string {
		return strings.Replace(site.URL, "://", "://me:hunter2&@", 1) + path + "?v=1&token=hunter3"
	}
	s := st.Start(t, nil)
	request := fmt.Sprintf(`{
		"bundles": [{"id": "b", "files": [{"path": "/f", "url": %q, "sha256": %q}]}],
		"profiles": [{"id": "p", "images": {"i": {"url": %q, "sha256": %q}}, "boot": {"kernel": %q, "args": ["root=%[5]s"]}}],
		"groups": [{"id": "g", "profile": "p", "selector": {"mac": %[6]q}, "metadata": {"proxy": %[5]q}}]}`,
		url("/f"), st.Digest("/f"), url("/i"), st.Digest("/i"), url("/kernel"), mac)
	lacksAll(t, "the diff", want(t, s.API("POST", "/apply", request), 200, "/kernel").Body, "hunter")
	lacksAll(t, "an error", want(t, s.API("PUT", "/profiles/q", `{"boot":{"kernel":"http://me:hunter2@host/k\\"}}`), 422).Body, "hunter")
	for _, path := range []string{"/bundles/b", "/profiles/p", "/groups/g"} {
		read := want(t, s.API("GET", path, ""), 200)
		if again := want(t, s.API("PUT", path, read.Body), 200); again.Header.Get("ETag") != read.Header.Get("ETag") {
			t.Errorf("%s was changed by its own reply", path)
		}
		want(t, s.API("PUT", path, strings.ReplaceAll(read.Body, "127.0.0.1", "localhost")), 422, "write the password")
	}
	_, err := s.Client().Pull(t.Context(), nil, nil)
	st.Must(t, err)
	want(t, s.Get("/ipxe?mac="+mac), 200, url("/kernel"))
	for _, path := range []string{"/bundles", "/profiles", "/groups", "/images", "/machines/g/explain", "/machines", "/events", "/status"} {
		lacksAll(t, path, want(t, s.API("GET", path, ""), 200).Body, "hunter")
	}
	lacksAll(t, "the log", s.Log(), "hunter")
	lacksAll(t, "the ETag", s.API("GET", "/profiles/p", "", readOnly(t, s)...).Body, strings.Trim(s.API("GET", "/profiles/p", "").Header.Get("ETag"), `"`))
}

func TestAReadOnlyTokenCanConfirmNoGuess(t *testing.T) {
	s := st.Start(t, st.Cluster(2).With(st.Files{
		"bundles/pki.yaml":        "{files: [{path: /a, content: pin-1}, {path: /t, tree: {b: {content: pin-2}}}], script: echo pin-3}",
		"bundles/far.yaml":        "files: [{path: /far, url: 'http://127.0.0.1:1/far', sha256: " + st.Digest("pin-4") + "}]",
		"bootstraps/cluster.yaml": "{members: 1, command: 'true'}",
		"groups/node2.yaml":       st.Group(2, "release: always"),
	}))
	reader := readOnly(t, s)
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	_, err := node.Step(t.Context())
	st.Must(t, err)
	other := s.Node(st.MAC(2), "127.0.0.1")
	st.Must(t, other.Boot(t.Context()))
	_, err = other.Report(t.Context(), "path\tfile\t777\t0\t0\troot\troot\t-\t"+st.Digest("pin-1")+"\t/a", "failure\tcannot read staged/"+st.Digest("pin-1"))
	st.Must(t, err)
	want(t, s.API("GET", "/machines", "", reader...), 200, "cannot read staged/", `"found":"file 0777 0:0 `)

	plain := []string{decode[lifecycle.MachineStatus](t, s.API("GET", "/machines/node1", "")).Revision[:12], s.API("GET", "/bundles/pki", "").Header.Get("ETag")[1:13]}
	for _, secret := range []string{"pin-1", "pin-2", "echo pin-3", "pin-4"} {
		plain = append(plain, st.Digest(secret)[:12])
	}
	for _, path := range []string{"/bundles", "/bundles/pki", "/images", "/machines", "/fleet", "/events", "/status", "/bootstraps/cluster/status",
		"/machines/node1", "/machines/node1/files", "/machines/node1/wait?hold=0", "/machines/node1/explain", "/machines/node2/explain"} {
		reply := want(t, s.API("GET", path, "", reader...), 200)
		lacksAll(t, path, fmt.Sprint(reply.Header)+reply.Body, plain...)
		if !json.Valid([]byte(reply.Body)) {
			t.Errorf("%s is not JSON: %s", path, reply.Body)
		}
	}
	// A manifest in any other encoding would have passed those checks unread.
	want(t, s.API("GET", "/machines/node1/explain", "", reader...), 200, "%09hidden%09%2Fa")
	want(t, s.API("PUT", "/blobs/"+st.Digest("pin-5"), "pin-5"), 200)
	want(t, s.API("GET", "/blobs/"+st.Digest("pin-5"), "", reader...), 403)

	// What the reader sees still follows the contents, and outlives a restart.
	keyed := decode[struct{ Digests []string }](t, want(t, s.API("POST", "/digests", `{"digests":["`+st.Digest("pin-1")+`"]}`), 200)).Digests[0]
	s.Stop()
	s.Start()
	want(t, s.API("GET", "/bundles/pki", "", reader...), 200, keyed)
}

func TestAPrivateKeyWithNoModeIsPrivate(t *testing.T) {
	pem := func(kind string) string { return "-----BEGIN " + kind + "-----\n" + strings.Repeat("A", 64) + "\n" }
	large := strings.Repeat("x", 32<<14-10) + pem("EC PRIVATE KEY") // across two reads
	s := st.Start(t, st.Cluster(1).With(st.Files{
		"bundles/pki.yaml":        "files: [{path: /source, source: keys/}, {path: /chosen, source: keys/ssh, mode: '0640'}]",
		"bundles/keys/ssh":        pem("OPENSSH PRIVATE KEY"),
		"bundles/keys/both.pem":   pem("CERTIFICATE") + pem("RSA PRIVATE KEY"),
		"bundles/keys/cert":       pem("CERTIFICATE") + pem("PUBLIC KEY"),
		"bundles/keys/large":      large,
		"bundles/keys/kubeconfig": "client-key-data: " + base64.StdEncoding.EncodeToString([]byte(pem("PRIVATE KEY"))),
	}))
	want(t, s.API("PUT", "/blobs/"+st.Digest(large), large), 200)
	want(t, s.API("PUT", "/bundles/sent", fmt.Sprintf(`{"files":[{"path":"/uploaded","sha256":%q},{"path":"/inline","content":%q}]}`,
		st.Digest(large), pem("ENCRYPTED PRIVATE KEY"))), 201)
	want(t, s.API("PUT", "/groups/two", `{"selector":{"mac":"`+st.MAC(2)+`"},"profile":"node","bundles":["sent"],"metadata":{"hostname":"two"}}`), 201)
	for range 2 {
		files := s.API("GET", "/machines/two/files", "").Body
		for path, mode := range map[string]string{"/source/ssh": "0600", "/source/both.pem": "0600", "/source/large": "0600", "/source/kubeconfig": "0600",
			"/uploaded": "0600", "/inline": "0600", "/source/cert": "0644", "/chosen": "0640"} {
			st.Contains(t, files, fmt.Sprintf(`"path":%q,"want":"file %s `, path, mode))
		}
		s.Stop()
		s.Start()
	}
}
