package store

import (
	"maps"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// sameVacancy compares what is stored of two vacancies with one key.
func sameVacancy(v, other definitions.Vacancy) bool {
	return v.Origin == other.Origin && v.AliasOf == other.AliasOf
}

// Adoption says that the API has taken over a file of the data directory. The
// file is not read while it has this digest, even once the object is deleted.
type Adoption struct {
	definitions.Ref
	SHA256 string `json:"sha256"`
}

// Upload is an asset that came through the API. Its contents are kept outside the database.
type Upload struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
	definitions.Owner
}

func vacanciesOf(s *state) map[string]definitions.Vacancy { return s.vacancies }
func adoptionsOf(s *state) map[string]Adoption            { return s.adoptions }
func uploadsOf(s *state) map[string]Upload                { return s.uploads }

// PutUpload stores an upload.
func (tx *Tx) PutUpload(u Upload) { setRecord(tx, uploadsBucket, uploadsOf, u.Name, &u) }

// DeleteUpload removes an upload.
func (tx *Tx) DeleteUpload(name string) { setRecord(tx, uploadsBucket, uploadsOf, name, nil) }

// Vacancies returns a copy of all the stored vacancies, by key.
func (s *Store) Vacancies() (stored map[string]definitions.Vacancy) {
	s.Read(func(v View) { stored = maps.Clone(v.state.vacancies) })
	return stored
}

// HasVacancies reports whether exactly these vacancies are stored, by key.
func (s *Store) HasVacancies(wanted map[string]definitions.Vacancy) (same bool) {
	s.Read(func(v View) { same = maps.EqualFunc(v.state.vacancies, wanted, sameVacancy) })
	return same
}

// ArrivedVacancies returns the vacancies that are among the arrivals, by key and with nil for
// one that was deleted. onlyGroups is true if all else that has arrived is documents.
func (s *Store) ArrivedVacancies(a Arrived) (changed map[string]*definitions.Vacancy, onlyGroups bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	changed, onlyGroups = map[string]*definitions.Vacancy{}, true
	for _, w := range s.arrivals[:a.count] {
		key := string(w.key)
		if w.bucket != vacanciesBucket {
			onlyGroups = onlyGroups && w.bucket == documentsBucket
			continue
		}
		onlyGroups = onlyGroups && strings.HasPrefix(key, string(definitions.KindGroup)+"/")
		changed[key] = nil
		if v, stored := s.published.vacancies[key]; stored {
			changed[key] = &v
		}
	}
	return changed, onlyGroups
}

// SetVacancies stores these vacancies, by key, in place of all others.
func (tx *Tx) SetVacancies(wanted map[string]definitions.Vacancy) {
	setAll(tx, vacanciesBucket, vacanciesOf, wanted, sameVacancy)
}

// ChangeVacancies stores what differs between two states of the groups' vacancies.
func (tx *Tx) ChangeVacancies(before, after definitions.Vacant) {
	for key := range after.ChangedSince(before) {
		setRecord(tx, vacanciesBucket, vacanciesOf, key, after.Get(key))
	}
}

// SetAdoptions stores these digests of adopted files in place of all others.
func (tx *Tx) SetAdoptions(adopted map[definitions.Ref]string) {
	adoptions := map[string]Adoption{}
	for ref, digest := range adopted {
		adoptions[string(documentKey(ref))] = Adoption{ref, digest}
	}
	setAll(tx, adoptionsBucket, adoptionsOf, adoptions, func(a, b Adoption) bool { return a == b })
}

func setAll[T any](tx *Tx, b bucket, of func(*state) map[string]T, wanted map[string]T, same func(a, b T) bool) {
	have := of(tx.store.working)
	for key := range have {
		if _, kept := wanted[key]; !kept {
			setRecord(tx, b, of, key, nil)
		}
	}
	for key, record := range wanted {
		if old, found := have[key]; !found || !same(old, record) {
			setRecord(tx, b, of, key, &record)
		}
	}
}

// UploadOwner returns the owner of an uploaded asset.
func (v View) UploadOwner(name string) definitions.Owner { return v.state.uploads[name].Owner }
