package definitions

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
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
	// InAdvance is stored while a group of the data directory still fills the vacancy. It tells the
	// groups that the directory has from those that it had.
	InAdvance Origin = "directory-in-advance"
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

// Group returns as much of a deleted group as says which machines it had.
func (v *Vacancy) Group() *groups.Group { return &groups.Group{ID: v.ID, Selector: v.Selector} }

// Key tells vacancies apart. A group's id may leave several, if each replacement selects others.
func (v *Vacancy) Key() string { return ShortKey(v.Ref.Key() + "\n" + v.Selector.Query()) }

// ShortKey returns a key as it is, or its beginning and its digest if it is too long for the database.
func ShortKey(key string) string {
	const longest = 32768
	if len(key) <= longest {
		return key
	}
	return fmt.Sprintf("%s %x", key[:1000], sha256.Sum256([]byte(key)))
}
