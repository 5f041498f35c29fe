package store

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
)

// Vacancy is the place of a definition that has gone away. Many tools replace an object by
// deleting it first, so the machines that depend on one are held until it is back. Any writer
// leaves the vacancy of a group, and only Matchbox's API leaves another kind's.
//
// A file can go while no server is running. So each group of the data directory has its
// vacancy stored in advance, which has no effect for as long as the group fills it.
type Vacancy struct {
	Ref
	// Selector is that of a group. For one of the group's aliases it has that address alone,
	// and AliasOf is the address that the group selected.
	Selector groups.Labels `json:"selector,omitempty"`
	AliasOf  groups.MAC    `json:"alias_of,omitempty"`
	Origin   Origin        `json:"origin,omitempty"`
	// Since is when this server learned of it.
	Since time.Time `json:"-"`
}

// Origin is where a definition was taken away: in the data directory, or through which API.
type Origin string

// The origins.
const (
	FromMatchbox  Origin = ""
	FromAPI       Origin = "api"
	FromDirectory Origin = "directory"
)

// VacanciesOf returns the vacancies that a group would leave.
func VacanciesOf(g *groups.Group, from Origin) []*Vacancy {
	ref := Ref{KindGroup, g.ID}
	left := []*Vacancy{{Ref: ref, Selector: g.Selector, Origin: from}}
	for _, alias := range aliasesOf(g) {
		if mac := g.Labels().MAC(); alias != mac {
			left = append(left, &Vacancy{Ref: ref, Selector: groups.Labels{}.WithMAC(alias), AliasOf: mac, Origin: from})
		}
	}
	return left
}

func aliasesOf(g *groups.Group) (aliases []groups.MAC) {
	for _, text := range g.Aliases {
		if alias, err := groups.ParseMAC(text); err == nil {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// sameRecord compares what is stored of two vacancies with one key.
func (v Vacancy) sameRecord(other Vacancy) bool {
	return v.Origin == other.Origin && v.AliasOf == other.AliasOf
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

// Vacancies returns a copy of all the stored vacancies, by key.
func (s *Store) Vacancies() (stored map[string]Vacancy) {
	s.Read(func(v View) { stored = maps.Clone(v.state.vacancies) })
	return stored
}

// HasVacancies reports whether exactly these vacancies are stored, by key.
func (s *Store) HasVacancies(wanted map[string]Vacancy) (same bool) {
	s.Read(func(v View) { same = maps.EqualFunc(v.state.vacancies, wanted, Vacancy.sameRecord) })
	return same
}

// ArrivedVacancies returns the vacancies that are among the arrivals, by key and with nil for
// one that was deleted. onlyGroups is true if all else that has arrived is documents.
func (s *Store) ArrivedVacancies(a Arrived) (changed map[string]*Vacancy, onlyGroups bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	changed, onlyGroups = map[string]*Vacancy{}, true
	for _, w := range s.arrivals[:a.count] {
		key := string(w.key)
		if w.bucket != vacanciesBucket {
			onlyGroups = onlyGroups && w.bucket == documentsBucket
			continue
		}
		onlyGroups = onlyGroups && strings.HasPrefix(key, string(KindGroup)+"/")
		changed[key] = nil
		if v, stored := s.published.vacancies[key]; stored {
			changed[key] = &v
		}
	}
	return changed, onlyGroups
}

// SetVacancies stores these vacancies, by key, in place of all others.
func (tx *Tx) SetVacancies(wanted map[string]Vacancy) {
	setAll(tx, vacanciesBucket, vacanciesOf, wanted, Vacancy.sameRecord)
}

// ChangeVacancies stores what differs between two states of the groups' vacancies.
func (tx *Tx) ChangeVacancies(before, after Vacant) {
	for key := range cow.Diff(before.byKey, after.byKey) {
		setRecord(tx, vacanciesBucket, vacanciesOf, key, after.Get(key))
	}
}

// SetAdoptions stores these digests of adopted files in place of all others.
func (tx *Tx) SetAdoptions(adopted map[Ref]string) {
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
