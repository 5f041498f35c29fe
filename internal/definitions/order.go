package definitions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// A bootstrap waits for those in its after, and for those whose outputs are in its members' bundles.

// needs has, for each bootstrap, the outputs that its members' bundles name.
type needs map[string]map[assets.OutputRef]bool

// cover reports whether the plan adds nothing to the needs, and so cannot make a cycle.
func (n needs) cover(plan *lifecycle.Plan) bool {
	isNew := func(ref assets.OutputRef) bool { return !n[plan.Bootstrap.ID][ref] }
	return plan.Bootstrap == nil || !slices.ContainsFunc(plan.Manifest.Outputs(), isNew)
}

func (l *linker) needOutput(from Ref, field string, ref assets.OutputRef) {
	if !l.need(from, field, Ref{KindBootstrap, ref.Bootstrap()}) {
		return
	}
	names := l.Bootstraps[ref.Bootstrap()].OutputNames()
	if slices.Contains(names, ref.Name()) {
		return
	}
	message := fmt.Sprintf("bootstrap %q has no output %q; add it to that bootstrap's outputs first, or correct the name",
		ref.Bootstrap(), ref.Name())
	if meant := spelling.Nearest(ref.Name(), names); meant != "" {
		message += fmt.Sprintf(" (did you mean %q?)", meant)
	} else if len(names) > 0 {
		message += " (it has " + strings.Join(names, ", ") + ")"
	}
	l.fault(from, field, message)
}

// addNeeds reports each output with which a group closes a cycle.
func (l *linker) addNeeds(plan *lifecycle.Plan) {
	if l.needs.cover(plan) {
		return
	}
	id, group := plan.Bootstrap.ID, Ref{KindGroup, plan.Group.ID}
	if l.needs[id] == nil {
		l.needs[id] = map[assets.OutputRef]bool{}
	}
	for _, ref := range plan.Manifest.Outputs() {
		if ref.Bootstrap() == id {
			l.fault(group, "bootstrap", fmt.Sprintf("makes a cycle: its bundles name %s, which is made only after they are "+
				"in place; take that file out of them, and have join read $PILOTLIGHT_OUTPUTS/%s", ref, ref.Name()))
		} else if cycle := l.pathTo(id, ref.Bootstrap(), map[string]bool{}); cycle != "" {
			l.fault(group, "bootstrap", fmt.Sprintf("makes a cycle, so none could start: %s%s%s; remove one step",
				id, needing(ref), cycle))
		} else {
			l.needs[id][ref] = true
		}
	}
}

func needing(ref assets.OutputRef) string {
	return fmt.Sprintf(" needs the output %s of %s", ref.Name(), ref.Bootstrap())
}

// pathTo describes the steps by which a bootstrap waits for goal, or returns "".
func (l *linker) pathTo(goal, from string, visited map[string]bool) string {
	b := l.Bootstraps[from]
	if b == nil || visited[from] {
		return ""
	}
	visited[from] = true
	leads := func(to string) (rest string, found bool) {
		if to != goal {
			rest = l.pathTo(goal, to, visited)
		}
		return rest, to == goal || rest != ""
	}
	for _, id := range b.After {
		if rest, found := leads(id); found {
			return " after " + id + rest
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(l.needs[from])) {
		if rest, found := leads(ref.Bootstrap()); found {
			return needing(ref) + rest
		}
	}
	return ""
}
