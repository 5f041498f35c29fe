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
	e, faults := newChecker(renderer).check(sources{dir: datadir.Load(dataPath, nil)})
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

// trial is a group with its profile. Group is nil to try a profile alone.
type trial struct {
	group   *groups.Group
	profile *profiles.Profile
}

// verdict holds for as long as the templates that were read have the same text.
type verdict struct {
	faults store.Faults
	read   []reading
}

type reading struct {
	store.Ref
	text  string
	found bool
}

func (v verdict) holdsIn(s *store.Snapshot) bool {
	return !slices.ContainsFunc(v.read, func(r reading) bool {
		text, found := s.Template(r.Ref)
		return text != r.text || found != r.found
	})
}

func newChecker(renderer *ignition.Renderer) *checker { return &checker{renderer: renderer} }

// check joins the two owners' definitions and finds all that is wrong with them.
func (c *checker) check(s sources) (*edition, store.Faults) {
	dir := s.dir
	all := store.Definitions{
		Groups: maps.Clone(dir.Groups), Profiles: maps.Clone(dir.Profiles), Bundles: maps.Clone(dir.Bundles),
		Bootstraps: maps.Clone(dir.Bootstraps), Templates: maps.Clone(dir.Templates),
		Legacy: map[store.Ref]bool{}, Vacancies: s.vacancies,
	}
	var faults store.Faults
	for ref, o := range s.owned {
		if _, taken := dir.File(ref); taken {
			faults = append(faults, store.Fault{Ref: ref,
				Message: fmt.Sprintf("the API already owns %s; remove this file, and to bring it back first run pilotlight delete %s %s", ref, ref.Kind, ref.ID)})
		}
		o.addTo(all)
		all.Legacy[ref] = o.Legacy
	}
	snapshot, between := store.NewSnapshot(all)
	faults = slices.Concat(dir.Faults, dir.Locate(slices.Concat(faults, between, c.render(snapshot))))
	slices.SortStableFunc(faults, func(a, b store.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Line, b.Line))
	})
	faults = slices.Compact(faults)
	// A file that was changed after its adoption is the directory's again.
	s.vacancies, s.adopted = stillVacant(snapshot, between), maps.Clone(s.adopted)
	maps.DeleteFunc(s.adopted, func(ref store.Ref, _ string) bool {
		_, read := dir.File(ref)
		return read
	})
	return &edition{sources: s, snapshot: snapshot, warnings: faults}, faults
}

// render tries every config that the definitions could be asked for.
func (c *checker) render(s *store.Snapshot) store.Faults {
	trials := listTrials(s)
	verdicts := make([]verdict, len(trials))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range trials {
		var known bool
		if verdicts[i], known = c.tried[t]; !known || !verdicts[i].holdsIn(s) {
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
		for _, fault := range verdicts[i].faults {
			// Its request gets 503, while the rest of a change is on its way.
			if !fault.Warning && (t.legacy(s) || s.Legacy[fault.Ref]) {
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
	return faults
}

func (c *checker) try(s *store.Snapshot, t trial) verdict {
	plan := &lifecycle.Plan{Group: &groups.Group{}, Profile: t.profile}
	if t.group != nil {
		plan = s.Plan(t.group.ID)
	}
	var v verdict
	composer := web.Composer{Renderer: c.renderer, Template: func(ref store.Ref) (string, bool) {
		text, found := s.Template(ref)
		if r := (reading{ref, text, found}); ref.ID != "" && !slices.Contains(v.read, r) {
			v.read = append(v.read, r)
		}
		return text, found
	}}
	composer.Check(ignition.Request{Plan: plan}, func(ref store.Ref, f ignition.Fault) {
		// Groups may share a profile without all asking for /generic or /cloud.
		optional := f.Unset && (ref.Kind == store.KindGeneric || ref.Kind == store.KindCloud)
		if t.group != nil || f.Always {
			v.faults = append(v.faults, store.Fault{Ref: ref, Line: f.Line, Field: f.Field, Message: f.Message, Warning: f.Unsure || optional})
		}
	})
	return v
}

func listTrials(s *store.Snapshot) []trial {
	var trials []trial
	tried := map[*profiles.Profile]bool{}
	for _, id := range slices.Sorted(maps.Keys(s.Groups)) {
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

func (t trial) legacy(s *store.Snapshot) bool {
	return t.group != nil && s.Legacy[store.Ref{Kind: store.KindGroup, ID: t.group.ID}] || s.Legacy[store.Ref{Kind: store.KindProfile, ID: t.profile.ID}]
}

func (t trial) String() string {
	if t.group == nil {
		return fmt.Sprintf("profile %q", t.profile.ID)
	}
	return fmt.Sprintf("group %q", t.group.ID)
}

// partsOf returns a profile, and the templates that it names.
func partsOf(p *profiles.Profile) []store.Ref {
	return []store.Ref{{Kind: store.KindProfile, ID: p.ID}, {Kind: store.KindIgnition, ID: p.IgnitionID},
		{Kind: store.KindGeneric, ID: p.GenericID}, {Kind: store.KindCloud, ID: p.CloudID}, {Kind: store.KindIPXE, ID: p.IPXEID}}
}

// missingAssets is worked out whenever it is asked for, as images come and go
// without any definition changing.
func missingAssets(e *edition, folders []string) store.Faults {
	var faults store.Faults
	for _, id := range slices.Sorted(maps.Keys(e.snapshot.Profiles)) {
		for _, name := range web.MissingAssets(folders, e.snapshot.Profiles[id].Boot) {
			faults = append(faults, store.Fault{Ref: store.Ref{Kind: store.KindProfile, ID: id}, Field: "boot", Warning: true,
				Message: fmt.Sprintf("/assets/%s is not there; put it in the folder that --assets-path names, which no link may lead out of", name)})
		}
	}
	return e.dir.Locate(faults)
}
