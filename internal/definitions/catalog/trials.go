package catalog

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// A trial renders the configs that a group or a profile could be asked for, to find their faults.

// scope says which of the trials that have no verdict yet are run before a check returns.
type scope int

const (
	tryAll scope = iota
	// tryNew leaves those that were left to the background before.
	tryNew
	// trySample runs the first trial of each profile, and sampleSize more. Each takes some
	// milliseconds, so all of a data centre's would delay a start or an edit by minutes.
	trySample
	// tryLater leaves every group's trial, because the replica that took the write has run them.
	tryLater
)

const (
	sampleSize = 200
	// idleFor is how long no machine must have made a request before the background runs another trial.
	idleFor = 250 * time.Millisecond
)

// checker remembers its trial renders, so that an edit costs only its own.
type checker struct {
	renderer *ignition.Renderer
	tried    map[trial]verdict
	// late is true while the background has faults that are not yet among the warnings.
	late bool

	// On a replica, each snapshot has the digest of its directory.
	directoryKey []byte
	digested     *datadir.Set
	digest       string
	// unsettled is given to each snapshot.
	unsettled definitions.Unsettled
}

// trial is a group with its profile. Group is nil to try a profile alone.
type trial struct {
	group   *groups.Group
	profile *profiles.Profile
}

// verdict is valid for as long as the templates that were read have the same text.
type verdict struct {
	faults definitions.Faults
	read   []templateRead
	// left is true for a trial that is left to the background, and late once that has run it.
	left, late bool
}

type templateRead struct {
	definitions.Ref
	text  string
	found bool
}

func (v verdict) validIn(s *definitions.Snapshot) bool {
	return !slices.ContainsFunc(v.read, func(r templateRead) bool {
		text, found := s.Template(r.Ref)
		return text != r.text || found != r.found
	})
}

func newChecker(renderer *ignition.Renderer, directoryKey []byte) *checker {
	return &checker{renderer: renderer, directoryKey: directoryKey, tried: map[trial]verdict{}}
}

// render tries the configs that the definitions could be asked for, and returns the
// trials that the scope leaves.
func (c *checker) render(s *definitions.Snapshot, scope scope) (_ definitions.Faults, untried []trial) {
	trials := listTrials(s)
	verdicts := make([]verdict, len(trials))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	sampled, room := map[*profiles.Profile]bool{}, sampleSize
	for i, t := range trials {
		v, known := c.tried[t]
		deferred := scope == tryLater || scope == tryNew && v.left || scope == trySample && sampled[t.profile] && room <= 0
		switch {
		case known && !v.left && v.validIn(s):
			verdicts[i] = v
		case t.group != nil && deferred:
			verdicts[i].left, untried = true, append(untried, t)
		default:
			sampled[t.profile], room = true, room-1
			workers.Go(func() error {
				verdicts[i] = c.try(s, t)
				verdicts[i].late = known && scope == tryNew // its verdict was lost to a refused write
				return nil
			})
		}
	}
	_ = workers.Wait() // none fails

	c.tried = make(map[trial]verdict, len(trials))
	var faults definitions.Faults
	affected := map[definitions.Fault][]string{} // one fault in a template is reported once
	for i, t := range trials {
		c.tried[t] = verdicts[i]
		for _, fault := range verdicts[i].faults {
			// Its request gets 503, while the rest of a change is on its way.
			if !fault.Warning && (t.viaMatchbox(s) || s.ViaMatchbox[fault.Ref] || verdicts[i].late) {
				fault.Warning, fault.Tolerated = true, true
			}
			if affected[fault] == nil {
				faults = append(faults, fault)
			}
			affected[fault] = append(affected[fault], t.String())
		}
	}
	for i, fault := range faults {
		who := affected[fault]
		if len(who) > 1 {
			who[0] += fmt.Sprintf(" and %d more", len(who)-1)
		}
		faults[i].Message += " (for " + who[0] + ")"
	}
	return faults, untried
}

func (c *checker) try(s *definitions.Snapshot, t trial) verdict {
	plan := &lifecycle.Plan{Group: &groups.Group{}, Profile: t.profile}
	if t.group != nil {
		plan = s.Plan(t.group.ID)
	}
	var v verdict
	composer := compose.Composer{Renderer: c.renderer, Template: func(ref definitions.Ref) (string, bool) {
		text, found := s.Template(ref)
		if r := (templateRead{ref, text, found}); ref.ID != "" && !slices.Contains(v.read, r) {
			v.read = append(v.read, r)
		}
		return text, found
	}}
	composer.Check(ignition.Request{Plan: plan}, func(ref definitions.Ref, f ignition.Fault) {
		// Groups may share a profile without all asking for /generic or /cloud.
		optional := f.Unset && (ref.Kind == definitions.KindGeneric || ref.Kind == definitions.KindCloud)
		if t.group != nil || f.Always {
			v.faults = append(v.faults, definitions.Fault{
				Ref: ref, Line: f.Line, Field: f.Field, Message: f.Message, Warning: f.Unsure || optional,
			})
		}
	})
	return v
}

func listTrials(s *definitions.Snapshot) []trial {
	var trials []trial
	tried := map[*profiles.Profile]bool{}
	for _, id := range s.IDs(definitions.KindGroup) {
		if plan := s.Plan(id); plan != nil {
			t := trial{plan.Group, plan.Profile}
			trials = append(trials, t)
			tried[t.profile] = tried[t.profile] || !t.viaMatchbox(s)
		}
	}
	for _, id := range s.IDs(definitions.KindProfile) {
		if !tried[s.Profiles[id]] {
			trials = append(trials, trial{profile: s.Profiles[id]})
		}
	}
	return trials
}

func (t trial) viaMatchbox(s *definitions.Snapshot) bool {
	return t.group != nil && s.ViaMatchbox[definitions.KindGroup.Ref(t.group.ID)] ||
		s.ViaMatchbox[definitions.KindProfile.Ref(t.profile.ID)]
}

func (t trial) String() string {
	if t.group == nil {
		return fmt.Sprintf("profile %q", t.profile.ID)
	}
	return fmt.Sprintf("group %q", t.group.ID)
}

// finishTrials runs what checks have left, one at a time and while no machine is asking.
// Their definitions are being served, so a fault is a warning, and holds its machines.
func (c *Catalog) finishTrials(ctx context.Context) {
	for {
		for c.finishNext() {
			for ctx.Err() == nil && c.Store.SeenWithin(idleFor) {
				time.Sleep(idleFor / 5)
			}
			if ctx.Err() != nil {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-c.wakeTrials:
		}
	}
}

func (c *Catalog) finishNext() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := *c.current.Load()
	if len(next.untried) == 0 {
		return false
	}
	t := next.untried[0]
	next.untried = next.untried[1:]
	if next.snapshot.Group(t.group.ID) == t.group {
		v := c.checker.try(next.snapshot, t)
		v.late = true
		c.checker.tried[t] = v
		c.checker.late = c.checker.late || v.faults != nil
	}
	if len(next.untried) == 0 {
		if c.checker.late {
			checked, _ := c.checker.check(next.sources, tryNew) // it finds the faults among the verdicts
			for _, fault := range checked.warnings {
				if !slices.Contains(next.warnings, fault) {
					c.Log.Warn(fault.String())
				}
			}
			next.warnings, c.checker.late = checked.warnings, false
		}
		c.Log.Info("every group's configs have been tried")
	}
	c.current.Store(&next)
	return true
}
