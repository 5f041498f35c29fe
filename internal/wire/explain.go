package wire

import (
	"encoding/json"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Preview is all that one machine would be served. The server's address, its
// authority and the machine's ticket are stand-ins.
type Preview struct {
	MAC       groups.MAC     `json:"mac,omitempty"`
	Group     string         `json:"group,omitempty"`
	Profile   string         `json:"profile,omitempty"`
	Bootstrap string         `json:"bootstrap,omitempty"`
	Release   groups.Release `json:"release,omitempty"`
	Revision  string         `json:"revision,omitempty"`

	Script   string          `json:"ipxe,omitempty"`
	GRUB     string          `json:"grub,omitempty" doc:"What a profile with secure_boot gives a UEFI machine."`
	Files    string          `json:"files,omitempty" doc:"A line for each path that must be on disk."`
	Ignition json.RawMessage `json:"ignition,omitempty"`
	Sealed   json.RawMessage `json:"sealed,omitempty"`
	Generic  string          `json:"generic,omitempty"`
	Cloud    string          `json:"cloud,omitempty"`
	// Problems are why the machine is held, or why a route would be refused.
	Problems []string `json:"problems,omitempty"`
}

// Explanation is how a machine's group is chosen, and what follows from that.
type Explanation struct {
	Labels   groups.Labels `json:"labels"`
	Selector groups.Labels `json:"selector,omitempty" doc:"That of the group which wins."`
	Preview
	Rivals     []Rival  `json:"rivals" doc:"Every other group, the closest first."`
	Suggestion string   `json:"suggestion,omitempty" doc:"A group to paste, in YAML, for a machine that none matches."`
	Notes      []string `json:"notes,omitempty" doc:"What the machine's record adds."`
}

// Rival is a group that lost.
type Rival struct {
	Group    string        `json:"group"`
	Selector groups.Labels `json:"selector"`
	Matches  bool          `json:"matches"`
	Reason   string        `json:"reason"`
}
