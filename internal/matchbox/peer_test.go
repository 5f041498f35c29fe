//go:build peers

package matchbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	spec3 "github.com/coreos/ignition/v2/config"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// peer returns the path that an environment variable gives.
func peer(t *testing.T, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set; see docs/testing.md", variable)
	}
	return path
}

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	st.Must(t, l.Close())
	return l.Addr().String()
}

// startMatchbox runs the real Matchbox on a server's folders.
func startMatchbox(t *testing.T, s *st.Server, more ...string) (base string, stop func()) {
	address := freeAddress(t)
	cmd := exec.Command(peer(t, "PEER_MATCHBOX"), append(more, "-address", address, "-data-path", s.Config.DataPath, "-assets-path", s.Config.AssetsPath)...)
	st.Must(t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill() // it may be dead already
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	st.Eventually(t, "Matchbox to start", func() bool {
		response, err := http.Get("http://" + address)
		return err == nil && response.Body.Close() == nil
	})
	return "http://" + address, stop
}

var (
	addedInitrd = regexp.MustCompile(` initrd=\S+`)
	grubProse   = regexp.MustCompile(`(?m)^echo .*|menuentry "\w+`)
)

// meaning returns a body without the differences that docs/matchbox.md lists.
func meaning(t *testing.T, route, body string) string {
	switch route {
	case "/ignition":
		parsed, _, err := spec3.Parse([]byte(body)) // to the newest version
		st.Must(t, err)
		text, err := json.Marshal(parsed)
		st.Must(t, err)
		return string(text)
	case "/metadata":
		return strings.Join(slices.Sorted(strings.Lines(body)), "")
	case "/ipxe":
		return strings.Join(strings.Fields(addedInitrd.ReplaceAllString(body, "")), " ")
	case "/grub":
		body = strings.NewReplacer(`\&`, "&", "${mac:hexhyp}", "${net_default_mac}", "--name main ", "").Replace(body)
		return strings.Join(strings.Fields(grubProse.ReplaceAllString(body, "")), " ")
	}
	return body
}

// compare asks both servers, and counts the answers by status.
func compare(t *testing.T, s *st.Server, theirs string, queries []string, counts map[int]int) {
	for _, query := range queries {
		for route := range strings.FieldsSeq("/ipxe /grub /ignition /generic /cloud /metadata") {
			want, got := s.Do(http.MethodGet, theirs+route+"?"+query, ""), s.Get(route+"?"+query)
			counts[want.Status]++
			if got.Status != want.Status || got.Status == http.StatusOK && meaning(t, route, got.Body) != meaning(t, route, want.Body) {
				t.Fatalf("%s?%s\nMatchbox: %d %s\nPilotlight: %d %s", route, query, want.Status, want.Body, got.Status, got.Body)
			}
		}
	}
}

func TestPeerOnItsOwnExamples(t *testing.T) {
	examples, counts := peer(t, "PEER_MATCHBOX_EXAMPLES"), map[int]int{}
	sets, err := os.ReadDir(filepath.Join(examples, "groups"))
	st.Must(t, err)
	for _, set := range sets {
		s := st.New(t, nil)
		for to, from := range map[string]string{"groups": "groups/" + set.Name(), "profiles": "profiles", "ignition": "ignition"} {
			st.Must(t, os.CopyFS(filepath.Join(s.Config.DataPath, to), os.DirFS(filepath.Join(examples, from))))
		}
		st.Write(t, s.Config.AssetsPath, st.Files{"os/1/vmlinuz": "0123456789", "os/notes.txt": "notes"})
		s.Start()
		theirs, _ := startMatchbox(t, s)
		compare(t, s, theirs, []string{"", "mac=52-54-00-a1-9c-ae", "mac=52-54-00-b2-2f-86&os=installed", "os=installed&os=other", "uuid=" + uuid + "&serial=&arch=x86_64"}, counts)

		for _, ask := range [][3]string{{"GET", "/assets/os/1/vmlinuz"}, {"GET", "/assets/os/1/vmlinuz", "bytes=2-4"}, {"HEAD", "/assets/os/notes.txt"}, {"GET", "/assets/os/absent"}, {"GET", "/absent"}} {
			want, got := s.Do(ask[0], theirs+ask[1], "", "Range", ask[2]), s.Do(ask[0], s.BootURL+ask[1], "", "Range", ask[2])
			if got.Status != want.Status || got.Status < 300 && (got.Body != want.Body || got.Header.Get("Content-Type") != want.Header.Get("Content-Type")) {
				t.Errorf("%s\nMatchbox: %v\nPilotlight: %v", ask, want, got)
			}
		}
		for route, parts := range map[string]*regexp.Regexp{"/assets/os/": regexp.MustCompile(`href=".*?"`), "/boot.ipxe": regexp.MustCompile(`\bipxe\?|\w+=`), "/boot.ipxe.0": regexp.MustCompile(`\w+=`)} {
			st.Contains(t, s.Get(route).Body, parts.FindAllString(s.Do(http.MethodGet, theirs+route, "").Body, -1)...)
		}
	}
	t.Logf("%d sets of groups; answers by status: %v", len(sets), counts)
	if counts[http.StatusOK] == 0 {
		t.Error("nothing was served")
	}
}

// Few labels with few values, so that most queries match several groups.
var generatedLabels = map[string][]string{
	"mac": {"52:54:00:00:00:01", "52:54:00:00:00:02"}, "uuid": {uuid, "00000000-0000-4000-8000-000000000002"}, "os": {"installed", "Installed"},
	"arch": {"x86_64", "arm64"}, "serial": {"007", "7"}, "rack": {"a", "a-1", "a,b"}, "rack-row": {"1"}, "Zone": {"z"},
}

func someLabels(random *rand.Rand, percent int) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(generatedLabels)) {
		if values := generatedLabels[key]; random.IntN(100) < percent {
			labels[key] = values[random.IntN(len(values))]
		}
	}
	return labels
}

