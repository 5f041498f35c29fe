package catalog

import (
	"context"
	"maps"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// inAdvance is the origin that is stored for a vacancy while a group of the directory still
// fills it. It tells the groups that the directory has from the holds of those that it had.
const inAdvance definitions.Origin = "directory-in-advance"

// changeVacancies adds and drops vacancies of groups in an edition that is not yet in force.
// A hold runs from when this server learns of it, by its own clock: no client could write
// while it was down.
func (e *edition) changeVacancies(added []*definitions.Vacancy, dropped []string) {
	now := time.Now()
	for _, v := range added {
		v.Since = now
		if v.Origin == inAdvance {
			v.Origin = definitions.FromDirectory
		}
	}
	e.snapshot = e.snapshot.WithVacancies(added, dropped)
	e.vacant = e.snapshot.Vacant
}

// vacating adds the vacancies that the API's writes leave, and returns the edition.
func (e *edition) vacating(before *edition, made []wire.Change, legacy bool) *edition {
	var left []*definitions.Vacancy
	for _, change := range made {
		old := before.snapshot.Group(change.ID)
		if change.Kind != definitions.KindGroup || old == nil {
			continue
		}
		origin := definitions.FromAPI
		if legacy && change.Action == wire.Deleted {
			origin = definitions.FromMatchbox
		}
		left = append(left, definitions.VacanciesOf(old, origin)...)
	}
	e.changeVacancies(left, nil)
	return e
}

// addVacancies adds those of some vacancies, by key, that are of groups and are new to the edition.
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

// places remembers the vacancies that the groups of one reading of the directory would leave.
type places struct {
	dir   *datadir.Set
	byKey map[string]definitions.Vacancy
}

func (p *places) of(dir *datadir.Set) map[string]definitions.Vacancy {
	if p.dir == dir {
		return p.byKey
	}
	p.dir, p.byKey = dir, make(map[string]definitions.Vacancy, len(dir.Groups))
	for _, g := range dir.Groups {
		for _, v := range definitions.VacanciesOf(g, inAdvance) {
			p.byKey[v.Key()] = *v
		}
	}
	return p.byKey
}

// vacanciesToStore returns all that the store should have while an edition is in force.
func (c *Catalog) vacanciesToStore(e *edition) map[string]definitions.Vacancy {
	all := maps.Clone(c.places.of(e.dir))
	for _, v := range e.vacancies {
		all[v.Key()] = *v
	}
	for v := range e.vacant.All() {
		all[v.Key()] = *v
	}
	return all
}

// directoryGroups counts the groups that the stored vacancies show the data directory to have had last.
func directoryGroups(stored map[string]definitions.Vacancy) int {
	ids := map[string]bool{}
	for _, v := range stored {
		if v.Origin == inAdvance {
			ids[v.ID] = true
		}
	}
	return len(ids)
}

func (c *Catalog) inForce() (inForce bool) {
	c.Store.Read(func(v store.View) { inForce = c.DirectoryKey == nil || v.InForce() })
	return inForce
}

// storeTraces stores the vacancies and adoptions of an edition that came in force with no
// transaction of its own: at the start, or when a replica took over.
func (c *Catalog) storeTraces(ctx context.Context, e *edition, adoptionsLapsed bool) error {
	if !c.inForce() || !adoptionsLapsed && c.Store.HasVacancies(c.vacanciesToStore(e)) {
		return nil
	}
	next := *e
	next.derived = false
	return c.install(ctx, &next, func(*store.Tx) {})
}

// followStanding does what is due whenever a replica's record changes, this one's or another's.
func (c *Catalog) followStanding(ctx context.Context) {
	for ctx.Err() == nil {
		var version store.Version
		c.Store.Read(func(v store.View) { version = v.Version })
		if !c.inForce() {
			c.inForceSince.Store(nil)
		} else if c.inForceSince.CompareAndSwap(nil, new(time.Now())) {
			signal(c.vacated)
		}
		if err := c.edit(ctx, func(before *edition) error { return c.storeTraces(ctx, before, false) }); err != nil {
			retry, cancel := context.WithTimeout(ctx, retryEvery)
			c.Store.Wait(retry, version, store.ReplicasTopic)
			cancel()
		} else {
			c.Store.Wait(ctx, version, store.ReplicasTopic)
		}
		if c.DirectoryKey != nil {
			c.Reload() // another may have agreed to its proposal
		}
	}
}
