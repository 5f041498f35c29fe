package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// These bound the renders and the comparisons that one suggestion takes.
const maxProfiles, maxVariables, maxSiblings = 20, 64, 1000

// Choice is what an operator has chosen for a machine that has no group. Either may be empty.
type Choice struct{ Profile, Bootstrap string }

// choices returns the profiles, each with the bootstrap that all its groups name, if they agree.
func (q Question) choices() *wire.Choices {
	c := &wire.Choices{Profiles: []wire.ProfileChoice{}, Bootstraps: q.snapshot.IDs(definitions.KindBootstrap)}
	siblings := q.siblings()
	for _, id := range q.snapshot.IDs(definitions.KindProfile) {
		profile := q.snapshot.Profiles[id]
		choice := wire.ProfileChoice{ID: id, Installs: profile.Installs() && !profile.InventoryOnly()}
		choice.Bootstrap, _ = agreed(siblings[id], func(g *groups.Group) string { return g.Bootstrap })
		c.Profiles = append(c.Profiles, choice)
	}
	return c
}

// siblings returns the groups of each profile.
func (q Question) siblings() map[string][]*groups.Group {
	byProfile := map[string][]*groups.Group{}
	for _, id := range q.snapshot.IDs(definitions.KindGroup) {
		if g := q.snapshot.Group(id); len(byProfile[g.Profile]) < maxSiblings {
			byProfile[g.Profile] = append(byProfile[g.Profile], g)
		}
	}
	return byProfile
}

// agreed returns the value that all the groups have, if there are any and they agree.
func agreed[T any](all []*groups.Group, of func(*groups.Group) T) (value T, _ bool) {
	differs := func(g *groups.Group) bool { return !reflect.DeepEqual(of(g), of(all[0])) }
	if len(all) == 0 || slices.ContainsFunc(all, differs) {
		return value, false
	}
	return of(all[0]), true
}

// suggest returns a group that loads as it is. It leaves the profile to the operator, even if there is
// only one, as that may wipe the disk. Until one is named, the machine is held.
func (q Question) suggest(renderer *ignition.Renderer, chosen Choice) string {
	name := strings.ReplaceAll(string(q.labels.MAC()), ":", "-")
	text := fmt.Sprintf("# To boot it, save this as groups/%s.yaml\nselector: {mac: %q}\n", name, q.labels.MAC())
	ids := q.snapshot.IDs(definitions.KindProfile)
	switch {
	case q.snapshot.Profiles[chosen.Profile] != nil:
		text, ids = text+"profile: "+scalar(chosen.Profile)+"\n", []string{chosen.Profile}
	case len(ids) > 0:
		text += fmt.Sprintf("profile: # choose one: %.300s\n", strings.Join(ids, ", "))
	default:
		text += "profile: # write a profile, and name it here\n"
	}
	switch bootstraps := q.snapshot.IDs(definitions.KindBootstrap); {
	case q.snapshot.Profiles[chosen.Profile] != nil && q.snapshot.Bootstrap(chosen.Bootstrap) != nil:
		text += "bootstrap: " + scalar(chosen.Bootstrap) + "\n"
	case len(bootstraps) > 0:
		text += fmt.Sprintf("bootstrap: # choose one, or remove this line if it joins none: %.300s\n",
			strings.Join(bootstraps, ", "))
	}
	return text + q.suggestMetadata(renderer, ids[:min(len(ids), maxProfiles)], "node-"+name)
}

// suggestMetadata fills in a value only if several groups of the profile have the same, since one
// group's value may be that machine's own, such as its address.
func (q Question) suggestMetadata(renderer *ignition.Renderer, profiles []string, hostname string) string {
	siblings, neededBy := q.siblings(), map[string][]string{"hostname": nil}
	for _, id := range profiles {
		for _, key := range q.needs(renderer, id, siblings[id]) {
			neededBy[key] = append(neededBy[key], id)
		}
	}
	text := "metadata:\n"
	for _, key := range slices.Sorted(maps.Keys(neededBy)) {
		var users []*groups.Group
		for _, id := range neededBy[key] {
			users = append(users, siblings[id]...)
		}
		value, same := agreed(users, func(g *groups.Group) any { return g.Metadata[key] })
		line := fmt.Sprintf("# fill this in for %.100s", strings.Join(neededBy[key], ", "))
		switch {
		case key == "hostname":
			line = scalar(cmp.Or(q.labels["hostname"], hostname))
		case same && len(users) > 1 && value != nil:
			line = asJSON(value) + " # as in the other groups"
		case len(users) > 0 && users[0].Metadata[key] != nil:
			line += fmt.Sprintf("; group %s has %.100s", users[0].ID, asJSON(users[0].Metadata[key]))
		}
		text += "  " + scalar(key) + ": " + line + "\n"
	}
	return text
}

// needs returns the keys of metadata that a profile's templates cannot do without. It gives each one
// another group's value, or else a word, so that the template goes on to the next.
func (q Question) needs(renderer *ignition.Renderer, profile string, siblings []*groups.Group) (keys []string) {
	g := &groups.Group{ID: "new", Selector: map[string]string{"mac": string(q.labels.MAC())}, Metadata: groups.Metadata{}}
	request := ignition.Request{Plan: &lifecycle.Plan{Group: g, Profile: q.snapshot.Profiles[profile]}}
	for found := true; found && len(keys) < maxVariables; {
		found = false
		var missing []string
		compose.New(renderer, q.snapshot).Check(request, compose.Findings{Fault: func(_ definitions.Ref, f ignition.Fault) {
			missing = append(missing, f.Variable())
		}})
		for _, key := range missing {
			if _, given := g.Metadata[key]; !given && key != "" {
				found, keys, g.Metadata[key] = true, append(keys, key), "x"
				if i := slices.IndexFunc(siblings, func(s *groups.Group) bool { return s.Metadata[key] != nil }); i >= 0 {
					g.Metadata[key] = siblings[i].Metadata[key]
				}
			}
		}
	}
	return keys
}

// asJSON returns a value on one line, which YAML reads too.
func asJSON(value any) string {
	data, _ := json.Marshal(value) // it came from JSON or YAML
	return string(data)
}

func scalar(text string) string {
	if plain, err := wire.YAML(text); err == nil && string(plain) == text+"\n" {
		return text
	}
	return asJSON(text)
}
