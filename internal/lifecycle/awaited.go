package lifecycle

import (
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/profiles"
)

// A machine with no agent reports nothing, so it is ready once it has fetched all that its profile gives it.

const ignitionRoute = "/ignition"

// Awaited has the paths that a machine's boot script sends it to this server for, and that it has not fetched.
type Awaited struct {
	Kernel  string   `json:"kernel,omitempty"`
	Initrds []string `json:"initrds,omitempty"`
	Configs []string `json:"configs,omitempty"`
}

func awaitedOf(profile *profiles.Profile, fetches []profiles.Fetch) (a Awaited) {
	for _, f := range fetches {
		switch f.Role {
		case profiles.Kernel:
			a.Kernel = f.Path
		case profiles.Initrd:
			a.Initrds = append(a.Initrds, f.Path)
		case profiles.Config:
			a.Configs = append(a.Configs, f.Path)
		}
	}
	// No argument names the config, so something else must know where it is.
	switch {
	case profile.IgnitionID != "" && !a.has(ignitionRoute):
		a.Configs = append(a.Configs, ignitionRoute)
	case a.Configs != nil:
	case profile.GenericID != "":
		a.Configs = []string{"/generic"}
	case profile.CloudID != "":
		a.Configs = []string{"/cloud"}
	}
	if a.has(ignitionRoute) { // Ignition names its machine, and shows that these have arrived
		a.Kernel, a.Initrds = "", nil
	}
	return a
}

func (a Awaited) paths() []string { return slices.Concat(nonEmpty(a.Kernel), a.Initrds, a.Configs) }

// Any reports whether anything is awaited.
func (a Awaited) Any() bool { return a.Kernel != "" || len(a.Initrds)+len(a.Configs) > 0 }

func (a Awaited) has(path string) bool {
	isPath := func(awaited string) bool { return covers(awaited, path) }
	return isPath(a.Kernel) || slices.ContainsFunc(a.Initrds, isPath) || slices.ContainsFunc(a.Configs, isPath)
}

// covers reports whether a path is the awaited one, or is below it.
func covers(awaited, path string) bool {
	prefix, open := strings.CutSuffix(awaited, profiles.Wildcard)
	rest, found := strings.CutPrefix(path, prefix)
	return awaited != "" && found && (open || rest == "" || rest[0] == '/')
}

// without returns what is left after a fetch. Only a running system fetches a config, so that settles the initrds.
func (a Awaited) without(path string) Awaited {
	isPath := func(awaited string) bool { return covers(awaited, path) }
	if isPath(a.Kernel) {
		a.Kernel = ""
	} else if slices.ContainsFunc(a.Initrds, isPath) {
		a.Initrds = slices.DeleteFunc(slices.Clone(a.Initrds), isPath)
	} else if slices.ContainsFunc(a.Configs, isPath) {
		a.Initrds, a.Configs = nil, slices.DeleteFunc(slices.Clone(a.Configs), isPath)
	}
	if !a.Any() {
		return Awaited{}
	}
	return a
}

// ServedProfile is the profile of which a machine with no agent has fetched everything.
type ServedProfile struct {
	ID     string `json:"id"`
	Digest string `json:"digest"`
}

// superseded reports whether the machine runs a system that is not its plan's: it has been given
// another profile, which is not the same one renamed, or it needs an agent that it was not given.
func (m *Machine) superseded(plan *Plan) bool {
	was := m.Seen.Profile
	if plan == nil || was.ID == "" || m.Seen.Installing || m.provisioned() || m.Claim.Ticket != "" {
		return false
	}
	return plan.Managed() || was.ID != plan.Profile.ID && was.Digest != plan.Profile.Digest()
}

// awaiting returns the machine that a request with no MAC is most likely from, or nil. Behind NAT or a
// proxy several share an address, and each fetch then counts for one that lacks it.
func (v View) awaiting(s Sighting) (found *Machine) {
	if m := v.Record(s.MAC); m != nil && m.Seen.Awaited.has(s.Path) {
		return m
	}
	for m := range v.Records.Fetching(s.Address) {
		if m.Seen.Awaited.has(s.Path) && (found == nil || m.Seen.At.After(found.Seen.At)) {
			found = m
		}
	}
	return found
}
