package server_test

import (
	"net/netip"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func trust(s *st.Server, network string) {
	s.Config.BootNetworks = append(s.Config.BootNetworks, netip.MustParsePrefix(network))
}
