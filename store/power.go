package store

import (
	"iter"
	"maps"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// PowerTopic changes with each machine's power record.
const PowerTopic Topic = "power"

var (
	powers = newTable[*lifecycle.Power](bucket{name: "power", topic: func(string) Topic { return PowerTopic }})
	// pins has the fingerprint of the first certificate that each BMC showed, by its HOST:PORT.
	pins = newTable[string](bucket{name: "pins"})
)

func (s *state) Power(mac groups.MAC) *lifecycle.Power { return powers.in(s)[string(mac)] }
func (s *state) Powers() iter.Seq[*lifecycle.Power]    { return maps.Values(powers.in(s)) }

func (tx txWriter) PutPower(p lifecycle.Power) { powers.set(tx.Tx, string(p.MAC), new(&p)) }

// Pinned returns the fingerprint that is trusted at a BMC's address, or "".
func (v View) Pinned(address string) string { return pins.in(v.state)[address] }

// Pin trusts a fingerprint at a BMC's address, unless another is. It returns the one that is.
func (tx *Tx) Pin(address, fingerprint string) string {
	if pins.in(tx.state)[address] == "" {
		pins.set(tx, address, &fingerprint)
		tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "pinned",
			Message: "the BMC at " + address + " showed the certificate " + fingerprint + ", which is now the only one trusted"})
	}
	return pins.in(tx.state)[address]
}
