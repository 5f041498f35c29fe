package definitions

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/cow"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// linker follows the references between definitions.
type linker struct {
	Shared
	manifests *cow.Map[string, *assets.Manifest]
	used      map[string]bool // the bundles in the manifests that it made
	faults    Faults
	said      map[Fault]bool // many lists may meet the same clash
	vacated   map[Ref]bool
	dangling  map[Ref]string // what an object lacks
}

func newLinker(s *Snapshot) *linker {
	return &linker{Shared: s.Shared, manifests: &s.manifests, used: map[string]bool{}, said: map[Fault]bool{}, vacated: map[Ref]bool{}, dangling: map[Ref]string{}}
}

func (l *linker) fault(ref Ref, field, message string) {
	if f := (Fault{Ref: ref, Field: field, Message: message}); !l.said[f] {
		l.said[f], l.faults = true, append(l.faults, f)
	}
}

// need reports a reference that leads nowhere, and returns found.
func (l *linker) need(from Ref, field string, to Ref, found bool) bool {
	if !found {
		message := fmt.Sprintf("there is no %s; define it first, or correct the name", to)
		if to.Kind.IsTemplate() {
			message = fmt.Sprintf("there is no template %s/%s; add it first, or correct the name", to.Kind, to.ID)
		}
		if meant := l.meant(to); meant != "" {
			message += fmt.Sprintf(" (did you mean %q?)", meant)
		}
		fault := Fault{Ref: from, Field: field, Message: message, Missing: to}
		l.dangling[from] = cmp.Or(l.dangling[from], fault.String())
		fault.Excused = l.vacated[to] || l.Legacy[from] && (to.Kind == KindProfile || to.Kind.IsTemplate())
		fault.Warning = fault.Excused
		l.faults = append(l.faults, fault)
	}
	return found
}

// meant returns the id that a dangling one is a slip for, or "".
func (l *linker) meant(ref Ref) string {
	if len(l.faults) > 20 { // each look takes as long as there are ids
		return ""
	}
	ids := map[Kind][]string{KindProfile: slices.Collect(maps.Keys(l.Profiles)), KindBundle: slices.Collect(maps.Keys(l.Bundles)), KindBootstrap: slices.Collect(maps.Keys(l.Bootstraps))}
	for template := range l.Templates {
		ids[template.Kind] = append(ids[template.Kind], template.ID)
	}
	bare := func(id string) string { return strings.TrimSuffix(id, path.Ext(id)) }
	slices.Sort(ids[ref.Kind])
	if i := slices.IndexFunc(ids[ref.Kind], func(id string) bool { return bare(id) == bare(ref.ID) }); i >= 0 {
		return ids[ref.Kind][i]
	}
	return spelling.Nearest(ref.ID, ids[ref.Kind])
}

func (l *linker) needBundles(from Ref, ids []string) {
	for i, id := range ids {
		l.need(from, fmt.Sprintf("bundles[%d]", i), Ref{KindBundle, id}, l.Bundles[id] != nil)
	}
}

func (l *linker) checkProfile(p *profiles.Profile) {
	ref := Ref{KindProfile, p.ID}
	l.needBundles(ref, p.Bundles)
	p.Doubts(func(field, message string) {
		l.faults = append(l.faults, Fault{Ref: ref, Field: field, Message: message, Warning: true})
	})
	for _, template := range []Ref{{KindIgnition, p.IgnitionID}, {KindGeneric, p.GenericID}, {KindCloud, p.CloudID}, {KindIPXE, p.IPXEID}} {
		if _, found := l.Templates[template]; template.ID != "" {
			l.need(ref, string(template.Kind)+"_id", template, found)
		}
	}
}

func (l *linker) link(g *groups.Group) *lifecycle.Plan {
	ref := Ref{KindGroup, g.ID}
	plan := &lifecycle.Plan{Group: g, Profile: l.Profiles[g.Profile], Bootstrap: l.Bootstraps[g.Bootstrap], MAC: g.Labels().MAC()}
	if g.Profile == "" {
		fault := Fault{Ref: ref, Field: "profile", Message: "is missing, so its machines get only /metadata; name the profile that they boot"}
		l.dangling[ref], fault.Warning = fault.String(), true
		l.faults = append(l.faults, fault)
		return nil
	}
	l.needBundles(ref, g.Bundles)
	hasBootstrap := l.need(ref, "bootstrap", Ref{KindBootstrap, g.Bootstrap}, g.Bootstrap == "" || plan.Bootstrap != nil)
	if !l.need(ref, "profile", Ref{KindProfile, g.Profile}, plan.Profile != nil) || !hasBootstrap {
		return nil
	}
	switch {
	case !plan.Managed():
	case plan.Profile.ConfiguresInstaller():
		l.fault(ref, "profile", fmt.Sprintf("%q configures the installer, whose files are gone once it reboots; "+
			"give the bundles and the bootstrap to the group of the installed system", g.Profile))
		return nil
	case plan.MAC == "" && g.Policy() != groups.ReleaseAlways:
		l.fault(ref, "release", fmt.Sprintf("%s needs a mac selector, to know whose secrets these are; "+
			"add one, or write release: always if the bundles hold no secret", g.Policy()))
		return nil
	}
	if plan.Manifest = l.manifest(slices.Concat(plan.Profile.Bundles, g.Bundles)); plan.Manifest == nil {
		return nil
	}
	return plan
}

func (l *linker) manifest(ids []string) *assets.Manifest {
	key := strings.Join(ids, "\n")
	if m := l.manifests.Get(key); m != nil {
		return m
	}
	var bundles []*assets.Contents
	for _, id := range ids {
		if l.Bundles[id] == nil {
			return nil
		}
		if !slices.Contains(bundles, l.Bundles[id]) {
			bundles = append(bundles, l.Bundles[id])
		}
	}
	for _, id := range ids {
		l.used[id] = true
	}
	m := assets.NewManifest(bundles, func(bundle, field, message string) {
		l.fault(Ref{KindBundle, bundle}, field, message)
	})
	l.manifests.Set(key, m)
	return m
}

func (l *linker) checkBootstrap(b *lifecycle.Bootstrap) {
	ref := Ref{KindBootstrap, b.ID}
	for i, id := range b.After {
		l.need(ref, fmt.Sprintf("after[%d]", i), Ref{KindBootstrap, id}, l.Bootstraps[id] != nil)
	}
	if cycle := l.pathTo(b.ID, b, map[string]bool{}); cycle != nil {
		l.fault(ref, "after", fmt.Sprintf("makes a circle, so none could start: %s after %s; remove one step", b.ID, strings.Join(cycle, " after ")))
	}
}

// pathTo returns the chain of after that leads from b to goal, or nil.
func (l *linker) pathTo(goal string, b *lifecycle.Bootstrap, visited map[string]bool) []string {
	for _, id := range b.After {
		if id == goal {
			return []string{id}
		}
		if next := l.Bootstraps[id]; next != nil && !visited[id] {
			visited[id] = true
			if rest := l.pathTo(goal, next, visited); rest != nil {
				return append([]string{id}, rest...)
			}
		}
	}
	return nil
}
