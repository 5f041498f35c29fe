package definitions

import (
	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Document is a definition that the API owns, as it is stored. Only the field of
// its kind is set.
type Document struct {
	Ref
	// Legacy marks what Matchbox's API wrote last, or is expected to write next.
	Legacy bool `json:"legacy,omitempty"`
	Owner

	Group     *groups.Group        `json:"group,omitempty"`
	Profile   *profiles.Profile    `json:"profile,omitempty"`
	Bootstrap *lifecycle.Bootstrap `json:"bootstrap,omitempty"`
	Template  []byte               `json:"template,omitempty"`
	// Bundle names its files' contents by digest. Blobs holds the small ones;
	// the others are kept outside the database.
	Bundle *assets.Bundle    `json:"bundle,omitempty"`
	Blobs  map[string][]byte `json:"blobs,omitempty"`
	// PrivateKeys are the digests of the large contents that hold one. A replica must
	// know a file's mode before it has the file.
	PrivateKeys []string `json:"private_keys,omitempty"`
}
