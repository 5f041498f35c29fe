package ignition

import (
	"embed"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
)

//go:embed node
var nodeFiles embed.FS

const (
	unitDir = "/etc/systemd/system"

	// CommandUnit is the unit that runs a bootstrap which has a command.
	CommandUnit = "pilotlight-bootstrap.service"

	// maxInline bounds the bundle contents in one config. The node fetches the
	// rest by their hashes: Ignition holds a config in memory several times
	// over, and gives the boot up if a download is cut short.
	maxInline = 4 << 20
	// reserveBytes is the room that a node can free to report a full disk.
	reserveBytes = 12<<10 + 1
)

// Server is how nodes reach us.
type Server struct {
	// BootURL is the boot listener's, and URL the TLS listener's. Neither has a
	// path, as in https://192.0.2.1:8443.
	BootURL, URL string
	// Replicas are the URLs of all TLS listeners that can take its place.
	Replicas []string
	// Authority is the PEM certificate that vouches for it.
	Authority []byte
}

func embedded(name string) []byte {
	data, err := nodeFiles.ReadFile("node/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return data
}

func (f *fragment) add(name string, contents []byte) {
	f.files = append(f.files, file{assets.NodeDir + "/" + name, 0o600, contents})
}

func (f *fragment) addScripts(names ...string) {
	for _, name := range names {
		f.add("bin/"+name, embedded("bin/"+name))
	}
}

func (f *fragment) addUnit(name string, enabled bool) {
	f.units = append(f.units, unit{Name: name, Contents: string(embedded("units/" + name)), Enabled: enabled})
}

// addDropIn adds a file and not a unit entry, which Ignition would merge with
// the user's entry of that name.
func (f *fragment) addDropIn(to, name string) {
	f.files = append(f.files, file{fmt.Sprintf("%s/%s.d/pilotlight-%s", unitDir, to, name), 0o644, embedded("units/" + name)})
}

// base is what an installer and a node both need. The settings alternate between
// names and values, none of which can hold a tab or a line break.
func base(server Server, settings ...string) *fragment {
	f := &fragment{folders: []string{assets.NodeDir}}
	text := fmt.Appendf(nil, "url\t%s\n", server.URL)
	if len(server.Replicas) > 0 {
		text = fmt.Appendf(text, "replicas\t%s\n", strings.Join(server.Replicas, " "))
	}
	for i := 0; i < len(settings); i += 2 {
		text = fmt.Appendf(text, "%s\t%s\n", settings[i], settings[i+1])
	}
	f.add("config", text)
	f.add("ca.crt", server.Authority)
	f.addScripts("common.sh", "hook.sh")
	f.addUnit("pilotlight-hold.service", false)
	return f
}

func installerFragment(server Server, unit string, mac groups.MAC, attempt int) *fragment {
	f := base(server, "mac", string(mac), "attempt", strconv.Itoa(attempt))
	f.addDropIn(unit, "installer.conf")
	return f
}

// nodeFragment holds the bundles' files, the scripts and the units. With hide,
// a note stands in for the contents of each file.
func nodeFragment(server Server, plan *lifecycle.Plan, labels groups.Labels, ticket string, hide bool) *fragment {
	f := base(server, "mac", string(labels.MAC()), "query", labels.Query(), "ticket", ticket)
	f.addScripts("agent.sh", "bootstrap.sh", "layout.sh", "measure.sh")
	f.add("gate.conf", embedded("units/gate.conf"))
	f.add("fresh", nil)
	f.add("reserve", make([]byte, reserveBytes))
	f.add("manifest", plan.Manifest.Text())
	room := maxInline
	for _, blob := range plan.Manifest.Blobs() {
		data, small := blob.Small()
		if !small || len(data) > room {
			continue
		}
		room -= len(data)
		if hide {
			data = fmt.Appendf(nil, "(%d bytes, hidden)\n", len(data))
		}
		f.add("staged/"+blob.Digest, data)
	}
	f.addUnit("pilotlight-agent.service", true)
	f.addUnit("pilotlight-assets.service", false)
	f.addUnit("pilotlight-assets.target", false)
	f.addUnit(CommandUnit, false)
	f.addDropIn(CommandUnit, "gate.conf")
	if plan.Bootstrap != nil && plan.Bootstrap.Unit != "" {
		f.addDropIn(plan.Bootstrap.Unit, "gate.conf")
	}
	return f
}

// pointerFragment holds no secret, and is the same whoever asks and whenever.
func pointerFragment(server Server, spec int64, labels groups.Labels) *fragment {
	address, _ := url.JoinPath(server.URL, "sealed", strconv.FormatInt(spec, 10))
	return &fragment{merge: address + "?" + labels.Query(), authority: server.Authority}
}
