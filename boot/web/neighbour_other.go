//go:build !linux

package web

import (
	"net/netip"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// neighbour finds nothing, so only --boot-network and approvals release secrets here.
func neighbour(netip.Addr) (groups.MAC, error) { return "", nil }
