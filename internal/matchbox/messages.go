package matchbox

import (
	"encoding/json"

	"github.com/poseidon/matchbox/matchbox/storage/storagepb"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Nothing is normalised in either direction. Matchbox's provider compares what it reads with
// what it wrote, and replaces the object in every apply if they differ.

func groupFrom(m *storagepb.Group) (*definitions.Group, error) {
	if m == nil {
		return nil, invalidf("the request has no group; give it one")
	}
	g := groups.Group{ID: m.GetId(), Name: m.GetName(), Profile: m.GetProfile(), Selector: m.GetSelector()}
	if len(m.GetMetadata()) > 0 && json.Unmarshal(m.GetMetadata(), &g.Metadata) != nil {
		return nil, invalidf("group %q: metadata: is not a JSON object; write it like {\"hostname\": \"node1\"}", g.ID)
	}
	return &definitions.Group{Group: g}, nil
}

func groupMessage(g *groups.Group) *storagepb.Group {
	m := &storagepb.Group{Id: g.ID, Name: g.Name, Profile: g.Profile, Selector: g.Selector}
	if len(g.Metadata) > 0 {
		m.Metadata, _ = json.Marshal(g.Metadata) // it came from JSON or YAML
	}
	return m
}

func profileFrom(m *storagepb.Profile) *definitions.Profile {
	boot := m.GetBoot()
	return &definitions.Profile{Profile: profiles.Profile{
		ID: m.GetId(), Name: m.GetName(),
		IgnitionID: m.GetIgnitionId(), GenericID: m.GetGenericId(), CloudID: m.GetCloudId(),
		Boot: profiles.Boot{Kernel: boot.GetKernel(), Initrd: boot.GetInitrd(), Args: boot.GetArgs()},
	}}
}

// profileMessage always sets Boot, because Matchbox's provider crashes without it.
func profileMessage(p *profiles.Profile) *storagepb.Profile {
	return &storagepb.Profile{
		Id: p.ID, Name: p.Name, IgnitionId: p.IgnitionID, GenericId: p.GenericID, CloudId: p.CloudID,
		Boot: &storagepb.NetBoot{Kernel: p.Boot.Kernel, Initrd: p.Boot.Initrd, Args: p.Boot.Args},
	}
}
