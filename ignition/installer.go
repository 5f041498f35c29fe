package ignition

import (
	"maps"
	"slices"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/unit"

	"github.com/pilotlight-boot/pilotlight/profiles"
)

// checkInstaller refuses a name that may be a typo. The guard would block a unit that does
// not exist, and the real installer would run at every boot.
func (f *findings) checkInstaller(name string) []Fault {
	_, named := f.units[name]
	if prefix, _, instance := strings.Cut(name, "@"); instance && !named {
		_, named = f.units[prefix+"@.service"]
	}
	if named || name == profiles.CoreOSInstaller || f.partial {
		return nil
	}
	return []Fault{{Unsure: true, Field: "systemd.units", Message: "has no " + name +
		", which the profile names as its installer, so its machines are held; " +
		"correct that name, or if the image has the unit, list it here with enabled: true"}}
}

// unitSettings returns the words of each setting in a unit's text.
func unitSettings(text string) map[string][]string {
	options, _ := systemd.DeserializeOptions(strings.NewReader(text)) // Ignition reports what is wrong with it
	words := map[string][]string{}
	for _, option := range options {
		words[option.Name] = append(words[option.Name], strings.Fields(option.Value)...)
	}
	return words
}

// preparations returns the config's services that run before the installer, such as one that
// clears the disks. Those that the network needs are left out, as the guard needs the network.
func (f *findings) preparations(installer string) (found []string) {
	settings := map[string]map[string][]string{}
	for name, text := range f.units {
		settings[name] = unitSettings(text)
	}
	forNetwork := func(name string) bool {
		defaults, before := settings[name]["DefaultDependencies"], strings.Join(settings[name]["Before"], " ")
		return slices.Contains(defaults, "no") || slices.Contains(defaults, "false") ||
			strings.Contains(strings.ToLower(name+" "+before), "network")
	}
	for queue := []string{installer}; len(queue) > 0; queue = queue[1:] {
		later := settings[queue[0]]
		for _, name := range slices.Sorted(maps.Keys(f.units)) {
			unit := settings[name]
			precedes := slices.Contains(slices.Concat(later["After"], later["Requires"], later["Wants"]), name) ||
				slices.Contains(slices.Concat(unit["Before"], unit["RequiredBy"], unit["WantedBy"]), queue[0])
			runs := unit["ExecStart"] != nil && strings.HasSuffix(name, ".service")
			if precedes && runs && name != installer && !forNetwork(name) && !slices.Contains(found, name) {
				found, queue = append(found, name), append(queue, name)
			}
		}
	}
	return found
}
