package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Check validates a data directory as a server would. The snapshot may be served only if all the
// faults are warnings. If assetsPath is empty, the assets that profiles name are not looked for.
func Check(ctx context.Context, from datadir.Dir, assetsPath string, renderer *ignition.Renderer) (
	*definitions.Snapshot, definitions.Faults,
) {
	dir := datadir.Read(ctx, from, nil)
	e, faults := newChecker(renderer, nil).check(sources{dir: dir}, tryAll)
	faults = append(faults, dir.Partials...)
	if os.Getenv("GIT_INDEX_FILE") == "" { // git sets it for a commit's hooks, and keeps its lock while they run
		faults = append(faults, datadir.GitLock(from.Path)...)
	}
	if dir.StandIns > 0 {
		faults = append(faults, definitions.Fault{File: from.Path, Warning: true,
			Message: "stand-ins have taken the place of its encrypted files; to try those too, pass --age-identity FILE"})
	}
	var folders []string
	if assetsPath != "" {
		folders = []string{assetsPath}
	}
	// Members are not counted while some groups may have failed to load.
	valid := faults.Err() == nil
	wanted := func(ref definitions.Ref) bool { return valid || ref.Kind != definitions.KindBootstrap }
	faults = append(faults, e.transientWarnings(folders, wanted)...)
	if assetsPath != "" {
		for _, name := range compose.HiddenAssets(assetsPath, 20) {
			faults = append(faults, definitions.Fault{File: assetsPath, Warning: true, Message: fmt.Sprintf(
				"%q is not served, as its name begins with a dot; if a machine needs it, rename it", name)})
		}
	}
	return e.snapshot, faults
}

// check joins the directory's definitions with the API's, and finds all that is wrong with them.
func (c *checker) check(s sources, scope scope) (*edition, definitions.Faults) {
	if c.directoryKey != nil && s.dir != c.digested {
		c.digested, c.digest = s.dir, s.dir.Objects.Digest(c.directoryKey)
	}
	all := maps.Clone(s.dir.Objects)
	options := definitions.Options{
		ViaMatchbox: map[definitions.Ref]bool{}, Vacancies: s.vacancies, Vacant: s.vacant,
		Directory: c.digest, Unsettled: &c.unsettled, Source: s.dir.Source,
	}
	var faults definitions.Faults
	for ref, d := range s.owned.All() {
		if _, taken := s.dir.File(ref); taken {
			reporter(ref, &faults)("", fmt.Sprintf("the API already owns %s; remove this file, "+
				"and to bring it back first run pilotlight delete %s %s", ref, ref.Kind, ref.ID))
		}
		all[ref] = d.Object
		if d.ViaMatchbox {
			options.ViaMatchbox[ref] = true
		}
	}
	snapshot, linking := definitions.NewSnapshot(all, options)
	e := &edition{sources: s, snapshot: snapshot}
	found := slices.Concat(s.dir.Faults, s.dir.Locate(slices.Concat(linking, c.render(e, scope))))
	faults = append(excuseUnused(found, all), s.dir.Locate(faults)...)
	slices.SortStableFunc(faults, func(a, b definitions.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Row-b.Row,
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), a.Line-b.Line)
	})
	faults = slices.Compact(faults)
	s.vacancies, s.vacant = stillNamed(s.vacancies, linking), snapshot.Vacant
	// A file that was changed after its adoption belongs to the directory again.
	s.adopted = maps.Clone(s.adopted)
	maps.DeleteFunc(s.adopted, func(ref definitions.Ref, _ string) bool {
		_, read := s.dir.File(ref)
		return read
	})
	e.sources, e.warnings = s, faults
	return e, faults
}

// excuseUnused turns into warnings the faults in the files of profiles and templates that no group leads to.
func excuseUnused(faults definitions.Faults, all definitions.Set) definitions.Faults {
	inUse := sync.OnceValue(all.InUse)
	for i, f := range faults {
		excusable := f.File != "" && (f.Kind == definitions.KindProfile || f.Kind.IsTemplate())
		if excusable && !f.Warning && !inUse()[f.Ref] {
			faults[i].Warning, faults[i].Tolerated = true, false
			faults[i].Message += " (this becomes a fault once a group uses it)"
		}
	}
	return faults
}

// checkGroups is check for a write of only groups, at a cost that does not grow with the fleet.
// It returns nil if the write may add or remove a fault or a warning.
func (c *checker) checkGroups(before *edition, s sources, made []wire.Change) *edition {
	changes := map[string]*definitions.Group{}
	for _, change := range made {
		if change.Kind != definitions.KindGroup || len(made) > sampleSize {
			return nil
		}
		if old := before.snapshot.Plan(change.ID); old != nil && c.tried[trial{old.Group, old.Profile}].faults != nil {
			return nil
		}
		changes[change.ID] = nil
		if change.Action != wire.Deleted {
			changes[change.ID] = s.owned.Get(change.Ref).Object.(*definitions.Group)
		}
	}
	snapshot := before.snapshot.WithGroups(changes)
	if snapshot == nil {
		return nil
	}
	fetches := before.fetches.Fork()
	for id := range changes {
		if old := before.snapshot.Plan(id); old != nil {
			delete(c.tried, trial{old.Group, old.Profile})
			fetches.Delete(trial{old.Group, old.Profile})
		}
		if plan := snapshot.Plan(id); plan != nil {
			t := trial{plan.Group, plan.Profile}
			c.tried[t] = c.try(snapshot, t)
			if c.isNews(c.tried[t]) {
				return nil
			}
			if c.tried[t].fetches != nil {
				fetches.Set(t, c.tried[t].fetches)
			}
		}
	}
	s.vacant = snapshot.Vacant
	return &edition{
		sources: s, snapshot: snapshot, warnings: before.warnings, untried: before.untried, fetches: fetches, derived: true,
	}
}

// transientWarnings are worked out at each call, because an asset may come or go while no definition
// changes, and a member while its bootstrap does not. If folders is nil, no asset is looked for.
func (e *edition) transientWarnings(folders []string, wanted func(definitions.Ref) bool) (faults definitions.Faults) {
	for _, id := range e.snapshot.IDs(definitions.KindBootstrap) {
		if wanted(definitions.KindBootstrap.Ref(id)) {
			faults = append(faults, e.snapshot.Shortfall(id)...)
		}
	}
	if folders == nil {
		return e.dir.Locate(faults)
	}
	needed := map[fetch]bool{}
	for id, profile := range e.snapshot.Profiles {
		if ref := definitions.KindProfile.Ref(id); wanted(ref) {
			for _, f := range profile.FixedFetches() {
				needed[fetch{ref, f}] = true
			}
		}
	}
	for t, fetches := range e.fetches.All() {
		for _, f := range fetches {
			needed[f] = needed[f] || wanted(f.Ref) || t.group != nil && wanted(definitions.KindGroup.Ref(t.group.ID))
		}
	}
	var missing definitions.Faults
	for f, isWanted := range needed {
		if _, isAsset := f.Asset(); isWanted && isAsset && !compose.HasAsset(folders, f.Fetch) {
			missing = append(missing, definitions.Fault{Ref: f.Ref, Field: f.Field, Warning: true, Message: f.Missing()})
		}
	}
	slices.SortFunc(missing, func(a, b definitions.Fault) int { return strings.Compare(a.String(), b.String()) })
	return e.dir.Locate(append(faults, slices.Compact(missing)...))
}
