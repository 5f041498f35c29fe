package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Reload asks Run to read the data directory again, and does not wait.
func (c *Catalog) Reload() { signal(c.nudge) }

// followDirectory loads the directory when asked to, and looks again unasked while anything waits on it.
func (c *Catalog) followDirectory(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.nudge:
		case <-again:
		}
		wait, err := change(ctx, c, func(before *edition) (time.Duration, error) {
			err := c.reload(ctx, before)
			c.tellGates(c.current.Load().dir)
			if c.directory.last.busy == nil {
				c.Store.Settled(ctx)
			}
			return c.directory.nextLook(), err
		})
		again = nil
		if err != nil {
			again = time.After(retryEvery)
		} else if wait > 0 {
			again = time.After(wait)
		}
	}
}

// reload fails only if the store does, which has then logged why.
func (c *Catalog) reload(ctx context.Context, before *edition) error {
	look := c.look(before)
	if look.busy != nil {
		c.postpone(before, look.busy, look.restless)
		return nil
	}
	dir := look.Without(before.adopted)
	if dir.Same(before.dir) && before.errors == nil && look.emptied == nil {
		c.directory.postponed = postponement{}
		return nil
	}
	next, faults := c.checker.check(before.with(func(s *sources) { s.dir = dir }), sample)
	if faults = withoutWarnings(append(faults, look.emptied...)); len(faults) > 0 {
		c.directory.postponed = postponement{}
		c.refuseDirectory(before, faults)
		return c.withdraw(ctx)
	}
	if objection, err := c.propose(ctx, before, next); err != nil {
		return err
	} else if objection != nil {
		c.postpone(before, objection, false)
		return nil
	}
	c.directory.postponed = postponement{}
	if c.inForce() { // they are stored too, unless that has failed so far
		next.addVacancies(c.places.of(before.dir))
	}
	next.addVacancies(c.Store.Vacancies())
	if err := c.install(ctx, next, func(*store.Tx) {}); err != nil {
		return err
	}
	c.logLoaded(next)
	c.announce("", "reloaded", "the data directory was loaded again")
	return c.withdraw(ctx)
}

// propose keeps a replica from putting in force, on its own, a directory that has lost files:
// it may be half removed, and would have all the others stand aside.
func (c *Catalog) propose(ctx context.Context, before, next *edition) (objection definitions.Faults, _ error) {
	if c.DirectoryKey == nil {
		return nil, nil
	}
	lost := next.dir.Lacks(before.dir)
	if lost == nil || next.snapshot.Directory == before.snapshot.Directory {
		return nil, nil
	}
	c.directory.proposed = true
	objectors, err := c.Store.Propose(ctx, next.snapshot.Directory)
	if err != nil || objectors == nil {
		return nil, err
	}
	return definitions.Faults{{File: c.DataPath, Message: fmt.Sprintf("has lost %.300s, so it is loaded only once a second replica has the same; "+
		"make the same change on %s, or, if that is gone for good, run pilotlight replicas forget NAME", strings.Join(lost, ", "), strings.Join(objectors, " or "))}}, nil
}

func (c *Catalog) withdraw(ctx context.Context) error {
	if !c.directory.proposed {
		return nil
	}
	_, err := c.Store.Propose(ctx, "")
	c.directory.proposed = err != nil
	return err
}

// postpone keeps the edition for a reason that usually passes by itself, and so is a problem
// only if it lasts. A directory that is merely being written to is not even shown at first.
func (c *Catalog) postpone(before *edition, reason definitions.Faults, restless bool) {
	p := &c.directory.postponed
	if p.since.IsZero() {
		p.since = time.Now()
	}
	lasted := time.Since(p.since)
	if restless && lasted < restlessShown {
		return
	}
	c.keep(before, reason)
	if lasted >= datadir.Patience && !p.told {
		p.told = true
		c.tellRefusal(reason)
	}
}

// refuseDirectory keeps the edition, and tells of the faults once.
func (c *Catalog) refuseDirectory(before *edition, faults definitions.Faults) {
	c.keep(before, faults)
	if !slices.Equal(faults, before.errors) {
		c.tellRefusal(faults)
	}
}

func (c *Catalog) keep(before *edition, errors definitions.Faults) {
	kept := *before
	kept.errors = errors
	c.current.Store(&kept)
}

func (c *Catalog) tellRefusal(faults definitions.Faults) {
	for _, fault := range faults {
		c.Log.Error("the data directory has a fault; its last good state is still served", "fault", fault.String())
	}
	c.announce("", "problem", "the data directory was not loaded, and its last good state is still served\n"+faults[:min(len(faults), 10)].Error())
}

// announce records an event if it can.
func (c *Catalog) announce(actor, kind, message string) {
	_ = c.Store.Record(context.Background(), lifecycle.Event{Kind: kind, Message: message, Actor: actor})
}

func (c *Catalog) logLoaded(e *edition) {
	_, warnings := c.Faults()
	for _, warning := range warnings {
		c.Log.Warn(warning.String())
	}
	s := e.snapshot
	c.Log.Info("definitions loaded", "groups", len(s.GroupIDs()), "profiles", len(s.Profiles), "bundles", len(s.Bundles), "bootstraps", len(s.Bootstraps))
}
