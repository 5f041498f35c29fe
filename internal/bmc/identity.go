package bmc

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Identity is what a BMC says of its machine. Either part may be empty.
type Identity struct {
	UUID string
	MACs []groups.MAC
}

func (i Identity) String() string {
	text := "no UUID"
	if i.UUID != "" {
		text = "the UUID " + i.UUID
	}
	if len(i.MACs) == 0 {
		return text + " and no address"
	}
	return fmt.Sprintf("%s and the addresses %s", text, strings.Trim(fmt.Sprint(i.MACs[:min(8, len(i.MACs))]), "[]"))
}

func uuidBytes(text string) []byte {
	raw, err := hex.DecodeString(strings.NewReplacer("-", "", "{", "", "}", "").Replace(strings.TrimSpace(text)))
	if err != nil || len(raw) != 16 {
		return nil
	}
	return raw
}

func formatUUID(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// ReadUUID returns a UUID as a machine's label spells it, or "" for a filler and for anything else.
func ReadUUID(text string) string {
	raw := uuidBytes(text)
	if raw == nil {
		return ""
	}
	labels, _ := groups.ParseLabels("uuid=" + formatUUID(raw)) // which cannot fail on hex digits
	return labels["uuid"]
}

// UUIDs returns the UUID in each byte order that BMCs use: as it is, with SMBIOS's first three fields
// swapped, and with all the bytes of either reversed, as IPMI specifies.
func (i Identity) UUIDs() (spellings []string) {
	raw := uuidBytes(i.UUID)
	if raw == nil {
		return nil
	}
	for range 2 {
		for range 2 {
			spellings = append(spellings, formatUUID(raw))
			slices.Reverse(raw[:4])
			slices.Reverse(raw[4:6])
			slices.Reverse(raw[6:8])
		}
		slices.Reverse(raw)
	}
	return spellings
}

// Vouches reports whether the operator has written that this is the identity of the BMC's machine.
func (b *BMC) Vouches(i Identity) bool {
	return i.UUID == "" && fold(b.Identity) == NoIdentity || i.UUID != "" && i.UUID == ReadUUID(b.Identity)
}
