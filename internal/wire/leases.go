package wire

import (
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Lease is an address that is leased, reserved or in quarantine.
type Lease struct {
	Address  string     `json:"address"`
	Subnet   string     `json:"subnet,omitempty"`
	State    string     `json:"state" enum:"leased,reserved,quarantined" doc:"A reserved address has no lease in force."`
	MAC      groups.MAC `json:"mac,omitempty"`
	Group    string     `json:"group,omitempty"`
	Hostname string     `json:"hostname,omitempty" doc:"As the client sent it."`
	Expires  time.Time  `json:"expires,omitzero"`
	Conflict string     `json:"conflict,omitempty" doc:"How an address in quarantine was found to be in use."`
}

// ReleaseLease asks to free an address.
type ReleaseLease struct {
	MAC groups.MAC `json:"mac,omitempty" doc:"The holder that you saw, if there was one. If another has it now, nothing is done."`
}

// MediaHeader names the reply header that says which firmware an image cannot boot, and why.
const MediaHeader = "Pilotlight-Media-Lacks"
