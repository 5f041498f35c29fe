package store

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

var (
	// documentsBucket has each Document that came through the API, by Ref.Key. Only the snapshot keeps them in memory.
	documentsBucket = &bucket{
		name: "documents", definitions: true, summaryKey: func(key string) string { return key },
		decode: func(w write) (func(*state), error) { return func(*state) {}, checkJSON(w.value) },
	}
	vacancies = newTable[definitions.Vacancy](bucket{name: "vacancies", definitions: true}) // by Vacancy.Key
	adoptions = newTable[Adoption](bucket{name: "adoptions", definitions: true})            // by Ref.Key
	uploads   = newTable[Upload](bucket{
		name: "uploads", definitions: true, summaryKey: func(name string) string { return "asset/" + name },
	})
)

func checkJSON(value []byte) error {
	if value != nil && !json.Valid(value) {
		return errors.New("it is not JSON")
	}
	return nil
}

// PutDocument stores a document. It is served once the snapshot has it too.
func (tx *Tx) PutDocument(d *definitions.Document) {
	if b, ok := d.Object.(*definitions.Bootstrap); ok && (b.Join != "" || b.NeedsMembers()) {
		tx.raiseFormat() // a replica of the first version would pass members that have not joined
	}
	tx.put(documentsBucket, []byte(d.Key()), d)
}

// DeleteDocument removes a document, if it exists.
func (tx *Tx) DeleteDocument(ref definitions.Ref) { tx.delete(documentsBucket, []byte(ref.Key())) }

// Upload is an asset that came through the API. Its contents are kept outside the database.
type Upload struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
	definitions.Owner
}

// PutUpload stores an upload.
func (tx *Tx) PutUpload(u Upload) { uploads.set(tx, u.Name, &u) }

// DeleteUpload removes an upload.
func (tx *Tx) DeleteUpload(name string) { uploads.set(tx, name, nil) }

// UploadOwner returns the owner of an uploaded asset.
func (v View) UploadOwner(name string) definitions.Owner { return uploads.in(v.state)[name].Owner }

// Adoption records that the API has taken over a file of the data directory. The
// file is ignored while it has this digest, even once the object is deleted.
type Adoption struct {
	definitions.Ref
	SHA256 string `json:"sha256"`
}

// SetAdoptions replaces all adoptions with these digests of adopted files.
func (tx *Tx) SetAdoptions(adopted map[definitions.Ref]string) {
	wanted := map[string]Adoption{}
	for ref, digest := range adopted {
		wanted[ref.Key()] = Adoption{ref, digest}
	}
	adoptions.setAll(tx, wanted, func(a, b Adoption) bool { return a == b })
}

// sameVacancy compares the stored fields that a vacancy's key does not cover.
func sameVacancy(a, b definitions.Vacancy) bool {
	return a.Origin == b.Origin && a.AliasOf == b.AliasOf
}

// Vacancies returns a copy of all the stored vacancies, by key.
func (s *Store) Vacancies() (stored map[string]definitions.Vacancy) {
	s.Read(func(v View) { stored = maps.Clone(vacancies.in(v.state)) })
	return stored
}

// HasVacancies reports whether exactly these vacancies are stored.
func (s *Store) HasVacancies(wanted map[string]definitions.Vacancy) (same bool) {
	s.Read(func(v View) { same = maps.EqualFunc(vacancies.in(v.state), wanted, sameVacancy) })
	return same
}

// SetVacancies replaces all vacancies.
func (tx *Tx) SetVacancies(wanted map[string]definitions.Vacancy) {
	vacancies.setAll(tx, wanted, sameVacancy)
}

// ChangeVacancies stores the difference between two sets of the groups' vacancies.
func (tx *Tx) ChangeVacancies(before, after definitions.Vacant) {
	for key := range after.ChangedSince(before) {
		vacancies.set(tx, key, after.Get(key))
	}
}
