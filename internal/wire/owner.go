package wire

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// TypeUnconfirmed is the Type of a 409 whose Victims have to be confirmed.
const TypeUnconfirmed = "urn:pilotlight:unconfirmed"

// Victim is a definition that a request would prune, or take from another writer, as it
// is before the request.
type Victim struct {
	definitions.Ref
	Action Action             `json:"action" enum:"updated,deleted,unchanged" doc:"With unchanged, only its owner changes."`
	Writer definitions.Writer `json:"writer,omitempty" doc:"Who owns it now. It is absent if none is on record."`
	ETag   string             `json:"etag"`
}

// Fate says what would become of the victim, without naming it.
func (v Victim) Fate() string {
	fate := "taken over"
	if v.Action == Deleted {
		fate = "deleted"
	} else if v.Action == Updated {
		fate += " and overwritten"
	}
	return fmt.Sprintf("belongs to %s, and would be %s", v.Writer.Phrase(), fate)
}

// OwnedAsset is an asset with its owner.
type OwnedAsset struct {
	Asset
	definitions.Owner
}
