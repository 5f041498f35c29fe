package definitions

import "github.com/pilotlight-boot/pilotlight/groups"

// Primary returns the address by which groups select the machine that has a NIC, or "" if none does.
func (s *Snapshot) Primary(mac groups.MAC) groups.MAC {
	if !s.Index.Names(mac) {
		return ""
	}
	return s.Index.Primary(mac)
}

// Aliases returns the other addresses of the machine that has a NIC.
func (s *Snapshot) Aliases(mac groups.MAC) []groups.MAC { return s.Index.Aliases(mac) }
