package catalog

import (
	"maps"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// changeVacancies adds and drops vacancies of groups in an edition that is not yet active.
// A hold runs from when this server learns of it, by its own clock: no client could write
// while it was down.
func (e *edition) changeVacancies(added []*definitions.Vacancy, dropped []string) {
	now := time.Now()
	for _, v := range added {
		v.Since = now
		if v.Origin == definitions.InAdvance {
			v.Origin = definitions.FromDirectory
		}
	}
	e.snapshot = e.snapshot.WithVacancies(added, dropped)
	e.vacant = e.snapshot.Vacant
}

// vacating adds the vacancies that the API's writes leave, and returns the edition.
func (e *edition) vacating(before *edition, made []wire.Change, viaMatchbox bool) *edition {
	var left []*definitions.Vacancy
	for _, change := range made {
		old := before.snapshot.Group(change.ID)
		if change.Kind != definitions.KindGroup || old == nil {
			continue
		}
		origin := definitions.FromAPI
		if viaMatchbox && change.Action == wire.Deleted {
			origin = definitions.FromMatchbox
		}
		left = append(left, definitions.VacanciesOf(old, origin)...)
	}
	e.changeVacancies(left, nil)
	return e
}

// addVacancies adds the vacancies that belong to groups and are new to the edition.
func (e *edition) addVacancies(vacancies map[string]definitions.Vacancy) {
	var added []*definitions.Vacancy
	for key, v := range vacancies {
		if v.Kind == definitions.KindGroup && e.vacant.Get(key) == nil {
			added = append(added, &v)
		}
	}
	e.changeVacancies(added, nil)
}

// followVacancies makes the changes that other replicas have made to the vacancies of groups.
func (e *edition) followVacancies(changed map[string]*definitions.Vacancy) {
	var added []*definitions.Vacancy
	var dropped []string
	for key, v := range changed {
		if v != nil && v.Kind == definitions.KindGroup {
			added = append(added, v)
		} else if e.vacant.Get(key) != nil {
			dropped = append(dropped, key)
		}
	}
	e.changeVacancies(added, dropped)
}

// inAdvance caches the vacancies that the groups of one reading of the directory would leave.
type inAdvance struct {
	dir   *datadir.Set
	byKey map[string]definitions.Vacancy
}

func (p *inAdvance) of(dir *datadir.Set) map[string]definitions.Vacancy {
	if p.dir == dir {
		return p.byKey
	}
	p.dir, p.byKey = dir, make(map[string]definitions.Vacancy, len(dir.Objects))
	for _, o := range dir.Objects {
		if g, ok := o.(*definitions.Group); ok {
			for _, v := range definitions.VacanciesOf(&g.Group, definitions.InAdvance) {
				p.byKey[v.Key()] = *v
			}
		}
	}
	return p.byKey
}

// vacanciesToStore returns all that the store should have while an edition is active.
func (c *Catalog) vacanciesToStore(e *edition) map[string]definitions.Vacancy {
	all := maps.Clone(c.inAdvance.of(e.dir))
	for _, v := range e.vacancies {
		all[v.Key()] = *v
	}
	for v := range e.vacant.All() {
		all[v.Key()] = *v
	}
	return all
}

// directoryGroups counts the groups that the data directory last had, going by the stored vacancies.
func directoryGroups(stored map[string]definitions.Vacancy) int {
	ids := map[string]bool{}
	for _, v := range stored {
		if v.Origin == definitions.InAdvance {
			ids[v.ID] = true
		}
	}
	return len(ids)
}
