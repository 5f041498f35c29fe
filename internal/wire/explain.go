package wire

import (
	"encoding/json"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Preview is everything that one machine would be served. The server's address, its CA certificate and
// the machine's ticket are placeholders.
type Preview struct {
	MAC       groups.MAC     `json:"mac,omitempty"`
	Group     string         `json:"group,omitempty"`
	Source    string         `json:"source,omitempty" doc:"The file, and any row, that the group came from."`
	Profile   string         `json:"profile,omitempty"`
	Bootstrap string         `json:"bootstrap,omitempty"`
	Release   groups.Release `json:"release,omitempty"`
	Revision  string         `json:"revision,omitempty"`
	Disk      string         `json:"disk,omitempty" doc:"The selector of the disk that the profile's install writes."`

	Script    string          `json:"ipxe,omitempty"`
	GRUB      string          `json:"grub,omitempty" doc:"The GRUB config for a UEFI machine, if the profile has secure_boot."`
	Files     string          `json:"files,omitempty" doc:"A line for each path that must be on disk."`
	Installer json.RawMessage `json:"installer,omitempty" doc:"The config of the live system, if Pilotlight makes it."`
	Ignition  json.RawMessage `json:"ignition,omitempty"`
	Sealed    json.RawMessage `json:"sealed,omitempty"`
	Generic   string          `json:"generic,omitempty"`
	Cloud     string          `json:"cloud,omitempty"`
	Problems  []string        `json:"problems,omitempty" doc:"Why the machine is held, or a request would be refused."`
}

// Explanation says which group a machine gets and why, and what it would be served.
type Explanation struct {
	Labels   groups.Labels `json:"labels"`
	Selector groups.Labels `json:"selector,omitempty" doc:"The selector of the winning group."`
	Preview
	Rivals     []Rival  `json:"rivals" doc:"Every other group, the closest first."`
	Suggestion string   `json:"suggestion,omitempty" doc:"A group to paste, in YAML, if no group matches the machine."`
	Choices    *Choices `json:"choices,omitempty" doc:"What the suggestion may name."`
	Notes      []string `json:"notes,omitempty" doc:"Notes from the machine's record."`
}

// Choices are what a new group may name.
type Choices struct {
	Profiles   []ProfileChoice `json:"profiles"`
	Bootstraps []string        `json:"bootstraps"`
}

// ProfileChoice is one profile of the Choices.
type ProfileChoice struct {
	ID        string `json:"id"`
	Installs  bool   `json:"installs,omitempty" doc:"It writes the machine's disk."`
	Bootstrap string `json:"bootstrap,omitempty" doc:"The bootstrap that all of its groups name, if they agree."`
}

// Rival is a group that was not chosen for the machine.
type Rival struct {
	Group    string        `json:"group"`
	Selector groups.Labels `json:"selector"`
	Matches  bool          `json:"matches"`
	Reason   string        `json:"reason"`
}
