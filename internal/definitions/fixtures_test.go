package definitions

import (
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// declaredMAC is the machine that the group "node" names.
const declaredMAC groups.MAC = "52:54:00:00:00:01"

func soundDefinitions() Set {
	d := NewSet()
	d.Profiles["node"] = &profiles.Profile{ID: "node"}
	d.Bootstraps["control"] = &lifecycle.Bootstrap{ID: "control", Members: 1, Command: "apply"}
	d.Groups["node"] = &groups.Group{ID: "node", Selector: map[string]string{"mac": string(declaredMAC)}, Profile: "node", Bootstrap: "control"}
	return d
}
