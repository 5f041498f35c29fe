package definitions

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// linker fills a snapshot that is not yet in use, by following the references between its objects.
type linker struct {
	*Snapshot
	faults     Faults
	reported   map[Fault]bool  // many lists of bundles may meet the same clash
	dangling   map[Ref]string  // the first reference of each object that leads nowhere
	inManifest map[string]bool // the bundles that have been checked for clashes
	vacated    map[Ref]bool
	endpoints  map[bmc.Endpoint]string // the id of the BMC at each
}

func newLinker(s *Snapshot) *linker {
	l := &linker{Snapshot: s, reported: map[Fault]bool{}, dangling: map[Ref]string{}, inManifest: map[string]bool{}}
	l.vacated, l.endpoints = map[Ref]bool{}, map[bmc.Endpoint]string{}
	for _, v := range s.Vacancies {
		l.vacated[v.Ref] = true
	}
	return l
}

func (l *linker) fault(ref Ref, field, message string) {
	if f := (Fault{Ref: ref, Field: field, Message: message}); !l.reported[f] {
		l.reported[f] = true
		l.faults = append(l.faults, f)
	}
}

// need reports whether a reference leads to an object, and adds a fault if it does not.
func (l *linker) need(from Ref, field string, to Ref) bool {
	if l.Get(to) != nil {
		return true
	}
	message := fmt.Sprintf("there is no %s; define it first, or correct the name", to)
	if to.Kind.IsTemplate() {
		message = fmt.Sprintf("there is no template %s/%s; add it first, or correct the name", to.Kind, to.ID)
	}
	if meant := l.suggest(to); meant != "" {
		message += fmt.Sprintf(" (did you mean %q?)", meant)
	}
	fault := Fault{Ref: from, Field: field, Message: message, Missing: to}
	l.dangling[from] = cmp.Or(l.dangling[from], fault.String())
	fault.Tolerated = l.vacated[to] || l.ViaMatchbox[from] && to.Kind.InMatchbox()
	fault.Warning = fault.Tolerated
	l.faults = append(l.faults, fault)
	return false
}

// suggest returns the id for which a missing one is probably a typo, or "".
func (l *linker) suggest(ref Ref) string {
	if len(l.faults) > 20 { // each search takes as long as there are ids
		return ""
	}
	ids := l.IDs(ref.Kind)
	bare := func(id string) string { return strings.TrimSuffix(id, path.Ext(id)) }
	if i := slices.IndexFunc(ids, func(id string) bool { return bare(id) == bare(ref.ID) }); i >= 0 {
		return ids[i]
	}
	return spelling.Nearest(ref.ID, ids)
}
