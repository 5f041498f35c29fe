package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Vacancy is the place of a definition that Matchbox's API deleted. Its clients
// replace an object by deleting it first, so the machines that depend on one are
// held until it is back.
type Vacancy struct {
	Ref
	// Selector is that of a group.
	Selector groups.Labels `json:"selector,omitempty"`
	At       time.Time     `json:"at"`
}

// Adoption says that the API has taken over a file of the data directory. The
// file is not read while it has this digest, even once the object is deleted.
type Adoption struct {
	Ref
	SHA256 string `json:"sha256"`
}

// Upload is an asset that came through the API. Its contents are kept outside the database.
type Upload struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// Group returns as much of a deleted group as says which machines it had.
func (v *Vacancy) Group() *groups.Group { return &groups.Group{ID: v.ID, Selector: v.Selector} }

// A group's id may leave several vacancies, if each replacement selects others.
func (v *Vacancy) key() []byte { return fmt.Appendf(documentKey(v.Ref), "\n%s", v.Selector.Query()) }

// Traces are what the API has left beside its documents.
type Traces struct {
	Vacancies []*Vacancy
	Adoptions []Adoption
	Uploads   []Upload
}

// Traces reads them all from the database.
func (s *Store) Traces() (t Traces, _ error) {
	err := errors.Join(
		loadAll(s.backend, vacanciesBucket, func(v *Vacancy) { t.Vacancies = append(t.Vacancies, v) }),
		loadAll(s.backend, adoptionsBucket, func(a *Adoption) { t.Adoptions = append(t.Adoptions, *a) }),
		loadAll(s.backend, uploadsBucket, func(u *Upload) { t.Uploads = append(t.Uploads, *u) }))
	if err != nil {
		return t, fmt.Errorf("read the stored definitions: %w", err)
	}
	return t, nil
}

// PutUpload stores an upload.
func (tx *Tx) PutUpload(u Upload) { tx.put(uploadsBucket, []byte(u.Name), u) }

// DeleteUpload removes an upload.
func (tx *Tx) DeleteUpload(name string) { tx.delete(uploadsBucket, []byte(name)) }

// PutVacancy stores a vacancy. It holds machines once SetSnapshot has it too.
func (tx *Tx) PutVacancy(v *Vacancy) { tx.put(vacanciesBucket, v.key(), v) }

// DeleteVacancy removes a vacancy.
func (tx *Tx) DeleteVacancy(v *Vacancy) {
	tx.delete(vacanciesBucket, v.key())
}

// PutAdoption stores an adoption.
func (tx *Tx) PutAdoption(a Adoption) { tx.put(adoptionsBucket, documentKey(a.Ref), a) }

// DeleteAdoption removes an adoption.
func (tx *Tx) DeleteAdoption(ref Ref) {
	tx.delete(adoptionsBucket, documentKey(ref))
}
