package store

import (
	"fmt"
	"reflect"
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
	// Since is when this server learned of it.
	Since time.Time `json:"-"`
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
	Owner
}

// Group returns as much of a deleted group as says which machines it had.
func (v *Vacancy) Group() *groups.Group { return &groups.Group{ID: v.ID, Selector: v.Selector} }

// Key tells vacancies apart. A group's id may leave several, if each replacement selects others.
func (v *Vacancy) Key() string { return fmt.Sprintf("%s\n%s", documentKey(v.Ref), v.Selector.Query()) }

func vacanciesOf(s *state) map[string]Vacancy  { return s.vacancies }
func adoptionsOf(s *state) map[string]Adoption { return s.adoptions }
func uploadsOf(s *state) map[string]Upload     { return s.uploads }

// PutUpload stores an upload.
func (tx *Tx) PutUpload(u Upload) { setRecord(tx, uploadsBucket, uploadsOf, u.Name, &u) }

// DeleteUpload removes an upload.
func (tx *Tx) DeleteUpload(name string) { setRecord(tx, uploadsBucket, uploadsOf, name, nil) }

// SetTraces stores these vacancies, and these digests of adopted files, in place of all others.
func (tx *Tx) SetTraces(vacancies []*Vacancy, adopted map[Ref]string) {
	byKey, adoptions := map[string]Vacancy{}, map[string]Adoption{}
	for _, v := range vacancies {
		byKey[v.Key()] = Vacancy{Ref: v.Ref, Selector: v.Selector}
	}
	for ref, digest := range adopted {
		adoptions[string(documentKey(ref))] = Adoption{ref, digest}
	}
	setAll(tx, vacanciesBucket, vacanciesOf, byKey)
	setAll(tx, adoptionsBucket, adoptionsOf, adoptions)
}

func setAll[T any](tx *Tx, b bucket, of func(*state) map[string]T, wanted map[string]T) {
	have := of(tx.store.working)
	for key := range have {
		if _, kept := wanted[key]; !kept {
			setRecord(tx, b, of, key, nil)
		}
	}
	for key, record := range wanted {
		if !reflect.DeepEqual(have[key], record) {
			setRecord(tx, b, of, key, &record)
		}
	}
}