func generatedDirectory(t *testing.T, random *rand.Rand) st.Files {
	files := st.Files{
		"ignition/a.yaml": butane + "storage:\n  files:\n    - path: /{{.name}}\n      contents: {inline: '{{range .list}}{{.}} {{end}}{{.net.mtu}} {{if index . \"os\"}}{{.os}}{{end}}'}\n",
		"ignition/b.ign":  `{"ignition":{"version":"3.1.0"},"passwd":{"users":[{"name":"{{raw}}"}]}}`,
		"generic/sub/a":   "{{.name}} {{.request.raw_query}} {{range $k, $v := .request.query}}{{$k}}={{$v}} {{end}}{{printf \"%v\" .net}} {{if .on}}on{{end}}",
		"cloud/a":         "#cloud-config\nhostname: {{.name}}\n",
	}
	taken := map[string]bool{}
	for i := range 25 {
		id, selector := fmt.Sprint("g", i), someLabels(random, 30)
		text, err := json.Marshal(selector)
		st.Must(t, err)
		if taken[string(text)] {
			continue
		}
		taken[string(text)] = true
		files["groups/"+id+".json"] = fmt.Sprintf(`{"id": %q, "profile": %[1]q, "selector": %s, "metadata": {"name": %[1]q, "on": %[3]v, "os": "none", "list": ["x", 2], "net": {"mtu": 1500}}}`, id, text, i%2 == 0)
		templates := []string{`"ignition_id": "a.yaml", "generic_id": "sub/a"`, `"ignition_id": "b.ign", "cloud_id": "a"`}[random.IntN(2)]
		files["profiles/"+id+".json"] = fmt.Sprintf(`{"id": %q, %s, "boot": {"kernel": "http://images.invalid/%[1]s", "initrd": ["a", "b"], "args": ["q=${uuid}", "quiet"]}}`, id, templates)
	}
	return files
}

func TestPeerOnOverlappingSelectors(t *testing.T) {
	const directories = 30
	counts := map[int]int{}
	for seed := range uint64(directories) {
		random := rand.New(rand.NewPCG(seed, 5))
		s := st.Start(t, generatedDirectory(t, random))
		theirs, stop := startMatchbox(t, s)
		var queries []string
		for range 40 {
			query := url.Values{}
			for key, value := range someLabels(random, 20+random.IntN(80)) {
				query.Set(key, value)
			}
			queries = append(queries, strings.ReplaceAll(query.Encode(), "%3A", []string{"-", ":"}[random.IntN(2)]))
		}
		compare(t, s, theirs, queries, counts)
		stop()
		s.Stop()
	}
	t.Logf("%d directories; answers by status: %v", directories, counts)
	if counts[http.StatusOK] < counts[http.StatusNotFound] {
		t.Error("most queries matched nothing")
	}
}

