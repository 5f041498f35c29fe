package ignition

import (
	"bytes"
	"embed"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/assets"
)

//go:embed node
var nodeFiles embed.FS

const (
	unitDir = "/etc/systemd/system"

	// CommandUnit is the unit that runs a bootstrap which has a command.
	CommandUnit = "pilotlight-bootstrap.service"

	// maxInline bounds the bundle contents in one config. The node fetches the
	// rest by their hashes: Ignition keeps a config in memory several times
	// over, and fails the boot if a download is cut short.
	maxInline = 4 << 20
	// reserveBytes is the room that a node can free to report a full disk.
	reserveBytes = 12<<10 + 1
)

// Server says how nodes reach the server.
type Server struct {
	// BootURL is the boot listener's, and URL the TLS listener's. Neither has a
	// path, as in https://192.0.2.1:8443.
	BootURL, URL string
	// Replicas are the URLs of all TLS listeners that can take its place.
	Replicas []string
	// Authority is the PEM certificate that signed the server's.
	Authority []byte
}

// hosts returns the hosts in the server's URLs.
func (s Server) hosts() (hosts []string) {
	for _, address := range []string{s.URL, s.BootURL} {
		if u, err := url.Parse(address); err == nil && u.Hostname() != "" {
			hosts = append(hosts, u.Hostname())
		}
	}
	return slices.Compact(hosts)
}

func embedded(name string) []byte {
	data, err := nodeFiles.ReadFile("node/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return data
}

func (f *fragment) add(name string, contents []byte) {
	f.files = append(f.files, file{path: assets.NodeDir + "/" + name, mode: 0o600, contents: contents})
}

// scriptURLs has each script's data URL, as escaping them is half the cost of a sealed config.
var scriptURLs = sync.OnceValue(func() map[string]string {
	urls := map[string]string{}
	scripts, _ := nodeFiles.ReadDir("node/bin") // it is embedded
	for _, script := range scripts {
		urls[script.Name()] = dataURL(embedded("bin/" + script.Name()))
	}
	return urls
})

func (f *fragment) addScripts(names ...string) {
	for _, name := range names {
		f.files = append(f.files, file{path: assets.NodeDir + "/bin/" + name, mode: 0o600, url: scriptURLs()[name]})
	}
}

func (f *fragment) addUnit(name string, enabled bool) {
	f.units = append(f.units, unit{Name: name, Contents: string(embedded("units/" + name)), Enabled: enabled})
}

// addDropIn adds a file and not a unit entry, which Ignition would merge with
// the user's entry of that name.
func (f *fragment) addDropIn(to, name string) {
	path := fmt.Sprintf("%s/%s.d/pilotlight-%s", unitDir, to, name)
	f.files = append(f.files, file{path: path, mode: 0o644, contents: embedded("units/" + name)})
}

// settings returns the text of the node's config. The pairs alternate between names and
// values, none of which can contain a tab or a line break.
func settings(req Request, pairs ...string) []byte {
	text := fmt.Appendf(nil, "url\t%s\n", req.Server.URL)
	if len(req.Server.Replicas) > 0 {
		text = fmt.Appendf(text, "replicas\t%s\n", strings.Join(req.Server.Replicas, " "))
	}
	text = fmt.Appendf(text, "mac\t%s\nquery\t%s\n", req.Labels.MAC(), req.Labels.Query())
	for pair := range slices.Chunk(pairs, 2) {
		text = fmt.Appendf(text, "%s\t%s\n", pair[0], pair[1])
	}
	return text
}

// base is what an installer and a node both need.
func base(server Server) *fragment {
	f := &fragment{folders: []string{assets.NodeDir}}
	f.add("ca.crt", server.Authority)
	f.addScripts(baseScripts()...)
	f.addUnit("pilotlight-hold.service", false)
	return f
}

var reserveURL = dataURL(bytes.Repeat([]byte("x"), reserveBytes)) // a letter needs no escaping

// agentFragment has the agent's scripts and units, and no secret.
func agentFragment(req Request) *fragment {
	f := base(req.Server)
	f.addScripts(agentScripts()...)
	f.add("bin/version", []byte(Agent().Digest+"\n"))
	f.add("gate.conf", embedded("units/gate.conf"))
	f.add("fresh", nil)
	f.add("reserve", nil)
	f.files[len(f.files)-1].url = reserveURL
	for _, name := range agentUnits() {
		f.addUnit(name, name == agentUnit)
	}
	f.addDropIn(CommandUnit, "gate.conf")
	if b := req.Plan.Bootstrap; b != nil && b.Unit != "" {
		f.addDropIn(b.Unit, "gate.conf")
	}
	return f
}

// staged yields the digests and contents that travel with the config.
func staged(req Request) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		room := maxInline
		for blob := range req.Plan.Manifest.Blobs() {
			data, small := blob.Small()
			if !small || len(data) > room {
				continue
			}
			room -= len(data)
			if req.HideContents {
				data = fmt.Appendf(nil, "(%d bytes, hidden)\n", len(data))
			}
			if !yield(blob.Digest, data) {
				return
			}
		}
	}
}
