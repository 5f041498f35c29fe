package store

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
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

func documentKey(ref Ref) []byte { return fmt.Appendf(nil, "%s/%s", ref.Kind, ref.ID) }

// PutDocument stores a document. It is served once the snapshot has it too.
func (tx *Tx) PutDocument(d *Document) { tx.put(documentsBucket, documentKey(d.Ref), d) }

// DeleteDocument removes a document, if it is there.
func (tx *Tx) DeleteDocument(ref Ref) {
	tx.delete(documentsBucket, documentKey(ref))
}
