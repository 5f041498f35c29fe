package web

import (
	"regexp"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/store"
)

// A replica with no quorum may have missed an install, or an edit. It answers from what it
// last read only where the worst that can come of that is an older system in memory.

// wipes finds, in kernel arguments or in a config, the usual ways to write a disk. Not
// every profile that does so names an installer.
var wipes = regexp.MustCompile(`(?i)wipe_?(table|filesystem|partition_?entry|volume)"?: *true|coreos\.inst\.|(flatcar|coreos)-install|wipefs|mkfs|sgdisk|\bdd `)

// harmless reports whether a machine may be answered from a state that is out of date.
func (s *server) harmless(m machine, servedBefore bool) bool {
	plan := m.Plan
	switch {
	case m.onDisk && m.loader:
		return true // it is sent there
	case plan == nil, plan.Profile.Installer != "":
		return false
	case plan.MAC == "" && !servedBefore: // its own group may have been written since
		return false
	case plan.Group.Policy() == groups.ReleaseAlways && len(plan.Manifest.Blobs()) > 0:
		return false
	}
	composer, request := s.composer(m), s.request(m)
	script, _ := composer.Script(request) // what cannot be made is not served either
	config, _ := composer.Config(request)
	template := composer.with(request, store.KindIgnition, plan.Profile.IgnitionID).Template // Butane compresses a file's contents
	return !wipes.Match(script) && !wipes.Match(config.JSON) && !wipes.MatchString(template)
}
