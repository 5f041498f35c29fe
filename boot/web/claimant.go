package web

import (
	"net/netip"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// claimant returns what the server can see of who is asking. No header has a say in it.
func (s *server) claimant(c echo.Context) lifecycle.Claimant {
	from := peer(c)
	// A listener on every address does not take loopback's word: any user of the host, or a
	// proxy for anyone at all, may be behind that.
	if s.OnLoopback || slices.ContainsFunc(s.BootNetworks, func(n netip.Prefix) bool { return n.Contains(from.WithZone("")) }) {
		return lifecycle.Claimant{Address: from, Trusted: true}
	}
	hardware, err := neighbour(from.WithZone(""))
	if err != nil {
		s.Log.Warn("cannot read the neighbour table, so a claim has no evidence", "from", from, "error", err)
	}
	return lifecycle.Claimant{Address: from, Hardware: hardware}
}
