package catalog

import (
	"context"
	"slices"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/datadir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Reload asks Run to read the data directory again, and does not wait.
func (c *Catalog) Reload() { signal(c.nudge) }

func (c *Catalog) readDirectory() *datadir.Set {
	if c.DataPath == "" {
		return datadir.Empty()
	}
	return datadir.Load(c.DataPath, c.read)
}

// reload fails only if the store does, which has then logged why.
func (c *Catalog) reload(ctx context.Context) error {
	return c.edit(ctx, func(before *edition) error {
		c.read = c.readDirectory()
		dir := c.read.Without(before.adopted)
		if dir.Same(before.dir) && before.errors == nil {
			return nil
		}
		next, faults := c.checker.check(before.with(func(s *sources) { s.dir = dir }), sample)
		if faults.Err() != nil {
			c.refuseDirectory(before, withoutWarnings(faults))
			return nil
		}
		err := c.install(ctx, next, func(*store.Tx) {})
		if err == nil {
			c.logLoaded(next)
			c.announce("", "reloaded", "the data directory was loaded again")
		}
		return err
	})
}

// refuseDirectory keeps the edition, and tells of the faults once.
func (c *Catalog) refuseDirectory(before *edition, faults store.Faults) {
	kept := *before
	kept.errors = faults
	if c.current.Store(&kept); slices.Equal(faults, before.errors) {
		return
	}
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