// These are requests as firmware, scripts and unset variables spell them. Each is for one group: the
// right answer is that group's, or a refusal if Matchbox gives it to another.
func TestPeerOnUntidyRequests(t *testing.T) {
	files := st.Files{"generic/name": "{{.name}}", "ignition/a.yaml": butane + "passwd: {users: [{name: {{.name}}}]}"}
	for id, selector := range map[string]string{
		"by-mac": `"mac": "` + mac + `"`, "installed": `"mac": "` + mac + `", "os": "installed"`, "by-uuid": `"uuid": "` + uuid + `"`,
		"by-serial": `"serial": "To Be Filled"`, "eui-64": `"mac": "02:00:5e:10:00:00:00:01"`, "any": "",
		"infiniband": `"mac": "00:00:00:00:fe:80:00:00:00:00:00:00:02:00:5e:10:00:00:00:01"`,
	} {
		files["groups/"+id+".json"] = fmt.Sprintf(`{"id": %q, "profile": %[1]q, "selector": {%s}, "metadata": {"name": %[1]q}}`, id, selector)
		files["profiles/"+id+".json"] = fmt.Sprintf(`{"id": %q, "ignition_id": "a.yaml", "generic_id": "name", "boot": {"kernel": "http://images.invalid/%[1]s"}}`, id)
	}
	s := st.Start(t, files)
	st.Write(t, s.Config.AssetsPath, st.Files{"os/vm linuz": "kernel", "os/initrd": "initrd", "os/.treeinfo": "tree", "os/.disk/info": "disk"})
	theirs, _ := startMatchbox(t, s)
	hyphens := strings.ReplaceAll(mac, ":", "-")
	queries := map[string][]string{
		"by-mac": {"mac=" + strings.ToUpper(hyphens), "mac=" + url.QueryEscape(mac), "mac=5254.00a1.9cae", "mac=525400a19cae", "mac=01-" + hyphens,
			"mac=" + mac + "%0A", "MAC=" + mac, "&&mac=" + mac + "&", "mac=" + mac + "&mac=52:54:00:00:00:09"},
		"installed":  {"mac=" + mac + "&os=installed", "mac=" + mac + "&os=installed%0D", "mac=" + mac + ";os=installed", "mac=" + mac + "?os=installed"},
		"by-uuid":    {"uuid=" + strings.ToUpper(uuid)},
		"by-serial":  {"serial=To+Be+Filled", "serial=To%20Be%20Filled"},
		"eui-64":     {"mac=02-00-5e-10-00-00-00-01", "mac=0200.5e10.0000.0001"},
		"infiniband": {"mac=00-00-00-00-fe-80-00-00-00-00-00-00-02-00-5e-10-00-00-00-01"},
		"any":        {"", "mac=&uuid=&serial=", "serial=%FF", "=", "mac=02-00-5e-10-00-00-00-02"},
	}
	for label := range strings.FieldsSeq("serial=AB%FF serial=100% serial=%zz serial=a;b serial=%00%00 serial=a%0Ab hostname=%E4%BD%A0 hostname=${hostname} " +
		"domain= arch a%20b=c %FF=1 uuid=${uuid} uuid=00000000-0000-0000-0000-000000000000 x=%22%27%3C serial=a=b serial=%20") {
		queries["by-mac"] = append(queries["by-mac"], "mac="+hyphens+"&"+label)
	}
	for _, address := range []string{"02-00-5e-10-00-00-00-09", "${mac:hexhyp}", "", "none", "%FF", "00-00-00-00-fe-80-00-00-00-00-00-00-02-00-5e-10-00-00-00-09"} {
		queries["by-uuid"] = append(queries["by-uuid"], "uuid="+uuid+"&mac="+address)
	}
	counts := map[string]int{}
	for group, own := range queries {
		for _, query := range own {
			for route := range strings.FieldsSeq("/ipxe? /grub? /ignition? /generic? /metadata? //ipxe? /./ignition?") {
				isOwn := func(r st.Reply) bool {
					return r.Status == http.StatusOK && regexp.MustCompile(`(^|["/=])`+group+`\b`).MatchString(regexp.MustCompile(`(?m)^REQUEST.*`).ReplaceAllString(r.Body, ""))
				}
				want, got := isOwn(follow(t, theirs+route+query)), s.Get(route+query)
				switch {
				case want && isOwn(got):
					counts["served by both"]++
				case isOwn(got):
					counts["served only by Pilotlight"]++
				case !want && got.Status == http.StatusBadRequest:
					counts["refused, where Matchbox serves another group"]++
				default:
					t.Errorf("%s%s is for %s: %d %s", route, query, group, got.Status, got.Body)
				}
			}
		}
	}
	for path := range strings.FieldsSeq("/assets//os/initrd //assets/os/initrd /assets/os/./initrd /assets/a/../os/initrd " +
		"/assets/os/vm%20linuz?v=1 /assets/os/.treeinfo /assets/os/.disk/info") {
		if want, got := follow(t, theirs+path), s.Get(path); want.Status != http.StatusOK || got.Status != want.Status || got.Body != want.Body {
			t.Errorf("%s\nMatchbox: %v\nPilotlight: %v", path, want, got)
		}
	}
	t.Log(counts)
}

// follow follows redirects, as iPXE and Ignition do.
func follow(t *testing.T, address string) st.Reply {
	response, err := http.Get(address)
	st.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	st.Must(t, err)
	return st.Reply{Status: response.StatusCode, Body: string(body)}
}
