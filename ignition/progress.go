package ignition

import (
	"encoding/base64"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Ignition writes files in the order of their depth, so a file that it fetches from the server
// shows how far it has come.
const (
	// firstFile is as shallow as a file can be on Fedora CoreOS, whose / is immutable.
	// Users come before it, and so may any file as shallow, such as /etc/hostname.
	firstFile = "/var/.pilotlight-ignition"
	// lastFolder is deeper than any path that a config is likely to have. The agent empties it.
	lastFolder = assets.NodeDir + "/last/_/_/_/_/_/_/_/_/_/_/_/_/"
)

func (f *fragment) addMark(req Request, path string, stage lifecycle.IgnitionStage) {
	f.files = append(f.files, file{path: path, mode: 0o600, url: sealedURL(req.Server, req.Labels, "marks", string(stage))})
}

// FailedRoute is where the hook of a network boot reports that a stage has failed.
const FailedRoute = "/ignition/failed"

// HookArgs returns the kernel arguments that give each of Ignition's units that hook, under
// systemd 256 or later. An initrd of our own would not do: Flatcar keeps little of one.
func HookArgs() []string {
	var dropIn strings.Builder
	for line := range strings.Lines(string(embedded("units/ignition.conf"))) {
		if !strings.HasPrefix(line, "#") { // a kernel's command line is short
			dropIn.WriteString(line)
		}
	}
	return []string{
		"pilotlight.failed=" + profiles.URLVariable + FailedRoute + "?mac=${netX/mac:hexhyp}",
		"systemd.set_credential_binary=systemd.unit-dropin.ignition-.service:" +
			base64.StdEncoding.EncodeToString([]byte(dropIn.String())),
	}
}
