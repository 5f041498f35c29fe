package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// holdsEndEvery is the shortest time between two searches for holds that are due, as each visits them all.
	holdsEndEvery = time.Second
	// maxHoldWarnings keeps the status readable after a fleet's groups were deleted.
	maxHoldWarnings = 100
)

// holdEnds returns when a vacancy's machines go to the next group that matches, or false if that is not known yet.
func (c *Catalog) holdEnds(e *edition, v *definitions.Vacancy) (time.Time, bool) {
	activeSince := c.activeSince.Load()
	// The group may be back in a directory that cannot be loaded.
	if activeSince == nil || v.Origin == definitions.FromDirectory && e.errors != nil {
		return time.Time{}, false
	}
	if v.Since.Before(*activeSince) {
		return activeSince.Add(c.Hold), true
	}
	return v.Since.Add(c.Hold), true
}

// nextHoldEnds returns nil if no hold is going to end by time.
func (c *Catalog) nextHoldEnds() <-chan time.Time {
	e := c.current.Load()
	var first time.Time
	for v := range e.vacant.All() {
		if at, known := c.holdEnds(e, v); known && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(max(time.Until(first), min(c.Hold, holdsEndEvery)))
}

// expireHolds ends each hold when it is due, until ctx ends.
func (c *Catalog) expireHolds(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wakeHolds:
			// A write of groups can only add a hold that ends after those which are being timed.
			if due == nil || !c.current.Load().derived {
				due = c.nextHoldEnds()
			}
		case <-due:
			_, err := c.endHolds(ctx, "", func(e *edition, v *definitions.Vacancy) bool {
				at, known := c.holdEnds(e, v)
				return known && !at.After(time.Now())
			})
			due = c.nextHoldEnds()
			if err != nil {
				due = time.After(retryEvery)
			}
		}
	}
}

// Unhold lets the machines of a group that has gone away go to whichever matches next.
func (c *Catalog) Unhold(ctx context.Context, actor, group string) error {
	ended, err := c.endHolds(ctx, actor, func(_ *edition, v *definitions.Vacancy) bool { return v.ID == group })
	if err == nil && !ended {
		return definitions.NotFound.Refusef(
			"no machine is held for a group %q that has gone away; pilotlight status lists those that are", group)
	}
	return err
}

func (c *Catalog) endHolds(
	ctx context.Context, actor string, over func(*edition, *definitions.Vacancy) bool,
) (ended bool, _ error) {
	return change(ctx, c, func(before *edition) (bool, error) {
		next := *before
		next.derived = true
		next.endHolds(func(v *definitions.Vacancy) bool { return over(before, v) })
		if next.vacant.Len() == before.vacant.Len() {
			return false, nil
		}
		var ids []string
		for _, g := range next.gone {
			ids = append(ids, g.ID)
		}
		slices.Sort(ids)
		return true, c.activate(ctx, &next, func(tx *store.Tx) {
			if ids != nil {
				emit(tx, actor, "unheld", fmt.Sprintf("the machines of groups that have gone away are no longer held: %.500s",
					strings.Join(slices.Compact(ids), ", ")))
			}
		})
	})
}

// endHolds drops vacancies from an edition that is not yet active, and notes their groups as gone.
func (e *edition) endHolds(over func(*definitions.Vacancy) bool) {
	var keys []string
	for v := range e.vacant.All() {
		if !over(v) {
			continue
		}
		keys = append(keys, v.Key())
		if e.snapshot.MayHold(v) {
			e.gone = append(e.gone, v.Group())
		}
	}
	if keys != nil {
		e.changeVacancies(nil, keys)
	}
}

func (c *Catalog) holdWarnings(e *edition) (warnings definitions.Faults) {
	holding := map[string]*definitions.Vacancy{}
	for v := range e.vacant.All() {
		if e.snapshot.MayHold(v) {
			holding[v.Key()] = v
		}
	}
	for _, key := range slices.Sorted(maps.Keys(holding))[:min(len(holding), maxHoldWarnings)] {
		v, until := holding[key], "at least until the data directory, as it is now, is active"
		if at, known := c.holdEnds(e, v); known {
			until = "until " + at.UTC().Format(time.RFC3339)
		}
		warnings = append(warnings, definitions.Fault{Ref: v.Ref, Warning: true, Message: fmt.Sprintf(
			"%s, so machines with {%s} are held %s; to end that now, run: pilotlight unhold %q",
			e.snapshot.Fate(v), v.Selector, until, v.ID)})
	}
	if rest := len(holding) - maxHoldWarnings; rest > 0 {
		message := fmt.Sprintf("there are %d more holds like those", rest)
		warnings = append(warnings, definitions.Fault{Warning: true, Message: message})
	}
	return warnings
}
