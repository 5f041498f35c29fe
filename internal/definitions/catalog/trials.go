package catalog

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// pace is which of the trials that have no verdict yet are run before a check returns.
type pace int

const (
	everyTrial pace = iota
	// onlyNew leaves those that were left to the background before.
	onlyNew
	// sample runs the first of each profile, and sampleSize more. At some milliseconds
	// each, a data centre's would keep a start or an edit waiting for minutes.
	sample
	// later leaves every group's, as the replica that took the write has run them.
	later
)

const (
	sampleSize = 200
	// quietFor is how long no machine must have asked for the background to go on.
	quietFor = 250 * time.Millisecond
)

// checker remembers its trial renders, so that an edit costs only its own.
type checker struct {
	renderer *ignition.Renderer
	tried    map[trial]verdict
	// late is true while the background has faults that are not yet among the warnings.
	late bool

	// replicated has each snapshot carry the fingerprint of its directory.
	replicated    bool
	fingerprinted *datadir.Set
	fingerprint   string
	// unsettled is given to each snapshot.
	unsettled definitions.Unsettled
}

// trial is a group with its profile. Group is nil to try a profile alone.
type trial struct {
	group   *groups.Group
	profile *profiles.Profile
}

// verdict holds for as long as the templates that were read have the same text.
type verdict struct {
	faults definitions.Faults
	read   []reading
	// left is true for a trial that is left to the background, and late once that has run it.
	left, late bool
}

type reading struct {
	definitions.Ref
	text  string
	found bool
}

func (v verdict) holdsIn(s *definitions.Snapshot) bool {
	return !slices.ContainsFunc(v.read, func(r reading) bool {
		text, found := s.Template(r.Ref)
		return text != r.text || found != r.found
	})
}

func newChecker(renderer *ignition.Renderer) *checker {
	return &checker{renderer: renderer, tried: map[trial]verdict{}}
}

// render tries the configs that the definitions could be asked for, and returns the
// trials that the pace leaves.
func (c *checker) render(s *definitions.Snapshot, pace pace) (_ definitions.Faults, untried []trial) {
	trials := listTrials(s)
	verdicts := make([]verdict, len(trials))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	sampled, room := map[*profiles.Profile]bool{}, sampleSize
	for i, t := range trials {
		v, known := c.tried[t]
		switch {
		case known && !v.left && v.holdsIn(s):
			verdicts[i] = v
		case t.group != nil && (pace == later || pace == onlyNew && v.left || pace == sample && sampled[t.profile] && room <= 0):
			verdicts[i].left, untried = true, append(untried, t)
		default:
			sampled[t.profile], room = true, room-1
			workers.Go(func() error {
				verdicts[i] = c.try(s, t)
				verdicts[i].late = known && pace == onlyNew // its verdict was lost to a refused write
				return nil
			})
		}
	}
	_ = workers.Wait() // none fails

	c.tried = make(map[trial]verdict, len(trials))
	var faults definitions.Faults
	sufferers := map[definitions.Fault][]string{} // one fault in a template is told once
	for i, t := range trials {
		c.tried[t] = verdicts[i]
		for _, fault := range verdicts[i].faults {
			// Its request gets 503, while the rest of a change is on its way.
			if !fault.Warning && (t.legacy(s) || s.Legacy[fault.Ref] || verdicts[i].late) {
				fault.Warning, fault.Excused = true, true
			}
			if sufferers[fault] == nil {
				faults = append(faults, fault)
			}
			sufferers[fault] = append(sufferers[fault], t.String())
		}
	}
	for i, fault := range faults {
		who := sufferers[fault]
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
		if r := (reading{ref, text, found}); ref.ID != "" && !slices.Contains(v.read, r) {
			v.read = append(v.read, r)
		}
		return text, found
	}}
	composer.Check(ignition.Request{Plan: plan}, func(ref definitions.Ref, f ignition.Fault) {
		// Groups may share a profile without all asking for /generic or /cloud.
		optional := f.Unset && (ref.Kind == definitions.KindGeneric || ref.Kind == definitions.KindCloud)
		if t.group != nil || f.Always {
			v.faults = append(v.faults, definitions.Fault{Ref: ref, Line: f.Line, Field: f.Field, Message: f.Message, Warning: f.Unsure || optional})
		}
	})
	return v
}

func listTrials(s *definitions.Snapshot) []trial {
	var trials []trial
	tried := map[*profiles.Profile]bool{}
	for _, id := range s.GroupIDs() {
		if plan := s.Plan(id); plan != nil {
			t := trial{plan.Group, plan.Profile}
			trials, tried[t.profile] = append(trials, t), tried[t.profile] || !t.legacy(s)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Profiles)) {
		if !tried[s.Profiles[id]] {
			trials = append(trials, trial{profile: s.Profiles[id]})
		}
	}
	return trials
}

func (t trial) legacy(s *definitions.Snapshot) bool {
	return t.group != nil && s.Legacy[definitions.Ref{Kind: definitions.KindGroup, ID: t.group.ID}] || s.Legacy[definitions.Ref{Kind: definitions.KindProfile, ID: t.profile.ID}]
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
			for ctx.Err() == nil && c.Store.SeenWithin(quietFor) {
				time.Sleep(quietFor / 5)
			}
			if ctx.Err() != nil {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-c.installed:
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
	if next.untried = next.untried[1:]; next.snapshot.Group(t.group.ID) == t.group {
		v := c.checker.try(next.snapshot, t)
		v.late = true
		c.checker.tried[t] = v
		c.checker.late = c.checker.late || v.faults != nil
	}
	if len(next.untried) == 0 {
		if c.checker.late {
			checked, _ := c.checker.check(next.sources, onlyNew) // it finds the faults among the verdicts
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
