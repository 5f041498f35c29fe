package dhcp

import (
	"fmt"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const (
	// historySpan is the silence after which a request belongs to a new boot.
	historySpan = 2 * time.Minute

	// A client is stuck after this many offers over this long. The count alone
	// will not do: iPXE asks three times while a site server probes an address.
	stuckOffers = 3
	stuckAfter  = 10 * time.Second
)

// history is what we remember of one client's current boot. It is a value: its
// methods return the next state.
type history struct {
	last time.Time

	// oldIPXE is what was last offered to an iPXE that lacks features, and
	// oldXID the exchange in which it was.
	oldIPXE Outcome
	oldXID  dhcpv4.TransactionID

	// offers counts the offers of file since firstOffer that were not followed
	// up. leased says that the client was seen taking an address meanwhile.
	file       string
	offers     int
	firstOffer time.Time
	leased     bool
}

// asOf forgets an earlier boot.
func (h history) asOf(now time.Time) history {
	if now.Sub(h.last) > historySpan {
		h = history{}
	}
	h.last = now
	return h
}

// chainloaded reports whether an iPXE that lacks features is the loader that we
// just handed out, which would load itself for ever if offered again. One
// exchange always gets one answer. If the guess is wrong and it was the ROM
// trying again, its next try gets the loader.
func (h history) chainloaded(req request) bool {
	if !req.client.ipxe {
		return false
	}
	if req.packet.TransactionID == h.oldXID {
		return h.oldIPXE == OfferedScript
	}
	return h.oldIPXE == OfferedLoader
}

// after records a request and what became of it.
func (h history) after(req request, port uint16, seen Sighting) history {
	if seen.File == "" {
		if port == portServer && req.packet.MessageType() == dhcpv4.MessageTypeRequest {
			h.leased = true
			if !followsUpOn4011(req.client) {
				// Its next step is TFTP or HTTP, which we do not see.
				h.offers = 0
			}
		}
		return h
	}

	h.oldIPXE = ""
	if req.client.ipxe && !req.runsScript {
		h.oldIPXE, h.oldXID = seen.Outcome, req.packet.TransactionID
	}
	switch {
	case port == portPXE:
		h.offers = 0
	case h.offers == 0 || seen.File != h.file:
		h.file, h.offers, h.firstOffer, h.leased = seen.File, 1, h.last, false
	default:
		h.offers++
	}
	return h
}

func followsUpOn4011(c Client) bool {
	return c.Firmware != BIOS && c.Arch != archUBoot && !c.httpBoot && !c.ipxe
}

// problem explains a run of offers that led nowhere, or is empty.
func (h history) problem() string {
	if h.offers < stuckOffers || h.last.Sub(h.firstOffer) < stuckAfter {
		return ""
	}
	if h.leased {
		return fmt.Sprintf("the machine got %d boot offers and an address, but never followed up on UDP port 4011: "+
			"open that port in the firewall, and check that no other DHCP or boot server names a boot file", h.offers)
	}
	return fmt.Sprintf("the machine got %d boot offers but never asked for an address: check that the site's DHCP server "+
		"is up and has a lease for it, and that no firewall or DHCP snooping on the switch drops our replies", h.offers)
}
