package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Check does to a data directory what a server would before serving it. The
// snapshot is fit to serve only if the faults are all warnings. With no assets
// folder, the images that profiles name are not looked for.
func Check(dataPath, assetsPath string, renderer *ignition.Renderer) (*definitions.Snapshot, definitions.Faults) {
	dir := datadir.Read(dataPath, nil)
	e, faults := newChecker(renderer).check(sources{dir: dir}, everyTrial)
	faults = append(faults, dir.Partials...)
	if os.Getenv("GIT_INDEX_FILE") == "" { // git sets it for a commit's hooks, and holds the lock while they run
		faults = append(faults, datadir.GitLock(dataPath)...)
	}
	var folders []string
	if assetsPath != "" {
		folders = []string{assetsPath}
	}
	// Members are not counted while some groups may have failed to load.
	counted := faults.Err() == nil
	return e.snapshot, append(faults, e.passingWarnings(folders, func(ref definitions.Ref) bool { return counted || ref.Kind != definitions.KindBootstrap })...)
}

// check joins the two owners' definitions and finds all that is wrong with them.
func (c *checker) check(s sources, pace pace) (*edition, definitions.Faults) {
	dir := s.dir
	if c.replicated && dir != c.fingerprinted {
		c.fingerprinted, c.fingerprint = dir, dir.Fingerprint()
	}
	all := definitions.Set{Groups: maps.Clone(dir.Groups), Shared: definitions.Shared{
		Profiles: maps.Clone(dir.Profiles), Bundles: maps.Clone(dir.Bundles), Bootstraps: maps.Clone(dir.Bootstraps), Templates: maps.Clone(dir.Templates),
		Legacy: map[definitions.Ref]bool{}, Vacancies: s.vacancies, Vacant: s.vacant,
		Directory: c.fingerprint, Unsettled: &c.unsettled,
	}}
	var faults definitions.Faults
	for ref, o := range s.owned.All() {
		if _, taken := dir.File(ref); taken {
			faults = append(faults, definitions.Fault{Ref: ref,
				Message: fmt.Sprintf("the API already owns %s; remove this file, and to bring it back first run pilotlight delete %s %s", ref, ref.Kind, ref.ID)})
		}
		if o.addTo(all); o.Legacy {
			all.Legacy[ref] = true
		}
	}
	snapshot, between := definitions.NewSnapshot(all)
	rendering, untried := c.render(snapshot, pace)
	faults = slices.Concat(dir.Faults, dir.Locate(slices.Concat(faults, between, rendering)))
	slices.SortStableFunc(faults, func(a, b definitions.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Line, b.Line))
	})
	faults = slices.Compact(faults)
	s.vacancies, s.vacant = stillNamed(s.vacancies, between), snapshot.Vacant
	// A file that was changed after its adoption is the directory's again.
	s.adopted = maps.Clone(s.adopted)
	maps.DeleteFunc(s.adopted, func(ref definitions.Ref, _ string) bool {
		_, read := dir.File(ref)
		return read
	})
	return &edition{sources: s, snapshot: snapshot, warnings: faults, untried: untried}, faults
}

// checkGroups is check for a write of groups alone, at a cost that does not grow with
// the fleet. It returns nil if there may be a fault, or a warning, to add or to drop.
func (c *checker) checkGroups(before *edition, s sources, made []wire.Change) *edition {
	changes := map[string]*groups.Group{}
	for _, change := range made {
		old := before.snapshot.Plan(change.ID)
		if change.Kind != definitions.KindGroup || len(made) > sampleSize || old != nil && c.tried[trial{old.Group, old.Profile}].faults != nil {
			return nil
		}
		if changes[change.ID] = nil; change.Action != wire.Deleted {
			changes[change.ID] = s.owned.Get(change.Ref).Group
		}
	}
	snapshot := before.snapshot.WithGroups(changes)
	if snapshot == nil {
		return nil
	}
	for id, g := range changes {
		if old := before.snapshot.Plan(id); old != nil {
			delete(c.tried, trial{old.Group, old.Profile})
		}
		if g != nil {
			t := trial{g, snapshot.Plan(id).Profile}
			if c.tried[t] = c.try(snapshot, t); c.tried[t].faults != nil {
				return nil
			}
		}
	}
	s.vacant = snapshot.Vacant
	return &edition{sources: s, snapshot: snapshot, warnings: before.warnings, untried: before.untried, derived: true}
}

// partsOf returns a profile, and the templates that it names.
func partsOf(p *profiles.Profile) []definitions.Ref {
	return []definitions.Ref{{Kind: definitions.KindProfile, ID: p.ID}, {Kind: definitions.KindIgnition, ID: p.IgnitionID},
		{Kind: definitions.KindGeneric, ID: p.GenericID}, {Kind: definitions.KindCloud, ID: p.CloudID}, {Kind: definitions.KindIPXE, ID: p.IPXEID}}
}

// passingWarnings are worked out whenever they are asked for: images come and go without
// any definition changing, and members without their bootstrap. With no folders, no
// image is looked for.
func (e *edition) passingWarnings(folders []string, wanted func(definitions.Ref) bool) definitions.Faults {
	var faults definitions.Faults
	for _, id := range IDs(e.snapshot, definitions.KindBootstrap) {
		if wanted(definitions.Ref{Kind: definitions.KindBootstrap, ID: id}) {
			faults = append(faults, e.snapshot.Shortfall(id)...)
		}
	}
	for _, id := range IDs(e.snapshot, definitions.KindProfile) {
		if ref := (definitions.Ref{Kind: definitions.KindProfile, ID: id}); folders != nil && wanted(ref) {
			for _, name := range compose.MissingAssets(folders, e.snapshot.Profiles[id].Boot) {
				faults = append(faults, definitions.Fault{Ref: ref, Field: "boot", Warning: true,
					Message: fmt.Sprintf("/assets/%s is not there; put it in the folder that --assets-path names (the file itself, not a link to one outside)", name)})
			}
		}
	}
	return e.dir.Locate(faults)
}

func every(definitions.Ref) bool { return true }
