package store

import (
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

// A group's id may leave several vacancies, if each replacement selects others.
// Group returns as much of a deleted group as says which machines it had.
func (v *Vacancy) Group() *groups.Group { return &groups.Group{ID: v.ID, Selector: v.Selector} }

func (v *Vacancy) key() []byte { return fmt.Appendf(documentKey(v.Ref), "\n%s", v.Selector.Query()) }

// Traces reads every vacancy and every adoption from the database.
func (s *Store) Traces() (vacancies []*Vacancy, adoptions []Adoption, err error) {
	if err = loadAll(s.backend, vacanciesBucket, func(v *Vacancy) { vacancies = append(vacancies, v) }); err == nil {
		err = loadAll(s.backend, adoptionsBucket, func(a *Adoption) { adoptions = append(adoptions, *a) })
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the stored definitions: %w", err)
	}
	return vacancies, adoptions, nil
}

// PutVacancy stores a vacancy. It holds machines once SetSnapshot has it too.
func (tx *Tx) PutVacancy(v *Vacancy) { tx.put(vacanciesBucket, v.key(), v) }

// DeleteVacancy removes a vacancy.
func (tx *Tx) DeleteVacancy(v *Vacancy) {
	tx.writes = append(tx.writes, write{vacanciesBucket, v.key(), nil})
}

// PutAdoption stores an adoption.
func (tx *Tx) PutAdoption(a Adoption) { tx.put(adoptionsBucket, documentKey(a.Ref), a) }

// DeleteAdoption removes an adoption.
func (tx *Tx) DeleteAdoption(ref Ref) {
	tx.writes = append(tx.writes, write{adoptionsBucket, documentKey(ref), nil})
}
