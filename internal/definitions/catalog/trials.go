package catalog

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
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
	noted    map[definitions.Fault]bool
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
	// notes are the warnings that say nothing of the group, so that many trials have the same.
	notes   definitions.Faults
	fetches []fetch
	read    []templateRead
	local   []localRead
	// left is true for a trial that is left to the background, and late once that has run it.
	left, late bool
}

type templateRead struct {
	definitions.Ref
	text  string
	found bool
}

type localRead struct {
	template definitions.Ref
	name     string
	files    definitions.LocalFiles
}

// fetch is a URL that a profile or its script gives to one group's machines.
type fetch struct {
	definitions.Ref
	profiles.Fetch
}

func (v verdict) validIn(s *definitions.Snapshot) bool {
	changed := func(r localRead) bool { return !maps.Equal(r.files, s.Local(r.template, r.name)) }
	return !slices.ContainsFunc(v.local, changed) && !slices.ContainsFunc(v.read, func(r templateRead) bool {
		text, found := s.Template(r.Ref)
		return text != r.text || found != r.found
	})
}

func newChecker(renderer *ignition.Renderer, directoryKey []byte) *checker {
	return &checker{renderer: renderer, directoryKey: directoryKey, tried: map[trial]verdict{}}
}

// render tries the configs that an edition could be asked for. It gives the edition the trials
// that the scope leaves, and the URLs that the others have shown.
func (c *checker) render(e *edition, scope scope) definitions.Faults {
	s := e.snapshot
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
			verdicts[i].left, e.untried = true, append(e.untried, t)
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
	var faults, notes definitions.Faults
	c.noted = map[definitions.Fault]bool{}
	affected := map[definitions.Fault][]trial{} // one fault in a template is reported once
	readers := map[definitions.Ref]int{}        // counts the groups that were tried with each
	for i, t := range trials {
		c.tried[t] = verdicts[i]
		if t.group != nil && !verdicts[i].left {
			readers[definitions.KindProfile.Ref(t.profile.ID)]++
			for _, ref := range definitions.TemplatesOf(t.profile) {
				readers[ref]++
			}
		}
		if verdicts[i].fetches != nil {
			e.fetches.Set(t, verdicts[i].fetches)
		}
		for _, note := range verdicts[i].notes {
			if !c.noted[note] {
				c.noted[note], notes = true, append(notes, note)
			}
		}
		for _, fault := range verdicts[i].faults {
			stored := fault.Tolerated && e.owned.Get(fault.Ref) != nil
			// Its request gets 503, while the rest of a change is on its way.
			if !fault.Warning && (stored || t.viaMatchbox(s) || s.ViaMatchbox[fault.Ref] || verdicts[i].late) {
				fault.Warning, fault.Tolerated = true, true
			}
			if affected[fault] == nil {
				faults = append(faults, fault)
			}
			affected[fault] = append(affected[fault], t)
		}
	}
	var blamed definitions.Faults
	for _, fault := range faults {
		blamed = append(blamed, blame(e, fault, affected[fault], readers[fault.Ref])...)
	}
	return append(blamed, notes...)
}

// blame returns a fault of a template or a profile at the groups that have it, if other groups that read
// the same do not: their metadata is then what differs.
func blame(e *edition, fault definitions.Fault, affected []trial, readers int) (faults definitions.Faults) {
	if len(affected) < readers && !slices.ContainsFunc(affected, func(t trial) bool { return t.group == nil }) {
		cause := fault
		cause.Warning = false
		if cause.Kind.IsTemplate() {
			cause.File = cause.Key()
		}
		for _, t := range affected {
			fault.Ref, fault.Line, fault.Field = definitions.KindGroup.Ref(t.group.ID), 0, "metadata"
			fault.Message = "does not suit " + cause.String()
			faults = append(faults, fault)
		}
		return faults
	}
	who := affected[0].String()
	if g := affected[0].group; g != nil && strings.Contains(fault.Message, "metadata") {
		if source := e.dir.Source(definitions.KindGroup.Ref(g.ID)); source != "" {
			who += " in " + source
		}
	}
	if len(affected) > 1 {
		who += fmt.Sprintf(" and %d more", len(affected)-1)
	}
	fault.Message += " (for " + who + ")"
	return definitions.Faults{fault}
}

// isNews reports whether a verdict adds to the faults and warnings that render last returned.
func (c *checker) isNews(v verdict) bool {
	return v.faults != nil || slices.ContainsFunc(v.notes, func(note definitions.Fault) bool { return !c.noted[note] })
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
	composer.Local = func(template definitions.Ref, name string) definitions.LocalFiles {
		v.local = append(v.local, localRead{template, name, s.Local(template, name)})
		return v.local[len(v.local)-1].files
	}
	composer.Check(ignition.Request{Plan: plan}, compose.Findings{
		Fetch: func(ref definitions.Ref, f profiles.Fetch) { v.fetches = append(v.fetches, fetch{ref, f}) },
		Fault: func(ref definitions.Ref, f ignition.Fault) {
			// Groups may share a profile without all asking for /generic or /cloud.
			optional := f.Unset && (ref.Kind == definitions.KindGeneric || ref.Kind == definitions.KindCloud)
			fault := definitions.Fault{Ref: ref, Line: f.Line, Field: f.Field, Message: f.Message,
				Warning: f.Warning || f.Unsure || optional, Tolerated: f.Holds}
			if f.Warning {
				v.notes = append(v.notes, fault)
			} else if t.group != nil || f.Always {
				v.faults = append(v.faults, fault)
			}
		},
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
		c.checker.late = c.checker.late || c.checker.isNews(v) || v.fetches != nil
	}
	if len(next.untried) == 0 {
		if c.checker.late {
			checked, _ := c.checker.check(next.sources, tryNew) // it finds the faults among the verdicts
			for _, fault := range checked.warnings {
				if !slices.Contains(next.warnings, fault) {
					c.Log.Warn(fault.String())
				}
			}
			next.warnings, next.fetches, c.checker.late = checked.warnings, checked.fetches, false
		}
		c.Log.Info("every group's configs have been tried")
	}
	c.current.Store(&next)
	return true
}
