package doctor

import (
	"net/netip"
	"testing"

	"github.com/pilotlight-boot/pilotlight/boot/dhcp"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func TestTheSiteMayNameAnyReplica(t *testing.T) {
	for next, want := range map[string]Level{"192.0.2.2": OK, "192.0.2.3": Fault} {
		e := &exam{replicas: []wire.Replica{{BootURL: "http://192.0.2.2:8080"}}}
		e.NoProxyDHCP = true
		e.checkOffers("eth0", []dhcp.Offer{{
			Server: netip.MustParseAddr("192.0.2.1"), Address: netip.MustParseAddr("192.0.2.100"), NextServer: netip.MustParseAddr(next), File: "ipxe.efi",
		}}, e.otherAddresses())
		if last := e.findings[len(e.findings)-1]; last.Level != want {
			t.Errorf("with next-server %s: %+v", next, last)
		}
	}
}
