package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// preview names every machine and every path that a rollout would change.
func preview(plan lifecycle.RolloutStatus) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	switch pace := fmt.Sprintf("%s, with at most %d down at once", count(plan.Total, "machine"), plan.MaxUnavailable); {
	case plan.Total == 0:
		line("The rollout to %s has no machine to take.", plan.Scope)
	case plan.Reprovision:
		line("The rollout to %s reprovisions %s.\nEach is drained and rebooted, or power-cycled if it has a BMC, "+
			"and an installer will OVERWRITE ITS DISK.", plan.Scope, pace)
	default:
		line("The rollout to %s changes %s.", plan.Scope, pace)
	}
	for _, m := range plan.Machines {
		line("  - %s: %s", m, aboutTurn(plan, m))
	}
	for i, change := range plan.Changes {
		line("%s%s:", changeName(plan, i), whatRuns(change))
		for _, p := range change.Paths {
			line("  %-8s %s", p.Change, p.Path)
		}
	}
	for _, m := range plan.LeftOut {
		line("LEFT OUT: %s: %s", m, m.Note)
	}
	for _, down := range plan.Down {
		line("%s, and counts as unavailable already.", down)
	}
	for _, warning := range plan.Warnings {
		line("warning: %s", warning)
	}
	return text.String()
}

func aboutTurn(plan lifecycle.RolloutStatus, m lifecycle.RolloutMachine) string {
	parts := mapped(m.Changes, func(i int) string { return changeName(plan, i) })
	if len(m.Outdated) > 0 {
		parts = append(parts, outdatedBy(m.Outdated))
	}
	if m.NewAgent {
		parts = append(parts, "a new agent")
	}
	return cmp.Or(strings.Join(parts, ", "), "no path changes") + when(m.Note != "", "; "+m.Note)
}

// changeName numbers the changes of a bundle that machines have in different versions.
func changeName(plan lifecycle.RolloutStatus, i int) string {
	change := plan.Changes[i]
	return fmt.Sprintf("bundle %q%s", change.Bundle, when(change.Variant > 0, fmt.Sprintf(" (%d)", change.Variant+1)))
}

func whatRuns(change assets.BundleChange) string {
	switch {
	case change.Script && change.OnChange:
		return ", whose script and on_change run"
	case change.Script:
		return ", whose script runs"
	case change.OnChange:
		return ", whose on_change runs"
	}
	return ", which has no on_change"
}

// outdatedBy words what has changed since a machine was provisioned.
func outdatedBy(what []string) string {
	words := map[string]string{"boot": "its kernel, images or arguments", "config": "its config"}
	return "a change to " + strings.Join(mapped(what, func(w string) string { return cmp.Or(words[w], w) }), " and ")
}
