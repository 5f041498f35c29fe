package store

import (
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

func documentKey(ref definitions.Ref) []byte { return []byte(ref.Key()) }

// PutDocument stores a document. It is served once the snapshot has it too.
func (tx *Tx) PutDocument(d *definitions.Document) { tx.put(documentsBucket, documentKey(d.Ref), d) }

// DeleteDocument removes a document, if it is there.
func (tx *Tx) DeleteDocument(ref definitions.Ref) {
	tx.delete(documentsBucket, documentKey(ref))
}
