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
func (c *Catalog) Reload() { wake(c.wakeReload) }

// followDirectory loads the directory when it is asked to, and polls it while anything waits for it.
func (c *Catalog) followDirectory(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wakeReload:
		case <-again:
		}
		wait, err := change(ctx, c, func(before *edition) (time.Duration, error) {
			err := c.reload(ctx, before)
			c.markUnsettled(c.current.Load().dir)
			if c.directory.last.busy == nil {
				c.Store.Settled(ctx)
			}
			return c.directory.nextPoll(), err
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
	now := c.read(before)
	if now.busy != nil {
		c.postpone(before, now.busy, now.changing)
		return nil
	}
	dir := now.Without(before.adopted)
	if dir.Same(before.dir) && before.errors == nil && now.emptied == nil {
		c.directory.postponed = postponement{}
		return nil
	}
	s := before.sources
	s.dir = dir
	next, faults := c.checker.check(s, trySample)
	faults = append(faults, now.emptied...).Errors()
	if len(faults) > 0 {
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
	if c.active() { // they are stored too, unless that has failed so far
		next.addVacancies(c.inAdvance.of(before.dir))
	}
	next.addVacancies(c.Store.Vacancies())
	if err := c.activate(ctx, next, func(*store.Tx) {}); err != nil {
		return err
	}
	c.logLoaded(next)
	c.announce("", "reloaded", "the data directory was loaded again")
	return c.withdraw(ctx)
}

// propose keeps a replica from activating, on its own, a directory that has lost files. The directory
// may be half removed, and would take all the other replicas out of service.
func (c *Catalog) propose(ctx context.Context, before, next *edition) (objection definitions.Faults, _ error) {
	if !c.replicated() {
		return nil, nil
	}
	lost := next.dir.Lacks(before.dir)
	if lost == nil || next.snapshot.Directory == before.snapshot.Directory {
		return nil, nil
	}
	c.directory.proposed = true
	differing, err := c.Store.Propose(ctx, next.snapshot.Directory)
	if err != nil || differing == nil {
		return nil, err
	}
	return definitions.Faults{{File: c.DataPath, Message: fmt.Sprintf(
		"has lost %.300s, so it is loaded only once a second replica has the same; "+
			"make the same change on %s, or, if that is gone for good, run pilotlight replicas forget NAME",
		strings.Join(lost, ", "), strings.Join(differing, " or "))}}, nil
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
func (c *Catalog) postpone(before *edition, reason definitions.Faults, changing bool) {
	p := &c.directory.postponed
	if p.since.IsZero() {
		p.since = time.Now()
	}
	lasted := time.Since(p.since)
	if changing && lasted < changingShownAfter {
		return
	}
	c.keep(before, reason)
	if lasted >= datadir.Patience && !p.reported {
		p.reported = true
		c.reportRefusal(reason)
	}
}

// refuseDirectory keeps the edition, and reports the faults once.
func (c *Catalog) refuseDirectory(before *edition, faults definitions.Faults) {
	c.keep(before, faults)
	if !slices.Equal(faults, before.errors) {
		c.reportRefusal(faults)
	}
}

func (c *Catalog) keep(before *edition, errors definitions.Faults) {
	kept := *before
	kept.errors = errors
	c.current.Store(&kept)
}

func (c *Catalog) reportRefusal(faults definitions.Faults) {
	for _, fault := range faults {
		c.Log.Error("the data directory has a fault; its last good state is still served", "fault", fault.String())
	}
	c.announce("", "problem", "the data directory was not loaded, and its last good state is still served\n"+
		faults[:min(len(faults), 10)].Error())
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
	c.Log.Info("definitions loaded", "groups", s.Count(definitions.KindGroup), "profiles", len(s.Profiles),
		"bundles", len(s.Bundles), "bootstraps", len(s.Bootstraps))
}
