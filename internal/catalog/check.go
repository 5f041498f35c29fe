package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/boot/web"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/datadir"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Check does to a data directory what a server would before serving it. The
// snapshot is fit to serve only if the faults are all warnings. With no assets
// folder, the images that profiles name are not looked for.
func Check(dataPath, assetsPath string, renderer *ignition.Renderer) (*store.Snapshot, store.Faults) {
	e, faults := newChecker(renderer).check(datadir.Load(dataPath, nil), nil)
	if assetsPath != "" {
		faults = append(faults, missingAssets(e, []string{assetsPath})...)
	}
	return e.snapshot, faults
}

// checker remembers its trial renders, so that an edit costs only its own.
type checker struct {
	renderer *ignition.Renderer
	tried    map[trial]verdict
}

// trial is all that a config depends on. Group is nil for a profile that none uses.
type trial struct {
	group    *groups.Group
	profile  *profiles.Profile
	template string
}

type verdict struct {
	faults  []ignition.Fault
	certain bool
}

func newChecker(renderer *ignition.Renderer) *checker { return &checker{renderer: renderer} }

// check joins the two owners' definitions and finds all that is wrong with them.
func (c *checker) check(dir *datadir.Set, owned map[store.Ref]*object) (*edition, store.Faults) {
	all := store.Definitions{
		Groups: maps.Clone(dir.Groups), Profiles: maps.Clone(dir.Profiles), Bundles: maps.Clone(dir.Bundles),
		Bootstraps: maps.Clone(dir.Bootstraps), Templates: maps.Clone(dir.Templates),
	}
	var faults store.Faults
	for ref, o := range owned {
		if _, taken := dir.File(ref); taken {
			faults = append(faults, store.Fault{Ref: ref,
				Message: fmt.Sprintf("the API already owns %s; remove this file, and to bring it back first run pilotlight delete %s %s", ref, ref.Kind, ref.ID)})
		}
		o.addTo(all)
	}
	snapshot, between := store.NewSnapshot(all)
	faults = slices.Concat(dir.Faults, dir.Locate(slices.Concat(faults, between, c.render(snapshot))))
	slices.SortStableFunc(faults, func(a, b store.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Line, b.Line))
	})
	faults = slices.Compact(faults)
	return &edition{dir: dir, owned: owned, snapshot: snapshot, warnings: faults}, faults
}

// render tries every config that the definitions could be asked for.
func (c *checker) render(s *store.Snapshot) store.Faults {
	trials := listTrials(s)
	verdicts := make([]verdict, len(trials))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range trials {
		var known bool
		if verdicts[i], known = c.tried[t]; !known {
			workers.Go(func() error {
				verdicts[i] = c.try(s, t)
				return nil
			})
		}
	}
	_ = workers.Wait() // none fails

	c.tried = make(map[trial]verdict, len(trials))
	var faults store.Faults
	sufferers := map[store.Fault][]string{} // one fault in a template is told once
	for i, t := range trials {
		c.tried[t] = verdicts[i]
		for _, f := range verdicts[i].faults {
			fault := store.Fault{Ref: templateOf(t.profile), Line: f.Line, Field: f.Field, Message: f.Message, Warning: !verdicts[i].certain}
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
	return faults
}

func (c *checker) try(s *store.Snapshot, t trial) verdict {
	plan := &lifecycle.Plan{Group: &groups.Group{}, Profile: t.profile}
	if t.group != nil {
		plan = s.Plan(t.group.ID)
	}
	faults, certain := c.renderer.Try(plan, t.template)
	if t.group == nil { // whose metadata is yet to be written
		faults = slices.DeleteFunc(faults, func(f ignition.Fault) bool { return f.Unset })
	}
	return verdict{faults, certain}
}

func listTrials(s *store.Snapshot) []trial {
	var trials []trial
	used := map[*profiles.Profile]bool{}
	add := func(g *groups.Group, p *profiles.Profile) {
		if text, found := s.Templates[templateOf(p)]; found {
			trials = append(trials, trial{g, p, text})
		}
		used[p] = true
	}
	for _, id := range slices.Sorted(maps.Keys(s.Groups)) {
		if plan := s.Plan(id); plan != nil {
			add(plan.Group, plan.Profile)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Profiles)) {
		if !used[s.Profiles[id]] {
			add(nil, s.Profiles[id])
		}
	}
	return trials
}

func (t trial) String() string {
	if t.group == nil {
		return fmt.Sprintf("profile %q", t.profile.ID)
	}
	return fmt.Sprintf("group %q", t.group.ID)
}

func templateOf(p *profiles.Profile) store.Ref {
	return store.Ref{Kind: store.KindIgnition, ID: p.IgnitionID}
}

// missingAssets is worked out whenever it is asked for, as images come and go
// without any definition changing.
func missingAssets(e *edition, folders []string) store.Faults {
	var faults store.Faults
	for _, id := range slices.Sorted(maps.Keys(e.snapshot.Profiles)) {
		for _, name := range web.MissingAssets(folders, e.snapshot.Profiles[id]) {
			faults = append(faults, store.Fault{Ref: store.Ref{Kind: store.KindProfile, ID: id}, Field: "boot", Warning: true,
				Message: fmt.Sprintf("/assets/%s is not there; put it in the folder that --assets-path names before a machine boots", name)})
		}
	}
	return e.dir.Locate(faults)
}
