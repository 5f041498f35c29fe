package definitions

import (
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// declaredMAC is the machine that the group "node" names.
const declaredMAC groups.MAC = "52:54:00:00:00:01"

func validSet() Set {
	d := Set{}
	d.Add(&Profile{Profile: profiles.Profile{ID: "node"}})
	addBootstrap(d, "control")
	d.Add(&Group{Group: groups.Group{
		ID: "node", Selector: map[string]string{"mac": string(declaredMAC)}, Profile: "node", Bootstrap: "control",
	}})
	return d
}

func addBootstrap(d Set, id string, after ...string) {
	d.Add(&Bootstrap{Bootstrap: lifecycle.Bootstrap{ID: id, Members: 1, Command: "apply", After: after}})
}

func (s Set) group() *Group         { return s[KindGroup.Ref("node")].(*Group) }
func (s Set) profile() *Profile     { return s[KindProfile.Ref("node")].(*Profile) }
func (s Set) bootstrap() *Bootstrap { return s[KindBootstrap.Ref("control")].(*Bootstrap) }
