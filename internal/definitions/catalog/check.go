package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Check validates a data directory as a server would. The snapshot may be served only if all the
// faults are warnings. If assetsPath is empty, the assets that profiles name are not looked for.
func Check(dataPath, assetsPath string, renderer *ignition.Renderer) (*definitions.Snapshot, definitions.Faults) {
	dir := datadir.Read(dataPath, nil)
	e, faults := newChecker(renderer, nil).check(sources{dir: dir}, tryAll)
	faults = append(faults, dir.Partials...)
	if os.Getenv("GIT_INDEX_FILE") == "" { // git sets it for a commit's hooks, and keeps its lock while they run
		faults = append(faults, datadir.GitLock(dataPath)...)
	}
	var folders []string
	if assetsPath != "" {
		folders = []string{assetsPath}
	}
	// Members are not counted while some groups may have failed to load.
	valid := faults.Err() == nil
	wanted := func(ref definitions.Ref) bool { return valid || ref.Kind != definitions.KindBootstrap }
	return e.snapshot, append(faults, e.transientWarnings(folders, wanted)...)
}

// check joins the directory's definitions with the API's, and finds all that is wrong with them.
func (c *checker) check(s sources, scope scope) (*edition, definitions.Faults) {
	if c.directoryKey != nil && s.dir != c.digested {
		c.digested, c.digest = s.dir, s.dir.Objects.Digest(c.directoryKey)
	}
	all := maps.Clone(s.dir.Objects)
	options := definitions.Options{
		ViaMatchbox: map[definitions.Ref]bool{}, Vacancies: s.vacancies, Vacant: s.vacant,
		Directory: c.digest, Unsettled: &c.unsettled,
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
	rendering, untried := c.render(snapshot, scope)
	faults = slices.Concat(s.dir.Faults, s.dir.Locate(slices.Concat(faults, linking, rendering)))
	slices.SortStableFunc(faults, func(a, b definitions.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), a.Line-b.Line)
	})
	faults = slices.Compact(faults)
	s.vacancies, s.vacant = stillNamed(s.vacancies, linking), snapshot.Vacant
	// A file that was changed after its adoption belongs to the directory again.
	s.adopted = maps.Clone(s.adopted)
	maps.DeleteFunc(s.adopted, func(ref definitions.Ref, _ string) bool {
		_, read := s.dir.File(ref)
		return read
	})
	return &edition{sources: s, snapshot: snapshot, warnings: faults, untried: untried}, faults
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
	for id := range changes {
		if old := before.snapshot.Plan(id); old != nil {
			delete(c.tried, trial{old.Group, old.Profile})
		}
		if plan := snapshot.Plan(id); plan != nil {
			t := trial{plan.Group, plan.Profile}
			c.tried[t] = c.try(snapshot, t)
			if c.tried[t].faults != nil {
				return nil
			}
		}
	}
	s.vacant = snapshot.Vacant
	return &edition{sources: s, snapshot: snapshot, warnings: before.warnings, untried: before.untried, derived: true}
}

// transientWarnings are worked out at each call, because an asset may come or go while no definition
// changes, and a member while its bootstrap does not. If folders is nil, no asset is looked for.
func (e *edition) transientWarnings(folders []string, wanted func(definitions.Ref) bool) (faults definitions.Faults) {
	for _, id := range e.snapshot.IDs(definitions.KindBootstrap) {
		if wanted(definitions.KindBootstrap.Ref(id)) {
			faults = append(faults, e.snapshot.Shortfall(id)...)
		}
	}
	for _, id := range e.snapshot.IDs(definitions.KindProfile) {
		if ref := definitions.KindProfile.Ref(id); folders != nil && wanted(ref) {
			for _, name := range compose.MissingAssets(folders, e.snapshot.Profiles[id].Boot) {
				message := "/assets/" + name + " " + compose.AssetAbsent
				faults = append(faults, definitions.Fault{Ref: ref, Field: "boot", Warning: true, Message: message})
			}
		}
	}
	return e.dir.Locate(faults)
}
