package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Explain returns the preview, and why each other group lost. It never shows a bundle's contents.
func (q Question) Explain(renderer *ignition.Renderer, chosen Choice) wire.Explanation {
	e := wire.Explanation{Labels: q.labels, Preview: q.Preview(renderer, false), Rivals: []wire.Rival{}}
	winner := q.snapshot.Group(e.Group)
	if winner != nil {
		e.Selector = winner.Labels()
	}
	if e.Group == "" && e.Problems == nil && q.labels.MAC() != "" {
		e.Suggestion, e.Choices = q.suggest(renderer, chosen), q.choices()
	}
	distances := map[string]int{}
	for _, id := range q.snapshot.IDs(definitions.KindGroup) {
		g := q.snapshot.Group(id)
		if id == e.Group {
			continue
		}
		selector := g.Labels()
		misses, distance := q.misses(selector)
		rival := wire.Rival{Group: id, Selector: selector, Matches: misses == nil, Reason: strings.Join(misses, "; ")}
		if rival.Matches {
			rival.Reason = outranked(g, winner)
		}
		e.Rivals, distances[id] = append(e.Rivals, rival), distance
	}
	slices.SortFunc(e.Rivals, func(a, b wire.Rival) int {
		nearer := distances[a.Group] - distances[b.Group]
		return cmp.Or(nearer, len(b.Selector)-len(a.Selector), cmp.Compare(a.Group, b.Group))
	})
	return e
}

// misses says where a selector does not fit. A label that was left out counts for
// less than one that differs, so that other machines' groups come last.
func (q Question) misses(selector groups.Labels) (misses []string, distance int) {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		want, got := selector[key], q.labels[key]
		reason, cost := fmt.Sprintf("not %q", got), 100
		switch {
		case got == want:
			continue
		case got == "":
			reason, cost = "and the machine sent no "+key, 2
		case strings.EqualFold(strings.TrimSpace(got), strings.TrimSpace(want)):
			reason, cost = reason+": case and spaces count", 1
		}
		misses = append(misses, fmt.Sprintf("needs %s=%q, %s", key, want, reason))
		distance += cost
	}
	return misses, distance
}

func outranked(g, winner *groups.Group) string {
	switch {
	case winner == nil:
		return "matches, but the machine is held"
	case g.Weight() < winner.Weight() && len(g.Selector) >= len(winner.Selector):
		return "matches, but maker and model count for less than any other label"
	case len(g.Selector) < len(winner.Selector):
		return fmt.Sprintf("matches, but has fewer selectors: %d against %d", len(g.Selector), len(winner.Selector))
	}
	return fmt.Sprintf("matches with as many selectors, but %q sorts before %q",
		groups.Labels(g.Selector), groups.Labels(winner.Selector))
}

// Notes says what the records add to what the definitions say.
func (q Question) Notes(v lifecycle.View) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	mac, plan := q.labels.MAC(), q.snapshot.Match(q.labels)
	if v.OnDisk(mac, plan) {
		note("it is installed, so /ipxe and /grub send it to its disk until: pilotlight reprovision %s", mac)
	}
	if hold := v.FallbackProblem(mac, plan); hold != "" {
		note("it is held: %s", hold)
	}
	m := v.Record(mac)
	if m != nil && m.Seen.Firmware+m.Seen.UUID != "" {
		note("it has shown the firmware %s and the UUID %s", cmp.Or(m.Seen.Firmware, "(none)"), cmp.Or(m.Seen.UUID, "(none)"))
	}
	if m != nil && m.Seen.Labels != nil {
		if other := q.snapshot.Index.Match(m.Seen.Labels); other != nil && other != q.snapshot.Index.Match(q.labels) {
			note("it has asked with other labels, {%s}, and those match group %q", m.Seen.Labels, other.ID)
		}
	}
	return notes
}
